//! A plugin that teams can choose: a bundled one, or one that a team has added.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::stored::Stored;
use super::team::Caller;
use loadcell_plugin::Plugin;

#[derive(Clone, Deserialize, JsonSchema, Serialize)]
#[schemars(rename = "ShelfPlugin")]
pub struct PluginEntry {
    /// Null for a bundled one.
    pub id: Option<i64>,
    /// `TEAM/NAME`, unless it is bundled.
    pub name: String,
    pub team: Option<String>,
    pub shared_with: Vec<String>,
    /// `profile`, `constraint` or `check`.
    pub kind: String,
    pub version: String,
    pub summary: String,
    pub digest: String,
    /// `bundled`, `upload`, or its OCI reference.
    pub source: String,
    /// As the plugin declares them: `name`, `type`, `help`, `default`, `required`, `list`, `min`, `max` and `choices`.
    pub parameters: Vec<Value>,
}

impl Stored for PluginEntry {
    const TABLE: &str = "plugins";
    const NAME_IS_TAKEN: &str =
        "your team has a plugin of this name; delete that, or give this one another `name`";
}

impl From<&Plugin> for PluginEntry {
    fn from(plugin: &Plugin) -> Self {
        let description = &plugin.description;
        Self {
            id: None,
            name: description.name.clone(),
            team: None,
            shared_with: Vec::new(),
            kind: plugin.kind.to_string(),
            version: description.version.clone(),
            summary: description.summary.clone(),
            digest: plugin.digest.clone(),
            source: plugin.source.clone(),
            parameters: description
                .parameters
                .iter()
                .map(|parameter| serde_json::json!(parameter))
                .collect(),
        }
    }
}

impl PluginEntry {
    pub fn is_bundled(&self) -> bool {
        self.id.is_none()
    }

    pub fn has_parameter(&self, name: &str) -> bool {
        let mut parameters = self.parameters.iter();
        parameters.any(|parameter| parameter["name"] == name)
    }

    pub fn is_open_to(&self, caller: &Caller) -> bool {
        match &self.team {
            Some(owner) => caller.may_change(owner) || self.shared_with.contains(&caller.team),
            None => true,
        }
    }
}

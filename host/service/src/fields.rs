//! The settings of a run, as the service's teams and admin know them: as fields of its API.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use loadcell_core::text::fixed_pattern;
use loadcell_engine::scenario::settings::{
    self, ALLOW_MODEL, API, DATA, MODEL, Message, Piece, Rule, Setting, TARGET,
};

const TARGET_KEY_FIELD: &str = "the target's `key`";

/// The message of a scenario's problem, with each setting spelled as its field.
pub fn spell(message: &Message) -> String {
    let spell_piece = |piece: &Piece| match piece {
        Piece::Setting(setting) => field_for(setting),
        Piece::Text(text) => in_fields(text),
    };
    message.pieces().iter().map(spell_piece).collect()
}

/// For text that names flags and holds no typed settings: that of a child process, of a plugin,
/// or of a crate below the one that declares the settings.
pub fn in_fields(text: &str) -> String {
    static FLAG: LazyLock<Regex> =
        LazyLock::new(|| fixed_pattern(r"\B--([a-z][a-z-]*)|LOADCELL_API_KEY"));
    let field = |found: &Captures| match found.get(1).map(|flag| flag.as_str()) {
        None | Some("key") => TARGET_KEY_FIELD.into(),
        Some("key-file") => found[0].into(),
        Some(name) => match settings::find(name) {
            Some(setting) => field_for(setting),
            None => format!("`parameters.{name}`"),
        },
    };
    FLAG.replace_all(text, field).into()
}

/// A setting that the service has no field for stays a flag.
fn field_for(setting: &Setting) -> String {
    let name = setting.name;
    if setting.is(&DATA) {
        "`dataset_name`".into()
    } else if setting.is(&TARGET) {
        "the target's `url`".into()
    } else if setting.is(&ALLOW_MODEL) {
        "the target's `other_models`".into()
    } else if setting.is(&MODEL) || setting.is(&API) {
        format!("the target's `{name}`")
    } else if setting.has(Rule::OpenToTeams) || setting.has(Rule::OpenToTeamsAsJson) {
        format!("`scenario.{name}`")
    } else if setting.has(Rule::OfServiceTarget) {
        format!("the target's `settings.{name}`")
    } else if setting.has(Rule::Cap) {
        format!("admin's --{name}")
    } else {
        format!("--{name}")
    }
}

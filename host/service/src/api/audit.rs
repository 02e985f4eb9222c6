//! The log of who changed what. The gate writes it from the stored records, so no handler can forget
//! it, and no secret from a request can get into it.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::http::Method;
use axum::response::Response;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use super::call::Call;
use super::replies::{Answer, CreatedIds, reply_items};
use super::route::Route;
use crate::records::{AuditEntry, FieldChange};
use crate::refusal::Refusal;
use crate::resources::Resources;
use loadcell_core::text::printable;

const ENTRIES_PER_PAGE: u32 = 100;
const MAX_VALUE_CHARS: usize = 200;
/// These are stored apart from their record, so only the request shows that they have changed.
const SECRET_FIELDS: [&str; 2] = ["key", "api_key"];

type Fields = Map<String, Value>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AuditQuery {
    /// Only the entries before the one with this id.
    before: Option<i64>,
    /// Only those of this team.
    team: Option<String>,
}

pub fn list(call: Call) -> Answer {
    let AuditQuery { before, team } = call.query()?;
    let before = before.unwrap_or(i64::MAX);
    reply_items(
        call.store()
            .audit_before(before, team.as_deref(), ENTRIES_PER_PAGE)?,
    )
}

/// A change that is about to be made.
pub struct Audit {
    resources: Arc<Resources>,
    team: String,
    token_id: i64,
    method: Method,
    table: &'static str,
    id: i64,
    before: Fields,
    given_secrets: Vec<String>,
}

impl Audit {
    pub fn begin(call: &Call, route: &Route) -> Result<Self, Refusal> {
        let table = route.table();
        let given: BTreeMap<String, IgnoredAny> =
            serde_json::from_slice(&call.body).unwrap_or_default();
        let is_secret = |field: &String| SECRET_FIELDS.contains(&field.as_str());
        Ok(Self {
            resources: call.resources.clone(),
            team: call.caller.team.clone(),
            token_id: call.caller.token_id,
            method: route.method.clone(),
            table,
            id: call.id,
            before: call.store().fields_of(table, call.id)?,
            given_secrets: given.into_keys().filter(is_secret).collect(),
        })
    }

    /// The change has been made, so a failure to log it is only reported.
    pub fn finish(self, response: &Response) {
        let created = response.extensions().get::<CreatedIds>();
        let ids = created.map_or(std::slice::from_ref(&self.id), |created| &created.0);
        for &id in ids {
            if let Err(refusal) = self.log(id) {
                let Self {
                    team,
                    method,
                    table,
                    ..
                } = &self;
                let cause = refusal.message;
                (self.resources.log)(&format!(
                    "{team}'s {method} /{table}/{id} is not in the audit log: {cause}"
                ));
            }
        }
    }

    fn log(&self, id: i64) -> Result<(), Refusal> {
        let store = &self.resources.store;
        let after = store.fields_of(self.table, id)?;
        let mut changes = BTreeMap::new();
        if self.method == Method::PATCH {
            changes = differences(&self.before, &after);
            for field in &self.given_secrets {
                changes.insert(
                    field.clone(),
                    FieldChange {
                        from: None,
                        to: None,
                    },
                );
            }
        }
        store.add_to_audit(AuditEntry {
            team: self.team.clone(),
            token_id: Some(self.token_id),
            action: format!("{} /{}/{id}", self.method, self.table),
            name: name_in(&after).or_else(|| name_in(&self.before)),
            changes,
            ..AuditEntry::default()
        })
    }
}

/// A token has no name, and is known by its team and its label.
fn name_in(record: &Fields) -> Option<String> {
    let text = |field| record.get(field)?.as_str();
    let of_token = || Some(format!("{}: {}", text("team")?, text("label")?));
    text("name").map(String::from).or_else(of_token)
}

fn differences(before: &Fields, after: &Fields) -> BTreeMap<String, FieldChange> {
    let shown = |value: Option<&Value>| {
        Some(printable(
            &value.unwrap_or(&Value::Null).to_string(),
            MAX_VALUE_CHARS,
        ))
    };
    let mut changes = BTreeMap::new();
    for (field, value) in after {
        if before.get(field).unwrap_or(&Value::Null) != value && field != "updated_at" {
            let change = FieldChange {
                from: shown(before.get(field)),
                to: shown(Some(value)),
            };
            changes.insert(field.clone(), change);
        }
    }
    changes
}

//! A line in the log of who changed what.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::stored::Stored;

#[derive(Default, Deserialize, JsonSchema, Serialize)]
pub struct AuditEntry {
    pub id: i64,
    pub at: String,
    pub team: String,
    /// Null for what the service did for the team, by a schedule or by its rule of retention.
    pub token_id: Option<i64>,
    /// The method, and the path of what was changed, such as `PATCH /targets/3`.
    pub action: String,
    /// The name of what was changed.
    pub name: Option<String>,
    /// The fields that a `PATCH` changed.
    pub changes: BTreeMap<String, FieldChange>,
}

impl Stored for AuditEntry {
    const TABLE: &str = "audit";
}

/// Each value is JSON, cut to 200 characters. A secret has neither.
#[derive(Deserialize, JsonSchema, Serialize)]
pub struct FieldChange {
    pub from: Option<String>,
    pub to: Option<String>,
}

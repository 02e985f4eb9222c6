//! The orders that a list can have.

use crate::refusal::Refusal;
use loadcell_core::text::suggest;

/// The fields that are the same throughout a facet.
const FACET_FIELDS: [&str; 5] = [
    "state",
    "model_name",
    "dataset_name",
    "profile",
    "gpu_summary",
];
const ROW_FIELDS: [&str; 4] = ["created_at", "started_at", "updated_at", "name"];
pub const FIGURE_FIELDS: [&str; 5] = [
    "requests_per_s",
    "output_tokens_per_s",
    "ttft_p50_ms",
    "tpot_p50_ms",
    "e2e_p50_ms",
];

pub fn sortable_fields() -> Vec<&'static str> {
    [&FACET_FIELDS[..], &ROW_FIELDS, &FIGURE_FIELDS].concat()
}

#[derive(Clone, Copy)]
pub struct Order {
    /// It is always one of the fields above, so it is safe to write into SQL.
    field: &'static str,
    is_descending: bool,
}

impl Order {
    pub fn parse(text: &str) -> Result<Self, Refusal> {
        let name = text.strip_prefix('-').unwrap_or(text);
        let fields = sortable_fields();
        let Some(field) = fields.iter().find(|field| **field == name) else {
            let reason = format!("no such field; {}", suggest(name, &fields));
            return Err(Refusal::of_field("sort_by", reason));
        };
        Ok(Self {
            field,
            is_descending: text.starts_with('-'),
        })
    }

    pub fn is_by_creation(self) -> bool {
        self.field == "created_at"
    }

    pub fn is_by_start(self) -> bool {
        self.field == "started_at"
    }

    fn is_by_facet(self) -> bool {
        FACET_FIELDS.contains(&self.field)
    }

    /// The index that gives each facet's rows in this order.
    pub fn index(self) -> String {
        if self.is_by_facet() {
            "by_created_at".into()
        } else {
            format!("by_{}", self.field)
        }
    }

    /// The SQL that follows the conditions on a benchmark `b` and its facet `f`. Ties go by creation,
    /// which is the order of `id_column`. `table` is the one that has the field.
    pub fn sql(self, table: &str, id_column: &str) -> String {
        let field = self.field;
        let direction = if self.is_descending { "DESC" } else { "ASC" };
        if self.is_by_creation() {
            return format!("ORDER BY {id_column} {direction}");
        }
        let order = format!("ORDER BY {table}.{field} {direction}, {id_column} {direction}");
        if self.is_by_facet() {
            // The condition always holds. It shows SQLite that the field is the same throughout the facet.
            format!("AND b.{field} = f.{field} {order}")
        } else {
            order
        }
    }
}

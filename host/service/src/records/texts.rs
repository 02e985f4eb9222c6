//! The forms of the names, descriptions, labels and times in records.

use std::time::SystemTime;

use crate::refusal::{Refusal, require};
use loadcell_client::api::{Labels, MAX_NAME_CHARS};
use loadcell_core::text::printable;
use loadcell_engine::scenario::MAX_LABELS;
use loadcell_engine::scenario::settings::check_label;

const MAX_DESCRIPTION_CHARS: usize = 2000;

/// All times have the same length, so that they sort as text.
pub fn timestamp(time: SystemTime) -> String {
    humantime::format_rfc3339_millis(time).to_string()
}

pub fn now() -> String {
    timestamp(SystemTime::now())
}

/// Takes any text on one line, and gives it without the space at its ends.
pub fn checked_name(field: &str, name: &str) -> Result<String, Refusal> {
    let name = name.trim();
    require(
        !name.is_empty() && printable(name, MAX_NAME_CHARS) == name,
        field,
        format!("give 1 to {MAX_NAME_CHARS} characters on one line"),
    )?;
    Ok(name.into())
}

pub fn check_description(text: Option<&str>) -> Result<(), Refusal> {
    require(
        text.is_none_or(|text| text.chars().count() <= MAX_DESCRIPTION_CHARS),
        "description",
        format!("it may have up to {MAX_DESCRIPTION_CHARS} characters"),
    )
}

pub fn check_labels(field: &str, labels: &Labels) -> Result<(), Refusal> {
    require(
        labels.len() <= MAX_LABELS,
        field,
        format!("there may be up to {MAX_LABELS}"),
    )?;
    for (key, value) in labels {
        check_label(key, value)
            .map_err(|reason| Refusal::of_field(&format!("{field}.{key}"), reason))?;
    }
    Ok(())
}

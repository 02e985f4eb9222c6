//! The user's own notes on a run, such as its commit or its GPU.

use std::collections::BTreeMap;

use serde_json::Value;

use super::reader::Reader;
use super::settings::LABEL;

pub const MAX_LABELS: usize = 64;

/// Of several values for one key, the last counts.
pub(super) fn read(reader: &mut Reader) -> BTreeMap<String, String> {
    let mut labels = BTreeMap::new();
    for given in reader.each(&LABEL) {
        labels.extend(reader.parse(&LABEL, given));
        if labels.len() > MAX_LABELS {
            let message = format!("a run may have {MAX_LABELS} labels; leave some out");
            reader.problems.add_at(given, message);
            break;
        }
    }
    if !labels.is_empty() {
        reader.record(&LABEL, Value::from_iter(labels.clone()));
    }
    labels
}

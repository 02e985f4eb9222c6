//! A stage's label, as every form shows it.

use loadcell_core::report::StageRecord;
use loadcell_core::text::printable;

pub const MAX_LABEL_CHARS: usize = 200;

pub fn label(stage: &StageRecord) -> String {
    printable(&stage.label, MAX_LABEL_CHARS)
}

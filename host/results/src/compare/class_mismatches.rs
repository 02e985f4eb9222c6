//! How the classes of a run differ from the baseline's.

use serde_json::Value;

use super::recorded_settings::setting_of;
use crate::json::{items, text};
use loadcell_core::report::{ClassRecord, Report};
use loadcell_core::text::printable;

/// The key of a scenario that holds the classes' tables.
pub const CLASS_KEY: &str = "class";
/// The key that names checks, in a scenario and in a class's table.
pub const CHECK_KEY: &str = "check";

pub struct ClassMismatch {
    pub code: &'static str,
    pub message: String,
}

/// Something that a class's two records must say alike.
struct SameFact {
    code: &'static str,
    name: &'static str,
    read: fn(&ClassRecord) -> Option<String>,
}

const SAME_FACTS: &[SameFact] = &[
    SameFact {
        code: "classes-differ",
        name: "share",
        // Shares are divided by their sum, whose last digits depend on the order of the classes.
        read: |class| Some(format!("{}%", (class.share? * 1e6).round() / 1e4)),
    },
    SameFact {
        code: "classes-differ",
        name: "rate",
        read: |class| Some(class.rate?.to_string()),
    },
    SameFact {
        code: "classes-differ",
        name: "streams",
        read: |class| Some(class.streams?.to_string()),
    },
    SameFact {
        code: "data-differs",
        name: "digest",
        read: |class| Some(class.data.as_ref()?.digest.clone()),
    },
    SameFact {
        code: "workload-differs",
        name: "steering_digest",
        read: |class| class.steering_digest.clone(),
    },
    SameFact {
        code: "objectives-differ",
        name: "objectives",
        read: |class| serde_json::to_string(&class.objectives).ok(),
    },
    SameFact {
        code: "model-differs",
        name: "model",
        read: |class| class.model.clone(),
    },
];

/// A class as one run has it.
#[derive(Clone, Copy)]
struct ClassOfRun<'a> {
    record: &'a ClassRecord,
    report: &'a Report,
    /// A class that a flag such as `--loras` made has none.
    table: Option<&'a Value>,
}

impl<'a> ClassOfRun<'a> {
    fn find(report: &'a Report, name: &str) -> Option<Self> {
        let tables = report.scenario.get(CLASS_KEY).map_or(&[][..], items);
        Some(Self {
            record: report.classes.iter().find(|class| class.name == name)?,
            report,
            table: tables.iter().find(|table| text(&table["name"]) == name),
        })
    }

    /// A table may spell its keys with underscores.
    fn own_value(self, key: &str) -> Option<&'a Value> {
        let table = self.table?;
        table.get(key).or_else(|| table.get(key.replace('-', "_")))
    }

    fn value(self, key: &str) -> Option<String> {
        let inherited = || setting_of(self.report, key);
        self.own_value(key).map(text).or_else(inherited)
    }
}

/// There is one for each thing that differs, however many classes it differs in.
pub fn find_class_mismatches(
    baseline: &Report,
    run: &Report,
    load_settings: &[&str],
) -> Vec<ClassMismatch> {
    let mut found = Vec::new();
    found.extend(lone_classes("the baseline", baseline, run));
    found.extend(lone_classes("this run", run, baseline));
    let in_both = |class: &ClassRecord| {
        let before = ClassOfRun::find(baseline, &class.name)?;
        Some([before, ClassOfRun::find(run, &class.name)?])
    };
    let shared: Vec<_> = baseline.classes.iter().filter_map(in_both).collect();
    for fact in SAME_FACTS {
        let read = |class: ClassOfRun| (fact.read)(class.record);
        found.extend(change_in(&shared, fact.code, fact.name, read));
    }
    let shaping = load_settings.iter().filter(|key| **key != CHECK_KEY);
    let keys = shaping.map(|key| ("workload-differs", *key)).chain([
        ("workload-differs", "arrivals"),
        ("checks-differ", CHECK_KEY),
    ]);
    for (code, key) in keys {
        // What a class only inherits has been compared for the whole run.
        let mut setting_it = shared.clone();
        setting_it.retain(|pair| pair.iter().any(|class| class.own_value(key).is_some()));
        found.extend(change_in(&setting_it, code, key, |class| class.value(key)));
    }
    found
}

fn lone_classes(owner: &str, one: &Report, other: &Report) -> Option<ClassMismatch> {
    let names: Vec<_> = one
        .classes
        .iter()
        .map(|class| class.name.as_str())
        .filter(|name| other.classes.iter().all(|class| class.name != *name))
        .collect();
    let noun = match names.len() {
        0 => return None,
        1 => "the class".into(),
        count => format!("the {count} classes"),
    };
    let names = printable(&names.join(", "), 300);
    Some(ClassMismatch {
        code: "classes-differ",
        message: format!("only {owner} has {noun} {names}"),
    })
}

/// Spells out the first class in which the value has changed, and counts the others.
fn change_in(
    classes: &[[ClassOfRun; 2]],
    code: &'static str,
    name: &str,
    read: impl Fn(ClassOfRun) -> Option<String>,
) -> Option<ClassMismatch> {
    let mut changed = classes
        .iter()
        .filter(|[before, after]| read(*before) != read(*after));
    let &[before, after] = changed.next()?;
    let shown = |class| printable(read(class).as_deref().unwrap_or("none"), 80);
    let mut message = format!(
        "class {}: `{name}` was {}, and is {}",
        printable(&before.record.name, 100),
        shown(before),
        shown(after)
    );
    let others = changed.count();
    if others > 0 {
        message += &format!("; it differs in {others} more");
    }
    Some(ClassMismatch { code, message })
}

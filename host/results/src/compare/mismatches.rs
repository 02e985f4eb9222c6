//! What makes a run a poor match for the baseline.

use super::class_mismatches::{CHECK_KEY, CLASS_KEY, find_class_mismatches};
use super::evidence::{Evidence, Repeats};
use super::figure::Figure;
use super::noise::{Estimate, Scale, TABLE_RISK};
use super::pairing::Pairing;
use super::record::Mismatch;
use super::recorded_settings::setting_of;
use crate::json::text;
use loadcell_core::metrics::Metric;
use loadcell_core::report::{MachineRecord, Report, Status};
use loadcell_core::text::{figure, printable};

/// The keys that shape the load without being settings of the host. A slash leads into a table.
const PROFILE_KEYS: [&str; 2] = ["profile", "param/burstiness"];

const CLIENT_WARNINGS: [&str; 3] = ["client-frozen", "client-late", "client-saturated"];

const TOKEN_TOLERANCE: f64 = 0.05;
const CACHE_TOLERANCE: f64 = 0.05;
const FAILURE_TOLERANCE: f64 = 0.01;

/// Something that the two reports must say alike.
struct SameFact {
    code: &'static str,
    name: &'static str,
    read: fn(&Report) -> Option<String>,
}

const SAME_FACTS: &[SameFact] = &[
    // A data file is known by its digest, wherever it lies.
    SameFact {
        code: "data-differs",
        name: "digest",
        read: |report| Some(report.data.as_ref()?.digest.clone()),
    },
    SameFact {
        code: "workload-differs",
        name: "steering_digest",
        read: |report| report.steering_digest.clone(),
    },
    SameFact {
        code: "objectives-differ",
        name: "objectives",
        read: |report| serde_json::to_string(&report.objectives).ok(),
    },
    SameFact {
        code: "objectives-differ",
        name: "target_attainment",
        read: |report| {
            report
                .conclusion
                .as_ref()?
                .get("target_attainment")
                .map(text)
        },
    },
    SameFact {
        code: "model-differs",
        name: "model",
        read: |report| Some(report.stages.first()?.model.clone()),
    },
    SameFact {
        code: "machine-differs",
        name: "cpu",
        read: |report| machine(report)?.cpu.clone(),
    },
    SameFact {
        code: "machine-differs",
        name: "cores",
        read: |report| Some(machine(report)?.cores?.to_string()),
    },
    SameFact {
        code: "machine-differs",
        name: "gpu_summary",
        read: |report| machine(report)?.gpus.gpu_summary.clone(),
    },
    SameFact {
        code: "machine-differs",
        name: "gpu_summary",
        read: |report| report.snapshot.server.gpus.gpu_summary.clone(),
    },
    SameFact {
        code: "target-differs",
        name: "simulated",
        read: |report| Some(report.simulated.to_string()),
    },
    SameFact {
        code: "target-differs",
        name: "targets",
        read: |report| Some(report.targets.len().max(1).to_string()),
    },
    SameFact {
        code: "checks-differ",
        name: CHECK_KEY,
        read: |report| report.scenario.get(CHECK_KEY).map(text),
    },
];

/// A figure that two stages with the same load must have about alike.
struct SimilarFigure {
    code: &'static str,
    description: &'static str,
    read: fn(&Repeats) -> Option<f64>,
    differs: fn(was: f64, is: f64) -> bool,
}

const SIMILAR_FIGURES: &[SimilarFigure] = &[
    SimilarFigure {
        code: "tokens-differ",
        description: "the mean of prompt tokens",
        read: |stages| mean_of(stages, Metric::PromptTokens),
        differs: lengths_differ,
    },
    SimilarFigure {
        code: "tokens-differ",
        description: "the mean of output tokens",
        read: |stages| mean_of(stages, Metric::OutputTokens),
        differs: lengths_differ,
    },
    SimilarFigure {
        code: "cache-differs",
        description: "the cached share of prompts",
        read: |stages| stages.first().summary.tokens.cached_share,
        differs: |was, is| (is - was).abs() > CACHE_TOLERANCE,
    },
    SimilarFigure {
        code: "failures-differ",
        description: "the share of requests that did not succeed",
        read: unsuccessful_share,
        differs: |was, is| (is - was).abs() > FAILURE_TOLERANCE,
    },
];

/// The mismatches of the run that has this name.
pub fn find_mismatches(
    name: &str,
    baseline: &Report,
    run: &Report,
    pairing: &Pairing,
    load_settings: &[&str],
) -> Vec<Mismatch> {
    let mut found = Mismatches {
        run_name: name,
        list: Vec::new(),
    };
    found.check_reports(baseline, run, load_settings);
    for [before, after] in &pairing.matched {
        found.check_stages(before, after);
    }
    if !pairing.unmatched.is_empty() {
        let labels = printable(&pairing.unmatched.join(", "), 500);
        let message = format!("only one of the two runs has the load of {labels}");
        found.add("unmatched", message);
    }
    found.list
}

struct Mismatches<'a> {
    run_name: &'a str,
    list: Vec<Mismatch>,
}

impl Mismatches<'_> {
    fn add(&mut self, code: &'static str, message: String) {
        self.list.push(Mismatch {
            run: self.run_name.into(),
            code,
            message,
        });
    }

    fn check_reports(&mut self, baseline: &Report, run: &Report, load_settings: &[&str]) {
        let paths = PROFILE_KEYS.iter().chain(load_settings);
        for path in paths.filter(|path| ![CLASS_KEY, CHECK_KEY].contains(path)) {
            let name = path.rsplit('/').next().unwrap_or_default();
            let was = setting_of(baseline, path);
            let is = setting_of(run, path);
            self.check_same("workload-differs", name, was, is);
        }
        for fact in SAME_FACTS {
            self.check_same(
                fact.code,
                fact.name,
                (fact.read)(baseline),
                (fact.read)(run),
            );
        }
        for mismatch in find_class_mismatches(baseline, run, load_settings) {
            self.add(mismatch.code, mismatch.message);
        }
        if baseline.status != Status::Completed || run.status != Status::Completed {
            self.add("unfinished", "one of the two runs did not complete".into());
        }
    }

    /// An empty value counts as none.
    fn check_same(
        &mut self,
        code: &'static str,
        name: &str,
        was: Option<String>,
        is: Option<String>,
    ) {
        let was = was.filter(|value| !value.is_empty());
        let is = is.filter(|value| !value.is_empty());
        if was != is {
            let shown = |value: Option<String>| printable(value.as_deref().unwrap_or("none"), 80);
            self.add(
                code,
                format!("`{name}` was {}, and is {}", shown(was), shown(is)),
            );
        }
    }

    fn check_stages(&mut self, before: &Repeats, after: &Repeats) {
        let label = after.label();
        for similar in SIMILAR_FIGURES {
            if let Some(was) = (similar.read)(before)
                && let Some(is) = (similar.read)(after)
                && (similar.differs)(was, is)
            {
                let message = format!(
                    "{label}: {} was {}, and is {}",
                    similar.description,
                    figure(Some(was)),
                    figure(Some(is))
                );
                self.add(similar.code, message);
            }
        }
        let mut warnings = before.warning_codes().chain(after.warning_codes());
        if let Some(code) = warnings.find(|code| CLIENT_WARNINGS.contains(code)) {
            let message =
                format!("{label}: a run warned `{code}`, so a change may be loadcell's own");
            self.add("client-disturbed", message);
        }
    }
}

fn machine(report: &Report) -> Option<&MachineRecord> {
    report.snapshot.machine.as_ref()
}

fn mean_of(stages: &Repeats, metric: Metric) -> Option<f64> {
    Some(stages.first().summary.metrics.get(metric)?.mean)
}

fn lengths_differ(was: f64, is: f64) -> bool {
    (is / was - 1.0).abs() > TOKEN_TOLERANCE
}

fn unsuccessful_share(stages: &Repeats) -> Option<f64> {
    let repeats = stages.estimates(Figure::Unsuccessful, TABLE_RISK);
    Some(Estimate::of_repeats(&repeats, Scale::Points)?.reported)
}

//! What a search found, for a list that has room for one stage of each run.

use serde::Deserialize;

use super::evidence::Conclusion;
use loadcell_core::report::{Load, Report, StageRecord};
use loadcell_core::text::{counted, printable};

pub struct SearchAnswer<'a> {
    /// Such as `12 streams`.
    pub text: String,
    /// The last stage at that load. There is none if the search found no load.
    pub stage: Option<&'a StageRecord>,
}

impl<'a> SearchAnswer<'a> {
    /// None unless the run is a search that has come to its end.
    pub fn of(report: &'a Report) -> Option<Self> {
        let found = |text: String, is_answer: &dyn Fn(Load) -> bool| Self {
            text,
            stage: report.stages.iter().rfind(|stage| is_answer(stage.load)),
        };
        let of_streams = |streams: u32| {
            let text = counted(streams.into(), "stream");
            found(text, &|load| load.streams == Some(streams))
        };
        let answer = match Conclusion::deserialize(report.conclusion.as_ref()?).ok()? {
            Conclusion::Sweep { .. } => return None,
            Conclusion::Peak { peak } => Some(of_streams(peak.streams)),
            Conclusion::Goodput { best_streams, .. } => best_streams.map(of_streams),
            Conclusion::Capacity(capacity) => capacity.best_rate.map(|rate| {
                let text = format!("{rate} {}", printable(&capacity.rate_unit, 30));
                found(text, &|load| load.rate == Some(rate))
            }),
        };
        Some(answer.unwrap_or_else(|| found("no load passed".into(), &|_| false)))
    }
}

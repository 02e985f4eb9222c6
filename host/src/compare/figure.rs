//! The figures that can be compared, and the gates on them.

use super::noise::Statistic;
use crate::metrics::Expression;
use crate::report::SavedRequest;
use crate::text::printable;

pub const USUAL: [&str; 8] =
    ["ttft.mean", "ttft.p50", "ttft.p99", "tpot.p50", "tpot.p99", "e2e.p50", "e2e.p99", "throughput"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Figure {
    /// By its place in [`SavedRequest::LATENCIES`].
    Latency(usize, Statistic),
    /// Output tokens a second.
    Throughput,
}

impl Figure {
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.trim() == "throughput" {
            return Ok(Self::Throughput);
        }
        let Expression { name, statistic, .. } = Expression::parse(text)?;
        let percentile =
            |text: &str| text.strip_prefix('p')?.parse().ok().filter(|percent| (0.01..=99.99).contains(percent));
        let statistic = match statistic.as_deref() {
            Some("mean") => Some(Statistic::Mean),
            other => other.and_then(percentile).map(|percent: f64| Statistic::Quantile(percent / 100.0)),
        };
        let latency = SavedRequest::LATENCIES.iter().position(|latency| *latency == name).zip(statistic);
        latency.map(|(place, statistic)| Self::Latency(place, statistic)).ok_or_else(|| {
            format!(
                "`{}` cannot be compared; give `throughput`, or the mean or a percentile of ttft, ttfa, tpot, e2e, ttft_from_plan or e2e_from_plan",
                printable(text, 60)
            )
        })
    }

    pub fn least_count(self) -> usize {
        if let Self::Latency(_, statistic) = self { statistic } else { Statistic::Mean }.least_count()
    }

    /// A relative change, signed so that more is worse.
    pub fn harm(self, change: f64) -> f64 {
        if self == Self::Throughput { -change } else { change }
    }
}

/// Such as `ttft.p50>5%`: fail if the figure is worse by more than that.
#[derive(Clone)]
pub struct Gate {
    pub name: String,
    pub figure: Figure,
    pub tolerance: f64,
}

impl Gate {
    pub fn parse(text: &str) -> Result<Self, String> {
        let advice = "write a figure and how much worse it may get, in quotes for the shell: 'ttft.p50>5%'";
        let (name, percent) = text.split_once('>').ok_or(advice)?;
        let percent = percent.trim().strip_suffix('%').and_then(|digits| digits.trim().parse().ok());
        let percent: f64 = percent.filter(|percent| (0.0..=1e6).contains(percent)).ok_or(advice)?;
        Ok(Self { name: name.trim().into(), figure: Figure::parse(name)?, tolerance: percent / 100.0 })
    }
}

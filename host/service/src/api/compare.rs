//! Compares the results of benchmarks.

use schemars::JsonSchema;
use serde::Deserialize;

use super::call::Call;
use super::replies::{Answer, HTML, JSON, TEXT, reply_as};
use crate::analysis::{Job, parse_gates};
use crate::history::named_run;
use crate::refusal::Refusal;
use loadcell_core::text::suggest;
use loadcell_results::present::comparison::Format;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CompareQuery {
    /// 2 to 8, with commas, the baseline first.
    ids: String,
    /// `json` (the default), `html`, `markdown` or `table`.
    format: Option<String>,
    /// Gates, with commas: `ttft.p50>5%`.
    fail_on: Option<String>,
    /// Whether a gate that is undecided makes the verdict `FAIL`.
    strict: Option<bool>,
}

impl CompareQuery {
    fn ids(&self) -> Result<Vec<i64>, Refusal> {
        let ids: Result<Vec<_>, _> = self.ids.split(',').map(|id| id.trim().parse()).collect();
        match ids {
            Ok(ids) if (2..=8).contains(&ids.len()) => Ok(ids),
            _ => Err(Refusal::of_field("ids", "give 2 to 8 ids, with commas")),
        }
    }

    fn format(&self) -> Result<Format, Refusal> {
        let name = self.format.as_deref().unwrap_or("json");
        Format::named(name).ok_or_else(|| {
            Refusal::of_field("format", suggest(name, &Format::ALL.map(Format::name)))
        })
    }

    fn gates(&self) -> Result<Vec<String>, Refusal> {
        let gates = self.fail_on.iter().flat_map(|gates| gates.split(','));
        let gates: Vec<_> = gates.map(String::from).collect();
        parse_gates("fail_on", &gates)?;
        Ok(gates)
    }
}

pub fn compare(call: Call) -> Answer {
    let query: CompareQuery = call.query()?;
    let benchmarks = query.ids()?.into_iter().map(|id| call.benchmark(id));
    let benchmarks = benchmarks.collect::<Result<Vec<_>, _>>()?;
    let format = query.format()?;
    let gates = query.gates()?;
    let runs = benchmarks
        .iter()
        .map(|benchmark| named_run(&call.resources, benchmark));
    let compared = call.analyse(&Job::Compare {
        runs: runs.collect::<Result<_, _>>()?,
        gates,
        is_strict: query.strict.unwrap_or(false),
        format: format.name().into(),
    })?;
    let media_type = match format {
        Format::Json => JSON,
        Format::Html => HTML,
        _ => TEXT,
    };
    reply_as(media_type, compared)
}

//! One line of `requests.jsonl`. It is written straight from the sample, since there is one for
//! every request. `docs/report.md` defines its fields.

use std::collections::BTreeMap;

use serde::ser::{Serialize, SerializeMap, Serializer};

use super::saved_request::SavedStatus;
use loadcell_core::clock::to_s;
use loadcell_core::metrics::{CheckFinding, CheckVerdict, Metric, Outcome, Sample};

/// A request that has ended, with what the run knows of it beyond its sample.
#[derive(Clone, Copy)]
pub struct LoggedRequest<'a> {
    pub sample: &'a Sample,
    pub met_objectives: Option<bool>,
    /// Its name, if the run has classes.
    pub class: Option<&'a str>,
    /// Its URL, if the run has several targets.
    pub target: Option<&'a str>,
    pub tag: Option<&'a str>,
    pub checks: &'a [CheckVerdict],
}

pub struct RequestLine<'a> {
    pub stage: usize,
    pub request: LoggedRequest<'a>,
    pub keeps_reply: bool,
}

impl Serialize for RequestLine<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let sample = self.request.sample;
        let mut line = serializer.serialize_map(None)?;
        self.write_identity_and_times(&mut line)?;
        write_metrics(sample, &mut line)?;
        write_counts_and_ending(sample, &mut line)?;
        write_rare_fields(sample, &mut line)?;
        write_failed_checks(self.request.checks, &mut line)?;
        if self.keeps_reply {
            write_reply_text(sample, &mut line)?;
        }
        line.end()
    }
}

impl RequestLine<'_> {
    fn write_identity_and_times<M: SerializeMap>(&self, line: &mut M) -> Result<(), M::Error> {
        let sample = self.request.sample;
        let status = match sample.outcome {
            Outcome::Succeeded => SavedStatus::Succeeded,
            Outcome::Failed(_) => SavedStatus::Failed,
            Outcome::CutOff | Outcome::Overran => SavedStatus::CutOff,
            Outcome::Cancelled => SavedStatus::Cancelled,
        };
        line.serialize_entry("stage", &self.stage)?;
        line.serialize_entry("id", &sample.order.id)?;
        line.serialize_entry("phase", &sample.order.phase)?;
        line.serialize_entry("class", &self.request.class)?;
        line.serialize_entry("target", &self.request.target)?;
        line.serialize_entry("tag", &self.request.tag)?;
        line.serialize_entry("session", &sample.order.turn.session.number())?;
        line.serialize_entry("turn", &(sample.order.turn.number + 1))?;
        line.serialize_entry("data_line", &sample.asked.line)?;
        line.serialize_entry("status", &status)?;
        line.serialize_entry("met_objectives", &self.request.met_objectives)?;
        line.serialize_entry("planned_s", &to_s(sample.order.planned_ns))?;
        line.serialize_entry("sent_s", &sample.sent_ns.map(to_s))?;
        line.serialize_entry("ended_s", &to_s(sample.ended_ns))
    }
}

/// The server's own timings are left out where it gave none, and the other metrics are then null.
fn write_metrics<M: SerializeMap>(sample: &Sample, line: &mut M) -> Result<(), M::Error> {
    let figures = sample.figures();
    for (metric, name) in Metric::ALL {
        match metric {
            Metric::Itl | Metric::TokensPerChunk => {}
            Metric::PromptTokens | Metric::OutputTokens => {
                line.serialize_entry(name, &figures.get(metric).map(|count| count as u64))?
            }
            _ if name.starts_with("server_") && figures.get(metric).is_none() => {}
            _ => line.serialize_entry(name, &figures.get(metric))?,
        }
    }
    Ok(())
}

fn write_counts_and_ending<M: SerializeMap>(sample: &Sample, line: &mut M) -> Result<(), M::Error> {
    let reply = &sample.reply;
    let error = match &sample.outcome {
        Outcome::Failed(fault) => Some(fault),
        _ => None,
    };
    line.serialize_entry("asked_prompt_tokens", &sample.asked.prompt)?;
    line.serialize_entry("asked_output_tokens", &sample.asked.output)?;
    line.serialize_entry("cached_tokens", &reply.usage.cached_tokens)?;
    line.serialize_entry("reasoning_tokens", &reply.usage.reasoning_tokens)?;
    line.serialize_entry("chunks", &sample.chunks())?;
    line.serialize_entry("unparsable_events", &reply.unparsable_events)?;
    line.serialize_entry("finish_reason", &reply.finish_reason)?;
    line.serialize_entry("overran", &(sample.outcome == Outcome::Overran))?;
    line.serialize_entry("reconnected", &sample.reconnected)?;
    line.serialize_entry("error", &error)
}

/// Few requests have these, so the others' lines go without them.
fn write_rare_fields<M: SerializeMap>(sample: &Sample, line: &mut M) -> Result<(), M::Error> {
    let reply = &sample.reply;
    let asked = &sample.asked;
    if asked.inputs > 0 {
        line.serialize_entry("inputs", &asked.inputs)?;
    }
    if asked.images > 0 {
        line.serialize_entry("images", &asked.images)?;
    }
    if asked.audio_ms > 0 {
        line.serialize_entry("audio_s", &(f64::from(asked.audio_ms) / 1000.0))?;
    }
    if asked.transcribed_s().is_some() {
        line.serialize_entry(
            "real_time_factor",
            &sample.real_time_factor(&sample.figures()),
        )?;
    }
    if let Some(tokens) = sample.ideal_cached_tokens() {
        line.serialize_entry("ideal_cached_tokens", &tokens)?;
    }
    if let Some(tokens) = reply.first_chunk_tokens {
        line.serialize_entry("first_chunk_tokens", &tokens)?;
    }
    if let Some(tail) = reply.silent_tail {
        line.serialize_entry("silent_tokens", &tail.tokens)?;
    }
    if let Some(tokens) = reply.implausible_output_tokens {
        line.serialize_entry("implausible_output_tokens", &tokens)?;
    }
    if let Some(wait_ns) = sample.retry_after_ns {
        line.serialize_entry("retry_after_s", &to_s(wait_ns))?;
    }
    if sample.frozen_ns > 0 {
        line.serialize_entry("client_frozen_s", &to_s(sample.frozen_ns))?;
    }
    Ok(())
}

/// Gives each one's reason under its name, and is left out where none failed.
fn write_failed_checks<M: SerializeMap>(
    verdicts: &[CheckVerdict],
    line: &mut M,
) -> Result<(), M::Error> {
    let mut reasons = BTreeMap::new();
    for verdict in verdicts {
        if let CheckFinding::Failed(reason) = &verdict.finding {
            reasons.insert(&verdict.check, reason);
        }
    }
    if reasons.is_empty() {
        return Ok(());
    }
    line.serialize_entry("failed_checks", &reasons)
}

fn write_reply_text<M: SerializeMap>(sample: &Sample, line: &mut M) -> Result<(), M::Error> {
    let reply = &sample.reply;
    let reasoning = reply
        .text
        .as_ref()
        .and_then(|text| text.get(..reply.reasoning_bytes));
    line.serialize_entry("reasoning", &reasoning.filter(|text| !text.is_empty()))?;
    line.serialize_entry("reply", &reply.answer())
}

//! Progress on standard error: a line for each stage, which a terminal also sees count up.

use std::io::{IsTerminal, Write, stderr};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::clock::to_s;
use crate::plugin::StageView;
use crate::present::figure;
use crate::report::StageRecord;
use crate::run::Observer;
use crate::text::printable;

/// Narrow enough for any usual terminal, since a line that wraps cannot be redrawn.
const LIVE_COLUMNS: usize = 79;
const STATUS_LINE_EVERY: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Progress {
    /// Such as `[2/10] throughput`.
    heading: Mutex<String>,
    /// What a plugin last said of its progress, and when a line of that was last written.
    status: Mutex<(String, Option<Instant>)>,
}

impl Progress {
    fn heading(&self) -> std::sync::MutexGuard<'_, String> {
        self.heading.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn draw(text: &str) {
        let erase = if stderr().is_terminal() { "\r\x1b[K" } else { "" };
        let _ = stderr().write_all(format!("{erase}{text}").as_bytes());
    }
}

/// For `--quiet`.
pub struct Silence;

impl Observer for Silence {
    fn note(&self, _: &str) {}
    fn progress(&self, _: &str) {}
    fn stage_started(&self, _: &str, _: u32, _: Option<u32>) {}
    fn stage_running(&self, _: &StageView) {}
    fn stage_ended(&self, _: Option<&StageRecord>) {}
}

impl Observer for Progress {
    fn note(&self, line: &str) {
        Self::draw(&format!("{line}\n"));
    }

    fn progress(&self, status: &str) {
        let (latest, written) = &mut *self.status.lock().unwrap_or_else(PoisonError::into_inner);
        *latest = format!("{status}; ");
        if !stderr().is_terminal() && written.is_none_or(|written| written.elapsed() >= STATUS_LINE_EVERY) {
            *written = Some(Instant::now());
            self.note(&format!("Progress: {status}"));
        }
    }

    fn stage_started(&self, label: &str, index: u32, planned: Option<u32>) {
        let heading =
            format!("[{}{}] {label}", index + 1, planned.map(|count| format!("/{count}")).unwrap_or_default());
        Self::draw(&if stderr().is_terminal() {
            printable(&heading, LIVE_COLUMNS)
        } else {
            format!("{heading} ...\n")
        });
        *self.heading() = heading;
    }

    fn stage_running(&self, stage: &StageView) {
        if stderr().is_terminal() {
            let now_ns = stage.elapsed_ns();
            let count = |name| stage.ledger().figure("requests", name, now_ns, None).ok().flatten().unwrap_or(0.0);
            let [ok, failed, in_flight] = ["succeeded", "errors", "in_flight"].map(count);
            let draining = if stage.ledger().stop_reason().is_some() { ", draining" } else { "" };
            let line = format!(
                "{}: {}{:.0} s, {ok} ok, {failed} failed, {in_flight} in flight{draining}",
                self.heading(),
                self.status.lock().unwrap_or_else(PoisonError::into_inner).0,
                to_s(now_ns)
            );
            Self::draw(&printable(&line, LIVE_COLUMNS));
        }
    }

    fn stage_ended(&self, record: Option<&StageRecord>) {
        let Some(summary) = record.map(|record| &record.summary) else { return Self::draw("") };
        let (ok, failed, reason) = (summary.requests.succeeded, summary.requests.failed, &summary.stop_reason);
        let rate = summary
            .throughput
            .requests_per_s
            .map(|rate| format!(", {} requests/s", figure(Some(rate))))
            .unwrap_or_default();
        let cut = if summary.requests.cut_off > 0 {
            format!(", {} cut off", summary.requests.cut_off)
        } else {
            String::new()
        };
        self.note(&format!("{}: {ok} ok, {failed} failed{cut}{rate} ({reason})", self.heading()));
        summary.reply.iter().for_each(|reply| self.note(&format!("    \"{}\"", printable(reply, 120))));
    }
}

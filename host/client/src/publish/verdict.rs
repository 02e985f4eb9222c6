//! Waits until the service has judged a published run.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use super::client::Client;
use crate::api::SeriesVerdict;
use loadcell_engine::run::Interrupt;
use loadcell_engine::scenario::Destination;

const ASK_EVERY: Duration = Duration::from_millis(300);
/// This outlasts a restart of the service, and a comparison of many millions of requests.
const PATIENCE: Duration = Duration::from_secs(15 * 60);

/// Gives at least one verdict. A run that nothing has judged is an error, so that it passes no gate.
pub fn await_verdicts(
    destination: &Destination,
    id: i64,
    interrupt: &Interrupt,
) -> Result<Vec<SeriesVerdict>> {
    let client = Client::new(destination.clone())?;
    let deadline = Instant::now() + PATIENCE;
    loop {
        let cause = match client.verdicts(id) {
            Ok(answer) if answer.is_pending => "the service has not come to it".into(),
            Ok(answer) => {
                ensure!(
                    !answer.verdicts.is_empty(),
                    "there is no verdict, since no series with a baseline and gates holds the run; \
                     check its --label and --publish-target against the series' filter, and that it completed"
                );
                return Ok(answer.verdicts);
            }
            Err(failure) if failure.is_refusal() && !failure.is_transient => {
                bail!("there is no verdict: {}", failure.message)
            }
            Err(failure) => failure.message,
        };
        ensure!(
            Instant::now() < deadline && !interrupt.is_raised(),
            "there is no verdict yet ({cause}); the run's page will show it"
        );
        std::thread::sleep(ASK_EVERY);
    }
}

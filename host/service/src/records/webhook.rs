//! An address that is told of failures.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::stored::Stored;
use loadcell_client::api::{Benchmark, Labels, SeriesVerdict};

#[derive(Deserialize, JsonSchema, Serialize)]
pub struct Webhook {
    pub id: i64,
    pub name: String,
    /// The URL without its path, which is often a secret.
    pub origin: String,
    /// The teams whose failures it is told of. Null stands for all.
    pub teams: Option<Vec<String>>,
    pub last_delivered_at: Option<String>,
    /// Why the last attempt failed, if it did.
    pub last_error: Option<String>,
}

impl Stored for Webhook {
    const TABLE: &str = "webhooks";
}

impl Webhook {
    pub fn follows(&self, team: &str) -> bool {
        let teams = self.teams.as_ref();
        teams.is_none_or(|teams| teams.iter().any(|followed| followed == team))
    }
}

/// The parts of a webhook that are stored encrypted.
#[derive(Deserialize, Serialize)]
pub struct WebhookAddress {
    pub url: String,
    pub secret: Option<String>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Event {
    GateFailed,
    RunFailed,
    ScheduleFailed,
    Test,
}

/// What a webhook is sent.
#[derive(Serialize)]
pub struct Alert {
    pub event: Event,
    pub team: String,
    /// Chat servers show this field.
    text: String,
    benchmark: Option<AlertedBenchmark>,
}

#[derive(Serialize)]
struct AlertedBenchmark {
    id: i64,
    name: String,
    labels: Labels,
    message: Option<String>,
    verdicts: Vec<SeriesVerdict>,
    url: Option<String>,
}

impl Alert {
    pub fn new(event: Event, team: &str, text: &str) -> Self {
        // Slack reads what is between angle brackets as a link, or as a call for everyone's attention.
        let text = text
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;");
        Self {
            event,
            team: team.into(),
            text,
            benchmark: None,
        }
    }

    pub fn about(mut self, benchmark: &Benchmark, public_url: Option<&str>) -> Self {
        let url = public_url.map(|service| format!("{service}/#/benchmarks/{}", benchmark.id));
        self.text.extend(url.iter().map(|url| format!(" {url}")));
        self.benchmark = Some(AlertedBenchmark {
            id: benchmark.id,
            name: benchmark.name.clone(),
            labels: benchmark.labels.clone(),
            message: benchmark.message.clone(),
            verdicts: benchmark.verdicts.clone(),
            url,
        });
        self
    }
}

//! From flags and a scenario file to a [`Scenario`] that is ready to run, with every problem
//! reported at once and before any load.

mod file;
mod given;
mod parameters;
mod plugins;
mod requests;
mod resolve;
pub mod settings;
mod values;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};
use url::Url;

pub use file::read_file;
pub use given::{Given, Problems};
pub use parameters::bind;
pub use plugins::{LIBRARY_SWITCHES, library, load_profile};
pub use resolve::resolve;

use crate::backend::{Access, Api, BodyOptions, Secrets};
use crate::metrics::Objectives;
use crate::plugin::{Configured, Grants};
use crate::scheduler::{Caps, Rules};
use crate::sim::{ModelledServer, SimSettings};
use crate::workload::{Tokenizer, Workload};

pub enum Address {
    Url(Url),
    Sim(SimSettings),
    /// A dry run: each stage gets a new server, in virtual time.
    Modelled(Box<dyn Fn() -> Box<dyn ModelledServer> + Send + Sync>),
}

pub struct Scenario {
    pub profile: Configured,
    pub constraints: Vec<Configured>,
    pub address: Address,
    pub api: Api,
    pub model: Option<String>,
    pub access: Access,
    pub secrets: Secrets,
    pub probes: bool,
    pub body: BodyOptions,
    pub workload: Workload,
    pub objectives: Objectives,
    pub tokenizer: Option<Arc<Tokenizer>>,
    /// Warm-up, cool-down and drain time. Limits come from the constraints.
    pub rules: Rules,
    pub caps: Caps,
    pub grants: Grants,
    pub timeout: Duration,
    pub seed: u64,
    pub salt: String,
    pub workers: usize,
    pub out: Option<PathBuf>,
    /// The settings as a scenario file would say them, without secrets.
    pub record: Map<String, Value>,
}

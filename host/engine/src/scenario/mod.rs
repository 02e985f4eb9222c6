//! From flags and a scenario file to a [`Scenario`] that is ready to run, with every problem
//! reported at once and before any load.
//!
//! Each front end turns what its user wrote into a list of [`Given`] values. [`settings`] declares
//! what each of them may be. `resolve` reads them, one subject at a time (`target`, `limits`,
//! `telemetry` and `plugins`, and for each of the `classes` its `body`, `objectives`, `checks`,
//! `workload` and `contents`), and gives either a scenario or the [`Problems`]. A problem knows its setting, so each front end can spell that in its own way.
//!
//! To add a setting, declare it in `settings/table.rs`, and read it with `reader.read(&KEY)` in the
//! file of its subject. Its flag, file key, schema, record and resume rule follow.
//!
//! This module knows nothing of how a run is carried out, on one machine or on many.

mod address;
mod body;
mod checks;
mod classes;
mod command;
mod contents;
mod destination;
mod file;
mod fingerprint;
mod given;
mod labels;
mod limits;
mod needs;
mod objectives;
mod parameters;
mod plugins;
mod problems;
mod reader;
mod recipe;
mod resolve;
mod resolved;
mod schema;
mod secrets;
pub mod settings;
mod simulator;
mod target;
mod telemetry;
pub mod values;
mod word;
mod workload;

pub use address::Address;
pub use classes::{Class, class_entries};
pub use command::without_its_secrets;
pub use destination::{API_PREFIX, Destination, TOKEN_VARIABLE};
pub use file::{read_file, read_table};
pub use fingerprint::{differences, plugin_digests};
pub use given::{Given, Place, dashed};
pub use labels::MAX_LABELS;
pub use needs::{holds_a_secret, named_paths, targets_its_own_machine, uses_the_hub};
pub use parameters::bind;
pub use plugins::{PROFILE_KEY, library, load_profile};
pub use problems::{Problem, Problems};
pub use recipe::{ClassRecipe, ModelRecipe, Recipe};
pub use resolve::{check, from_given, resolve};
pub use resolved::Scenario;
pub use schema::scenario_schema;
pub use secrets::{KEY_VARIABLES, fits_a_header};
pub use settings::{MAX_CLASSES, lora_names};
pub use simulator::simulator_parameters;
pub use target::MAX_TARGETS;
pub use word::Word;

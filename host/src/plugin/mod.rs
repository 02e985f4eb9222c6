//! Loads and runs plugins. A bundled one takes the same path as a user's, with the same powers.

mod cache;
mod constraint;
mod description;
mod observe;
mod profile;
mod sandbox;
#[cfg(test)]
mod tests;
mod workload;

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Serialize;
use sha2::{Digest, Sha256};
use wasmtime::component::Component;
use wasmtime::{Config, Engine};

pub use constraint::Constraint;
pub use description::{DefaultLimits, Description, Parameter, ParameterType};
pub use observe::{Remarks, StageView};
pub use profile::{Conductor, StagePlan, run_profile};
pub use sandbox::{Log, RunContext};

use crate::files::read_at_most;
use crate::text::{hex, printable, suggest};

static BUNDLE: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/bundle.rs"));

/// Components built from Python come to about 40 MB.
const MAX_COMPONENT_BYTES: usize = 128 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Profile,
    Constraint,
}

impl std::fmt::Display for Kind {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(if *self == Self::Profile { "profile" } else { "constraint" })
    }
}

/// A compiled component, and what it says about itself.
#[derive(Clone)]
pub struct Plugin {
    pub kind: Kind,
    pub description: Description,
    pub digest: String,
    /// `bundled`, or the file's path.
    pub source: String,
    component: Component,
}

/// A plugin with values for its parameters.
pub struct Configured {
    pub plugin: Plugin,
    pub parameters: serde_json::Map<String, serde_json::Value>,
}

pub struct Runtime {
    engine: Engine,
}

/// Whether a plugin's name, as a user gives it, is a file's.
pub fn is_path(reference: &str) -> bool {
    reference.ends_with(".wasm") || reference.contains('/')
}

impl Runtime {
    pub fn new() -> Result<Self> {
        let mut config = Config::new();
        config.consume_fuel(true).wasm_backtrace_max_frames(None).cranelift_nan_canonicalization(true);
        Ok(Self { engine: Engine::new(&config).map_err(|error| anyhow!("cannot start the plugin runtime: {error}"))? })
    }

    /// Loads a bundled plugin by its name or alias, or any by its path.
    pub fn load(&self, reference: &str, kind: Kind) -> Result<Plugin> {
        let shown = printable(reference, 200);
        let plugin = if is_path(reference) {
            let bytes = read_at_most(Path::new(reference), MAX_COMPONENT_BYTES)?;
            self.instantiate(&bytes, reference).with_context(|| format!("cannot load {shown}"))?
        } else if let Some((_, bytes)) = BUNDLE.iter().find(|(name, _)| *name == reference) {
            self.instantiate(bytes, "bundled")?
        } else {
            let bundled = self.bundled(kind)?;
            let found = bundled.iter().find(|plugin| plugin.description.aliases.iter().any(|alias| alias == reference));
            let names: Vec<_> = bundled.iter().map(|plugin| plugin.description.name.as_str()).collect();
            found
                .with_context(|| format!("there is no bundled {kind} `{shown}`; {}", suggest(reference, &names)))?
                .clone()
        };
        ensure!(plugin.kind == kind, "`{shown}` is a {}, and a {kind} is needed here", plugin.kind);
        Ok(plugin)
    }

    pub fn bundled(&self, kind: Kind) -> Result<Vec<Plugin>> {
        let all = BUNDLE.iter().map(|(_, bytes)| self.instantiate(bytes, "bundled")).collect::<Result<Vec<_>>>()?;
        Ok(all.into_iter().filter(|plugin| plugin.kind == kind).collect())
    }

    fn instantiate(&self, bytes: &[u8], source: &str) -> Result<Plugin> {
        match bytes {
            [0, b'a', b's', b'm', _, _, 1, 0, ..] => {}
            [0, b'a', b's', b'm', ..] => {
                bail!("it is a core Wasm module; make it a component, as docs/plugins.md shows")
            }
            _ => bail!("it is not a Wasm component"),
        }
        let digest = hex(&Sha256::digest(bytes));
        let component = cache::compile(&self.engine, bytes, &digest)?;
        let exports = |name| component.get_export_index(None, name).is_some();
        let (kind, json) = match (exports("run"), exports("loadcell:plugin/watch@1.0.0")) {
            (true, _) => (Kind::Profile, profile::describe(&component)?),
            (_, true) => (Kind::Constraint, constraint::describe(&component)?),
            _ => bail!("it is neither a profile nor a constraint of loadcell:plugin@1"),
        };
        let description = Description::parse(&json).context("its description is not valid")?;
        Ok(Plugin { kind, description, digest: format!("sha256:{digest}"), source: source.into(), component })
    }
}

//! A server as a case file describes it.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::log::Patterns;
use super::places::{Place, Places, fill};
use loadcell_core::text::{printable, user_pattern};
use loadcell_engine::scenario::Word;
use loadcell_plumbing::secrets::names_a_secret;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Server {
    pub name: String,
    pub(super) command: Vec<Word>,
    #[serde(default)]
    pub(super) env: BTreeMap<String, Word>,
    pub(super) port: Option<u16>,
    #[serde(default)]
    pub(super) ready: Ready,
    #[serde(default)]
    fatal: Vec<String>,
    #[serde(default)]
    pub(super) resources: Resources,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Ready {
    #[default]
    Health,
    Http(String),
    Log(String),
    Port,
    Started,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub(super) struct Resources {
    pub gpus: Option<u32>,
    pub gpu_type: Option<String>,
    pub cpus: Option<u32>,
    pub memory: Option<Word>,
    pub nodes: Option<u32>,
    pub partition: Option<String>,
    pub account: Option<String>,
    #[serde(default)]
    pub sbatch: Vec<String>,
}

/// A server's command, with its placeholders filled.
pub struct Command {
    pub words: Vec<String>,
    pub env: BTreeMap<String, String>,
}

/// loadcell sets these options of `sbatch` itself, or could not follow a job that had them.
const RESERVED_SBATCH_OPTIONS: [&str; 5] =
    ["--job-name", "--output", "--wrap", "--wait", "--clusters"];

impl Places {
    /// Checks the servers, and gives places that stand in for theirs until they run.
    pub fn foresee(servers: &[Server]) -> Result<Self> {
        let mut places = Self::default();
        for server in servers {
            let place = Place {
                name: server.name.clone(),
                host: Some("not-launched.invalid".into()),
                port: 1,
            };
            server
                .check(&places, place.port)
                .with_context(|| format!("the server `{}`", printable(&server.name, 60)))?;
            places.0.push(place);
        }
        Ok(places)
    }
}

impl Server {
    fn check(&self, earlier: &Places, port: u16) -> Result<()> {
        self.check_name(earlier)?;
        ensure!(self.port != Some(0), "leave `port` out to get a free one");
        if let Ready::Http(path) = &self.ready {
            ensure!(
                path.starts_with('/'),
                "`ready.http` is a path, such as /health"
            );
        }
        self.check_variable_names()?;
        self.resources.check()?;
        self.command(earlier, port, "127.0.0.1")?.check()?;
        self.patterns()?;
        Ok(())
    }

    fn check_name(&self, earlier: &Places) -> Result<()> {
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c);
        let is_name = self.name.starts_with(|c: char| c.is_ascii_lowercase())
            && self.name.len() <= 40
            && self.name.chars().all(is_plain);
        ensure!(
            is_name && self.name != "env",
            "a name is up to 40 lower-case letters, digits, `-` and `_`, and not `env`"
        );
        ensure!(
            earlier.find(&self.name).is_none(),
            "an earlier server has the same name"
        );
        Ok(())
    }

    fn check_variable_names(&self) -> Result<()> {
        let is_variable = |name: &str| {
            name.starts_with(|c: char| !c.is_ascii_digit())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        if let Some(name) = self.env.keys().find(|name| !is_variable(name)) {
            bail!("`{}` is no name for a variable", printable(name, 60));
        }
        Ok(())
    }

    pub(super) fn command(
        &self,
        earlier: &Places,
        port: u16,
        bind_address: &str,
    ) -> Result<Command> {
        let value = |name: &str| match name {
            "port" => Some(port.to_string()),
            "bind" => Some(bind_address.into()),
            _ => earlier.value(name),
        };
        Ok(Command {
            words: self
                .command
                .iter()
                .map(|word| fill(&word.0, value))
                .collect::<Result<_>>()?,
            env: self
                .env
                .iter()
                .map(|(name, word)| Ok((name.clone(), fill(&word.0, value)?)))
                .collect::<Result<_>>()?,
        })
    }

    pub(super) fn patterns(&self) -> Result<Patterns> {
        let compile = |pattern: &String| {
            ensure!(
                !pattern.is_empty(),
                "an empty pattern would match every line"
            );
            user_pattern(pattern, false)
        };
        let ready = if let Ready::Log(pattern) = &self.ready {
            Some(compile(pattern)?)
        } else {
            None
        };
        Ok(Patterns {
            fatal: self.fatal.iter().map(compile).collect::<Result<_>>()?,
            ready,
        })
    }

    /// The GPUs that it asks for, on all its nodes together.
    pub fn gpus(&self) -> Option<u32> {
        let Resources { gpus, nodes, .. } = &self.resources;
        gpus.map(|gpus| gpus.saturating_mul(nodes.unwrap_or(1)))
    }

    /// Gives the credentials that the case file holds, in variables or after flags that are named like one.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let words: Vec<&str> = self.command.iter().map(|word| word.0.as_str()).collect();
        let variables = self
            .env
            .iter()
            .map(|(name, word)| (name.as_str(), word.0.as_str()));
        let joined_flags = words.iter().filter_map(|word| word.split_once('='));
        let spaced_flags = words
            .windows(2)
            .map(|pair| (pair[0], pair[1]))
            .filter(|(flag, _)| flag.starts_with('-') && !flag.contains('='));
        let mut secrets = Vec::new();
        for (name, value) in variables.chain(joined_flags).chain(spaced_flags) {
            if names_a_secret(name) && !value.contains("{env.") {
                secrets.push(value);
            }
        }
        secrets.into_iter()
    }
}

impl Resources {
    fn check(&self) -> Result<()> {
        let is_allowed = |option: &String| {
            let name = option.split('=').next().unwrap_or_default();
            name.starts_with("--") && !RESERVED_SBATCH_OPTIONS.contains(&name)
        };
        ensure!(
            self.sbatch.iter().all(is_allowed),
            "write each of `sbatch` as --name=value, other than the job's name, output and cluster"
        );
        Ok(())
    }
}

impl Command {
    fn check(&self) -> Result<()> {
        let has_program = self
            .words
            .first()
            .is_some_and(|program| !program.is_empty() && !program.starts_with('-'));
        ensure!(has_program, "`command` must open with a program");
        let has_nul = self
            .words
            .iter()
            .chain(self.env.values())
            .any(|word| word.contains('\0'));
        ensure!(!has_nul, "no command can hold a NUL character");
        Ok(())
    }
}

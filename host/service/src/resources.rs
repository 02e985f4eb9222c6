//! What the queue, the chores and every request work with.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde_json::{Map, Value};

use crate::analysis::Analysts;
use crate::disk::{Disk, bytes_in};
use crate::folder::{DataFolder, INPUTS_FOLDER};
use crate::records::{Caller, PluginEntry, Target};
use crate::refusal::Refusal;
use crate::store::Store;
use crate::vault::Vault;
use loadcell_client::api::Benchmark;
use loadcell_plugin::sharing::Library;
use loadcell_plugin::{Log, Plugin, Runtime};
use loadcell_plumbing::files::user_folder;

/// What the admin has set on the command line.
pub struct Policy {
    /// The `cap-*` scenario keys, which apply to every run.
    pub caps: Map<String, Value>,
    /// The hosts that plugins may be fetched from, with the service's Docker credentials. If there
    /// are none, any host is allowed, and gets no credentials.
    pub registries: Vec<String>,
    /// The longest that a benchmark waits for published runs.
    pub max_hold: Duration,
    pub reserve_bytes: Option<u64>,
    pub key_file: Option<PathBuf>,
    /// Where users reach the service, without a slash at its end.
    pub public_url: Option<String>,
}

pub struct Resources {
    pub folder: DataFolder,
    pub disk: Disk,
    pub store: Store,
    pub analysts: Analysts,
    pub library: Library,
    pub bundled: Vec<Plugin>,
    pub policy: Policy,
    pub log: Log,
}

impl Resources {
    pub fn open(path: &Path, policy: Policy, log: Log) -> Result<Self> {
        let folder = DataFolder::claim(path)?;
        let disk = Disk::of(folder.path(), policy.reserve_bytes)?;
        disk.drop_ballast_if_full();
        let store = open_store(&folder, &policy, &log)?;
        let runtime = Runtime::new()?;
        let bundled = runtime.all_bundled()?;
        let library = Library {
            runtime,
            folder: folder.scratch(),
            is_locked: false,
            allows_plain_http: false,
            logs_in: !policy.registries.is_empty(),
            log: log.clone(),
        };
        Ok(Self {
            analysts: Analysts::new(folder.path().into()),
            folder,
            disk,
            store,
            library,
            bundled,
            policy,
            log,
        })
    }

    /// The plugins that the caller may use, with the bundled ones first.
    pub fn plugins_of(&self, caller: &Caller) -> Result<Vec<PluginEntry>> {
        let mut stored = self.store.all::<PluginEntry>()?;
        stored.retain(|plugin| plugin.is_open_to(caller));
        let bundled = self.bundled.iter().map(PluginEntry::from);
        Ok(bundled.chain(stored).collect())
    }

    /// Stores how much a benchmark's files take. Its inputs are only links, and do not count.
    pub fn measure_size(&self, id: i64) -> Result<()> {
        let folder = self.folder.of::<Benchmark>(id);
        let bytes = bytes_in(&folder).saturating_sub(bytes_in(&folder.join(INPUTS_FOLDER)));
        self.store.set_size(id, bytes)
    }

    /// What the team's benchmarks and plugins take on the disk.
    pub fn bytes_of_team(&self, team: &str) -> Result<u64> {
        let plugins = self.store.own_plugins(team)?;
        let ids = plugins.iter().filter_map(|plugin| plugin.id);
        let plugin_bytes: u64 = ids
            .map(|id| bytes_in(&self.folder.of::<PluginEntry>(id)))
            .sum();
        Ok(plugin_bytes + self.store.bytes_of_benchmarks(team)?)
    }

    pub fn room_of(&self, team: &str) -> Result<Room, Refusal> {
        let limit_bytes = self.store.team_named(team)?.max_disk_bytes();
        let team_bytes = match limit_bytes {
            Some(limit_bytes) => limit_bytes.saturating_sub(self.bytes_of_team(team)?),
            None => u64::MAX,
        };
        Ok(Room {
            disk: self.disk.clone(),
            team_bytes,
        })
    }
}

/// What one team may yet store.
pub struct Room {
    disk: Disk,
    /// What was left under its limit when this was made.
    team_bytes: u64,
}

impl Room {
    /// For bytes that are not on the disk yet.
    pub fn check(&self, bytes: u64) -> Result<(), Refusal> {
        self.check_limit(bytes)?;
        self.check_disk(bytes)
    }

    pub fn check_limit(&self, bytes: u64) -> Result<(), Refusal> {
        if bytes < self.team_bytes {
            return Ok(());
        }
        Err(Refusal::new(
            507,
            "this would put the team over its limit on disk; delete some of its benchmarks, or ask an admin to raise `max_disk_mib`",
        ))
    }

    pub fn check_disk(&self, bytes: u64) -> Result<(), Refusal> {
        if self.disk.has_room_for(bytes) {
            return Ok(());
        }
        Err(Refusal::disk_full())
    }
}

/// Trouble with the keys does not keep the service from starting, since all else still works.
fn open_store(folder: &DataFolder, policy: &Policy, log: &Log) -> Result<Store> {
    let usual_key_file = || user_folder("XDG_CONFIG_HOME", ".config").join("loadcell/service.key");
    let vault = Vault {
        key_file: policy.key_file.clone().unwrap_or_else(usual_key_file),
        data_folder: folder.path().into(),
        log: log.clone(),
    };
    if policy.key_file.is_some() {
        vault.check_place()?;
    }
    let store = Store::open(&folder.database(), vault)?;
    if let Err(error) = store.seal_plain_keys() {
        log(&format!(
            "warning: the targets' keys are still in plain text: {error:#}."
        ));
    }
    for target in store.all::<Target>()? {
        let name = target.name.clone();
        if let Err(error) = store.with_key(target) {
            log(&format!("warning: {name}: {error:#}."));
        }
    }
    Ok(store)
}

//! A request as its handler sees it. A handler has a thread to itself, so it may block.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tempfile::TempPath;

use super::reading::{read_fields, read_json, read_query};
use super::traffic::Traffic;
use crate::analysis::Job;
use crate::folder::DataFolder;
use crate::queue::Queue;
use crate::records::{Caller, Stored};
use crate::refusal::Refusal;
use crate::resources::Resources;
use crate::store::Store;
use loadcell_client::api::Benchmark;

/// What all requests have in common.
pub struct Shared {
    pub resources: Arc<Resources>,
    pub queue: Arc<Queue>,
    pub traffic: Arc<Traffic>,
}

pub struct Call {
    pub resources: Arc<Resources>,
    pub queue: Arc<Queue>,
    pub traffic: Arc<Traffic>,
    pub caller: Caller,
    pub token: String,
    /// The path's `{id}`. It is 0, which no row has, if the path holds no number.
    pub id: i64,
    /// The path's `{name}`.
    pub name: String,
    pub query: String,
    pub body: Vec<u8>,
    /// The body, on a route that takes a file.
    pub file: Option<TempPath>,
}

impl Call {
    pub fn store(&self) -> &Store {
        &self.resources.store
    }

    pub fn folder(&self) -> &DataFolder {
        &self.resources.folder
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Refusal> {
        read_json(&self.body)
    }

    /// The record, with those of its fields replaced that the body gives.
    pub fn patched<T: Serialize + DeserializeOwned>(&self, record: &T) -> Result<T, Refusal> {
        let mut fields = serde_json::to_value(record)?;
        for (name, value) in self.json::<Map<String, Value>>()? {
            fields[name] = value;
        }
        read_fields(fields)
    }

    pub fn query<T: DeserializeOwned>(&self) -> Result<T, Refusal> {
        read_query(&self.query)
    }

    pub fn take_file(&mut self) -> Result<TempPath, Refusal> {
        self.file
            .take()
            .ok_or_else(|| Refusal::new(400, "send the file as the body"))
    }

    /// A benchmark that the caller may see.
    pub fn benchmark(&self, id: i64) -> Result<Benchmark, Refusal> {
        let benchmark = self.store().get(id)?;
        if self.caller.may_see(&benchmark) {
            Ok(benchmark)
        } else {
            Err(Refusal::not_found())
        }
    }

    /// The record `{id}`, if the caller may change what its team owns.
    pub fn own<T: Stored>(&self, team_of: impl Fn(&T) -> &String) -> Result<T, Refusal> {
        let record = self.store().get(self.id)?;
        if self.caller.may_change(team_of(&record)) {
            Ok(record)
        } else {
            Err(Refusal::not_found())
        }
    }

    pub fn analyse(&self, job: &Job) -> Result<Vec<u8>, Refusal> {
        self.resources.analysts.ask_for(&self.caller.team, job)
    }

    /// Reads the caller's rights again, since a stream may outlast its token or a target's sharing.
    /// Gives false if the token is gone.
    pub async fn renew_access(&mut self) -> bool {
        let resources = self.resources.clone();
        let token = self.token.clone();
        let found = run_blocking(move || Ok(resources.store.caller(&token)?)).await;
        let Ok(Some(caller)) = found else {
            return false;
        };
        self.caller = caller;
        true
    }
}

/// Runs the work on another thread than the one that serves the sockets.
pub async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    tokio::task::spawn_blocking(work).await?
}

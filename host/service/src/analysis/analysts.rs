//! Starts the children that read results. A team has one at a time, so it cannot keep the others out.

use std::collections::HashSet;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Condvar, Mutex, PoisonError};

use anyhow::Context;
use nix::libc::{SIGKILL, SIGTERM};
use serde::de::DeserializeOwned;

use super::job::{ANALYSE_COMMAND, Job};
use crate::child;
use crate::refusal::Refusal;

const MAX_TEAMS_AT_ONCE: usize = 3;

pub struct Analysts {
    /// Where the children start.
    folder: PathBuf,
    busy_teams: Mutex<HashSet<String>>,
    finished: Condvar,
}

impl Analysts {
    pub fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            busy_teams: Mutex::default(),
            finished: Condvar::new(),
        }
    }

    /// Waits for the team's turn. A refusal below 500 is the fault of the files, and would come again.
    pub fn ask_for(&self, team: &str, job: &Job) -> Result<Vec<u8>, Refusal> {
        let lock = || {
            self.busy_teams
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
        };
        let must_wait =
            |busy: &mut HashSet<String>| busy.contains(team) || busy.len() >= MAX_TEAMS_AT_ONCE;
        self.finished
            .wait_while(lock(), must_wait)
            .unwrap_or_else(PoisonError::into_inner)
            .insert(team.into());
        let answer = self.ask(job);
        lock().remove(team);
        self.finished.notify_all();
        answer
    }

    /// For the service's own work, which is done on one thread and so needs no turn.
    pub fn ask_for_itself<T: DeserializeOwned>(&self, job: &Job) -> Result<T, Refusal> {
        serde_json::from_slice(&self.ask(job)?)
            .map_err(|error| Refusal::new(422, format!("the results are damaged: {error}")))
    }

    fn ask(&self, job: &Job) -> Result<Vec<u8>, Refusal> {
        let question = serde_json::to_vec(job)?;
        let mut child = child::command(ANALYSE_COMMAND, &self.folder)?
            .stdin(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let input = child.stdin.take().context("the child has no input");
        // The child is waited for even if it cannot be written to, so that it leaves no zombie.
        let sent = input.and_then(|mut input| Ok(input.write_all(&question)?));
        let output = child.wait_with_output()?;
        sent?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        if matches!(output.status.signal(), Some(SIGKILL | SIGTERM)) {
            let message = "the process that read the results was ended from outside; ask again";
            return Err(Refusal::new(503, message));
        }
        Err(match serde_json::from_slice(&output.stderr) {
            Ok(refusal) => refusal,
            Err(_) => Refusal::new(
                413,
                "reading these results takes far more memory or time than real ones of their size; publish them as loadcell wrote them",
            ),
        })
    }
}

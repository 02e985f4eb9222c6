//! Runs one benchmark in a child process.

use std::fs::File;
use std::io::{PipeReader, Write};
use std::path::Path;
use std::process::Child;

use anyhow::{Context, Result, anyhow, ensure};

use crate::child::{self, RUN_COMMAND};
use crate::fields::in_fields;
use crate::folder::LOG_FILE;
use crate::inspection::is_snapshot_of;
use crate::records::{Details, Target, set_state};
use crate::resources::Resources;
use crate::store::Store;
use loadcell_client::api::{Benchmark, State};
use loadcell_engine::scenario::KEY_VARIABLES;

/// A run that keeps taking the service down with it is not tried for ever.
const MAX_RESTARTS: u32 = 3;

/// Returns when the child has ended. An error is the reason for a failure that the report may not have.
pub fn run_in_child(resources: &Resources, benchmark: &Benchmark, input: PipeReader) -> Result<()> {
    let folder = resources.folder.of::<Benchmark>(benchmark.id);
    let log = open_log(&folder, benchmark.restarts)?;
    let target = unchanged_target(&resources.store, benchmark)?;

    let mut command = child::command(RUN_COMMAND, &folder)?;
    if let Some(key) = target.key {
        command.env(KEY_VARIABLES[0], key);
    }
    command.stdin(input).stderr(log);
    let mut child = command.spawn().context("cannot start its process")?;
    let failure = store_progress(&resources.store, benchmark.id, &mut child);
    let status = child.wait()?;
    ensure!(
        status.code().is_some(),
        "its process was ended from outside ({status})"
    );
    match failure {
        Some(message) => Err(anyhow!(message)),
        None => Ok(()),
    }
}

fn open_log(folder: &Path, restarts: u32) -> Result<File> {
    let mut log = File::options()
        .append(true)
        .open(folder.join(LOG_FILE))
        .context("its folder is damaged")?;
    // A child holds this lock along with the file, so this waits for one that an earlier service left.
    log.lock()?;
    ensure!(
        restarts <= MAX_RESTARTS,
        "the service was restarted under it over {MAX_RESTARTS} times"
    );
    if restarts > 0 {
        writeln!(log, "The service was restarted.")?;
    }
    Ok(log)
}

/// The benchmark's target with its key, unless the admin has changed it while the benchmark waited.
fn unchanged_target(store: &Store, benchmark: &Benchmark) -> Result<Target> {
    let target = benchmark
        .target_id
        .and_then(|id| store.get::<Target>(id).ok())
        .context("the target has been deleted")?;
    // The scenario file has the old address, to which a new key must not go, and allows the old models.
    let details = store.get::<Details>(benchmark.id);
    ensure!(
        details.is_ok_and(|details| is_snapshot_of(&details.snapshot, &target)),
        "the target's URL or model has changed since it was created; clone it"
    );
    store.with_key(target)
}

/// Follows the child's output to its end. Gives the message of its failure, if it reports one.
fn store_progress(store: &Store, id: i64, child: &mut Child) -> Option<String> {
    let mut failure = None;
    for progress in child::progress_of(child) {
        if progress.has_failed {
            failure = Some(progress.message);
            continue;
        }
        // The next line will make up for one that cannot be stored.
        let _ = store.update_benchmark(id, |benchmark| {
            set_state(
                benchmark,
                State::Running,
                Some(&in_fields(&progress.message)),
            );
            benchmark.progress = progress.progress;
            Ok(())
        });
    }
    failure
}

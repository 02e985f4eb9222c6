//! The child processes that run a benchmark's scenario file. A run that crashes cannot take the service with it.

use std::fs;
use std::io::{self, BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::channel;
use std::time::Duration;

use anyhow::Result;

use crate::folder::RUN_FOLDER;
use loadcell_client::publish::RunProgress;
use loadcell_engine::scenario::{KEY_VARIABLES, TOKEN_VARIABLE};

/// The hidden subcommand that a child runs in its benchmark's folder. It writes a [`RunProgress`] on
/// each line of its output, and stops at the end of its input.
pub const RUN_COMMAND: &str = "run-for-service";
/// Like [`RUN_COMMAND`], but in virtual time and only up to the first stage.
pub const REHEARSE_COMMAND: &str = "rehearse-for-service";

/// A rehearsal that takes longer than this proves nothing against the run, and so passes.
const TIME_TO_REHEARSE: Duration = Duration::from_secs(10);

/// The variables from which a run would take a key or a token are cleared, so it uses none of the service's.
pub fn command(subcommand: &str, folder: &Path) -> io::Result<Command> {
    let mut command = Command::new(own_program()?);
    for variable in KEY_VARIABLES.into_iter().chain([TOKEN_VARIABLE]) {
        command.env_remove(variable);
    }
    // In a process group of its own, the child is not reached by a Ctrl-C that is meant for the service.
    command
        .arg0("loadcell")
        .arg(subcommand)
        .current_dir(folder)
        .process_group(0)
        .stdout(Stdio::piped());
    Ok(command)
}

fn own_program() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") {
        // This stays the running program even after an upgrade has replaced its file.
        Ok("/proc/self/exe".into())
    } else {
        std::env::current_exe()
    }
}

/// Reads the child's output until the child closes it.
pub fn progress_of(child: &mut Child) -> impl Iterator<Item = RunProgress> + use<> {
    let output = child.stdout.take().into_iter();
    let lines = output.flat_map(|output| BufReader::new(output).lines().map_while(Result::ok));
    lines.filter_map(|line| serde_json::from_str(&line).ok())
}

/// Gives the profile's objection to the scenario, if it has one before its first stage.
pub fn rehearse(folder: &Path) -> Result<Option<String>> {
    let mut child = command(REHEARSE_COMMAND, folder)?
        .stdin(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    let mut progress = progress_of(&mut child);
    let (sender, first_line) = channel();
    std::thread::Builder::new()
        .name("rehearsal".into())
        .spawn(move || sender.send(progress.next()))?;
    let objection = first_line.recv_timeout(TIME_TO_REHEARSE).ok().flatten();

    // The child is waited for even if it cannot be killed, so that it leaves no zombie.
    let killed = child.kill();
    killed.and(child.wait())?;
    let run_folder = folder.join(RUN_FOLDER);
    fs::remove_dir_all(&run_folder)?;
    fs::create_dir(&run_folder)?;
    Ok(objection.map(|objection| objection.message))
}

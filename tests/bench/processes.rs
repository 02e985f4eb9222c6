//! Starts the servers and the clients, and finds what each has used.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use nix::libc;

pub(crate) const LOADCELL: &str = env!("CARGO_BIN_EXE_loadcell");
/// A server with TLS writes this into the folder in which the client then runs.
pub(crate) const CERTIFICATE_FILE: &str = "certificate.pem";

/// Ends the process when it is dropped.
pub(crate) struct Guard(pub Child);

impl Drop for Guard {
    fn drop(&mut self) {
        let _ = self.0.kill().and(self.0.wait());
    }
}

pub(crate) struct Server {
    pub url: String,
    /// Where `/truth` is served in plain HTTP/1.1.
    pub plain_url: String,
    _process: Guard,
}

pub(crate) struct Usage {
    pub wall_s: f64,
    pub cpu_s: f64,
    pub peak_mb: f64,
    /// How long cores had work, while the machine's host ran something else on them.
    pub stolen_s: f64,
}

pub(crate) fn on_core(core: u32, program: &Path) -> Command {
    let mut command = Command::new("taskset");
    command.args(["-c", &core.to_string()]).arg(program);
    command
}

/// Starts a server that first prints its URL, and its plain one if that is another.
pub(crate) fn serve(command: &mut Command) -> Result<Server> {
    let mut process = Guard(command.stdout(Stdio::piped()).spawn()?);
    let mut lines = BufReader::new(process.0.stdout.take().context("no pipe")?).lines();
    let urls = lines.next().context("a server did not start")??;
    let (url, plain_url) = urls.split_once(' ').unwrap_or((&urls, &urls));
    Ok(Server {
        url: url.into(),
        plain_url: plain_url.into(),
        _process: process,
    })
}

/// Runs the command in that folder to its end, which must be a success.
pub(crate) fn run_in(folder: &Path, command: &mut Command) -> Result<Usage> {
    let log_path = folder.join("console.log");
    let log = File::create(&log_path)?;
    command
        .current_dir(folder)
        .stdout(log.try_clone()?)
        .stderr(log);
    let stolen_before_s = stolen_s()?;
    let began = Instant::now();
    let (status, usage) = wait_with_usage(command.spawn()?)?;
    let wall_s = began.elapsed().as_secs_f64();
    ensure!(
        status == 0,
        "it failed:\n{}",
        std::fs::read_to_string(log_path)?
    );
    let to_s = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    Ok(Usage {
        wall_s,
        cpu_s: to_s(usage.ru_utime) + to_s(usage.ru_stime),
        peak_mb: usage.ru_maxrss as f64 * 1024.0 / 1e6,
        stolen_s: stolen_s()? - stolen_before_s,
    })
}

/// It is the eighth number on the line of all cores, in hundredths of a second.
fn stolen_s() -> Result<f64> {
    let statistics = std::fs::read_to_string("/proc/stat")?;
    let stolen = statistics.split_whitespace().nth(8);
    Ok(stolen.context("/proc/stat is short")?.parse::<f64>()? / 100.0)
}

/// The exit status, and what the process and the children that it waited for have used.
fn wait_with_usage(child: Child) -> Result<(i32, libc::rusage)> {
    let mut status = 0;
    let mut usage = std::mem::MaybeUninit::zeroed();
    // SAFETY: both pointers are to live values, and a `rusage` of all zeros is valid.
    let (waited, usage) = unsafe {
        (
            libc::wait4(child.id() as i32, &mut status, 0, usage.as_mut_ptr()),
            usage.assume_init(),
        )
    };
    ensure!(waited > 0, std::io::Error::last_os_error());
    Ok((status, usage))
}

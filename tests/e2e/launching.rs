//! Suites that launch their servers. Each behaviour is tried with both launchers.

use std::path::Path;
use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::harness::{BINARY, Finished, Invocation, Served, assert_within, from_ci, loadcell, project, wait_until};
use crate::suites::SMALL_LOAD;

#[derive(Clone, Copy)]
struct Launcher(&'static str);

const LOCAL: Launcher = Launcher("local");
const SLURM: Launcher = Launcher("slurm");

/// Notes the ids of itself and of a child that leaves its group and its environment, then serves.
const SERVE: &str = r#"setsid env -i sleep 600 & echo $$ $! >> pids; exec "$0" sim --listen 127.0.0.1:$1"#;

fn server(name: &str, script: &str, more: &str) -> String {
    format!("[[server]]\nname = '{name}'\ncommand = ['sh', '-c', '''{script}''', '{BINARY}', '{{port}}']\n{more}\n")
}

fn live_processes(folder: &Path) -> usize {
    let is_live =
        |pid: &&str| std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "));
    std::fs::read_to_string(folder.join("s/pids")).unwrap_or_default().split_whitespace().filter(is_live).count()
}

impl Launcher {
    fn with_tools(self, invocation: Invocation) -> Invocation {
        let invocation = invocation.env("PATH", std::env::var_os("PATH").unwrap());
        if self.0 == "slurm" { invocation.env("SLURM_CONF", from_ci("SLURM_CONF")) } else { invocation }
    }

    fn suite(self, flags: &str, opening: &str, rest: &str) -> Invocation {
        let case = format!("category = 'perf'\nlauncher = '{}'\n{opening}\n{rest}", self.0);
        self.with_tools(loadcell(&format!("suite s --out out {flags}"))).file("s/c.toml", case)
    }

    /// Slurm loses track of a process that outlives its job's first one, where it has no cgroups.
    fn serving(self, name: &str, more: &str) -> String {
        server(name, &if self.0 == "slurm" { SERVE.replace("setsid ", "") } else { SERVE.into() }, more)
    }

    #[track_caller]
    fn assert_nothing_left(self, run: &Finished) {
        assert!(run.folder.path().join("s/pids").exists(), "{}", run.console);
        assert_eq!(live_processes(run.folder.path()), 0, "{}", run.console);
        if self.0 == "slurm" {
            let folders = Command::new("squeue").args(["--noheader", "--format=%Z"]).output().unwrap();
            assert!(
                folders.status.success()
                    && !String::from_utf8_lossy(&folders.stdout).contains(run.folder.path().to_str().unwrap())
            );
        }
    }

    fn servers_start_in_order_get_their_values_as_words_and_are_stopped(self) {
        let value = "a b'; $(touch hacked) `touch hacked`\n#SBATCH --hold";
        let router = format!(
            "[[server]]\nname = 'router'\nready = {{ log = '^up$' }}\nenv = {{ V = {0} }}\n\
             command = ['sh', '-c', 'echo $$ >> pids; curl -sf $1/v1/models; printf \"[%s][%s]\\nup\\n\" \"$0\" \"$V\"; exec sleep 600', {0}, '{{worker.url}}']\n",
            json!(value)
        );
        let bystander = Served::start(BINARY, "sim");
        let run =
            self.suite("", "target = '{worker.url}'", &(self.serving("worker", "") + &router + SMALL_LOAD)).exits(0);
        let log = run.result("c.passed/logs/router.log");
        assert!(log.contains("loadcell-sim") && log.contains(&format!("[{value}][{value}]")), "{log}");
        assert!(!run.folder.path().join("s/hacked").exists());
        self.assert_nothing_left(&run);
        loadcell(&format!("run synchronous --max-requests 1 --output-tokens 1 --target {}", bystander.url)).exits(0);
    }

    fn a_crash_a_fatal_line_or_a_timeout_fails_the_case_early_with_the_log(self) {
        let faults = [
            ("", "echo no such model; exit 3", "has ended"),
            (
                "",
                "echo no such model; echo CUDA error 7; echo $$ >> pids; exec sleep 600",
                "logged a fatal line: CUDA error 7",
            ),
            (
                "timeout = '12s'",
                "echo no such model; echo $$ >> pids; exec sleep 600",
                "the `timeout` of 12s ran out before the server `second`",
            ),
        ];
        for (opening, script, cause) in faults {
            let servers = self.serving("first", "") + &server("second", script, r"fatal = ['CUDA error \d']");
            let run = self.suite("", opening, &(servers + SMALL_LOAD)).exits(1);
            run.says(cause).says("Its log ends: | no such model");
            assert!(
                run.result("c.failed/logs/second.log").contains("no such model")
                    && run.result("c.failed/case.toml").contains("second")
            );
            assert_within(run.cases("/duration_s")[0].clone(), 0.0..=60.0);
            self.assert_nothing_left(&run);
        }
    }

    fn a_signal_stops_the_servers_and_so_does_the_next_suite_after_a_hard_kill(self) {
        let endless =
            self.serving("only", "") + "[scenario]\nprofile = 'synchronous'\nmax-duration = '10m'\noutput-tokens = 2";
        let is_measuring = |folder: &Path| {
            std::fs::metadata(folder.join("out/c.running/load/requests.jsonl")).is_ok_and(|log| log.len() > 0)
        };
        // SAFETY: no handler is installed. Under `nohup`, the suite would inherit that this one is ignored.
        unsafe { nix::sys::signal::signal(Signal::SIGHUP, nix::sys::signal::SigHandler::SigDfl) }.unwrap();
        for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
            let run = self.suite("", "", &endless).signalled(signal, is_measuring);
            assert_eq!((run.status, run.cases("/status")), (Some(130), json!(["failed"])));
            assert!(run.result("c.failed/load/report.json").contains("interrupted"));
            self.assert_nothing_left(&run);
        }
        for next in ["suite --clean", "suite t --out next --target sim"] {
            let killed = self.suite("", "", &endless).signalled(Signal::SIGKILL, |folder| {
                // A suite that still runs is left alone.
                let is_due = is_measuring(folder);
                is_due.then(|| self.with_tools(loadcell("suite --clean")).env("HOME", folder).exits(0));
                is_due
            });
            assert_eq!((live_processes(killed.folder.path()), killed.cases("/status")), (2, json!(["failed"])));
            let run = self
                .with_tools(killed.then(next))
                .file("t/c.toml", format!("category = 'perf'\n{SMALL_LOAD}"))
                .exits(0);
            self.assert_nothing_left(run.says("Stopping the server `only`"));
        }
    }

    fn a_port_that_another_server_has_is_not_measured(self) {
        let other = Served::start(BINARY, "sim");
        let port = format!("port = {}", other.url.rsplit(':').next().unwrap());
        let run = self.suite("", "", &(server("only", "sleep 600", &port) + SMALL_LOAD)).exits(1);
        assert_eq!(run.says("is taken, so another server would be measured").cases("/runs"), json!([[]]));
    }

    fn kept_servers_can_be_attached_to_until_they_are_cleaned(self) {
        let kept = self.suite("--keep", "", &(self.serving("only", "") + SMALL_LOAD)).exits(0);
        let job = kept.console.split("--attach ").nth(1).unwrap().split(' ').next().unwrap().to_owned();
        let attached = self.with_tools(kept.then(&format!("suite s --out again --attach {job}"))).exits(0);
        assert!(
            std::fs::read_to_string(attached.folder.path().join("again/c.passed/logs/only.log"))
                .unwrap()
                .contains("http://")
        );
        assert_eq!(live_processes(attached.folder.path()), 2);
        self.assert_nothing_left(&self.with_tools(attached.then("suite --clean")).exits(0));
    }
}

macro_rules! with_both_launchers {
    ($($behaviour:ident),*) => {
        $(mod $behaviour {
            #[test]
            fn locally() {
                super::LOCAL.$behaviour();
            }

            #[test]
            #[ignore = "needs Slurm; .ci/run runs it"]
            fn on_slurm() {
                super::SLURM.$behaviour();
            }
        })*
    };
}

with_both_launchers!(
    servers_start_in_order_get_their_values_as_words_and_are_stopped,
    a_crash_a_fatal_line_or_a_timeout_fails_the_case_early_with_the_log,
    a_signal_stops_the_servers_and_so_does_the_next_suite_after_a_hard_kill,
    a_port_that_another_server_has_is_not_measured,
    kept_servers_can_be_attached_to_until_they_are_cleaned
);

#[test]
fn a_folder_that_cannot_be_marked_does_not_hide_the_result() {
    let run =
        LOCAL.suite("", "", &(LOCAL.serving("only", "") + SMALL_LOAD)).file("out/c.passed", "in the way").exits(0);
    assert_eq!((run.cases("/status"), run.cases("/folder")), (json!(["passed"]), json!(["c.running"])));
    run.says("cannot rename");
}

#[test]
#[ignore = "needs Slurm; .ci/run runs it"]
fn a_job_that_was_started_by_hand_is_attached_to_and_left_running() {
    let address = crate::harness::free_address();
    let wrapped = format!("--wrap=exec {BINARY} sim --listen {address}");
    let job = String::from_utf8(
        Command::new("sbatch").args(["--parsable", "--output=/dev/null", &wrapped]).output().unwrap().stdout,
    )
    .unwrap();
    let servers = server("only", "false", &format!("port = {}", address.rsplit(':').next().unwrap()));
    SLURM.suite(&format!("--attach {job}"), "", &(servers + SMALL_LOAD)).exits(0);
    assert!(std::net::TcpStream::connect(&address).is_ok());
    assert!(Command::new("scancel").arg(job.trim()).status().unwrap().success());
    wait_until(|| std::net::TcpStream::connect(&address).is_err());
}

#[test]
#[ignore = "needs Slurm, llama.cpp and the public data; .ci/run runs it"]
fn the_example_suite_passes_with_real_llama_cpp_on_slurm() {
    let servers = Path::new(&from_ci("REAL_TOKENIZER_DIR")).join("..");
    let run = SLURM
        .with_tools(loadcell(&format!("suite {}/examples/suite --out out", project().display())))
        .env("PATH", format!("{}:{}/llamacpp/bin", from_ci("PATH"), servers.display()))
        .env("OMP_NUM_THREADS", "1")
        .env("MODEL_GGUF", servers.join("model.gguf"))
        .env("GSM8K_JSONL", format!("{}/gsm8k-test.jsonl", from_ci("PUBLIC_DATA")))
        .exits(0);
    println!("{}", run.console);
    assert_eq!(
        (run.cases("/id"), run.cases("/status")),
        (json!(["accuracy", "perf", "stress"]), json!(["passed", "passed", "passed"]))
    );
    assert_eq!(
        (run.cases("/accuracy/0/questions"), run.cases("/accuracy/0/failed")),
        (json!([3, null, 3]), json!([0, null, 0]))
    );
    assert!(
        run.result("perf.passed/logs/llama.log").contains("listening") && run.result("stages.csv").lines().count() >= 4
    );
    assert!(Command::new("squeue").arg("--noheader").output().unwrap().stdout.is_empty());
}

//! One run on several tasks.

use std::io::Write;
use std::net::TcpStream;
use std::process::Child;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::classes::{MIX, each, scenario};
use crate::ground_truth::{self, assert_no_token_is_lost};
use crate::harness::{
    BINARY, Finished, Invocation, assert_within, free_address, in_srun_shell, loadcell, under_srun,
    wait_until,
};
use crate::mock::{Mock, Reply};
use crate::ruler::{assert_parts_match, ruler, truth, two_rulers};
use crate::truth::Settings;

struct Task(tempfile::TempDir, Child);

impl Task {
    fn start(invocation: Invocation, leader: &str, rank: u32, tasks: u32) -> Self {
        let Invocation {
            folder,
            mut command,
        } = invocation;
        command
            .env("LOADCELL_LEADER", leader)
            .env("LOADCELL_RANK", rank.to_string())
            .env("LOADCELL_TASKS", tasks.to_string());
        if command
            .get_envs()
            .all(|variable| variable.0 != "LOADCELL_RUN_SECRET")
        {
            command.env("LOADCELL_RUN_SECRET", "sixteen characters");
        }
        Self(folder, command.spawn().unwrap())
    }

    fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.1.id() as i32), signal).unwrap();
    }

    #[track_caller]
    fn exits(self, status: impl Into<Option<i32>>) -> Finished {
        Finished::new(self.0, self.1.wait_with_output().unwrap(), status.into())
    }
}

fn tasks<const N: usize>(invocation: impl Fn() -> Invocation) -> [Task; N] {
    let leader = free_address();
    std::array::from_fn(|rank| Task::start(invocation(), &leader, rank as u32, N as u32))
}

fn shares(run: &Finished, stage: usize) -> Value {
    run.stage(stage)["client"]["tasks"]
        .as_array()
        .unwrap()
        .iter()
        .map(|task| task["requests"].clone())
        .collect()
}

#[test]
fn three_tasks_share_exact_limits_and_keep_each_session_s_history() {
    let mock = Mock::new(Reply::good);
    let words = format!(
        "run concurrent --streams 6,3 --max-requests 31,8 --turns 2 --output-tokens 3 --no-probe --target {}",
        mock.url
    );
    let [leader, others @ ..] = tasks::<3>(|| loadcell(&words));
    let run = leader.exits(0);
    assert!(
        others
            .into_iter()
            .all(|task| !task.exits(0).folder.path().join("out").exists())
    );
    assert_eq!(
        (run.column("/requests/succeeded"), mock.posts().len()),
        (json!([31, 8]), 39)
    );
    assert!(
        shares(&run, 0)
            .as_array()
            .unwrap()
            .iter()
            .all(|share| share.as_u64() > Some(5)),
        "{}",
        shares(&run, 0)
    );
    let later_turns = run
        .requests()
        .iter()
        .filter(|request| request["turn"] == 2)
        .count();
    let with_history = mock
        .posts()
        .iter()
        .filter(|post| post.body["messages"][1]["content"] == " a a a")
        .count();
    assert!(
        later_turns > 10 && with_history == later_turns,
        "{later_turns} {with_history}"
    );
}

#[test]
fn a_task_that_started_much_later_keeps_the_leader_s_time() {
    let mock = Mock::new(Reply::good);
    let address = free_address();
    let trace: String = (0..20)
        .map(|row| format!("{},8,2\n", f64::from(row) / 10.0))
        .collect();
    let invocation = || {
        loadcell(&format!(
            "run replay --data t.csv --time-unit s --no-probe --target {}",
            mock.url
        ))
        .file(
            "t.csv",
            format!("time,prompt_tokens,output_tokens\n{trace}"),
        )
    };
    let leader = Task::start(invocation(), &address, 0, 2);
    // Neither a stranger nor a task with another secret takes the place, and their tries take time.
    wait_until(|| {
        TcpStream::connect(&address)
            .and_then(|mut stream| stream.write_all(&[7; 100]))
            .is_ok()
    });
    Task::start(
        invocation().env("LOADCELL_RUN_SECRET", "some other characters"),
        &address,
        1,
        2,
    )
    .exits(1)
    .says("another secret");
    std::thread::sleep(std::time::Duration::from_secs(3));
    let _ = Task::start(invocation(), &address, 1, 2).exits(0);
    let run = leader.exits(0);
    assert_eq!(
        (mock.posts().len(), &run.stage(0)["requests"]["succeeded"]),
        (20, &json!(20))
    );
    assert!(shares(&run, 0)[1].as_u64() > Some(3));
    assert_within(
        run.stage(0)["client"]["tasks"][1]["clock_offset_ms"].clone(),
        -100.0..=100.0,
    );
    // Three seconds off, the second task's requests would be that late.
    assert_within(
        run.stage(0)["metrics"]["send_lag_ms"]["max"].clone(),
        0.0..=1500.0,
    );
}

#[test]
fn a_task_with_other_settings_is_refused_before_any_load() {
    let mock = Mock::new(Reply::good);
    let address = free_address();
    let start = |rank| {
        Task::start(
            loadcell(&format!("run --seed {rank} --target {}", mock.url)),
            &address,
            rank,
            2,
        )
    };
    let leader = start(0);
    let other = start(1);
    leader.exits(2).says("task 1 differs from task 0 in: seed");
    other.exits(1);
    assert!(mock.posts().is_empty());
}

/// Three tasks in a second stage whose six requests hang.
fn hanging() -> [Task; 3] {
    let mock = Mock::new(|request| {
        if request.index < 2 {
            Reply::good(request)
        } else {
            Reply::stream()
        }
    });
    let words = format!(
        "run concurrent --streams 1,6 --max-requests 2,99 --output-tokens 2 --no-probe --target {}",
        mock.url
    );
    let tasks = tasks(|| loadcell(&words));
    wait_until(|| mock.posts().len() == 8);
    tasks
}

#[test]
fn a_task_that_dies_or_freezes_makes_the_stage_invalid_and_ends_the_run() {
    for (signal, cause) in [
        (Signal::SIGKILL, "its connection closed"),
        (Signal::SIGSTOP, "it was silent"),
    ] {
        let [leader, other, lost] = hanging();
        lost.signal(signal);
        let run = leader.exits(1);
        run.says("task 2 on").says(cause);
        assert_eq!(
            (run.column("/stop_reason"), run.column("/complete")),
            (json!(["max-requests", "task-lost"]), json!([true, false]))
        );
        assert!(run.warnings(1).contains(&"task-lost"));
        other.exits(0);
        lost.signal(Signal::SIGKILL);
        lost.exits(None);
    }
}

#[test]
fn a_lost_task_is_credited_only_with_the_requests_that_it_sent() {
    let mock = Mock::new(Reply::good);
    let words = "run constant --rate 300 --output-tokens 2 --no-probe --target";
    let [leader, lost] = tasks(|| loadcell(&format!("{words} {}", mock.url)));
    wait_until(|| mock.posts().len() >= 20);
    lost.signal(Signal::SIGKILL);
    let run = leader.exits(1);
    let shares: [u64; 2] = serde_json::from_value(shares(&run, 0)).unwrap();
    assert_eq!(run.stage(0)["requests"]["sent"], shares[0] + shares[1]);
    lost.exits(None);
}

#[test]
fn a_signal_to_any_task_ends_the_run_and_a_lost_leader_stops_the_others() {
    let [leader, other, signalled] = hanging();
    signalled.signal(Signal::SIGTERM);
    assert_eq!(leader.exits(130).column("/requests/cut_off"), json!([0, 6]));
    let _ = [other, signalled].map(|task| task.exits(0));

    let [leader, others @ ..] = hanging();
    leader.signal(Signal::SIGKILL);
    leader.exits(None);
    for task in others {
        task.exits(1).says("task 0 was lost");
    }
}

#[test]
#[ignore = "needs Slurm and the ruler; .ci/run runs it"]
fn under_srun_the_ruler_sees_the_asked_requests_at_the_asked_rate_with_the_reported_percentiles() {
    // The ruler's slots make requests queue, so that the percentiles are far apart.
    let ruler = ruler("--slots 8 --ttft-ms 50 --itl-ms 5");
    let words =
        "run constant --rate 100 --max-requests 501 --output-tokens 2..14 --no-probe --workers 1";
    let run = under_srun(2, &format!("{words} --target {}", ruler.url)).exits(0);
    let truth = truth(&ruler);
    let sorted = |field: &str| {
        let mut values: Vec<_> = truth["requests"]
            .as_array()
            .unwrap()
            .iter()
            .map(|request| request[field].as_f64().unwrap())
            .collect();
        values.sort_by(f64::total_cmp);
        values
    };
    let arrivals_ms = sorted("arrived_ms");
    assert_eq!(
        (arrivals_ms.len(), shares(&run, 0)),
        (501, json!([251, 250]))
    );
    assert_within(
        400_000.0 / (arrivals_ms[450] - arrivals_ms[50]),
        97.0..=103.0,
    );
    for metric in ["ttft_ms", "e2e_ms"] {
        for (percentile, place) in [("p50", 250), ("p90", 450), ("p99", 495)] {
            let reported = run.stage(0)["metrics"][metric][percentile]
                .as_f64()
                .unwrap();
            let truly = sorted(metric)[place];
            println!("{metric} {percentile}: {reported:.3} reported, {truly:.3} true");
            assert_within(reported - truly, -1.0..=15.0);
        }
    }
    let names = std::fs::read_dir(&run.folder)
        .unwrap()
        .map(|entry| entry.unwrap().file_name());
    assert_eq!(names.collect::<Vec<_>>(), ["out"]);
}

#[test]
#[ignore = "needs Slurm and the ruler; .ci/run runs it"]
fn under_srun_a_search_finds_the_ruler_s_slots() {
    let ruler = ruler("--slots 24 --ttft-ms 100 --itl-ms 10");
    let words = format!(
        "run goodput --slo ttft=115ms --output-tokens 21 --initial-streams 16 --workers 1 --target {}",
        ruler.url
    );
    assert_within(
        under_srun(2, &words).exits(0).report["conclusion"]["best_streams"].clone(),
        22.0..=27.0,
    );
}

#[test]
#[ignore = "needs Slurm; .ci/run runs it"]
fn in_the_shell_of_a_step_a_plain_run_is_alone_and_srun_still_makes_a_cluster() {
    let mock = Mock::new(Reply::good);
    let run = format!(
        "{BINARY} run concurrent --streams 2 --max-requests 4 --output-tokens 2 --no-probe --out out --target {}",
        mock.url
    );
    let alone = in_srun_shell(4, &run).exits(0);
    assert!(!alone.console.contains("Gathering"), "{}", alone.console);
    assert_eq!(mock.posts().len(), 4);

    in_srun_shell(4, &format!("srun --overlap -n 2 {run}"))
        .exits(0)
        .says("Gathering 2 tasks");
    assert_eq!(mock.posts().len(), 8);

    in_srun_shell(
        2,
        &format!("sbatch --wait --output=batch.log --wrap '{run}'"),
    )
    .exits(0);
    assert_eq!(mock.posts().len(), 12);
}

#[test]
fn two_tasks_send_every_class_to_every_target_and_bring_back_the_text_for_checks() {
    let flags = "--streams 4 --max-requests 40 --target sim:replicas=2 --check json \
                 --cancel-share 25% --cancel-after-tokens 1";
    let [leader, other] = tasks(|| scenario("profile = 'concurrent'", MIX, flags));
    let run = leader.exits(0);
    other.exits(0);
    let stage = run.stage(0);
    assert!(shares(&run, 0)[1].as_u64() > Some(10));
    assert_eq!(each(stage, "targets", "/requests/failed"), json!([0, 0]));
    assert!(stage["requests"]["cancelled"].as_u64() > Some(0));
    assert_eq!(stage["checks"][0]["failed"], stage["requests"]["succeeded"]);
}

#[test]
#[ignore = "needs Slurm and the ruler; .ci/run runs it"]
fn under_srun_each_class_and_each_target_has_the_rulers_own_figures() {
    let (rulers, flags) = two_rulers();
    let run = under_srun(2, &format!("run mix.toml --workers 1 {flags}"))
        .file("mix.toml", format!("profile = 'constant'\n{MIX}"))
        .exits(0);
    assert_parts_match(&run, &rulers);
}

#[test]
fn the_chunks_that_tasks_pool_all_reach_the_report() {
    let server = ground_truth::start(Settings::default());
    let words = format!(
        "run concurrent --streams 8 --max-requests 120 --output-tokens 1000 --workers 1 --target {}",
        server.url
    );
    let [leader, follower] = tasks(|| loadcell(&words));
    assert_no_token_is_lost(&leader.exits(0), 120, 1000);
    follower.exits(0);
}

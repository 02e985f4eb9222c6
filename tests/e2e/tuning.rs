//! `loadcell tune`, on the simulator and on real llama.cpp.

use std::path::Path;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::harness::{BINARY, Finished, Invocation, assert_within, from_ci, loadcell};
use crate::mock::{Mock, Reply};

/// More slots serve more, and the last setting pays for them with four GPUs.
pub const DRY_CASE: &str = r#"
gpu-count = "{matrix.machine.gpus}"
target = "sim:slots={matrix.machine.slots},decode-step={matrix.step}"

[matrix]
machine = [{ name = "small", gpus = 1, slots = 2 }, { name = "medium", gpus = 1, slots = 4 }, { name = "large", gpus = 4, slots = 8 }]
step = ["5ms", "1s"]
exclude = [{ machine = "small", step = "1s" }, { machine = "large", step = "1s" }]

[scenario]
dry-run = true
prompt-tokens = 32
output-tokens = "4..12"
slo = { ttft = "100ms" }
target-attainment = 0.9
"#;

pub fn record(folder: &Path) -> Value {
    let json = std::fs::read(folder.join("out/tune.json")).unwrap_or_default();
    serde_json::from_slice(&json).unwrap_or_default()
}

fn column(run: &Finished, list: &str, field: &str) -> Value {
    let record = record(run.folder.path());
    record[list]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| row[field].clone())
        .collect()
}

fn tune(case: &str, flags: &str) -> Invocation {
    loadcell(&format!("tune case.toml --out out {flags}")).file("case.toml", case)
}

/// Each launch is noted. The setting `broken` runs out of memory at once.
fn launching_case(launcher: &str) -> String {
    format!(
        r#"
launcher = "{launcher}"

[matrix]
slots = ["broken", 1, 4]

[[server]]
name = "sim"
command = ["sh", "-c", "echo $2 >> launches; test $2 = broken && echo out of memory; exec $0 sim --listen 127.0.0.1:$1 --slots $2", "{BINARY}", "{{port}}", "{{matrix.slots}}"]
fatal = ["out of memory"]

[scenario]
prompt-tokens = 8
output-tokens = 8
slo = {{ ttft = "300ms" }}
target-attainment = 0.7
tolerance = 0.5
confidence = 0.6
time-budget = "40s"
"#
    )
}

#[test]
fn settings_are_ranked_for_each_gpu_and_only_the_leaders_are_measured_again() {
    let run = tune(DRY_CASE, "").exits(0);
    let names = column(&run, "ranking", "name");
    assert_eq!(names[0], "machine=medium step=5ms");
    assert_eq!(names[3], "machine=medium step=1s");
    assert_eq!(record(run.folder.path())["lead"], "clear");
    assert_eq!(column(&run, "ranking", "searches")[0], 3);
    run.says("at most 18h of load")
        .says("These figures are simulated. The best")
        .says("It beats the second")
        .says("No rate meets the objectives");
    let page = std::fs::read_to_string(run.folder.path().join("out/index.html")).unwrap();
    assert!(page.contains("Output tokens/s for each GPU") && page.contains("frontier"));

    let trials = column(&run, "trials", "duration_s");
    let run = run
        .then("tune case.toml --out out --rank-by goodput")
        .exits(0);
    assert_eq!(column(&run, "ranking", "name")[0], "machine=large step=5ms");
    let kept = column(&run, "trials", "duration_s");
    assert!(
        kept.as_array()
            .unwrap()
            .starts_with(trials.as_array().unwrap())
    );

    let changed = run
        .then("tune case.toml --out out")
        .file("case.toml", DRY_CASE.replace("100ms", "90ms"));
    changed.exits(2).says("have changed since");
}

#[test]
fn trials_of_two_models_are_never_ranked_together() {
    let case = "[matrix]\nwords = [4]\n[[server]]\nname = 'broken'\ncommand = ['/bin/false', '{env.MODEL}', '{matrix.words}']\n\
                [scenario]\nslo = { ttft = '1s' }";
    let first = tune(case, "").env("MODEL", "one").exits(1);
    let again = first
        .then("tune case.toml --out out")
        .env("MODEL", "one")
        .exits(1);
    let other = again.then("tune case.toml --out out").env("MODEL", "other");
    other.exits(2).says("have changed since");
}

#[test]
fn a_setting_whose_search_ran_out_of_time_is_not_taken_for_beaten() {
    let case = "target = 'sim:slots={matrix.size.slots},decode-step={matrix.size.step}'\n[matrix]\n\
                size = [{ name = 'small', slots = 1, step = '5ms' }, { name = 'large', slots = 512, step = '100ms' }]\n\
                [scenario]\ndry-run = true\noutput-tokens = 8\nslo = { ttft = '300ms' }\ntime-budget = '12s'";
    let run = tune(case, "").exits(0);
    assert_eq!(record(run.folder.path())["lead"], "unknown");
    run.says("may be better. ")
        .says("Raise the scenario's `time-budget`");
}

#[test]
fn equal_settings_are_tied_and_a_cheaper_one_wins() {
    let case = |prices: &str| {
        format!(
            "target = 'sim:slots=2'\n[matrix]\nprice = {prices}\n[scenario]\ndry-run = true\noutput-tokens = '4..12'\n\
             slo = {{ ttft = '100ms' }}\ntarget-attainment = 0.9\ncost-per-hour = '{{matrix.price}}'"
        )
    };
    tune(&case("[2.0, 2.001]"), "--rounds 2")
        .exits(0)
        .says("It is tied with price=2.001");
    tune(&case("[3, 2]"), "--rounds 2")
        .exits(0)
        .says("The best is price=2")
        .says("by 50%");
}

#[test]
fn a_killed_tuning_goes_on_without_measuring_a_stage_twice() {
    let stages_of_second = |folder: &Path| {
        let json = std::fs::read(folder.join("out/settings/3/round-0/load/report.json"))
            .unwrap_or_default();
        let report: Value = serde_json::from_slice(&json).unwrap_or_default();
        report["stages"].as_array().cloned().unwrap_or_default()
    };
    let path = std::env::var_os("PATH").unwrap();
    let killed = tune(&launching_case("local"), "--rounds 1")
        .env("PATH", &path)
        .signalled(Signal::SIGKILL, |folder| {
            !stages_of_second(folder).is_empty()
        });
    let first_stage = stages_of_second(killed.folder.path())[0]["metrics"].clone();
    assert_eq!(record(killed.folder.path())["status"], "interrupted");

    let run = killed
        .then("tune case.toml --out out --rounds 1")
        .env("PATH", &path)
        .exits(0);
    assert_eq!(
        stages_of_second(run.folder.path())[0]["metrics"],
        first_stage
    );
    let launches = std::fs::read_to_string(run.folder.path().join("launches")).unwrap();
    assert_eq!(launches, "broken\n1\n4\n4\n1\n4\n");
    assert_eq!(
        column(&run, "ranking", "name"),
        json!(["slots=4", "slots=1", "slots=broken"])
    );
    run.says("Going on after 2 finished trials")
        .says("logged a fatal line: out of memory");
    assert!(run.stdout.trim_end().ends_with(" 8000 4"), "{}", run.stdout);
}

#[test]
#[ignore = "needs Slurm; .ci/run runs it"]
fn settings_are_launched_as_slurm_jobs() {
    let case = launching_case("slurm")
        .replace("\"broken\", 1, 4", "\"broken\", 2")
        .replace("127.0.0.1", "0.0.0.0");
    let run = tune(&case, "")
        .env("PATH", from_ci("PATH"))
        .env("SLURM_CONF", from_ci("SLURM_CONF"))
        .exits(0);
    assert_eq!(
        column(&run, "ranking", "name"),
        json!(["slots=2", "slots=broken"])
    );
    assert!(
        column(&run, "ranking", "reason")[1]
            .as_str()
            .unwrap()
            .contains("job")
    );
}

#[test]
fn a_setting_that_misses_the_accuracy_threshold_is_a_row_and_gets_no_load() {
    let mock = Mock::new(Reply::good);
    let case = format!(
        "target = '{}'\n[matrix]\nwords = [4]\n[scenario]\nprompt-tokens = '{{matrix.words}}'\nslo = {{ ttft = '1s' }}\n\
         [[accuracy]]\nkind = 'exact'\ndata = 'q.jsonl'\nthreshold = 0.5\noutput-tokens = 2",
        mock.url
    );
    let run = tune(&case, "")
        .file("q.jsonl", r#"{"question": "2+2?", "answer": "4"}"#)
        .exits(1);
    run.says("under the threshold of 50")
        .says("No setting has a capacity");
    assert!(
        !run.folder
            .path()
            .join("out/settings/1/round-0/load")
            .exists()
    );
}

#[test]
fn a_case_that_cannot_be_tuned_is_refused_before_anything_runs() {
    for (from, to, cause) in [
        (
            "decode-step={matrix.step}",
            "decode-step=5ms",
            "never uses `step`",
        ),
        ("slo = { ttft = \"100ms\" }", "", "needs an objective"),
        (
            "target-attainment = 0.9",
            "profile = 'sweep'",
            "runs the profile `capacity`",
        ),
        ("gpus = 4", "gpus = 0", "cannot be ranked with the others"),
        ("gpu-count", "gpu-cont", "unknown field `gpu-cont`"),
        (
            "slots = 8",
            "slots = 0",
            "the setting machine=large step=5ms",
        ),
    ] {
        let run = tune(&DRY_CASE.replace(from, to), "").exits(2);
        assert!(!run.says(cause).folder.path().join("out").exists());
    }
    let listed = tune(DRY_CASE, "--list").exits(0);
    listed.says("4 settings each get a first look");
    listed
        .then("suite case.toml --list")
        .exits(0)
        .says("it is for `loadcell tune`");
}

#[test]
#[ignore = "needs llama.cpp; .ci/run runs it"]
fn the_slots_and_threads_of_llama_cpp_are_ranked() {
    let case = r#"
[matrix]
slots = [1, 4]
threads = [1, 2]

[[server]]
name = "llama"
command = ["{env.PROGRAM}", "--model", "{env.MODEL}", "--port", "{port}", "--parallel", "{matrix.slots}", "--threads", "{matrix.threads}"]

[scenario]
prompt-tokens = 4
output-tokens = 4
slo = { e2e = "1s" }
target-attainment = 0.7
tolerance = 0.3
confidence = 0.6
time-budget = "60s"
"#;
    let run = tune(case, "--rounds 1")
        .env("PROGRAM", from_ci("LLAMACPP_PROGRAM"))
        .env("MODEL", from_ci("LLAMACPP_MODEL_FILE"))
        .exits(0);
    println!("{}", run.stdout);
    let scores = column(&run, "ranking", "score");
    let scores: Vec<_> = scores
        .as_array()
        .unwrap()
        .iter()
        .filter_map(Value::as_f64)
        .collect();
    assert!(
        scores.len() >= 2 && scores.is_sorted_by(|one, next| one >= next),
        "{}",
        run.console
    );
    assert_within(scores[0], 0.5..=200.0);
    let best = &column(&run, "ranking", "values")[0];
    run.says(&format!(
        r#""$PROGRAM" --model "$MODEL" --port 8000 --parallel {} --threads {}"#,
        best["slots"].as_str().unwrap(),
        best["threads"].as_str().unwrap()
    ));
}

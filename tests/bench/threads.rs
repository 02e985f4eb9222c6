//! What each thread of task 0 costs a request, as the replies and the number of tasks grow.

use std::collections::BTreeMap;
use std::fs;
use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::measure::median;
use crate::processes::{Guard, LOADCELL, serve};

struct Case {
    tokens: u32,
    /// With none, a reply comes in one piece. Only then can two cores serve thousands of long ones.
    gap_ms: u32,
    rate_per_s: u32,
    tasks: &'static [u32],
}

/// The last two show what chunks cost that come at their own times, with few replies in each pool.
#[rustfmt::skip]
const CASES: [Case; 4] = [
    Case { tokens: 1, gap_ms: 0, rate_per_s: 3000, tasks: &[1, 4, 16] },
    Case { tokens: 1000, gap_ms: 0, rate_per_s: 3000, tasks: &[1, 4, 16] },
    Case { tokens: 1, gap_ms: 1, rate_per_s: 50, tasks: &[1] },
    Case { tokens: 1000, gap_ms: 1, rate_per_s: 50, tasks: &[1] },
];
const DURATION_S: u32 = 4;
/// There is one of each in a run. The profile runs on the main thread, which has the program's name.
const SERIAL_THREADS: [&str; 4] = ["scheduler", "recorder", "constraints", "loadcell"];
/// Task 0 has one of each for every other task.
const LINK_THREADS: [&str; 2] = ["link-in", "link-out"];
/// Starting and reporting cost the same whatever the load, so the CPU time between these counts.
const SETTLING: Duration = Duration::from_millis(1700);
const SAMPLED: Duration = Duration::from_secs(2);

pub(crate) fn print_table(runs: u32) -> Result<()> {
    let names = [&SERIAL_THREADS[..], &LINK_THREADS].concat();
    println!("\nCPU a request on task 0, in µs\n");
    println!("| Tokens | Requests/s | Tasks | {} |", names.join(" | "));
    println!("|---|---|---|{}", "---|".repeat(names.len()));
    for case in &CASES {
        for &tasks in case.tasks {
            let measured: Vec<_> = (0..runs)
                .map(|_| measure(case, tasks))
                .collect::<Result<_>>()?;
            let cells = names.iter().map(|name| {
                let costs_us = measured.iter().filter_map(|run| run.get(*name).copied());
                median(costs_us.collect()).map_or(String::new(), |cost_us| format!("{cost_us:.1}"))
            });
            let cells: Vec<_> = cells.collect();
            println!(
                "| {} | {} | {tasks} | {} |",
                case.tokens,
                case.rate_per_s,
                cells.join(" | ")
            );
        }
    }
    Ok(())
}

/// Gives the microseconds a request, summed over the threads of each name.
fn measure(case: &Case, tasks: u32) -> Result<BTreeMap<String, f64>> {
    let Case {
        tokens,
        gap_ms,
        rate_per_s,
        ..
    } = case;
    let server = serve(
        Command::new(std::env::current_exe()?).args(["serve-with-gap", &gap_ms.to_string()]),
    )?;
    let leader = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let folder = tempfile::tempdir()?;
    let words = format!(
        "run constant --rate {rate_per_s} --max-duration {DURATION_S}s --output-tokens {tokens} \
         --model ruler --no-probe --workers 1 --out . --target {}",
        server.url
    );
    let start = |rank: u32| {
        let mut task = Command::new(LOADCELL);
        task.args(words.split_whitespace())
            .current_dir(&folder)
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        if tasks > 1 {
            task.env("LOADCELL_LEADER", leader.to_string())
                .env("LOADCELL_RANK", rank.to_string())
                .env("LOADCELL_TASKS", tasks.to_string())
                .env("LOADCELL_RUN_SECRET", "a secret for the benchmark");
        }
        task.spawn().map(Guard)
    };
    let mut running: Vec<Guard> = (0..tasks).map(start).collect::<Result<_, _>>()?;
    let Guard(first) = &mut running[0];
    while !cpu_ns_by_name(first.id())?.contains_key("scheduler") {
        ensure!(first.try_wait()?.is_none(), "task 0 ended before its stage");
        std::thread::sleep(Duration::from_millis(10));
    }
    let lines = || {
        fs::read(folder.path().join("requests.jsonl"))
            .map(|log| memchr::memchr_iter(b'\n', &log).count())
    };
    std::thread::sleep(SETTLING);
    let before_ns = cpu_ns_by_name(first.id())?;
    let lines_before = lines()?;
    std::thread::sleep(SAMPLED);
    let mut costs = cpu_ns_by_name(first.id())?;
    let requests = (lines()? - lines_before) as f64;
    ensure!(first.wait()?.success(), "task 0 failed");
    for (name, cost) in &mut costs {
        *cost = (*cost - before_ns.get(name).unwrap_or(&0.0)) / 1000.0 / requests;
    }
    Ok(costs)
}

fn cpu_ns_by_name(process: u32) -> Result<BTreeMap<String, f64>> {
    let mut by_name = BTreeMap::new();
    for thread in fs::read_dir(format!("/proc/{process}/task"))? {
        let thread = thread?.path();
        let read = |file| fs::read_to_string(thread.join(file));
        // A thread may have ended meanwhile.
        if let (Ok(name), Ok(times)) = (read("comm"), read("schedstat")) {
            let on_cpu_ns: f64 = times.split(' ').next().unwrap_or_default().parse()?;
            *by_name.entry(name.trim().into()).or_default() += on_cpu_ns;
        }
    }
    Ok(by_name)
}

//! A task's place in the run, from its environment. Another way to start tasks is one more source here.

mod step;

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

/// The variable that says how many tasks the run has, whatever Slurm's say.
pub const TASKS_VARIABLE: &str = "LOADCELL_TASKS";
/// The variable that holds task 0's `HOST:PORT`.
pub const LEADER_VARIABLE: &str = "LOADCELL_LEADER";
/// The variable that holds the secret by which the tasks know each other.
pub const SECRET_VARIABLE: &str = "LOADCELL_RUN_SECRET";
/// The variable that says for how many seconds a task waits for the others.
pub const PATIENCE_VARIABLE: &str = "LOADCELL_JOIN_SECONDS";
/// The most tasks that a run may have.
pub const MAX_TASKS: u32 = 256;
/// Ours, Slurm's, and that of an Indexed Job in Kubernetes.
const RANK_VARIABLES: [&str; 3] = ["LOADCELL_RANK", "SLURM_PROCID", "JOB_COMPLETION_INDEX"];
/// Each task first reads its data and plugins, which takes some longer than others.
const USUAL_PATIENCE_S: u32 = 120;
const MIN_SECRET_CHARS: usize = 16;

/// This process's place among the tasks of a run.
#[derive(Debug, PartialEq)]
pub struct Role {
    /// This task's number. Task 0 leads.
    pub rank: u32,
    /// How many tasks the run has.
    pub tasks: u32,
    pub(crate) venue: Venue,
    /// How long it waits for the other tasks.
    pub(crate) patience: Duration,
}

/// How the tasks find each other.
#[derive(Debug, PartialEq)]
pub(crate) enum Venue {
    /// The leader leaves its address and a new secret in a file, named after this step of the job.
    SharedFolder {
        step: String,
        is_one_machine: bool,
    },
    Given {
        address: String,
        secret: String,
    },
}

impl Role {
    /// Gives `None` for a task that runs alone.
    pub fn from_environment() -> Result<Option<Self>> {
        Self::read(
            |name| std::env::var(name).ok(),
            step::is_typed_at_a_prompt(),
        )
    }

    fn read(variable: impl Fn(&str) -> Option<String>, is_typed: bool) -> Result<Option<Self>> {
        if variable(TASKS_VARIABLE).is_none() && step::is_only_inherited(&variable, is_typed) {
            return Ok(None);
        }
        // The first of the variables that is set decides.
        let number = |names: &[&str]| -> Result<Option<u32>> {
            let Some((name, text)) = names.iter().find_map(|name| Some((name, variable(name)?)))
            else {
                return Ok(None);
            };
            let number = text
                .parse()
                .with_context(|| format!("{name} must be a whole number"))?;
            Ok(Some(number))
        };
        // SLURM_NTASKS would be wrong, since a batch script has it too and runs only once.
        let Some(tasks @ 2..) = number(&[TASKS_VARIABLE, "SLURM_STEP_NUM_TASKS"])? else {
            return Ok(None);
        };
        ensure!(
            tasks <= MAX_TASKS,
            "a run may have up to {MAX_TASKS} tasks, and this one has {tasks}"
        );
        let rank = number(&RANK_VARIABLES)?.filter(|rank| *rank < tasks);
        let rank = rank.with_context(|| {
            format!(
                "LOADCELL_RANK must be this task's number, from 0 to {}",
                tasks - 1
            )
        })?;
        let job = number(&["SLURM_JOB_ID"]).ok().flatten();
        let step = number(&["SLURM_STEP_ID"]).ok().flatten();
        let venue = match (
            variable(LEADER_VARIABLE),
            variable(SECRET_VARIABLE),
            job.zip(step),
        ) {
            (Some(address), Some(secret), _) if secret.len() >= MIN_SECRET_CHARS => {
                Venue::Given { address, secret }
            }
            (None, _, Some((job, step))) => Venue::SharedFolder {
                step: format!("{job}.{step}"),
                is_one_machine: variable("SLURM_STEP_NUM_NODES").is_some_and(|nodes| nodes == "1"),
            },
            _ => bail!(
                "give every task LOADCELL_LEADER (task 0's HOST:PORT) and one LOADCELL_RUN_SECRET of at least {MIN_SECRET_CHARS} characters"
            ),
        };
        let patience_s = number(&[PATIENCE_VARIABLE])?.unwrap_or(USUAL_PATIENCE_S);
        Ok(Some(Self {
            rank,
            tasks,
            venue,
            patience: Duration::from_secs(patience_s.into()),
        }))
    }
}

/// RFC 9113 asks servers to take at least so many.
const STREAMS_PER_HTTP2_SOCKET: usize = 100;

/// How many streams the run's tasks have sockets for, if their machines are like this one.
pub fn stream_budget(is_http2: bool) -> usize {
    let tasks = Role::from_environment()
        .ok()
        .flatten()
        .map_or(1, |role| role.tasks);
    let streams_per_socket = if is_http2 {
        STREAMS_PER_HTTP2_SOCKET
    } else {
        1
    };
    loadcell_net::backend::socket_budget().saturating_mul(tasks as usize * streams_per_socket)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &str, is_typed: bool) -> Result<Option<Role>> {
        let variable = |name: &str| {
            variables
                .split(' ')
                .find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
                .map(String::from)
        };
        Role::read(variable, is_typed)
    }

    fn role(variables: &str) -> Result<Option<Role>> {
        read(variables, false)
    }

    const FIRST_OF_FOUR: &str =
        "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=4";

    #[test]
    fn a_command_that_is_typed_in_the_shell_of_a_step_runs_alone_unless_told_otherwise() {
        let with_terminal = format!("{FIRST_OF_FOUR} SLURM_PTY_PORT=4000");
        assert_eq!(read(&with_terminal, true).unwrap(), None);
        assert!(read(&with_terminal, false).unwrap().is_some());
        assert!(
            read(&format!("{with_terminal} LOADCELL_TASKS=4"), true)
                .unwrap()
                .is_some()
        );
    }

    #[test]
    fn a_batch_script_that_was_submitted_from_a_step_runs_alone() {
        let is_cluster = |more: &str| role(&format!("{FIRST_OF_FOUR} {more}")).unwrap().is_some();
        assert!(!is_cluster("SLURM_GTIDS=0 SLURM_STEP_TASKS_PER_NODE=2(x2)"));
        assert!(is_cluster(
            "SLURM_GTIDS=0,1 SLURM_STEP_TASKS_PER_NODE=2(x2)"
        ));
        assert!(is_cluster("SLURM_GTIDS=0 SLURM_STEP_TASKS_PER_NODE=1(x4)"));
        assert!(is_cluster("SLURM_GTIDS=0 SLURM_STEP_TASKS_PER_NODE=1,3"));
    }

    #[test]
    fn only_a_step_of_several_tasks_is_a_cluster() {
        let step = "SLURM_JOB_ID=7 SLURM_STEP_ID=1 SLURM_PROCID=2 SLURM_STEP_NUM_TASKS=3 SLURM_STEP_NUM_NODES=3";
        let venue = Venue::SharedFolder {
            step: "7.1".into(),
            is_one_machine: false,
        };
        assert_eq!(
            role(step).unwrap(),
            Some(Role {
                rank: 2,
                tasks: 3,
                venue,
                patience: Duration::from_secs(120),
            })
        );
        assert_eq!(role(&format!("LOADCELL_TASKS=1 {step}")).unwrap(), None);
        assert_eq!(
            role("SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=4").unwrap(),
            None
        );
    }

    #[test]
    fn tasks_never_meet_without_a_good_secret() {
        let given = "LOADCELL_TASKS=2 LOADCELL_RANK=1 LOADCELL_LEADER=a:1";
        assert!(
            role(given).is_err() && role(&format!("{given} LOADCELL_RUN_SECRET=short")).is_err()
        );
        assert!(
            role(&format!("{given} LOADCELL_RUN_SECRET=0123456789abcdef"))
                .unwrap()
                .is_some()
        );
    }
}

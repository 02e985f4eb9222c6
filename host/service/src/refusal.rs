//! Why a request is not carried out.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use crate::disk::tells_of_a_full_disk;
use loadcell_client::api::{Problem, RefusalBody};

const MAX_PROBLEMS: usize = 50;

#[derive(Debug, Deserialize, Serialize)]
pub struct Refusal {
    /// The HTTP status of the reply.
    pub status: u16,
    pub message: String,
    problems: Vec<Problem>,
}

impl Refusal {
    /// A refusal for which no field is at fault.
    pub fn new(status: u16, message: impl Into<String>) -> Self {
        Self {
            status,
            message: message.into(),
            problems: Vec::new(),
        }
    }

    /// What is not there and what is not the caller's get the same answer, so that neither gives the other away.
    pub fn not_found() -> Self {
        Self::new(404, "there is no such thing, or it is not your team's")
    }

    pub fn disk_full() -> Self {
        Self::new(
            507,
            "the service's disk is full; delete some benchmarks, or tell an admin",
        )
    }

    pub fn of_field(field: &str, reason: impl Display) -> Self {
        Self::of_problems(vec![Problem::new(field, reason)])
    }

    fn of_problems(mut problems: Vec<Problem>) -> Self {
        problems.truncate(MAX_PROBLEMS);
        let lines: Vec<_> = problems
            .iter()
            .map(|problem| format!("{}: {}", problem.field, problem.reason))
            .collect();
        Self {
            status: 422,
            message: lines.join("; "),
            problems,
        }
    }

    /// Whether it may pass. Any other refusal would come again.
    pub fn is_the_services_fault(&self) -> bool {
        self.status >= 500
    }

    /// The message without the name of its field.
    pub fn reason(&self) -> &str {
        self.problems
            .first()
            .map_or(&self.message, |problem| &problem.reason)
    }

    /// The same refusal, with each of its texts put through `edit`.
    pub fn edited(mut self, edit: impl Fn(&str) -> String) -> Self {
        self.message = edit(&self.message);
        for problem in &mut self.problems {
            problem.reason = edit(&problem.reason);
        }
        self
    }

    pub fn with_status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    /// The same refusal, said of one part of a larger request.
    pub fn within(mut self, part: &str) -> Self {
        if self.problems.is_empty() {
            return self;
        }
        for problem in &mut self.problems {
            problem.field = format!("{part}.{}", problem.field);
        }
        Self::of_problems(self.problems).with_status(self.status)
    }

    pub fn into_body(self) -> RefusalBody {
        RefusalBody {
            message: self.message,
            problems: self.problems,
        }
    }
}

/// Any other error is the service's own fault.
impl<E: Into<anyhow::Error>> From<E> for Refusal {
    fn from(error: E) -> Self {
        let cause = format!("{:#}", error.into());
        if tells_of_a_full_disk(&cause) {
            return Self::disk_full();
        }
        Self::new(
            500,
            format!("{cause}. Ask the admin to check the service's disk and log"),
        )
    }
}

/// Refuses the request for that field's sake, unless the condition holds.
pub fn require(condition: bool, field: &str, reason: impl Display) -> Result<(), Refusal> {
    if condition {
        Ok(())
    } else {
        Err(Refusal::of_field(field, reason))
    }
}

/// Refuses the request if there are any problems.
pub fn require_none(problems: Vec<Problem>) -> Result<(), Refusal> {
    if problems.is_empty() {
        Ok(())
    } else {
        Err(Refusal::of_problems(problems))
    }
}

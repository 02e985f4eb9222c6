//! Who is asking, and what they may see.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::stored::Stored;
use loadcell_client::api::Benchmark;

/// The team whose tokens may do everything.
pub const ADMIN: &str = "admin";

const USUAL_MAX_QUEUED: u32 = 1000;

#[derive(Deserialize, JsonSchema, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Team {
    /// Set by the service.
    #[serde(default)]
    pub id: i64,
    pub name: String,
    /// The most that its benchmarks and plugins may take. Null is no limit.
    pub max_disk_mib: Option<u32>,
    /// The most benchmarks that it may have unfinished. Null is 1,000.
    pub max_queued: Option<u32>,
    /// How long its benchmarks are kept after their end, such as `90d`. Null is for ever. A baseline is always kept.
    pub keep_for: Option<String>,
}

impl Team {
    pub fn max_disk_bytes(&self) -> Option<u64> {
        self.max_disk_mib.map(|mib| u64::from(mib) << 20)
    }

    pub fn max_unfinished(&self) -> u32 {
        self.max_queued.unwrap_or(USUAL_MAX_QUEUED)
    }

    /// `m` could be meant as months and would be read as minutes, which would delete nearly everything.
    pub fn retention(&self) -> Result<Option<Duration>, &'static str> {
        let parse = |text: &String| {
            let mut units = text.split(|character: char| !character.is_alphabetic());
            let is_ambiguous = units.any(|unit| unit.eq_ignore_ascii_case("m"));
            let time = humantime::parse_duration(text.trim()).ok();
            time.filter(|time| !is_ambiguous && !time.is_zero())
                .ok_or("give a time with its unit, such as 90d, 6months or 1y")
        };
        self.keep_for.as_ref().map(parse).transpose()
    }

    /// A benchmark that ended before this has expired.
    pub fn kept_since(&self, now: SystemTime) -> Option<SystemTime> {
        let since = now.checked_sub(self.retention().ok()??)?;
        (since > UNIX_EPOCH).then_some(since)
    }
}

impl Stored for Team {
    const TABLE: &str = "teams";
}

#[derive(Deserialize, JsonSchema, Serialize)]
pub struct Token {
    pub id: i64,
    pub team: String,
    pub label: String,
    pub created_at: String,
}

impl Stored for Token {
    const TABLE: &str = "tokens";
}

#[derive(Clone, Default, JsonSchema, PartialEq, Serialize)]
pub struct Caller {
    pub team: String,
    pub is_admin: bool,
    /// The targets that are shared with the team.
    pub target_ids: Vec<i64>,
    #[serde(skip)]
    pub token_id: i64,
}

impl Caller {
    /// One that sees the team's own benchmarks, and no others.
    pub fn of_team(team: &str) -> Self {
        Self {
            team: team.into(),
            ..Self::default()
        }
    }

    pub fn may_change(&self, owner: &str) -> bool {
        self.is_admin || self.team == owner
    }

    pub fn may_use(&self, target_id: i64) -> bool {
        self.is_admin || self.target_ids.contains(&target_id)
    }

    pub fn may_see(&self, benchmark: &Benchmark) -> bool {
        self.may_change(&benchmark.team) || benchmark.target_id.is_some_and(|id| self.may_use(id))
    }
}

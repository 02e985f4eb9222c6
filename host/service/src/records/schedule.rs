//! A benchmark that is queued again and again.

use std::time::SystemTime;

use chrono::{DateTime, Utc};
use croner::parser::{CronParser, Seconds, Year};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::stored::Stored;
use super::texts::timestamp;
use loadcell_client::api::Spec;
use loadcell_core::text::printable;

/// The words that stand for a cron line.
const USUAL_TIMES: [(&str, &str); 3] = [
    ("hourly", "0 * * * *"),
    ("nightly", "0 2 * * *"),
    ("weekly", "0 2 * * SUN"),
];
const MAX_LINE_CHARS: usize = 200;

#[derive(Clone, Deserialize, JsonSchema, Serialize)]
pub struct Schedule {
    pub id: i64,
    /// That of its `benchmark`. Each run gets this name and its time.
    pub name: String,
    pub team: String,
    pub when: String,
    pub benchmark: Spec,
    /// Null while it is paused.
    pub next_at: Option<String>,
    pub last_benchmark_id: Option<i64>,
    /// Why it queued nothing when it was last due.
    pub last_error: Option<String>,
}

impl Stored for Schedule {
    const TABLE: &str = "schedules";
    const NAME_IS_TAKEN: &str = "your team has a schedule of this name; choose another";
}

/// The first time after `now` that `when` names, in UTC.
pub fn next_time(when: &str, now: SystemTime) -> Result<String, String> {
    let when = when.trim();
    let usual = USUAL_TIMES
        .iter()
        .find(|(word, _)| word.eq_ignore_ascii_case(when));
    let line = usual.map_or(when, |(_, line)| line);
    let advise = |cause: &str| {
        let cause = printable(cause, MAX_LINE_CHARS);
        format!("{cause}; write hourly, nightly, weekly, or a cron line such as `30 6 * * MON-FRI`")
    };
    if line.len() > MAX_LINE_CHARS || !line.is_ascii() {
        return Err(advise("it is no cron line"));
    }
    let cron = CronParser::builder()
        .seconds(Seconds::Disallowed)
        .year(Year::Disallowed)
        .build()
        .parse(line)
        .map_err(|error| advise(error.to_string().trim_end_matches('.')))?;
    let next = cron
        .find_next_occurrence(&DateTime::<Utc>::from(now), false)
        .map_err(|_| advise("that time never comes"))?;
    Ok(timestamp(next.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next(when: &str) -> Result<String, String> {
        let friday = humantime::parse_rfc3339("2027-01-01T02:00:00.250Z").unwrap();
        next_time(when, friday)
    }

    #[test]
    fn the_next_time_is_after_now_and_days_count_as_in_cron() {
        for (when, expected) in [
            (" Nightly ", "2027-01-02T02:00"),
            ("hourly", "2027-01-01T03:00"),
            ("weekly", "2027-01-03T02:00"),
            ("*/20 * * * *", "2027-01-01T02:20"),
            ("30 1 * * 1-5", "2027-01-04T01:30"),
            ("0 0 29 2 *", "2028-02-29T00:00"),
        ] {
            assert_eq!(next(when), Ok(format!("{expected}:00.000Z")), "{when}");
        }
    }

    #[test]
    fn what_names_no_time_is_refused_with_an_example() {
        for when in [
            "",
            "daily at 3",
            "* * * * * *",
            "61 * * * *",
            "0 0 30 2 *",
            "é * * * *",
            "*/0 * * * *",
        ] {
            assert!(next(when).unwrap_err().contains("such as"), "{when}");
        }
    }
}

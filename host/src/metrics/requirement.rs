//! `--require`: a bound that every measured stage must keep.

use serde::Serialize;

use super::{Comparison, Expression, Ledger};

#[derive(Clone)]
pub struct Requirement {
    written: String,
    name: String,
    statistic: String,
    bound: (Comparison, f64),
}

#[derive(Serialize)]
pub struct Checked {
    pub expression: String,
    pub value: Option<f64>,
    /// What was not measured does not pass.
    pub passed: bool,
}

impl Requirement {
    pub fn parse(text: &str) -> Result<Self, String> {
        match Expression::parse(text)? {
            Expression { name, statistic: Some(statistic), bound: Some(bound) } if text.contains(['<', '>']) => {
                Ok(Self { written: text.into(), name, statistic, bound })
            }
            _ => Err("write a metric, its statistic and a bound, in quotes for the shell: 'ttft.p99<500ms'".into()),
        }
    }

    pub fn check(&self, ledger: &Ledger, now_ns: u64) -> Checked {
        let value = ledger.figure(&self.name, &self.statistic, now_ns, None).ok().flatten();
        let passed = value.is_some_and(|value| match self.bound {
            (Comparison::Below, bound) => value < bound,
            (Comparison::AtMost, bound) => value <= bound,
            (Comparison::AtLeast, bound) => value >= bound,
            (Comparison::Above, bound) => value > bound,
        });
        Checked { expression: self.written.clone(), value, passed }
    }
}

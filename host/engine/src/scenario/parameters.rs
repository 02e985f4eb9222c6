//! Checks values against the parameters that a plugin, or the simulator, declares.

use serde_json::{Map, Value, json};

use super::given::{Given, Place};
use super::problems::{Problems, Subject};
use super::values;
use loadcell_core::metrics::{Comparison, Expression};
use loadcell_core::text::suggest;
use loadcell_plugin::{Parameter, ParameterType};

/// A setting whose value holds parameters, as that of `--constraint` does.
pub(super) struct Holder {
    pub subject: Subject,
    pub place: Option<Place>,
}

/// Every declared parameter's value: the last one given, else its default. Each is a flag of its own.
pub fn bind(
    declared: &[Parameter],
    given: &[Given],
    problems: &mut Problems,
) -> Map<String, Value> {
    bind_within(None, declared, given, problems)
}

/// As [`bind`], with any problem blamed on the holder, if there is one.
pub(super) fn bind_within(
    holder: Option<&Holder>,
    declared: &[Parameter],
    given: &[Given],
    problems: &mut Problems,
) -> Map<String, Value> {
    let subject = |name: &str| match holder {
        Some(holder) => Subject {
            parameter: Some(name.into()),
            ..holder.subject.clone()
        },
        None => Subject::key(name),
    };
    let names: Vec<_> = declared
        .iter()
        .map(|parameter| parameter.name.as_str())
        .collect();
    for given in given {
        if !names.contains(&given.key.as_str()) {
            let message = format!("no such parameter; {}", suggest(&given.key, &names));
            problems.add_about(subject(&given.key), given.place.clone(), message);
        }
    }

    let mut bound = Map::new();
    for parameter in declared {
        let chosen = given.iter().rfind(|given| given.key == parameter.name);
        let converted = match chosen.map_or(&parameter.default, |given| &given.value) {
            Value::Null if !parameter.required => Ok(Value::Null),
            Value::Null if holder.is_some() => Err(format!("it is required. {}", parameter.help)),
            Value::Null => Err(format!("the profile requires it. {}", parameter.help)),
            value => convert(parameter, value),
        };
        let value = converted.unwrap_or_else(|message| {
            let place = match chosen {
                Some(given) => given.place.clone(),
                None => holder.and_then(|holder| holder.place.clone()),
            };
            problems.add_about(subject(&parameter.name), place, message);
            Value::Null
        });
        bound.insert(parameter.name.clone(), value);
    }
    bound
}

fn convert(parameter: &Parameter, value: &Value) -> Result<Value, String> {
    if parameter.list {
        values::list(value)?
            .iter()
            .map(|item| convert_one(parameter, item))
            .collect()
    } else {
        convert_one(parameter, &values::text(value)?)
    }
}

fn convert_one(parameter: &Parameter, text: &str) -> Result<Value, String> {
    let min = parameter.min.unwrap_or(f64::MIN);
    let max = parameter.max.unwrap_or(f64::MAX);
    let integer_from = |least: i64| values::whole(text, (min as i64).max(least)..=max as i64);
    Ok(match parameter.kind {
        ParameterType::Integer => integer_from(i64::MIN)?.into(),
        ParameterType::Streams => integer_from(1)?.into(),
        ParameterType::Number if min >= 0.0 && max <= 1.0 => values::share(text, min..=max)?.into(),
        ParameterType::Number => values::number(text, min..=max)?.into(),
        ParameterType::Duration => values::seconds(text, min..=max)?.into(),
        ParameterType::Boolean => values::boolean(text)?.into(),
        ParameterType::Metric => metric(text)?,
        ParameterType::Condition => condition(text)?,
        ParameterType::Text if parameter.choices.is_empty() => text.into(),
        ParameterType::Text => {
            let choices: Vec<_> = parameter.choices.iter().map(String::as_str).collect();
            choices[values::choice(text, &choices)?].into()
        }
    })
}

/// Refuses any of a profile's bound numbers of streams that is over `room`.
pub(super) fn check_streams(
    declared: &[Parameter],
    given: &[Given],
    bound: &Map<String, Value>,
    room: usize,
    problems: &mut Problems,
) {
    for Parameter { name, kind, .. } in declared {
        let value = bound.get(name).filter(|_| *kind == ParameterType::Streams);
        let items = value.and_then(|value| values::list(value).ok());
        let mut counts = items
            .iter()
            .flatten()
            .flat_map(|item| item.parse::<usize>());
        if let Some(streams) = counts.find(|&streams| streams > room) {
            let chosen = given.iter().rfind(|given| given.key == *name);
            let message = format!(
                "{streams} streams need a socket each, and there is room for {room}; raise `ulimit -n`, or use HTTP/2 or more tasks"
            );
            let place = chosen.and_then(|given| given.place.clone());
            problems.add_about(Subject::key(name), place, message);
        }
    }
}

fn metric(text: &str) -> Result<Value, String> {
    match Expression::parse(text)? {
        Expression {
            name,
            statistic: Some(statistic),
            bound: None,
        } => Ok(json!({ "name": name, "statistic": statistic })),
        _ => Err("write a metric and its statistic, such as ttft.p95 or e2e.mean".into()),
    }
}

fn condition(text: &str) -> Result<Value, String> {
    const ADVICE: &str = "write a figure and its bound, with a latency's statistic and in quotes \
                          for the shell: 'ttft.p99>2s' or 'queue_depth>100'";
    match Expression::parse(text)? {
        Expression {
            name,
            statistic: Some(statistic),
            bound: Some((comparison, bound)),
        } if text.contains(['<', '>']) => {
            let sign = match comparison {
                Comparison::Below => "<",
                Comparison::AtMost => "<=",
                Comparison::AtLeast => ">=",
                Comparison::Above => ">",
            };
            Ok(json!({ "name": name, "statistic": statistic, "comparison": sign, "bound": bound }))
        }
        _ => Err(ADVICE.into()),
    }
}

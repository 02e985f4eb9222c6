//! Makes flags from the host's settings and from declared parameters. Values stay text here, so
//! that the scenario can report every problem at once.

use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, value_parser};

use crate::plugin::{Parameter, ParameterType};
use crate::scenario::Given;
use crate::scenario::settings::{Setting, Shape};
use crate::text::printable;

/// A command's own flag, which no scenario file has.
pub fn option(name: &'static str, value_name: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).value_name(value_name).help(help)
}

pub fn switch(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).action(ArgAction::SetTrue).help(help)
}

pub fn run_folder() -> Arg {
    Arg::new("RUN").required(true).value_parser(value_parser!(PathBuf)).help("The run's folder")
}

fn flag(name: &str, value_name: Option<&str>, help: String) -> Arg {
    let flag = Arg::new(name.to_owned()).long(name.to_owned()).help(help).overrides_with(name.to_owned());
    match value_name {
        Some(value_name) => flag.value_name(value_name.to_owned()).allow_negative_numbers(true),
        // `--switch=false` lets a flag undo what a scenario file says.
        None => flag.num_args(0..=1).require_equals(true).default_missing_value("true").value_name("BOOL"),
    }
}

pub fn for_setting(setting: &Setting) -> Arg {
    let help = setting.default.map_or(setting.help.into(), |default| format!("{} [default: {default}]", setting.help));
    let flag = match setting.shape {
        Shape::Switch => flag(setting.name, None, help),
        Shape::One(value_name) => flag(setting.name, Some(value_name), help),
        Shape::Repeated(value_name) => {
            Arg::new(setting.name).long(setting.name).help(help).value_name(value_name).action(ArgAction::Append)
        }
    };
    flag.help_heading(setting.heading)
}

pub fn for_parameter(parameter: &Parameter) -> Arg {
    let (value_name, help) = usage(parameter);
    flag(&parameter.name, value_name.as_deref(), help)
}

/// The name of its value, unless it is a switch, and its help.
pub fn usage(parameter: &Parameter) -> (Option<String>, String) {
    let one = match parameter.kind {
        ParameterType::Boolean => None,
        ParameterType::Integer | ParameterType::Streams => Some("N".into()),
        ParameterType::Number => Some("NUMBER".into()),
        ParameterType::Duration => Some("TIME".into()),
        ParameterType::Metric => Some("METRIC.STATISTIC".into()),
        ParameterType::Condition => Some("METRIC>BOUND".into()),
        ParameterType::Text if parameter.choices.is_empty() => Some("TEXT".into()),
        ParameterType::Text => Some(parameter.choices.join("|")),
    };
    let value_name = one.map(|one: String| if parameter.list { format!("{one}[,...]") } else { one });
    let remark = match &parameter.default {
        _ if parameter.required => " [required]".into(),
        serde_json::Value::Null | serde_json::Value::Bool(false) => String::new(),
        default => format!(" [default: {}]", printable(default.to_string().trim_matches('"'), 60)),
    };
    (value_name, format!("{}{remark}", parameter.help))
}

/// The values of those flags that were given.
pub fn given<'a>(matches: &ArgMatches, names: impl Iterator<Item = &'a str>) -> Vec<Given> {
    let values = |name| {
        matches.get_many::<String>(name).into_iter().flatten().map(move |value| Given::flag(name, value.as_str()))
    };
    names.flat_map(values).collect()
}

//! Finds the profile and the constraints that the user named, and gives them their parameters.

use anyhow::anyhow;
use serde_json::{Map, Value};

use super::given::{Given, is_repeated};
use super::parameters::{Holder, bind, bind_within, check_streams};
use super::problems::{Problems, Subject};
use super::reader::Reader;
use super::settings::{
    self, CONSTRAINT, HTTP2, Key, LOCKED, MAX_DURATION, MAX_ERRORS, MAX_REQUESTS, NamedPlugin,
    PARAM, PLAIN_HTTP, Rule,
};
use crate::role::stream_budget;
use loadcell_core::text::did_you_mean;
use loadcell_plugin::sharing::Library;
use loadcell_plugin::{BUNDLED, Configured, Kind, Log, Plugin, Runtime};

/// The key that names the profile. It is no setting, since on the command line it is no flag.
pub const PROFILE_KEY: &str = "profile";
pub(super) const DEFAULT_PROFILE: &str = "sweep";
const MAX_CONSTRAINTS: usize = 32;

/// The lock file is beside the scenario's file, or else in the current folder.
pub fn library(given: &[Given], log: Log) -> anyhow::Result<Library> {
    let switch = |key: &Key<bool>| match key.last_in(given) {
        Some(given) => key
            .parser
            .parse(&given)
            .map_err(|message| anyhow!("--{}: {message}", key.name)),
        None => Ok(false),
    };
    let folder = given
        .iter()
        .find(|given| given.place.is_some())
        .map(|given| given.path(""))
        .unwrap_or_default();
    Ok(Library {
        runtime: Runtime::new()?,
        folder,
        is_locked: switch(&LOCKED)?,
        allows_plain_http: switch(&PLAIN_HTTP)?,
        logs_in: true,
        log,
    })
}

/// The profile comes first and apart, because its parameters are flags.
pub fn load_profile(library: &Library, given: &[Given], problems: &mut Problems) -> Option<Plugin> {
    let default = Given::flag(PROFILE_KEY, DEFAULT_PROFILE);
    let chosen = given
        .iter()
        .rfind(|given| given.key == PROFILE_KEY)
        .unwrap_or(&default);
    let reference = chosen.text().map_err(anyhow::Error::msg);
    match reference.and_then(|reference| library.load(&reference, &chosen.path(""), Kind::Profile))
    {
        Ok(plugin) => return Some(plugin),
        Err(error) if chosen.place.is_some() => problems.add_at(chosen, error),
        Err(error) => problems.add(error),
    }
    None
}

/// Turns each value of a setting that yields to one of the profile's parameters into a `param`.
pub(super) fn yield_to_profile(profile: Option<&Plugin>, given: &[Given]) -> Vec<Given> {
    let is_the_profiles = |key: &str| {
        let mut declared = profile
            .iter()
            .flat_map(|plugin| &plugin.description.parameters);
        settings::has_rule(key, Rule::YieldsToProfile)
            && declared.any(|parameter| parameter.name == key)
    };
    let mut kept = Vec::new();
    let mut yielded = Vec::<Given>::new();
    for given in given {
        if !is_the_profiles(&given.key) {
            kept.push(given.clone());
            continue;
        }
        // A file's list was split, if the setting may be repeated. The profile takes it whole.
        let is_same_list = |earlier: &&mut Given| {
            earlier.key == given.key && given.place.is_some() && is_repeated(&given.key)
        };
        match yielded.last_mut().filter(is_same_list) {
            Some(Given {
                value: Value::Array(items),
                ..
            }) => items.push(given.value.clone()),
            Some(list) => list.value = vec![list.value.take(), given.value.clone()].into(),
            None => yielded.push(given.clone()),
        }
    }
    let as_param = |given: Given| Given {
        key: PARAM.name.into(),
        value: Value::from_iter([(given.key.clone(), given.value.clone())]),
        ..given
    };
    // A file's keys come before the flags, so that the flags still win.
    kept.extend(yielded.into_iter().map(as_param));
    kept.sort_by_key(|given| given.place.is_none() && PARAM.is_set_by(given));
    kept
}

/// Gives the profile every key that is not the host's, and all that `param` holds.
pub(super) fn configure_profile(
    plugin: Plugin,
    given: &[Given],
    problems: &mut Problems,
) -> Configured {
    let declared = &plugin.description.parameters;
    let mut own = Vec::new();
    for given in given {
        if PARAM.is_set_by(given) {
            match PARAM.parser.parse(given) {
                Ok(parameters) => own.extend(parameters),
                Err(message) => problems.add_at(given, message),
            }
        } else if given.key == PROFILE_KEY || settings::find(&given.key).is_some() {
            continue;
        } else if declared.iter().any(|parameter| parameter.name == given.key) {
            own.push(given.clone());
        } else {
            problems.add_at(given, unknown_key(&given.key, &plugin));
        }
    }
    let parameters = bind(declared, &own, problems);
    // A bad value of `http2` is reported with the target's settings, so it is ignored here.
    let is_http2 = Reader::new(given, Problems::default()).switch(&HTTP2);
    check_streams(
        declared,
        &own,
        &parameters,
        stream_budget(is_http2),
        problems,
    );
    Configured { parameters, plugin }
}

fn unknown_key(key: &str, profile: &Plugin) -> String {
    let parameters = &profile.description.parameters;
    let known = settings::ALL
        .iter()
        .map(|setting| setting.name)
        .chain([PROFILE_KEY])
        .chain(parameters.iter().map(|parameter| parameter.name.as_str()));
    let advice = did_you_mean(key, known).unwrap_or_else(|| {
        let name = &profile.description.name;
        format!("`loadcell run {name} --help` lists the keys")
    });
    format!("unknown key; {advice}")
}

/// A constraint that the user asked for, and the flag or key that did.
struct Requested<'a> {
    given: &'a Given,
    constraint: NamedPlugin,
}

pub(super) fn constraints(
    library: &Library,
    given: &[Given],
    problems: &mut Problems,
) -> Vec<Configured> {
    let mut requested = requested_constraints(given, problems);
    if let Some(excess) = requested.get(MAX_CONSTRAINTS) {
        let message = format!("a run may have up to {MAX_CONSTRAINTS} constraints");
        problems.add_at(excess.given, message);
        return Vec::new();
    }
    drop_overridden(&mut requested);
    requested
        .iter()
        .filter_map(|Requested { given, constraint }| {
            configure(library, given, constraint, Kind::Constraint, problems)
        })
        .collect()
}

fn requested_constraints<'a>(given: &'a [Given], problems: &mut Problems) -> Vec<Requested<'a>> {
    let keys = [&CONSTRAINT, &MAX_REQUESTS, &MAX_DURATION, &MAX_ERRORS];
    let mut requested = Vec::new();
    for given in given {
        let Some(key) = keys.iter().find(|key| key.is_set_by(given)) else {
            continue;
        };
        match key.parser.parse(given) {
            Ok(constraint) => requested.push(Requested { given, constraint }),
            Err(message) => problems.add_at(given, message),
        }
    }
    requested
}

/// A flag replaces the file's constraints of the same name, and leaves its others.
fn drop_overridden(requested: &mut Vec<Requested>) {
    let is_flag = |requested: &Requested| requested.given.place.is_none();
    let of_flags: Vec<_> = requested
        .iter()
        .filter(|requested| is_flag(requested))
        .map(|requested| requested.constraint.name.clone())
        .collect();
    requested
        .retain(|requested| is_flag(requested) || !of_flags.contains(&requested.constraint.name));
}

/// Loads a constraint or a check, and gives it its parameters.
pub(super) fn configure(
    library: &Library,
    given: &Given,
    named: &NamedPlugin,
    kind: Kind,
    problems: &mut Problems,
) -> Option<Configured> {
    let plugin = library
        .load(&named.name, &given.path(""), kind)
        .map_err(|error| problems.add_at(given, error))
        .ok()?;
    let is_shorthand = given.key == named.name;
    let holder = Holder {
        subject: Subject {
            named: (!is_shorthand).then(|| plugin.description.name.clone()),
            ..Subject::key(&given.key)
        },
        place: given.place.clone(),
    };
    let declared = &plugin.description.parameters;
    Some(Configured {
        parameters: bind_within(Some(&holder), declared, &named.parameters, problems),
        plugin,
    })
}

/// Puts the profile at the start of the record, and the constraints at its end.
pub(super) fn record(
    record: &mut Map<String, Value>,
    profile: &Configured,
    constraints: &[Configured],
) {
    record.shift_insert(0, PROFILE_KEY.into(), reference(&profile.plugin).into());
    record.shift_insert(1, PARAM.name.into(), profile.parameters.clone().into());
    record.insert(
        CONSTRAINT.name.into(),
        constraints.iter().map(as_table).collect(),
    );
}

/// A plugin and its parameters, as a scenario file would say them.
pub(super) fn as_table(configured: &Configured) -> Value {
    let mut table = Map::new();
    table.insert("name".into(), reference(&configured.plugin).into());
    table.extend(configured.parameters.clone());
    table.into()
}

/// How a scenario file would name the plugin.
fn reference(plugin: &Plugin) -> &str {
    if plugin.source == BUNDLED {
        &plugin.description.name
    } else {
        &plugin.source
    }
}

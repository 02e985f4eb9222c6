//! The `[[class]]` tables: each one's name and load, and the settings that it has to itself.

use serde_json::{Map, Value};

use crate::role::stream_budget;
use crate::scenario::given::{Given, Place, is_repeated};
use crate::scenario::problems::Problems;
use crate::scenario::reader::Reader;
use crate::scenario::settings::{
    self, CAP_CONCURRENCY, CAP_RATE, CLASS, CLASS_ONLY_KEYS, HTTP2, MAX_CLASSES, Message, Rule,
    check_class_name,
};
use crate::scenario::values::{number, one_of, share, whole};
use loadcell_core::scheduler::{Caps, ClassLoad, Spacing};
use loadcell_core::text::did_you_mean;

const NAME: &str = "name";
const SHARE: &str = "share";
const RATE: &str = "rate";
const STREAMS: &str = "streams";
const ARRIVALS: &str = "arrivals";

const MAX_SHARE: f64 = 1e9;
const MIN_RATE: f64 = 1e-6;

pub struct Table {
    pub name: String,
    pub place: Option<Place>,
    /// A share is as it was written, and not yet a part of 1.
    pub load: ClassLoad,
    /// Whether its share was written as a percentage.
    is_percentage: bool,
    pub settings: Vec<Given>,
    /// Its name and its load, as the report records them.
    pub record: Map<String, Value>,
}

#[derive(Clone, Copy)]
struct LoadLimits {
    caps: Caps,
    /// As many as the limit on open files allows.
    streams: usize,
}

/// A table with a problem is kept, so that the problems of its settings are found too.
pub fn read(reader: &mut Reader, caps: Caps) -> Vec<Table> {
    // A bad value of `http2` is reported with the target's settings, so it is ignored here.
    let is_http2 = Reader::new(reader.given(), Problems::default()).switch(&HTTP2);
    let streams = stream_budget(is_http2);
    let limits = LoadLimits { caps, streams };
    let mut tables = Vec::new();
    for given in reader.each(&CLASS) {
        if tables.len() == MAX_CLASSES {
            let message = format!("a run may have up to {MAX_CLASSES} classes");
            reader.problems.add_at(given, message);
            break;
        }
        if let Some(keys) = reader.parse(&CLASS, given) {
            let mut problems = Problems::default();
            let table = read_one(given, &keys, &tables, limits, &mut problems);
            let place = given.place.as_ref();
            reader
                .problems
                .add_of_class(problems, &table.name, place, &keys);
            tables.push(table);
        }
    }
    if let Some(first) = reader.each(&CLASS).next() {
        reader.accept(first, check_shares(&tables));
    }
    tables
}

fn check_shares(tables: &[Table]) -> Result<(), &'static str> {
    let has_share = |table: &&Table| table.load.share() > Some(0.0);
    let sharing: Vec<_> = tables.iter().filter(has_share).collect();
    if sharing.is_empty() && !tables.is_empty() {
        return Err(
            "no class has a `share` above 0, so the profile's load has nowhere to go; give one a share",
        );
    }
    let percentages = sharing.iter().filter(|table| table.is_percentage).count();
    if (1..sharing.len()).contains(&percentages) {
        return Err("some shares are percentages and some are not; write them all in one way");
    }
    Ok(())
}

fn read_one(
    given: &Given,
    keys: &[Given],
    earlier: &[Table],
    limits: LoadLimits,
    problems: &mut Problems,
) -> Table {
    let name = name(keys, earlier, problems);
    let load = load(keys, limits, problems);
    refuse_repeated(keys, problems);
    let mut settings = Vec::new();
    for key in keys
        .iter()
        .filter(|key| !CLASS_ONLY_KEYS.contains(&&*key.key))
    {
        if settings::has_rule(&key.key, Rule::OfClass) {
            settings.push(key.clone());
        } else {
            problems.add_at(key, not_of_class(&key.key));
        }
    }
    Table {
        record: record(&name, load),
        name,
        place: given.place.clone(),
        load,
        is_percentage: last(keys, SHARE)
            .and_then(|share| share.text().ok())
            .is_some_and(|text| text.ends_with('%')),
        settings,
    }
}

fn refuse_repeated(keys: &[Given], problems: &mut Problems) {
    for (place, given) in keys.iter().enumerate() {
        if !is_repeated(&given.key) && last(&keys[..place], &given.key).is_some() {
            problems.add_at(given, "it is given twice; drop one");
        }
    }
}

fn last<'a>(keys: &'a [Given], key: &str) -> Option<&'a Given> {
    keys.iter().rfind(|given| given.key == key)
}

/// One without a name is known by its number, in the messages about it.
fn name(keys: &[Given], earlier: &[Table], problems: &mut Problems) -> String {
    let numbered = format!("#{}", earlier.len() + 1);
    let Some(given) = last(keys, NAME) else {
        problems.add("give it a `name`");
        return numbered;
    };
    let name = given
        .text()
        .and_then(|name| check_class_name(&name).map(|()| name));
    let Ok(name) = name.map_err(|message| problems.add_at(given, message)) else {
        return numbered;
    };
    if earlier.iter().any(|table| table.name == name) {
        problems.add_at(given, "an earlier class has this name; give each its own");
    }
    name
}

/// A load that is wrong has a stand-in, which sets off no other problem.
fn load(keys: &[Given], limits: LoadLimits, problems: &mut Problems) -> ClassLoad {
    let mut loads = [SHARE, RATE, STREAMS]
        .into_iter()
        .filter_map(|key| last(keys, key));
    let chosen = loads.next();
    if let Some((chosen, other)) = chosen.zip(loads.next()) {
        let message = format!(
            "the class has a `{}` too. A class takes a share of the profile's load, or has a fixed `rate` or `streams`; drop one",
            chosen.key
        );
        problems.add_at(other, message);
        return ClassLoad::default();
    }
    let spacing = spacing(keys, problems);
    let Some(chosen) = chosen else {
        return ClassLoad::default();
    };
    parse_load(chosen, spacing, limits)
        .map_err(|message| problems.add_at(chosen, message))
        .unwrap_or_default()
}

fn parse_load(given: &Given, spacing: Spacing, limits: LoadLimits) -> Result<ClassLoad, Message> {
    let text = given.text()?;
    let over = |cap| {
        Message::from("it is over ")
            .and_name(cap)
            .and("; raise that too")
    };
    match given.key.as_str() {
        SHARE => Ok(ClassLoad::Share(share(&text, 0.0..=MAX_SHARE)?)),
        RATE => match number(&text, MIN_RATE..=f64::MAX)? {
            rate if rate > limits.caps.rate as f64 => Err(over(&CAP_RATE)),
            rate => Ok(ClassLoad::Rate(rate, spacing)),
        },
        _ => match whole(&text, 1..=u32::MAX)? {
            streams if u64::from(streams) > limits.caps.concurrency => Err(over(&CAP_CONCURRENCY)),
            streams if streams as usize > limits.streams => {
                Err(format!("`ulimit -n` leaves room for {}", limits.streams).into())
            }
            streams => Ok(ClassLoad::Streams(streams)),
        },
    }
}

fn spacing(keys: &[Given], problems: &mut Problems) -> Spacing {
    let Some(given) = last(keys, ARRIVALS) else {
        return Spacing::default();
    };
    if last(keys, RATE).is_none() {
        problems.add_at(given, "it spaces a fixed `rate`, and the class has none");
    }
    let choices = [
        ("constant", Spacing::Constant),
        ("poisson", Spacing::Poisson),
    ];
    let spacing = given.text().and_then(|text| one_of(&text, &choices));
    spacing
        .map_err(|message| problems.add_at(given, message))
        .unwrap_or_default()
}

fn not_of_class(key: &str) -> String {
    if settings::find(key).is_some() {
        return "it holds for the whole run; in a file, move it above the first `[[class]]`".into();
    }
    if ["weight", "ratio", "concurrency", "qps", "rps"].contains(&key) {
        return "unknown key; a class's load is a `share`, a `rate` or `streams`".into();
    }
    let known = settings::names_with(Rule::OfClass).into_iter();
    let advice = did_you_mean(key, known.chain(CLASS_ONLY_KEYS))
        .unwrap_or_else(|| "a key of the profile goes above the first `[[class]]`".into());
    format!("unknown key; {advice}")
}

fn record(name: &str, load: ClassLoad) -> Map<String, Value> {
    let mut record = Map::new();
    record.insert(NAME.into(), name.into());
    match load {
        ClassLoad::Share(share) => record.insert(SHARE.into(), share.into()),
        ClassLoad::Rate(rate, _) => record.insert(RATE.into(), rate.into()),
        ClassLoad::Streams(streams) => record.insert(STREAMS.into(), streams.into()),
    };
    if let ClassLoad::Rate(_, Spacing::Poisson) = load {
        record.insert(ARRIVALS.into(), "poisson".into());
    }
    record
}

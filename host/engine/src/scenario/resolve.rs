//! Turns what was given into a scenario, one subject at a time.

use std::sync::Arc;

use super::address::Address;
use super::checks::Checks;
use super::classes::{self, Common, class_entries};
use super::destination::Destination;
use super::given::Given;
use super::problems::Problems;
use super::reader::Reader;
use super::resolved::Scenario;
use super::settings::{
    CHECK, CLASS, COST_PER_HOUR, JSON, KEEP_REPLIES, MODEL, Message, NO_PROBE, OUT, PERCENTILES,
    PUBLISH, PUBLISH_NAME, PUBLISH_TARGET, PUBLISH_WAIT, QUIET, REPEAT, SALT, SEED, SERVE_METRICS,
    SESSION_HEADER, TIMEOUT, WORKERS,
};
use super::workload::{DataFile, Materials};
use super::{labels, limits, objectives, plugins, target, telemetry};
use loadcell_plugin::sharing::Library;
use loadcell_plugin::{Log, Plugin};

const MAX_DEFAULT_WORKERS: usize = 16;

/// For settings that do not come as flags, so that the profile need not be known to read them.
pub fn from_given(given: &[Given], log: Log) -> anyhow::Result<Scenario> {
    let library = plugins::library(given, log)?;
    let mut problems = Problems::default();
    let profile = plugins::load_profile(&library, given, &mut problems);
    resolve(&library, profile, given, problems)
}

/// Every problem, but for those in the data file, which is not read.
pub fn check(library: &Library, given: &[Given]) -> Problems {
    let mut problems = Problems::default();
    let profile = plugins::load_profile(library, given, &mut problems);
    read(library, profile, given, problems, DataFile::Skip)
        .err()
        .unwrap_or_default()
}

/// `given` holds the file's keys, then the flags, so that the last of each wins.
pub fn resolve(
    library: &Library,
    profile: Option<Plugin>,
    given: &[Given],
    problems: Problems,
) -> anyhow::Result<Scenario> {
    read(library, profile, given, problems, DataFile::Read).map_err(Problems::into_error)
}

/// The order of these steps is the order of the problems, and of the keys in the report's record.
fn read(
    library: &Library,
    profile: Option<Plugin>,
    given: &[Given],
    mut problems: Problems,
    data_file: DataFile,
) -> Result<Scenario, Problems> {
    let given = &plugins::yield_to_profile(profile.as_ref(), given);
    let profile = profile.map(|plugin| plugins::configure_profile(plugin, given, &mut problems));
    let constraints = plugins::constraints(library, given, &mut problems);

    let mut reader = Reader::new(given, problems);
    let addresses = target::addresses(&mut reader);
    let route = target::route(&mut reader, &addresses);
    let session_header = reader.read(&SESSION_HEADER);
    let connections = target::connections(&mut reader);
    let caps = limits::caps(&mut reader);
    let grants = limits::grants(&mut reader);
    let other_models = limits::other_models(&mut reader);
    let rules = limits::rules(&mut reader, &constraints, caps);
    let telemetry = telemetry::settings(&mut reader, addresses.len());
    let cost_per_hour = reader.read(&COST_PER_HOUR);
    let probes = !reader.switch(&NO_PROBE);
    let timeout = reader.read(&TIMEOUT);
    let seed = reader.read(&SEED).unwrap_or(0);
    let salt = salt(&mut reader, addresses.first(), seed);
    let workers = workers(&mut reader);
    let repeats = reader.read(&REPEAT).unwrap_or(1);
    let out = reader.read(&OUT);
    let labels = labels::read(&mut reader);
    let publish_to = destination(&mut reader);
    let is_quiet = reader.switch(&QUIET);
    let prints_json = reader.switch(&JSON);
    let keeps_replies = reader.switch(&KEEP_REPLIES);
    let percentiles = percentiles(&mut reader);
    let metrics_address = reader.read(&SERVE_METRICS);

    let mut common = Common {
        addresses: &addresses,
        connections,
        probes,
        materials: Materials::read(&mut reader, seed, data_file, has_checks(given)),
        checks: Checks::new(library),
    };
    let classes = classes::read(&mut reader, &mut common, caps);
    let requirements = objectives::requirements(&mut reader, &classes.names);
    if let Some(name) = &session_header {
        let accesses = classes.all.iter().map(|class| &class.access);
        target::check_header_is_free(&mut reader, &SESSION_HEADER, name, accesses);
    }
    let checks = common.checks.all;
    let tokenizer = common.materials.tokenizer;

    let is_whole = reader.problems.is_empty() && !classes.all.is_empty() && !addresses.is_empty();
    let (true, Some(profile), Some(timeout)) = (is_whole, profile, timeout) else {
        return Err(reader.problems);
    };
    plugins::record(&mut reader.record, &profile, &constraints);
    Ok(Scenario {
        profile,
        constraints,
        checks,
        addresses,
        route,
        session_header,
        has_classes: !classes.names.is_empty(),
        classes: classes.all,
        model: reader.read(&MODEL),
        keeps_to_its_model: !other_models.is_empty(),
        other_models,
        secrets: reader.secrets,
        probes,
        objectives: classes.objectives,
        tokenizer: tokenizer.map(Arc::new),
        rules,
        caps,
        grants,
        telemetry,
        cost_per_hour,
        timeout,
        seed,
        salt,
        repeats,
        workers,
        out,
        labels,
        publish_to,
        requirements,
        keeps_replies,
        percentiles,
        metrics_address,
        is_quiet,
        prints_json,
        command: Vec::new(),
        record: reader.record,
    })
}

/// A dry run has no cache to stay out of, so its salt follows the seed and it repeats exactly.
fn salt(reader: &mut Reader, address: Option<&Address>, seed: u64) -> String {
    reader.read(&SALT).unwrap_or_else(|| {
        let number = match address {
            Some(Address::Modelled(_)) => seed,
            _ => rand::random(),
        };
        format!("{number:016x}")
    })
}

fn percentiles(reader: &mut Reader) -> Vec<f64> {
    let Some(percents) = reader.read(&PERCENTILES) else {
        return Vec::new();
    };
    reader.record(&PERCENTILES, percents.clone());
    percents
}

fn has_checks(given: &[Given]) -> bool {
    let mut classes = given.iter().filter(|given| CLASS.is_set_by(given));
    CHECK.is_in(given) || classes.any(|class| CHECK.is_in(&class_entries(class)))
}

fn workers(reader: &mut Reader) -> usize {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    reader
        .read(&WORKERS)
        .map_or(cores.min(MAX_DEFAULT_WORKERS), usize::from)
}

fn destination(reader: &mut Reader) -> Option<Destination> {
    let name = reader.read(&PUBLISH_NAME);
    let target = reader.read(&PUBLISH_TARGET);
    let awaits_verdict = reader.switch(&PUBLISH_WAIT);
    if (name.is_some() || target.is_some() || awaits_verdict) && !reader.is_given(&PUBLISH) {
        let message = Message::naming(&PUBLISH_NAME)
            .and(", ")
            .and_name(&PUBLISH_TARGET)
            .and(" and ")
            .and_name(&PUBLISH_WAIT)
            .and(" need ")
            .and_name(&PUBLISH);
        reader.problems.add(message);
    }
    Some(Destination {
        name,
        target,
        awaits_verdict,
        ..reader.read(&PUBLISH)?
    })
}

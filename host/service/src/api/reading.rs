//! Reads a request's body and query into types, with refusals that name the field at fault.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::refusal::Refusal;
use loadcell_core::text::printable;
use loadcell_plumbing::files::BYTE_ORDER_MARK;

/// Rust's names for numbers, as serde's errors have them, and the same in plain words.
const NUMBER_TYPES: [(&str, &str); 5] = [
    ("u64", "a whole number, 0 or more"),
    ("u32", "a whole number, 0 or more"),
    ("u8", "0 to 255"),
    ("i64", "a whole number"),
    ("f64", "a number"),
];

pub fn read_json<T: DeserializeOwned>(body: &[u8]) -> Result<T, Refusal> {
    let json = body.strip_prefix(&BYTE_ORDER_MARK).unwrap_or(body);
    let fields: Map<_, _> = serde_json::from_slice(json).map_err(|error| {
        let cause = printable(&error.to_string(), 200);
        Refusal::new(400, format!("the body must be a JSON object: {cause}"))
    })?;
    read_fields(Value::from(fields))
}

/// A parameter with an empty value counts as not given, since that is how forms send it.
pub fn read_query<T: DeserializeOwned>(query: &str) -> Result<T, Refusal> {
    let is_given = |pair: &&str| !matches!(pair.split_once('='), Some((_, "")));
    let given = query.split('&').filter(is_given).collect::<Vec<_>>();
    let given = given.join("&");
    let pairs = url::form_urlencoded::parse(given.as_bytes());
    read_fields(serde_urlencoded::Deserializer::new(pairs))
}

/// Takes a parameter that may be repeated out of a query. Gives its values, and the rest of the query.
pub fn take_repeated(query: &str, name: &str) -> (Vec<String>, String) {
    let pairs = url::form_urlencoded::parse(query.as_bytes());
    let (taken, rest): (Vec<_>, Vec<_>) = pairs.partition(|(key, _)| key == name);
    let values = taken.into_iter().map(|(_, value)| value.into_owned());
    let rest = url::form_urlencoded::Serializer::new(String::new())
        .extend_pairs(rest)
        .finish();
    (values.filter(|value| !value.is_empty()).collect(), rest)
}

pub fn read_fields<'de, T: Deserialize<'de>>(input: impl Deserializer<'de>) -> Result<T, Refusal> {
    serde_path_to_error::deserialize(input).map_err(|error| {
        let reason = error.inner().to_string();
        let field = field_at_fault(error.path().to_string(), &reason);
        Refusal::of_field(&field, in_plain_words(reason))
    })
}

/// For a field that is missing or repeated, the path ends at its parent, and only the reason names it.
fn field_at_fault(path: String, reason: &str) -> String {
    let named = reason
        .strip_prefix("missing field `")
        .or_else(|| reason.strip_prefix("duplicate field `"))
        .and_then(|rest| rest.split('`').next());
    match named {
        Some(name) => format!("{path}.{name}").trim_start_matches('.').into(),
        None => path,
    }
}

fn in_plain_words(mut reason: String) -> String {
    for (name, words) in NUMBER_TYPES {
        reason = reason.replace(&format!("expected {name}"), &format!("expected {words}"));
    }
    reason
}

//! The parsers that are too long to stand in the table.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use hyper::header::{HeaderName, HeaderValue};
use serde_json::{Map, Value, json};
use url::Url;

use super::message::Message;
use crate::scenario::given::Given;
use crate::scenario::values::{self, one_of, whole};
use loadcell_core::clock::to_ns;
use loadcell_core::text::printable;
use loadcell_net::backend::Trust;
use loadcell_plumbing::address::parse_url;
use loadcell_plumbing::files::{decode_text, read_at_most};
use loadcell_wire::{AnswerFormat, Api, Tool};
use loadcell_workload::{MAX_AUDIO_S, PRESETS, Tokenizer, Vocabulary};

/// A thousand tools with long descriptions take a quarter of this.
const MAX_JSON_FILE_BYTES: usize = 8 << 20;

pub(super) fn plain(text: &str) -> Result<String, String> {
    Ok(text.into())
}

pub(super) fn api(text: &str) -> Result<Api, String> {
    let apis: Vec<_> = Api::all().map(|api| (api.name(), api)).collect();
    one_of(text, &apis)
}

pub(super) fn cap(text: &str) -> Result<u64, String> {
    whole(text, 1..=i64::MAX as u64)
}

pub(super) fn time_ns(text: &str) -> Result<u64, String> {
    values::seconds(text, 0.0..=f64::MAX).map(to_ns)
}

/// Reads `2s` or `1s..5s` as the least and the most.
pub(super) fn time_range_ns(text: &str) -> Result<(u64, u64), String> {
    let (least, most) = text.split_once("..").unwrap_or((text, text));
    let least_s = values::seconds(least.trim(), 0.0..=f64::MAX)?;
    let most_s = values::seconds(most.trim(), least_s..=f64::MAX)?;
    Ok((to_ns(least_s), to_ns(most_s)))
}

/// What `--turns` means with `--data`.
pub(in crate::scenario) fn turns_to_play(text: &str) -> Result<u32, String> {
    if text == "all" {
        return Ok(u32::MAX);
    }
    whole(text, 1..=u32::MAX)
        .map_err(|message| format!("{message}; with --data, give the most turns to play, or `all`"))
}

#[derive(Clone, Copy)]
pub struct Preset {
    pub prompt_tokens: u32,
    pub output_tokens: u32,
}

pub(super) fn preset(text: &str) -> Result<Preset, String> {
    let presets = PRESETS.map(|(name, prompt_tokens, output_tokens)| {
        let preset = Preset {
            prompt_tokens,
            output_tokens,
        };
        (name, preset)
    });
    one_of(text, &presets)
}

/// The text is a file or folder if there is one by that name, and otherwise an id on the hub.
pub(super) fn tokenizer(given: &Given) -> Result<(Vocabulary, Tokenizer), Message> {
    let text = given.text()?;
    let nearby = given.path(&text);
    let source = nearby.to_str().filter(|_| nearby.exists()).unwrap_or(&text);
    let tokenizer = Tokenizer::load(source)?;
    Ok((Vocabulary::exact_for(&tokenizer)?, tokenizer))
}

pub(super) fn certificates(file: PathBuf) -> Result<Trust, Message> {
    Ok(Trust {
        certificates: Trust::read_certificates(&file)?,
        insecure: false,
    })
}

/// No message repeats the text, which may hold a key.
pub(super) fn header(given: &Given) -> Result<(HeaderName, HeaderValue), Message> {
    let text = match given.entry() {
        Some((name, value)) => format!("{name}: {}", values::text(value)?),
        None => given.text()?,
    };
    let (name, value) = text.split_once(':').ok_or("write 'Name: value'")?;
    let is_name = name.trim().parse::<HeaderName>().is_ok();
    if !is_name {
        return Err("the part before the colon is not a header's name".into());
    }
    let name = header_name(name.trim())?;
    let value = value
        .trim()
        .parse()
        .map_err(|_| format!("the value of `{name}` holds a line break or a control character"))?;
    Ok((name, value))
}

pub(super) fn header_name(text: &str) -> Result<HeaderName, String> {
    let name: HeaderName = text
        .parse()
        .map_err(|_| "give a header's name alone, such as X-Session-ID")?;
    if ["content-length", "transfer-encoding", "accept-encoding"].contains(&name.as_str()) {
        return Err(format!(
            "`{name}` cannot be set, since it changes how bodies are framed"
        ));
    }
    Ok(name)
}

pub(super) fn extra_body(given: &Given) -> Result<Map<String, Value>, Message> {
    let advice = r#"write a JSON object, such as '{"min_p": 0.1}'"#;
    let value = match &given.value {
        Value::String(json) => {
            serde_json::from_str(json).map_err(|error| format!("{error}; {advice}"))?
        }
        table => table.clone(),
    };
    if value.get("n").is_some_and(|choices| choices != 1) {
        return Err("`n` must be 1, since the figures are for one output at a time".into());
    }
    match value {
        Value::Object(fields) => Ok(fields),
        _ => Err(advice.into()),
    }
}

pub(super) fn tools(given: &Given) -> Result<Vec<Tool>, Message> {
    from_json_or_file(given, |json| match Tool::read_all(json)? {
        tools if tools.is_empty() => Err("the list has no tool".into()),
        tools => Ok(tools),
    })
}

pub(super) fn answer_format(given: &Given) -> Result<AnswerFormat, Message> {
    from_json_or_file(given, |json| {
        AnswerFormat::read(json)?.ok_or_else(|| "it asks for plain text; give a JSON Schema".into())
    })
}

/// Whether the value of a setting that takes JSON or a file is the name of a file.
pub fn names_a_file(value: &Value) -> bool {
    match value {
        Value::Object(_) | Value::Array(_) => false,
        Value::String(text) => !text.trim_start().starts_with(['{', '[']),
        _ => true,
    }
}

fn from_json_or_file<T>(
    given: &Given,
    read: fn(&Value) -> Result<T, String>,
) -> Result<T, Message> {
    if !names_a_file(&given.value) {
        let json = match &given.value {
            Value::String(text) => {
                serde_json::from_str(text).map_err(|error| format!("not valid JSON: {error}"))?
            }
            table => table.clone(),
        };
        return Ok(read(&json)?);
    }
    let path = given.path(&given.text()?);
    let name = printable(&path.display().to_string(), 300);
    let text = decode_text(&read_at_most(&path, MAX_JSON_FILE_BYTES)?)
        .map_err(|error| format!("{name}: {error:#}"))?;
    // A file of tools may also have one on each line.
    let values = serde_json::Deserializer::from_str(&text).into_iter();
    let json = match values.collect::<Result<Vec<Value>, _>>() {
        Ok(mut values) if values.len() == 1 => values.remove(0),
        Ok(values) => values.into(),
        Err(error) => {
            return Err(format!("{name}:{}: not valid JSON: {error}", error.line()).into());
        }
    };
    Ok(read(&json).map_err(|cause| format!("{name}: {cause}"))?)
}

pub(super) fn audio_length_ms(text: &str) -> Result<u32, String> {
    let length_s = values::seconds(text, 0.1..=MAX_AUDIO_S)?;
    Ok((length_s * 1000.0).round() as u32)
}

/// Gives it without links, so that a file's path can be held against it.
pub(super) fn folder(path: PathBuf) -> Result<PathBuf, Message> {
    let resolved = path.canonicalize().ok().filter(|path| path.is_dir());
    let name = printable(&path.display().to_string(), 300);
    resolved.ok_or_else(|| format!("there is no folder {name}").into())
}

/// Whole seconds, where -1 is for ever.
pub(super) fn keep_alive_s(text: &str) -> Result<i64, String> {
    if text == "-1" {
        return Ok(-1);
    }
    Ok(values::seconds(text, 0.0..=f64::MAX)?.ceil() as i64)
}

pub(super) fn think(text: &str) -> Result<Value, String> {
    let choices = [
        ("false", json!(false)),
        ("true", json!(true)),
        ("low", json!("low")),
        ("medium", json!("medium")),
        ("high", json!("high")),
    ];
    one_of(text, &choices)
}

pub(super) fn gpu_indices(given: &Given) -> Result<Vec<u32>, Message> {
    let texts = values::list(&given.value)?;
    texts
        .iter()
        .map(|text| Ok(whole(text, 0..=1023)?))
        .collect()
}

/// In rising order, each once. `p99` is read as 99.
pub(super) fn percentiles(given: &Given) -> Result<Vec<f64>, Message> {
    const MAX_PERCENTILES: usize = 20;
    let mut percents = Vec::new();
    for text in values::list(&given.value)? {
        let digits = text.trim_start_matches(['p', 'P']);
        percents.push(values::number(digits, 0.0..=100.0)?);
    }
    if percents.len() > MAX_PERCENTILES {
        return Err(format!("give up to {MAX_PERCENTILES} percentiles").into());
    }
    let is_share = |percent: &f64| 0.0 < *percent && *percent < 1.0;
    if percents.iter().all(is_share) {
        return Err("these look like shares; write percents, such as 99.9 for 0.999".into());
    }
    percents.sort_by(f64::total_cmp);
    percents.dedup();
    Ok(percents)
}

pub(super) fn listening_address(text: &str) -> Result<SocketAddr, String> {
    let on_loopback = |port: u16| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    text.parse()
        .map(on_loopback)
        .or_else(|_| text.parse())
        .map_err(|_| "write a port, or an IP address and a port, such as 0.0.0.0:9464".into())
}

pub(super) fn exporter_url(text: &str) -> Result<Url, String> {
    parse_url(text).map(values::with_metrics_path)
}

/// Each objective as `METRIC=TIME`.
pub(super) fn objectives(given: &Given) -> Result<Vec<String>, Message> {
    Ok(match given.entry() {
        Some((name, limit)) => vec![format!("{name}={}", values::text(limit)?)],
        None => values::list(&given.value)?,
    })
}

pub(super) fn label(given: &Given) -> Result<(String, String), Message> {
    let text = match given.entry() {
        Some((key, value)) => format!("{key}={}", values::text(value)?),
        None => given.text()?,
    };
    let (key, value) = text.split_once('=').ok_or("write KEY=VALUE")?;
    check_label(key, value)?;
    Ok((key.into(), value.into()))
}

pub fn check_label(key: &str, value: &str) -> Result<(), String> {
    const MAX_KEY_CHARS: usize = 64;
    const MAX_VALUE_CHARS: usize = 1000;
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
    if !(1..=MAX_KEY_CHARS).contains(&key.len()) || !key.chars().all(is_plain) {
        return Err(format!(
            "write a key of up to {MAX_KEY_CHARS} letters, digits, `_`, `-` or `.`"
        ));
    }
    if value.chars().count() > MAX_VALUE_CHARS || value.contains(char::is_control) {
        return Err(format!(
            "write a value of one line, and up to {MAX_VALUE_CHARS} characters"
        ));
    }
    Ok(())
}

pub(super) fn profile_parameters(given: &Given) -> Result<Vec<Given>, Message> {
    if let Value::Object(entries) = &given.value {
        let parts = entries
            .iter()
            .map(|(name, value)| given.part(name, value.clone()));
        return Ok(parts.collect());
    }
    let pair = given.value.as_str().and_then(|text| text.split_once('='));
    let (name, value) = pair.ok_or("write NAME=VALUE")?;
    Ok(vec![given.part(name, value)])
}

/// A plugin's name or reference, with the values given for its parameters.
pub struct NamedPlugin {
    pub name: String,
    pub parameters: Vec<Given>,
}

impl NamedPlugin {
    /// Reads `NAME:key=value`, or a table with a `name`.
    pub(in crate::scenario) fn parse(given: &Given) -> Result<Self, Message> {
        if let Value::Object(table) = &given.value {
            let name = values::text(table.get("name").ok_or("the table needs a `name`")?)?;
            let parameters = table
                .iter()
                .filter(|(key, _)| *key != "name")
                .map(|(key, value)| given.part(key, value.clone()))
                .collect();
            return Ok(Self { name, parameters });
        }
        let text = given.text()?;
        let (name, pairs) = values::named_pairs(&text)?;
        let parameters = pairs.into_iter().map(|(key, value)| given.part(key, value));
        Ok(Self {
            name: name.into(),
            parameters: parameters.collect(),
        })
    }

    /// Reads `--NAME VALUE` as short for `--constraint NAME:PARAMETER=VALUE`.
    pub(super) fn shorthand(given: &Given, parameter: &str) -> Result<Self, Message> {
        Ok(Self {
            name: given.key.clone(),
            parameters: vec![given.part(parameter, given.value.clone())],
        })
    }
}

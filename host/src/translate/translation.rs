//! A command of loadcell's, with all in which it differs from the one that it was made from.

use anyhow::{Context, Result};
use serde_json::{Map, Value};

use super::length::Length;
use super::options::Options;
use loadcell_core::text::printable;
use loadcell_plumbing::address::{parse_url, without_secrets};
use loadcell_plumbing::secrets::REDACTED;
use loadcell_plumbing::secrets::names_a_secret;

/// A server has these routes unless a command says otherwise, and `--api` chooses among them.
const USUAL_ROUTES: [&str; 6] = [
    "/v1/chat/completions",
    "/v1/completions",
    "/v1/responses",
    "/v1/embeddings",
    "/v1/rerank",
    "/v1/audio/transcriptions",
];
/// loadcell refuses these in `--extra-body`. Each has the flag that decides it.
const OWN_FIELDS: [(&str, &str); 5] = [
    ("model", "--model"),
    ("stream", "--no-stream"),
    ("max_tokens", "--output-tokens"),
    ("max_completion_tokens", "--output-tokens"),
    ("max_output_tokens", "--output-tokens"),
];
const ALWAYS_DIFFERS: [&str; 2] = [
    "loadcell first sends a few unmeasured requests, to learn which fields the server takes. --no-probe leaves them out.",
    "loadcell's prompts are new in each run, so that a second run gets no hits from the first one's cache. --salt fixes them.",
];

/// A tool's names for the length of its shared prefixes, and for their number.
pub(super) struct PrefixNames {
    pub tokens: &'static [&'static str],
    pub count: &'static [&'static str],
}

#[derive(Default)]
pub struct Translation {
    /// The profile, with its own flags.
    load: Vec<String>,
    flags: Vec<String>,
    body: Map<String, Value>,
    /// These would change what is sent or measured.
    pub not_carried: Vec<String>,
    /// These only say what the tool shows or saves.
    pub not_needed: Vec<String>,
    pub differences: Vec<String>,
}

impl Translation {
    pub fn words(&self) -> impl Iterator<Item = &str> {
        let own = self.load.iter().chain(&self.flags).map(String::as_str);
        ["loadcell", "run"].into_iter().chain(own)
    }

    pub(super) fn profile(&mut self, name: &str) {
        self.load.insert(0, name.into());
    }

    pub(super) fn parameter(&mut self, name: &str, value: Option<impl ToString>) {
        if let Some(value) = value {
            self.load.extend([name.into(), value.to_string()]);
        }
    }

    pub(super) fn flag(&mut self, name: &str, value: impl ToString) {
        self.flags.extend([name.into(), value.to_string()]);
    }

    pub(super) fn flag_if_given(&mut self, name: &str, value: Option<impl ToString>) {
        if let Some(value) = value {
            self.flag(name, value);
        }
    }

    pub(super) fn switch(&mut self, name: &str, is_on: bool) {
        self.flags.extend(is_on.then(|| name.into()));
    }

    pub(super) fn differs(&mut self, sentence: impl Into<String>) {
        self.differences.push(sentence.into());
    }

    pub(super) fn cannot_carry(&mut self, what: impl AsRef<str>) {
        self.not_carried.push(printable(what.as_ref(), 200));
    }

    pub(super) fn take_as_not_needed(&mut self, options: &mut Options, names: &[&str]) {
        self.not_needed
            .extend(options.take_names(|name| names.contains(&name)));
    }

    /// A key on a command line can be seen by the machine's other users, so it is not repeated.
    pub(super) fn leave_out_key(&mut self, key: Option<String>) {
        if key.is_some() {
            self.cannot_carry("the API key (put it in LOADCELL_API_KEY)");
        }
    }

    pub(super) fn target(&mut self, servers: &[String], route: Option<&str>) {
        let route = route.filter(|route| !USUAL_ROUTES.contains(route));
        let url = |server: &String| {
            let scheme = if server.contains("://") {
                ""
            } else {
                "http://"
            };
            format!(
                "{scheme}{}{}",
                server.trim_end_matches('/'),
                route.unwrap_or_default()
            )
        };
        let mut urls: Vec<_> = servers.iter().map(url).collect();
        for url in urls.iter_mut().filter(|url| url.contains(['@', '?'])) {
            *url = parse_url(url).map_or(REDACTED.into(), |url| without_secrets(&url));
            self.cannot_carry(format!(
                "the URL's password or query (write it in place of {REDACTED})"
            ));
        }
        let flag = if urls.len() > 1 {
            "--targets"
        } else {
            "--target"
        };
        self.flag(flag, urls.join(","));
    }

    /// `None` stands for a protocol that loadcell does not speak, which `given` names.
    pub(super) fn api(&mut self, api: Option<&str>, given: &str) {
        match api {
            Some("chat") => {}
            Some(api) => self.flag("--api", api),
            None => self.cannot_carry(format!("{given} (loadcell sends to the chat API)")),
        }
    }

    /// Each header is written as its name, the separator and its value.
    pub(super) fn headers(&mut self, headers: &[String], separator: char) {
        for header in headers {
            match header.split_once(separator) {
                Some((name, _)) if names_a_secret(name.trim()) => self.cannot_carry(format!(
                    "the header {} (it may hold a key, so add it yourself with --header)",
                    name.trim()
                )),
                Some((name, value)) => {
                    self.flag("--header", format!("{}: {}", name.trim(), value.trim()))
                }
                None => self.cannot_carry(format!("a --header without `{separator}`")),
            }
        }
    }

    /// `metrics` has the tool's name and loadcell's for each. A limit is `NAME:MILLISECONDS`.
    pub(super) fn objectives(&mut self, limits: &[String], metrics: &[(&str, &str)]) {
        let is_whole = self.flags.iter().any(|flag| flag == "--no-stream");
        for limit in limits.iter().flat_map(|words| words.split_whitespace()) {
            let (name, limit_ms) = limit.split_once(':').unwrap_or_default();
            match metrics.iter().find(|(theirs, _)| *theirs == name) {
                Some((_, ours)) if *ours != "e2e" && is_whole => {
                    self.cannot_carry(format!("--goodput {limit} (it needs streaming)"))
                }
                Some((_, ours)) => self.flag("--slo", format!("{ours}={limit_ms}ms")),
                None => self.cannot_carry(format!("--goodput {limit}")),
            }
        }
    }

    /// The other tools put a prefix before the prompt, and loadcell counts it as a share of the prompt.
    pub(super) fn prompts(&mut self, own: Length, prefix_tokens: u32) {
        self.flag("--prompt-tokens", own.longer_by(prefix_tokens).flag_value());
        if prefix_tokens == 0 {
            return;
        }
        let share = f64::from(prefix_tokens) / (f64::from(prefix_tokens) + own.mean());
        self.flag("--prefix-hit-rate", format!("{share:.4}"));
        if !matches!(own, Length::Fixed(_)) {
            self.differs("loadcell's shared prefix is a share of each prompt, so its length varies with the prompt's.");
        }
    }

    /// Each of loadcell's turns has the same length, so a prefix that only the first one has is left over.
    pub(super) fn conversations(
        &mut self,
        prompt: Length,
        turns: Option<String>,
        options: &mut Options,
        prefix: &PrefixNames,
    ) -> Result<()> {
        if let Some(turns) = turns.filter(|turns| turns != "1") {
            self.prompts(prompt, 0);
            self.flag("--turns", turns);
        } else {
            self.prompts(prompt, options.take_number(prefix.tokens)?.unwrap_or(0));
            self.flag_if_given("--prefixes", options.take(prefix.count));
        }
        Ok(())
    }

    /// A value that is no JSON is text.
    pub(super) fn body_field(&mut self, name: &str, value: &str) {
        let value = serde_json::from_str(value).unwrap_or_else(|_| Value::from(value));
        self.body.insert(name.into(), value);
    }

    pub(super) fn body_fields(&mut self, json: &str) -> Result<()> {
        let fields: Map<_, _> = serde_json::from_str(json)
            .context("the extra fields of the body are no JSON object; check their quotes")?;
        self.body.extend(fields);
        Ok(())
    }

    pub(super) fn sets_ignore_eos(&self) -> bool {
        self.body.contains_key("ignore_eos")
    }

    pub(super) fn note_forced_length(&mut self) {
        self.differs(
            "loadcell makes each reply fill its length, and the other tool lets replies end early. \
             --extra-body '{\"ignore_eos\":null}' lets them.",
        );
    }

    pub(super) fn finish(&mut self, left_over: Vec<String>) {
        for (field, flag) in OWN_FIELDS {
            if self.body.shift_remove(field).is_some() {
                self.cannot_carry(format!("the body's `{field}` (loadcell sets it by {flag})"));
            }
        }
        if !self.body.is_empty() {
            let body = Value::Object(std::mem::take(&mut self.body));
            self.flag("--extra-body", body);
        }
        for name in left_over {
            self.cannot_carry(name);
        }
        self.not_carried.dedup();
        self.not_needed.dedup();
        self.differences.extend(ALWAYS_DIFFERS.map(String::from));
    }
}

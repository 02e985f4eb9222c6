//! The one declaration of each setting, in the order of `--help`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use hyper::header::{HeaderName, HeaderValue};
use serde_json::{Map, Value};
use url::Url;

use super::key::Key;
use super::key::Parser::{Any, Path, Text};
use super::mix_parsers::*;
use super::parsers::*;
use super::setting::Rule::*;
use super::setting::Shape::{Json, JsonOrFile, List, One, Repeated, Switch};
use super::setting::{Rule, Secret, Setting};
use crate::scenario::destination::Destination;
use crate::scenario::given::Given;
use crate::scenario::values::{boolean, number, one_of, seconds, share, whole};
use loadcell_core::clock::to_ns;
use loadcell_core::metrics::Requirement;
use loadcell_core::{report, scheduler};
use loadcell_net::backend::Trust;
use loadcell_plumbing::address::parse_url;
use loadcell_wire::{AnswerFormat, Api, Feature, Tool, ToolChoice};
use loadcell_workload::data::DateOrder::{DayFirst, MonthFirst};
use loadcell_workload::data::{Columns, DateOrder, Unit, formats};
use loadcell_workload::{
    ImageSize, Lengths, MAX_BATCH_SIZE, MAX_IMAGES, MAX_TOKENS, Tokenizer, Vocabulary,
};

/// Makes a [`Key`] of each entry, and lists them all in `ALL`, so that none can be left out of it.
/// After its parser, an entry gives fields of [`Setting`].
macro_rules! settings {
    ($($heading:literal {
        $($(#[$doc:meta])* $key:ident: $type:ty {
            parser: $parser:expr,
            $($field:ident: $value:expr,)*
        })*
    })*) => {
        $($(
            $(#[$doc])*
            pub static $key: Key<$type> = Key {
                setting: Setting { heading: $heading, $($field: $value,)* ..Setting::PLAIN },
                parser: $parser,
            };
        )*)*

        pub static ALL: &[&Setting] = &[$($(&$key.setting,)*)*];
    };
}

settings! {
    "Target" {
        TARGET: Url {
            parser: Text(parse_url),
            name: "target",
            shape: One("URL|sim"),
            help: "The server, or `sim[:key=value,...]` for the simulator",
            secret: Some(Secret::InUrl),
            rules: &[GivenAnew, MayMove, SharedWithDataSets],
        }
        /// Each entry is read as `--target` is.
        TARGETS: Vec<Given> {
            parser: Any(target_entries),
            name: "targets",
            shape: List("URL,URL"),
            help: "Several replicas, in place of --target",
            secret: Some(Secret::InUrl),
            rules: &[YieldsToProfile, GivenAnew, MayMove],
        }
        ROUTE: scheduler::Route {
            parser: Text(route),
            name: "route",
            shape: One("RULE"),
            help: "Which of them gets a request: round-robin (the default), least-busy or session",
            rules: &[YieldsToProfile, ShapesLoad],
        }
        SESSION_HEADER: HeaderName {
            parser: Text(header_name),
            name: "session-header",
            shape: One("NAME"),
            help: "A header that holds each session's id, for a router that keeps it on one replica",
            rules: &[YieldsToProfile, ShapesLoad, OfServiceTarget],
        }
        MODEL: String {
            parser: Text(plain),
            name: "model",
            shape: One("NAME"),
            help: "The model; found from the server when it serves only one",
            rules: &[OfClass, RecordedAsText, SharedWithDataSets],
        }
        API: Api {
            parser: Text(api),
            name: "api",
            shape: One("API"),
            computed_help: Some(|| Api::help("")),
            rules: &[OfClass, ShapesLoad, SharedWithDataSets],
        }
        API_KEY: String {
            parser: Text(plain),
            name: "api-key",
            shape: One("KEY"),
            help: "Better given as LOADCELL_API_KEY or OPENAI_API_KEY",
            secret: Some(Secret::Whole),
            rules: &[OfClass, Incidental, GivenAnew, SharedWithDataSets],
        }
        HEADER: (HeaderName, HeaderValue) {
            parser: Any(header),
            name: "header",
            shape: Repeated("NAME: VALUE"),
            help: "A header for every request",
            secret: Some(Secret::HeaderValue),
            rules: &[OfClass, GivenAnew, SharedWithDataSets],
        }
        CA_FILE: Trust {
            parser: Path(certificates),
            name: "ca-file",
            shape: One("FILE"),
            help: "Certificates to trust beside the system's",
            rules: &[NamesAPath, SharedWithDataSets, OfServiceTarget],
        }
        INSECURE: bool {
            parser: Text(boolean),
            name: "insecure",
            shape: Switch,
            help: "Accept any TLS certificate",
            rules: &[SharedWithDataSets, OfServiceTarget],
        }
        PROXY: Url {
            parser: Text(parse_url),
            name: "proxy",
            shape: One("URL"),
            help: "An HTTP proxy, instead of HTTP_PROXY and its kin; never used for loopback",
            secret: Some(Secret::InUrl),
            rules: &[GivenAnew, MayMove, SharedWithDataSets],
        }
        HTTP2: bool {
            parser: Text(boolean),
            name: "http2",
            shape: Switch,
            help: "Speak HTTP/2: agreed by ALPN over TLS, and assumed without it",
            rules: &[YieldsToProfile, ShapesLoad, SharedWithDataSets, OpenToTeams, OfServiceTarget],
        }
        NO_PROBE: bool {
            parser: Text(boolean),
            name: "no-probe",
            shape: Switch,
            help: "Skip the requests that find which fields the server takes",
            rules: &[SharedWithDataSets, OpenToTeams, OfServiceTarget],
        }
    }

    "Requests" {
        PROMPT_TOKENS: Lengths {
            parser: Text(Lengths::parse),
            name: "prompt-tokens",
            shape: One("LENGTH"),
            help: "256, 100..500, normal:mean=256,std=32 or lognormal:...",
            default: Some("256"),
            needs: Some(Feature::Text),
            rules: &[OfClass, ShapesLoad, MakesPrompts, OpenToTeams],
        }
        OUTPUT_TOKENS: Lengths {
            parser: Text(Lengths::parse),
            name: "output-tokens",
            shape: One("LENGTH"),
            help: "As for --prompt-tokens",
            default: Some("128"),
            needs: Some(Feature::Output),
            rules: &[OfClass, ShapesLoad, OpenToTeams],
        }
        PROMPT: String {
            parser: Text(plain),
            name: "prompt",
            shape: One("TEXT"),
            help: "One prompt for every request, sent as it is",
            needs: Some(Feature::Text),
            rules: &[OfClass, ShapesLoad, MakesPrompts, RecordedAsText, OpenToTeams],
        }
        PRESET: Preset {
            parser: Text(preset),
            name: "preset",
            shape: One("NAME"),
            help: "Both lengths: latency, throughput, long-context or generation-heavy",
            needs: Some(Feature::Text),
            rules: &[OfClass, ShapesLoad, MakesPrompts, OpenToTeams],
        }
        /// With data it is read by `turns_to_play` instead.
        TURNS: Lengths {
            parser: Text(Lengths::parse),
            name: "turns",
            shape: One("N"),
            help: "Turns in a session, as for --prompt-tokens; with --data, the most to play, or `all`",
            needs: Some(Feature::Turns),
            rules: &[OfClass, ShapesLoad, OpenToTeams],
        }
        /// The least and the most, in nanoseconds.
        THINK_TIME: (u64, u64) {
            parser: Text(time_range_ns),
            name: "think-time",
            shape: One("TIME"),
            help: "The pause between a reply and the next turn: 2s or 1s..5s",
            needs: Some(Feature::Turns),
            rules: &[OfClass, ShapesLoad, OpenToTeams],
        }
        PREFIX_HIT_RATE: f64 {
            parser: Text(|text| share(text, 0.0..=0.99)),
            name: "prefix-hit-rate",
            shape: One("SHARE"),
            help: "The share of each prompt that is a shared prefix, up to 0.99",
            needs: Some(Feature::Turns),
            rules: &[OfClass, ShapesLoad, OpenToTeams],
        }
        PREFIXES: u64 {
            parser: Text(|text| whole(text, 1..=1_000_000)),
            name: "prefixes",
            shape: One("N"),
            help: "How many shared prefixes there are; 1 by default",
            needs: Some(Feature::Turns),
            rules: &[OfClass, ShapesLoad, OpenToTeams],
        }
        TOKENIZER: (Vocabulary, Tokenizer) {
            parser: Any(tokenizer),
            name: "tokenizer",
            shape: One("FILE|FOLDER|HUB_ID"),
            help: "For exact prompts, and counts where the server gives none",
            rules: &[NamesAPath, OfServiceTarget],
        }
        INCLUDE_TEMPLATE: bool {
            parser: Text(boolean),
            name: "include-template",
            shape: Switch,
            help: "Make --prompt-tokens the length that the server counts, its template included",
            needs: Some(Feature::Text),
            rules: &[OfClass, YieldsToProfile, ShapesLoad, OpenToTeams],
        }
        NO_STREAM: bool {
            parser: Text(boolean),
            name: report::NO_STREAM,
            shape: Switch,
            help: "Ask for whole replies, which have no TTFT or TPOT",
            rules: &[OfClass, ShapesLoad, SharedWithDataSets, OpenToTeams],
        }
        TEMPERATURE: f64 {
            parser: Text(|text| number(text, 0.0..=100.0)),
            name: "temperature",
            shape: One("NUMBER"),
            help: "Sampling temperature",
            needs: Some(Feature::Sampling),
            rules: &[OfClass, ShapesLoad, Sampling, OpenToTeams],
        }
        TOP_P: f64 {
            parser: Text(|text| number(text, 0.0..=1.0)),
            name: "top-p",
            shape: One("NUMBER"),
            help: "Nucleus sampling",
            needs: Some(Feature::Sampling),
            rules: &[OfClass, ShapesLoad, Sampling, OpenToTeams],
        }
        SAMPLING_SEED: i64 {
            parser: Text(|text| whole(text, i64::MIN..=i64::MAX)),
            name: "sampling-seed",
            shape: One("N"),
            help: "The `seed` field of each request",
            needs: Some(Feature::Seed),
            rules: &[OfClass, ShapesLoad, Sampling, OpenToTeams],
        }
        EXTRA_BODY: Map<String, Value> {
            parser: Any(extra_body),
            name: "extra-body",
            shape: Json,
            help: "Fields to merge into each request; null removes one",
            secret: Some(Secret::InFields),
            rules: &[OfClass, ShapesLoad, GivenAnew, SharedWithDataSets, OpenToTeams],
        }
        NUM_CTX: u32 {
            parser: Text(|text| whole(text, 1..=i32::MAX as u32)),
            name: "num-ctx",
            shape: One("N"),
            help: "Ollama: the context length",
            needs: Some(Feature::OllamaOptions),
            rules: &[OfClass, ShapesLoad, SharedWithDataSets, OpenToTeams],
        }
        /// In seconds.
        KEEP_ALIVE: i64 {
            parser: Text(keep_alive_s),
            name: "keep-alive",
            shape: One("TIME"),
            help: "Ollama: how long the model stays loaded; -1 is for ever",
            needs: Some(Feature::OllamaOptions),
            rules: &[OfClass, SharedWithDataSets, OpenToTeams],
        }
        THINK: Value {
            parser: Text(think),
            name: "think",
            shape: One("BOOL|LEVEL"),
            help: "Ollama: true, false, low, medium or high",
            needs: Some(Feature::OllamaOptions),
            rules: &[OfClass, ShapesLoad, SharedWithDataSets, OpenToTeams],
        }
    }

    "Tools and structured output" {
        TOOLS: Vec<Tool> {
            parser: Any(tools),
            name: "tools",
            shape: JsonOrFile,
            help: "Tools for every request: a JSON list in any API's shape, or a file that holds one",
            needs: Some(Feature::Tools),
            rules: &[NamesAPath, OfClass, YieldsToProfile, ShapesLoad, OpenToTeamsAsJson],
        }
        TOOL_CHOICE: ToolChoice {
            parser: Text(|text| ToolChoice::read(&text.into())),
            name: "tool-choice",
            shape: One("CHOICE"),
            help: "auto, none, required or a tool's name",
            needs: Some(Feature::ToolChoice),
            rules: &[OfClass, YieldsToProfile, ShapesLoad, OpenToTeams],
        }
        TOOL_RESULT_TOKENS: Lengths {
            parser: Text(Lengths::parse),
            name: "tool-result-tokens",
            shape: One("LENGTH"),
            help: "The length of a tool's result in a session, where none is recorded; 128 by default",
            needs: Some(Feature::Tools),
            rules: &[OfClass, YieldsToProfile, ShapesLoad, OpenToTeams],
        }
        /// The least and the most, in nanoseconds.
        TOOL_TIME: (u64, u64) {
            parser: Text(time_range_ns),
            name: "tool-time",
            shape: One("TIME"),
            help: "The pause between a call and its result: 2s or 1s..5s",
            needs: Some(Feature::Tools),
            rules: &[OfClass, YieldsToProfile, ShapesLoad, OpenToTeams],
        }
        JSON_SCHEMA: AnswerFormat {
            parser: Any(answer_format),
            name: "json-schema",
            shape: JsonOrFile,
            help: "A JSON Schema that every answer must fit, or a file that holds one",
            needs: Some(Feature::Schema),
            rules: &[NamesAPath, OfClass, YieldsToProfile, ShapesLoad, OpenToTeamsAsJson],
        }
    }

    "Images and audio" {
        IMAGES: u32 {
            parser: Text(|text| whole(text, 1..=MAX_IMAGES)),
            name: "images",
            shape: One("N"),
            help: "Synthetic images in each request",
            needs: Some(Feature::Images),
            rules: &[OfClass, YieldsToProfile, ShapesLoad, OpenToTeams],
        }
        IMAGE_SIZE: ImageSize {
            parser: Text(ImageSize::parse),
            name: "image-size",
            shape: One("WIDTHxHEIGHT"),
            help: "Their size in pixels; 512x512 by default",
            needs: Some(Feature::Images),
            rules: &[OfClass, YieldsToProfile, ShapesLoad, OpenToTeams],
        }
        /// In milliseconds.
        AUDIO_LENGTH: u32 {
            parser: Text(audio_length_ms),
            name: "audio-length",
            shape: One("TIME"),
            help: "Synthetic audio in each request; for transcriptions, 5s by default",
            needs: Some(Feature::Audio),
            rules: &[OfClass, YieldsToProfile, ShapesLoad, OpenToTeams],
        }
        MEDIA_HIT_RATE: f64 {
            parser: Text(|text| share(text, 0.0..=1.0)),
            name: "media-hit-rate",
            shape: One("SHARE"),
            help: "The share of requests that have the same synthetic media; by default all differ",
            rules: &[OfClass, YieldsToProfile, ShapesLoad, OpenToTeams],
        }
    }

    "Embeddings and rerank" {
        BATCH_SIZE: u32 {
            parser: Text(|text| whole(text, 1..=MAX_BATCH_SIZE)),
            name: "batch-size",
            shape: One("N"),
            help: "Texts in a request, each of --prompt-tokens; 1 for embeddings and 10 for rerank by default",
            needs: Some(Feature::Batches),
            rules: &[OfClass, YieldsToProfile, ShapesLoad, OpenToTeams],
        }
        QUERY_TOKENS: Lengths {
            parser: Text(Lengths::parse),
            name: "query-tokens",
            shape: One("LENGTH"),
            help: "The length of a rerank's query; 16 by default",
            needs: Some(Feature::Query),
            rules: &[OfClass, YieldsToProfile, ShapesLoad, OpenToTeams],
        }
    }

    "Data" {
        DATA: PathBuf {
            parser: Path(Ok),
            name: "data",
            shape: One("FILE"),
            computed_help: Some(|| format!("Prompts or a trace ({}, plain or with gzip), a folder of them, or hf://OWNER/NAME", formats())),
            rules: &[NamesAPath, OfClass, RecordedAsText],
        }
        COLUMNS: Columns {
            parser: Text(Columns::parse),
            name: "columns",
            shape: One("ROLE=COLUMN,..."),
            help: "Columns with unusual names, or paths such as a.b: time, prompt, prompt-tokens, output-tokens, session, ...",
            rules: &[OfClass, ShapesLoad, NeedsData, OpenToTeams],
        }
        TIME_UNIT: Unit {
            parser: Text(|text| one_of(text, &Unit::ALL.map(|unit| (unit.name, unit)))),
            name: "time-unit",
            shape: One("s|ms|us|ns"),
            help: "The unit of a trace's times, where its format does not say",
            rules: &[OfClass, NeedsData, OpenToTeams],
        }
        DATE_ORDER: DateOrder {
            parser: Text(|text| one_of(text, &[("dmy", DayFirst), ("mdy", MonthFirst)])),
            name: "date-order",
            shape: One("dmy|mdy"),
            help: "How to read a date such as 01/02/2024",
            rules: &[OfClass, NeedsData, OpenToTeams],
        }
        BLOCK_SIZE: u32 {
            parser: Text(|text| whole(text, 1..=MAX_TOKENS)),
            name: "block-size",
            shape: One("N"),
            help: "The tokens that each of a trace's hash_ids stands for",
            default: Some("512"),
            rules: &[OfClass, ShapesLoad, NeedsData, OpenToTeams],
        }
        /// Whether the recorded tokens include the history.
        TURN_TOKENS: bool {
            parser: Text(|text| one_of(text, &[("new", false), ("whole", true)])),
            name: "turn-tokens",
            shape: One("new|whole"),
            help: "Whether a session's later rows hold only their own turn, or the history too",
            rules: &[OfClass, ShapesLoad, NeedsData, OpenToTeams],
        }
        VERBATIM: bool {
            parser: Text(boolean),
            name: "verbatim",
            shape: Switch,
            help: "Send the data's text without the salt that keeps it out of caches",
            rules: &[OfClass, ShapesLoad, NeedsData, OpenToTeams],
        }
        MEDIA_FOLDER: PathBuf {
            parser: Path(folder),
            name: "media-folder",
            shape: Repeated("FOLDER"),
            help: "A folder beside the data's own whose images and recordings rows may name",
            rules: &[NamesAPath, OfClass, YieldsToProfile, NeedsData],
        }
        /// The service sets it, so it yields to no profile: a team's plugin must not be able to take it.
        NO_MEDIA_FILES: bool {
            parser: Text(boolean),
            name: "no-media-files",
            shape: Switch,
            help: "Refuse a row that names any file",
            rules: &[Unrecorded],
        }
    }

    "Mixed traffic" {
        /// The keys inside it.
        CLASS: Vec<Given> {
            parser: Any(class_keys),
            name: "class",
            shape: Repeated("NAME[:key=value,...]"),
            help: "A kind of traffic, with a share, rate or streams, and requests and objectives of its own",
            rules: &[YieldsToProfile, OpenToTeams],
        }
        LORAS: Vec<String> {
            parser: Any(|given| Ok(lora_names(&given.value)?)),
            name: "loras",
            shape: List("NAME,NAME"),
            help: "A class for each of these models; 'lora-{1..32}' names 32",
            rules: &[YieldsToProfile, ShapesLoad, OpenToTeams],
        }
        TENANTS: u16 {
            parser: Text(|text| whole(text, 1..=MAX_CLASSES as u16)),
            name: "tenants",
            shape: One("N"),
            help: "So many classes, which differ in one header and share no prefix",
            rules: &[YieldsToProfile, ShapesLoad, OpenToTeams],
        }
        TENANT_HEADER: HeaderName {
            parser: Text(header_name),
            name: "tenant-header",
            shape: One("NAME"),
            help: "That header; X-Tenant-ID by default",
            rules: &[YieldsToProfile, OfServiceTarget],
        }
        /// Zipf's exponent, which is 0 for equal shares.
        WEIGHTS: f64 {
            parser: Text(zipf_exponent),
            name: "weights",
            shape: One("LAW"),
            help: "The shares of --loras or --tenants: uniform (the default), zipf or zipf:1.2",
            rules: &[YieldsToProfile, ShapesLoad, OpenToTeams],
        }
        CANCEL_SHARE: f64 {
            parser: Text(|text| share(text, 0.0..=1.0)),
            name: "cancel-share",
            shape: One("SHARE"),
            help: "The share of requests whose users give up",
            rules: &[OfClass, YieldsToProfile, ShapesLoad, OpenToTeams],
        }
        /// The least and the most, in nanoseconds.
        CANCEL_AFTER: (u64, u64) {
            parser: Text(time_range_ns),
            name: "cancel-after",
            shape: One("TIME"),
            help: "When they give up: 2s or 1s..5s",
            rules: &[OfClass, YieldsToProfile, ShapesLoad, OpenToTeams],
        }
        /// The least and the most.
        CANCEL_AFTER_TOKENS: (u32, u32) {
            parser: Text(token_range),
            name: "cancel-after-tokens",
            shape: One("N"),
            help: "Or after how many tokens: 20 or 10..50",
            needs: Some(Feature::Output),
            rules: &[OfClass, YieldsToProfile, ShapesLoad, OpenToTeams],
        }
    }

    "Limits, for each stage" {
        MAX_REQUESTS: NamedPlugin {
            parser: Any(|given| NamedPlugin::shorthand(given, "count")),
            name: "max-requests",
            shape: List("N[,N...]"),
            help: "Send exactly this many measured requests",
            rules: &[OpenToTeams],
        }
        MAX_DURATION: NamedPlugin {
            parser: Any(|given| NamedPlugin::shorthand(given, "duration")),
            name: "max-duration",
            shape: List("TIME[,TIME...]"),
            help: "Stop sending after this time; 30s when no limit is given",
            rules: &[OpenToTeams],
        }
        MAX_ERRORS: NamedPlugin {
            parser: Any(|given| NamedPlugin::shorthand(given, "count")),
            name: "max-errors",
            shape: List("N[,N...]"),
            help: "Cancel the stage after this many failures",
            rules: &[OpenToTeams],
        }
        CONSTRAINT: NamedPlugin {
            parser: Any(NamedPlugin::parse),
            name: "constraint",
            shape: Repeated("NAME[:key=value,...]"),
            help: "A constraint: its name, a .wasm file, an oci:// reference or a URL",
            rules: &[OpenToTeams],
        }
        /// In nanoseconds.
        WARMUP: u64 {
            parser: Text(time_ns),
            name: "warmup",
            shape: One("TIME"),
            help: "Unmeasured time at the start",
            default: Some("0s"),
            rules: &[ShapesLoad, OpenToTeams],
        }
        /// In nanoseconds.
        COOLDOWN: u64 {
            parser: Text(time_ns),
            name: "cooldown",
            shape: One("TIME"),
            help: "Unmeasured time at the end",
            default: Some("0s"),
            rules: &[OpenToTeams],
        }
        /// In nanoseconds.
        DRAIN: u64 {
            parser: Text(time_ns),
            name: "drain",
            shape: One("TIME"),
            help: "Time for requests in flight once sending stops; by default the duration, up to 30s",
            rules: &[OpenToTeams],
        }
        TIMEOUT: Duration {
            parser: Text(|text| seconds(text, 0.001..=f64::MAX).map(Duration::from_secs_f64)),
            name: "timeout",
            shape: One("TIME"),
            help: "Time after which one request fails",
            default: Some("10m"),
            rules: &[SharedWithDataSets, OpenToTeams],
        }
    }

    "Telemetry" {
        SAMPLE_EVERY: Duration {
            parser: Text(|text| seconds(text, 0.05..=3600.0).map(Duration::from_secs_f64)),
            name: "sample-every",
            shape: One("TIME"),
            help: "Time between readings of the hardware and the server",
            default: Some("500ms"),
            rules: &[OpenToTeams],
        }
        GPUS: Vec<u32> {
            parser: Any(gpu_indices),
            name: "gpus",
            shape: List("N[,N...]"),
            help: "The GPUs that the server uses, as nvidia-smi counts them; by default all",
            rules: &[SharedWithDataSets, OfServiceTarget],
        }
        DCGM_URL: Url {
            parser: Text(exporter_url),
            name: "dcgm-url",
            shape: Repeated("URL"),
            help: "The GPU exporter (DCGM's or AMD's) of a machine of the server, to read instead of this one's GPUs",
            secret: Some(Secret::InUrl),
            rules: &[GivenAnew, MayMove, SharedWithDataSets],
        }
        METRICS_URL: Url {
            parser: Text(parse_url),
            name: "metrics-url",
            shape: Repeated("URL"),
            help: "The server's Prometheus page, if it is not at /metrics; give one for each replica",
            secret: Some(Secret::InUrl),
            rules: &[GivenAnew, MayMove, SharedWithDataSets],
        }
        COST_PER_HOUR: f64 {
            parser: Text(|text| number(text, 0.0..=1e9)),
            name: "cost-per-hour",
            shape: One("NUMBER"),
            help: "What the server costs, for the cost of a million output tokens",
            rules: &[OfServiceTarget],
        }
        NO_TELEMETRY: bool {
            parser: Text(boolean),
            name: "no-telemetry",
            shape: Switch,
            help: "Read neither the hardware nor the server's pages",
            rules: &[SharedWithDataSets, OpenToTeams],
        }
    }

    "Plugins" {
        LOCKED: bool {
            parser: Text(boolean),
            name: "locked",
            shape: Switch,
            help: "Refuse any plugin that loadcell.lock does not pin, and leave the file as it is",
            rules: &[ReadBeforePlugins],
        }
        PLAIN_HTTP: bool {
            parser: Text(boolean),
            name: "plain-http",
            shape: Switch,
            help: "Fetch plugins over HTTP from a host that is not loopback",
            rules: &[ReadBeforePlugins],
        }
        ALLOW_READ: String {
            parser: Text(plain),
            name: "allow-read",
            shape: Repeated("PATH"),
            help: "A file or folder that plugins may read",
            rules: &[NamesAPath],
        }
        /// It guards against a profile, so it yields to none.
        ALLOW_MODEL: String {
            parser: Text(plain),
            name: "allow-model",
            shape: Repeated("NAME"),
            help: "Refuse any model but --model and these, whatever a profile or a class asks for",
            rules: &[Incidental],
        }
        CAP_RATE: u64 {
            parser: Text(cap),
            name: scheduler::Cap::Rate.name(),
            shape: One("N"),
            help: "The most requests that a profile may send in any second",
            default: Some("100000"),
            rules: &[Cap],
        }
        CAP_CONCURRENCY: u64 {
            parser: Text(cap),
            name: scheduler::Cap::Concurrency.name(),
            shape: One("N"),
            help: "The most that it may have in flight",
            default: Some("50000"),
            rules: &[Cap],
        }
        CAP_REQUESTS: u64 {
            parser: Text(cap),
            name: scheduler::Cap::Requests.name(),
            shape: One("N"),
            help: "The most that it may send in the whole run",
            default: Some("100000000"),
            rules: &[Cap],
        }
        /// In nanoseconds.
        CAP_DURATION: u64 {
            parser: Text(|text| seconds(text, 0.001..=f64::MAX).map(to_ns)),
            name: scheduler::Cap::Duration.name(),
            shape: One("TIME"),
            help: "The time in its stages, draining included, after which it may send nothing",
            default: Some("24h"),
            rules: &[Cap],
        }
    }

    "Run" {
        SLO: Vec<String> {
            parser: Any(objectives),
            name: "slo",
            shape: Repeated("METRIC=TIME"),
            help: "An objective for each request, on ttft, ttfa, tpot or e2e: ttft=500ms",
            rules: &[OfClass, OpenToTeams],
        }
        CHECK: NamedPlugin {
            parser: Any(NamedPlugin::parse),
            name: "check",
            shape: Repeated("NAME[:key=value,...]"),
            help: "A plugin that reads each reply, and counts a wrong one as a miss",
            needs: Some(Feature::Output),
            rules: &[OfClass, YieldsToProfile, OpenToTeams],
        }
        REQUIRE: Requirement {
            parser: Text(Requirement::parse),
            name: "require",
            shape: Repeated("FIGURE<BOUND"),
            help: "Exit 1 unless every stage keeps this bound: 'ttft.p99<500ms', or 'CLASS/ttft.p99<500ms'",
            rules: &[OpenToTeams],
        }
        REPEAT: u32 {
            parser: Text(|text| whole(text, 1..=100)),
            name: "repeat",
            shape: One("N"),
            help: "Run the whole profile this many times, for the spread between runs",
            rules: &[OpenToTeams],
        }
        KEEP_REPLIES: bool {
            parser: Text(boolean),
            name: "keep-replies",
            shape: Switch,
            help: "Write each reply's text to requests.jsonl",
            rules: &[OpenToTeams],
        }
        QUIET: bool {
            parser: Text(boolean),
            name: "quiet",
            shape: Switch,
            help: "Show no progress",
            rules: &[Incidental, GivenAnew],
        }
        JSON: bool {
            parser: Text(boolean),
            name: "json",
            shape: Switch,
            help: "Print report.json instead of the tables",
            rules: &[Incidental, GivenAnew],
        }
        PERCENTILES: Vec<f64> {
            parser: Any(percentiles),
            name: "percentiles",
            shape: List("P[,P...]"),
            help: "Percentiles to show and keep in the report, such as 75,99.9; 50,95,99 by default",
            rules: &[YieldsToProfile, Incidental],
        }
        SERVE_METRICS: SocketAddr {
            parser: Text(listening_address),
            name: "serve-metrics",
            shape: One("[IP:]PORT"),
            help: "Serve the run's figures to Prometheus at /metrics; a port alone is on loopback",
            rules: &[YieldsToProfile, Unrecorded, Incidental, GivenAnew],
        }
        DRY_RUN: bool {
            parser: Text(boolean),
            name: "dry-run",
            shape: Switch,
            help: "Run against the simulator's model in virtual time, and send nothing",
        }
        SEED: u64 {
            parser: Text(|text| whole(text, 0..=u64::MAX)),
            name: "seed",
            shape: One("N"),
            help: "Fixes lengths and arrival times",
            default: Some("42"),
            rules: &[OpenToTeams],
        }
        SALT: String {
            parser: Text(plain),
            name: "salt",
            shape: One("TEXT"),
            help: "Fixes the prompts' text; by default new for each run, to stay out of caches",
            rules: &[RecordedAsText, Incidental, OpenToTeams],
        }
        WORKERS: u8 {
            parser: Text(|text| whole(text, 1..=128)),
            name: "workers",
            shape: One("N"),
            help: "Threads that send requests; by default one for each core, up to 16",
            rules: &[Incidental, GivenAnew, OfServiceTarget],
        }
        OUT: PathBuf {
            parser: Path(Ok),
            name: "out",
            shape: One("FOLDER"),
            help: "Where the report goes; by default a new folder in loadcell-runs",
            rules: &[RecordedAsText, Incidental],
        }
        LABEL: (String, String) {
            parser: Any(label),
            name: "label",
            shape: Repeated("KEY=VALUE"),
            help: "A note that the report and every export keep, such as commit=1a2b3c",
            rules: &[YieldsToProfile, Incidental],
        }
        PUBLISH: Destination {
            parser: Text(|url| Destination::new(url, None, None)),
            name: "publish",
            shape: One("URL"),
            help: "A `loadcell serve` to report to, with the token in LOADCELL_TOKEN",
            rules: &[Unrecorded],
        }
        PUBLISH_NAME: String {
            parser: Text(plain),
            name: "publish-name",
            shape: One("NAME"),
            help: "The run's name there; by default its profile and time",
            rules: &[Unrecorded],
        }
        PUBLISH_TARGET: String {
            parser: Text(plain),
            name: "publish-target",
            shape: One("NAME"),
            help: "The registered target that the run is filed under",
            rules: &[Unrecorded],
        }
        PUBLISH_WAIT: bool {
            parser: Text(boolean),
            name: "publish-wait",
            shape: Switch,
            help: "Wait for the verdict of the run's series there, and exit with 1 if it is FAIL",
            rules: &[YieldsToProfile, Unrecorded],
        }
        PARAM: Vec<Given> {
            parser: Any(profile_parameters),
            name: "param",
            shape: Repeated("NAME=VALUE"),
            help: "A parameter of the profile, even one named like a flag above",
        }
    }
}

/// The setting that a user's word names.
pub fn find(name: &str) -> Option<&'static Setting> {
    ALL.iter().copied().find(|setting| setting.name == name)
}

/// The settings that have this rule.
pub fn with(rule: Rule) -> impl Iterator<Item = &'static Setting> {
    ALL.iter().copied().filter(move |setting| setting.has(rule))
}

/// The names of the settings that have this rule.
pub fn names_with(rule: Rule) -> Vec<&'static str> {
    with(rule).map(|setting| setting.name).collect()
}

/// Whether a user's word names a setting that has this rule.
pub fn has_rule(name: &str, rule: Rule) -> bool {
    find(name).is_some_and(|setting| setting.has(rule))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_setting_has_help_and_a_name_of_its_own() {
        for setting in ALL {
            let namesakes = ALL.iter().filter(|other| other.is(setting)).count();
            assert_eq!(namesakes, 1, "{}", setting.name);
            assert!(!setting.name.is_empty() && !setting.help().is_empty());
        }
    }

    #[test]
    fn a_secret_can_be_given_again_on_resuming() {
        for setting in ALL.iter().filter(|setting| setting.secret.is_some()) {
            assert!(setting.has(GivenAnew), "{}", setting.name);
        }
    }

    #[test]
    fn every_setting_that_reads_a_path_says_so() {
        for setting in ALL.iter().filter(|setting| !setting.is(&OUT)) {
            let value_name = setting.shape.value_name().unwrap_or_default();
            let takes_a_path = ["FILE", "FOLDER", "PATH"]
                .iter()
                .any(|kind| value_name.contains(kind));
            assert_eq!(setting.has(NamesAPath), takes_a_path, "{}", setting.name);
        }
    }

    #[test]
    fn no_setting_that_is_open_to_teams_names_a_file_or_a_host() {
        for setting in with(OpenToTeams) {
            let value_name = setting.shape.value_name().unwrap_or_default();
            for kind in ["FILE", "FOLDER", "PATH", "URL"] {
                assert!(!value_name.contains(kind), "{}", setting.name);
            }
        }
    }
}

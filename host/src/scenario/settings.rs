//! Every setting of a run. Each is both a flag and a key in scenario files.

pub struct Setting {
    pub name: &'static str,
    pub shape: Shape,
    pub default: Option<&'static str>,
    pub heading: &'static str,
    pub help: &'static str,
}

/// What a setting takes, with the name of its value in `--help`.
#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Switch,
    One(&'static str),
    Repeated(&'static str),
}

use Shape::{One, Repeated, Switch};

const TARGET: &str = "Target";
const REQUESTS: &str = "Requests";
const LIMITS: &str = "Limits, for each stage";
const RUN: &str = "Run";

const fn setting(
    heading: &'static str,
    name: &'static str,
    shape: Shape,
    default: &'static str,
    help: &'static str,
) -> Setting {
    Setting { name, shape, default: if default.is_empty() { None } else { Some(default) }, heading, help }
}

#[rustfmt::skip]
pub const SETTINGS: &[Setting] = &[
    setting(TARGET, "target", One("URL|sim"), "", "The server, or `sim[:key=value,...]` for the simulator"),
    setting(TARGET, "model", One("NAME"), "", "The model; found from the server when it serves only one"),
    setting(TARGET, "api", One("API"), "", "chat (the default), completions or ollama"),
    setting(TARGET, "api-key", One("KEY"), "", "Better given as LOADCELL_API_KEY or OPENAI_API_KEY"),
    setting(TARGET, "header", Repeated("NAME: VALUE"), "", "A header for every request"),
    setting(TARGET, "ca-file", One("FILE"), "", "Certificates to trust beside the system's"),
    setting(TARGET, "insecure", Switch, "", "Accept any TLS certificate"),
    setting(TARGET, "proxy", One("URL"), "", "An HTTP proxy, instead of HTTP_PROXY and its kin; never used for loopback"),
    setting(TARGET, "no-probe", Switch, "", "Skip the requests that find which fields the server takes"),
    setting(REQUESTS, "prompt-tokens", One("LENGTH"), "256", "256, 100..500, normal:mean=256,std=32 or lognormal:..."),
    setting(REQUESTS, "output-tokens", One("LENGTH"), "128", "As for --prompt-tokens"),
    setting(REQUESTS, "tokenizer", One("FILE|FOLDER|HUB_ID"), "", "For exact prompts, and counts where the server gives none"),
    setting(REQUESTS, "no-stream", Switch, "", "Ask for whole replies, which have no TTFT or TPOT"),
    setting(REQUESTS, "temperature", One("NUMBER"), "", "Sampling temperature"),
    setting(REQUESTS, "top-p", One("NUMBER"), "", "Nucleus sampling"),
    setting(REQUESTS, "sampling-seed", One("N"), "", "The `seed` field of each request"),
    setting(REQUESTS, "extra-body", One("JSON"), "", "Fields to merge into each request; null removes one"),
    setting(LIMITS, "max-requests", One("N[,N...]"), "", "Send exactly this many measured requests"),
    setting(LIMITS, "max-duration", One("TIME[,TIME...]"), "", "Stop sending after this time; 30s when no limit is given"),
    setting(LIMITS, "max-errors", One("N[,N...]"), "", "Cancel the stage after this many failures"),
    setting(LIMITS, "constraint", Repeated("NAME[:key=value,...]"), "", "A bundled constraint, or a .wasm file"),
    setting(LIMITS, "warmup", One("TIME"), "0s", "Unmeasured time at the start"),
    setting(LIMITS, "cooldown", One("TIME"), "0s", "Unmeasured time at the end"),
    setting(LIMITS, "drain", One("TIME"), "", "Time for requests in flight once sending stops; by default the duration, up to 30s"),
    setting(LIMITS, "timeout", One("TIME"), "10m", "Time after which one request fails"),
    setting(RUN, "seed", One("N"), "42", "Fixes lengths and arrival times"),
    setting(RUN, "salt", One("TEXT"), "", "Fixes the prompts' text; by default new for each run, to stay out of caches"),
    setting(RUN, "workers", One("N"), "", "Threads that send requests; by default one for each core, up to 16"),
    setting(RUN, "out", One("FOLDER"), "", "Where the report goes; by default a new folder in loadcell-runs"),
    setting(RUN, "param", Repeated("NAME=VALUE"), "", "A parameter of the profile, even one named like a flag above"),
];

pub fn find(name: &str) -> Option<&'static Setting> {
    SETTINGS.iter().find(|setting| setting.name == name)
}

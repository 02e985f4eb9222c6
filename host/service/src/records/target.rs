//! A server that benchmarks run against.

use std::iter::once;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::stored::Stored;
use super::team::ADMIN;
use loadcell_engine::scenario::settings::{ALLOW_MODEL, API, DCGM_URL, METRICS_URL, MODEL, TARGET};
use loadcell_plumbing::address::parse_url;
use loadcell_wire::{Api, Feature};

/// A model instance.
#[derive(Clone, Deserialize, JsonSchema, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Target {
    /// Set by the service.
    #[serde(default)]
    pub id: i64,
    pub name: String,
    pub url: String,
    #[schemars(description = Api::help("`") + ".", extend("examples" = api_names()))]
    pub api: Option<String>,
    pub model: String,
    /// Further models of the same server, such as LoRAs, that classes and profiles may ask for.
    #[serde(default)]
    pub other_models: Vec<String>,
    #[serde(default)]
    pub kind: ModelKind,
    /// Never returned. Null removes it.
    #[serde(default, skip_serializing, alias = "api_key")]
    pub key: Option<String>,
    /// The variable in the service's environment that holds the key, in place of `key`.
    pub key_variable: Option<String>,
    /// Set by the service.
    #[serde(default)]
    pub has_key: bool,
    #[serde(default)]
    pub machines: Vec<Machine>,
    /// The server's Prometheus page, if it is not at `/metrics`.
    pub metrics_url: Option<String>,
    /// Scenario keys for every run: `tokenizer`, `ca-file`, `insecure`, `gpus`, `cost-per-hour`, `http2`, `no-probe`, `workers`,
    /// `tenant-header`, `session-header`.
    #[serde(default)]
    pub settings: Map<String, Value>,
    /// Those that may use it, and see all its benchmarks.
    #[serde(default)]
    pub teams: Vec<String>,
}

/// The web page's form lists these.
fn api_names() -> Vec<&'static str> {
    Api::all().map(|api| api.name()).collect()
}

impl Stored for Target {
    const TABLE: &str = "targets";
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ModelKind {
    #[default]
    Llm,
    Image,
    Audio,
    Embedding,
    Reranker,
}

impl ModelKind {
    /// The kind of model that an API is for.
    pub fn of(api: Api) -> Self {
        if api.has(Feature::Query) {
            Self::Reranker
        } else if api.has(Feature::Batches) {
            Self::Embedding
        } else if api.has(Feature::Text) {
            Self::Llm
        } else {
            Self::Audio
        }
    }
}

#[derive(Clone, Deserialize, JsonSchema, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Machine {
    pub name: String,
    /// Its DCGM exporter.
    pub telemetry_url: Option<String>,
    /// Used where its GPUs cannot be read.
    #[serde(default)]
    pub gpus: Vec<Gpu>,
}

#[derive(Clone, Deserialize, JsonSchema, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Gpu {
    pub name: String,
    /// By default it is told from the name.
    pub vendor: Option<String>,
    pub memory_mib: Option<u64>,
    /// 1 by default.
    pub count: Option<u8>,
}

impl Target {
    pub fn is_open_to(&self, team: &str) -> bool {
        team == ADMIN || self.teams.iter().any(|listed| listed == team)
    }

    /// The same text for all the ways to write one server's URL.
    pub fn server(&self) -> String {
        let Ok(url) = parse_url(&self.url) else {
            return self.url.clone();
        };
        let host = match url.host_str().unwrap_or_default() {
            "127.0.0.1" | "[::1]" => "localhost",
            host => host,
        };
        let path = url.path().trim_end_matches('/');
        let route = Api::of_path(path).map_or("", |api| api.route().path);
        let base = path
            .strip_suffix(route)
            .unwrap_or(path)
            .trim_end_matches('/');
        let base = base.strip_suffix("/v1").unwrap_or(base);
        format!("{host}:{}{base}", url.port_or_known_default().unwrap_or(0))
    }

    /// All that may be sent load.
    pub fn models(&self) -> impl Iterator<Item = &str> {
        once(&self.model)
            .chain(&self.other_models)
            .map(String::as_str)
    }

    /// The API that its runs use: the named one, or its URL's. Where that is for text and its kind
    /// is not, it is the usual one for its kind.
    pub fn api_in_use(&self) -> Api {
        let named = self.api.as_deref().and_then(Api::named);
        let given = named
            .or_else(|| Api::of_path(&self.url))
            .unwrap_or_default();
        if ModelKind::of(given) != ModelKind::Llm {
            return given;
        }
        let of_kind = Api::all().find(|&api| ModelKind::of(api) == self.kind);
        of_kind
            .filter(|_| self.kind != ModelKind::Llm)
            .unwrap_or(given)
    }

    /// What the target adds to a scenario. Its key is left out, since teams can read a scenario file.
    pub fn scenario_keys(&self) -> Map<String, Value> {
        let mut keys = Map::new();
        keys.insert(TARGET.name.into(), self.url.clone().into());
        keys.insert(MODEL.name.into(), self.model.clone().into());
        if !self.other_models.is_empty() {
            keys.insert(ALLOW_MODEL.name.into(), self.other_models.clone().into());
        }
        let api_in_use = self.api_in_use();
        let is_misnamed = self
            .api
            .as_deref()
            .is_some_and(|name| Api::named(name).is_none());
        if ModelKind::of(api_in_use) != ModelKind::Llm && !is_misnamed {
            keys.insert(API.name.into(), api_in_use.name().into());
        } else if let Some(api) = &self.api {
            keys.insert(API.name.into(), api.clone().into());
        }
        if let Some(url) = &self.metrics_url {
            keys.insert(METRICS_URL.name.into(), url.clone().into());
        }
        let exporters: Vec<_> = self
            .machines
            .iter()
            .filter_map(|machine| machine.telemetry_url.clone())
            .collect();
        if !exporters.is_empty() {
            keys.insert(DCGM_URL.name.into(), exporters.into());
        }
        keys.extend(self.settings.clone());
        keys
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn server(url: &str) -> String {
        let target = json!({ "name": "t", "url": url, "model": "m" });
        Target::deserialize(target).unwrap().server()
    }

    #[test]
    fn one_server_is_known_however_its_url_is_written() {
        for path in [
            "",
            "/",
            "/v1",
            "/v1/",
            "/v1/chat/completions",
            "/v1/embeddings",
            "/api/chat",
        ] {
            assert_eq!(server(&format!("http://GPU-1{path}")), "gpu-1:80", "{path}");
        }
        assert_eq!(
            server("http://127.0.0.1:8000"),
            server("http://localhost:8000")
        );
        assert_ne!(server("http://gateway/a/v1"), server("http://gateway/b/v1"));
    }
}

//! The server under test, and what can be asked of it without measuring.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use hyper::header::HeaderMap;
use loadcell_wire::{Api, Fault, FaultKind};
use serde_json::Value;
use tokio::time::timeout;
use url::Url;

use super::access::{Access, login_headers};
use super::endpoint::Endpoint;
use super::faults::cleaned;
use super::fetch::{Answer, Fetcher, QUICK_ANSWER_TIMEOUT};
use super::page::Page;
use super::routes::{Routes, is_azure};
use super::version::HttpVersion;
use loadcell_plumbing::address::{credentials, without_secrets};
use loadcell_plumbing::secrets::{Secrets, names_a_secret};

/// Where one class's requests to one target go, and their headers.
pub struct Call {
    pub(super) url: Url,
    pub(super) headers: HeaderMap,
    /// What must not stay in a reply that is kept. Other headers' values may be ordinary words.
    pub(super) keys: Secrets,
}

impl Call {
    fn new(url: &Url, api: Api, access: &Access, secrets: &mut Secrets) -> Result<Self> {
        let mut headers = HeaderMap::new();
        for (name, value) in api.headers(access.api_key.as_deref()) {
            let value = value
                .parse()
                .context("the API key is not valid in a header")?;
            headers.insert(name, value);
        }
        headers.extend(login_headers(url, access.api_key.as_deref(), secrets)?);
        headers.extend(access.headers.clone());
        let mut keys = Secrets::default();
        keys.extend_from_url(url);
        let of_keys = headers
            .iter()
            .filter(|(name, _)| names_a_secret(name.as_str()));
        keys.extend(of_keys.map(|(_, value)| String::from_utf8_lossy(value.as_bytes())));
        Ok(Self {
            url: Routes::new(url, api).generate,
            headers,
            keys,
        })
    }
}

/// A server under test. Its API and headers are those of the calls that are not measured.
pub struct Target {
    pub api: Api,
    /// Where requests go, without secrets.
    pub shown_url: String,
    pub(super) routes: Routes,
    url: Url,
    pub(super) endpoint: Arc<Endpoint>,
    pub(super) secrets: Secrets,
    /// How long a measured request may take.
    pub(super) timeout: Duration,
    access: Access,
    fetcher: Fetcher,
}

impl Target {
    pub fn new(
        url: &Url,
        api: Api,
        access: &Access,
        timeout: Duration,
        mut secrets: Secrets,
    ) -> Result<Self> {
        let routes = Routes::new(url, api);
        let endpoint = Arc::new(Endpoint::new(
            url,
            access.http_version(),
            &access.trust,
            access.proxy.as_ref(),
            &mut secrets,
        )?);
        let call = Call::new(url, api, access, &mut secrets)?;
        Ok(Self {
            api,
            shown_url: without_secrets(&routes.generate),
            routes,
            url: url.clone(),
            fetcher: Fetcher::new(endpoint.clone(), &call.headers)?,
            endpoint,
            secrets,
            timeout,
            access: access.clone(),
        })
    }

    /// The call of a class that has this API, key and headers.
    pub fn call(&self, api: Api, access: &Access) -> Result<Call> {
        // The URL's own secrets are known already.
        Call::new(&self.url, api, access, &mut Secrets::default())
    }

    pub(super) fn own_call(&self) -> Result<Call> {
        self.call(self.api, &self.access)
    }

    /// The proxy that requests go through, without secrets.
    pub fn proxy(&self) -> Option<String> {
        self.endpoint.proxy_url()
    }

    pub fn http_version(&self) -> HttpVersion {
        self.endpoint.version
    }

    /// Whether requests name a deployment, which the list of models does not hold.
    pub fn has_deployments(&self) -> bool {
        is_azure(&self.routes.generate)
    }

    pub async fn list_models(&self) -> Result<Vec<String>, Fault> {
        let body = timeout(QUICK_ANSWER_TIMEOUT, self.fetcher.get(&self.routes.models))
            .await
            .unwrap_or_else(|_| Err(Fault::new(FaultKind::Timeout, no_quick_answer())))
            .and_then(Answer::into_ok_body)
            .map_err(|fault| cleaned(fault, &self.secrets))?;
        let json: Value = serde_json::from_slice(&body).unwrap_or_default();
        let models = json["data"]
            .as_array()
            .ok_or_else(|| Fault::new(FaultKind::Protocol, "the reply is no list of models"))?;
        Ok(models
            .iter()
            .filter_map(|model| model["id"].as_str().map(String::from))
            .collect())
    }

    /// A page of the server's own, beside its API.
    pub(crate) fn page(&self, path: &str) -> Page {
        self.own_page(self.routes.page(path))
    }

    pub(crate) fn models_page(&self) -> Page {
        self.own_page(self.routes.models.clone())
    }

    pub(crate) fn has_origin_of(&self, url: &Url) -> bool {
        url.origin() == self.routes.root.origin()
    }

    /// A page at any URL. The target's key and headers go to no other origin.
    pub(crate) fn page_at(&self, url: &Url) -> Result<Page> {
        if self.has_origin_of(url) && credentials(url).is_none() {
            return Ok(self.own_page(url.clone()));
        }
        let mut secrets = self.secrets.clone();
        let Access { trust, proxy, .. } = &self.access;
        let endpoint = Endpoint::new(url, HttpVersion::Http1, trust, proxy.as_ref(), &mut secrets)?;
        let headers = login_headers(url, None, &mut secrets)?;
        let fetcher = Fetcher::new(Arc::new(endpoint), &headers)?;
        Ok(Page::new(url.clone(), fetcher, secrets))
    }

    fn own_page(&self, url: Url) -> Page {
        Page::new(url, self.fetcher.clone(), self.secrets.clone())
    }
}

pub(super) fn no_quick_answer() -> String {
    format!("no answer within {} s", QUICK_ANSWER_TIMEOUT.as_secs())
}

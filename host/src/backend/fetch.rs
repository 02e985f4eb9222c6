//! Plain GET requests, which are never measured.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::header::{AUTHORIZATION, HeaderMap, LOCATION};
use hyper::{Request, Response, StatusCode, Uri};
use loadcell_wire::{Fault, FaultKind, error_message};
use serde_json::Value;
use tokio::time::timeout;

use super::connect::{Connector, broken};
use super::{Secrets, Target, Trust, block_on, parse_url};

/// How long a server may take over something that needs no model.
const PROMPT_ANSWER: Duration = Duration::from_secs(5);
const DOWNLOAD_TIME: Duration = Duration::from_secs(300);
const MAX_REDIRECTS: usize = 5;

impl Target {
    /// Opens a connection and closes it again.
    pub async fn reach(&self) -> Result<(), Fault> {
        let silence = |_| Err(self.connector.cannot_connect(&std::io::Error::other("no answer within 5 s")));
        let connection = timeout(PROMPT_ANSWER, self.connector.connect()).await.unwrap_or_else(silence);
        connection.map(drop).map_err(|fault| self.cleaned(fault))
    }

    pub async fn list_models(&self) -> Result<Vec<String>, Fault> {
        let silence = |_| Err(Fault::new(FaultKind::Timeout, "no answer within 5 s"));
        let request = get(&self.connector, &self.models_uri, &self.headers, loadcell_wire::MAX_EVENT_BYTES);
        let response =
            timeout(PROMPT_ANSWER, request).await.unwrap_or_else(silence).map_err(|fault| self.cleaned(fault))?;
        if !response.status().is_success() {
            return Err(self.cleaned(refusal(response.status(), response.headers(), response.body())));
        }
        let json: Value = serde_json::from_slice(response.body()).unwrap_or_default();
        let models =
            json["data"].as_array().ok_or_else(|| Fault::new(FaultKind::Protocol, "the reply is no list of models"))?;
        Ok(models.iter().filter_map(|model| model["id"].as_str().map(String::from)).collect())
    }
}

/// Fetches a file, following redirects. The token goes to the first origin only.
pub fn download(url: &str, token: Option<&str>, max_bytes: usize) -> Result<Bytes> {
    let mut url = parse_url(url).map_err(anyhow::Error::msg)?;
    let origin = url.origin();
    let mut secrets = Secrets::default();
    secrets.extend(token);
    for _ in 0..=MAX_REDIRECTS {
        let connector = Connector::new(&url, &Trust::default(), None, &mut secrets)?;
        let (uri, mut headers) = (connector.request_uri(&url)?, connector.headers());
        if let Some(token) = token.filter(|_| url.origin() == origin) {
            headers.insert(
                AUTHORIZATION,
                format!("Bearer {token}").parse().context("the token is not valid in a header")?,
            );
        }
        let response = block_on(async { timeout(DOWNLOAD_TIME, get(&connector, &uri, &headers, max_bytes)).await })???;
        match response.headers().get(LOCATION) {
            _ if response.status().is_success() => return Ok(response.into_body()),
            Some(location) if response.status().is_redirection() => url = url.join(location.to_str()?)?,
            _ => bail!(secrets.clean(&refusal(response.status(), response.headers(), response.body()).to_string())),
        }
    }
    bail!("more than {MAX_REDIRECTS} redirects")
}

async fn get(
    connector: &Connector,
    uri: &Uri,
    headers: &HeaderMap,
    max_bytes: usize,
) -> Result<Response<Bytes>, Fault> {
    let mut request = Request::new(Full::default());
    (*request.uri_mut(), *request.headers_mut()) = (uri.clone(), headers.clone());
    let mut connection = connector.connect().await?;
    let response = connection.submit(request).await.map_err(|error| broken(&error))?;
    let (head, body) = connection.drive(response).await.map_err(|error| broken(&error))?.into_parts();
    let body = connection.drive(Limited::new(body, max_bytes).collect()).await;
    let body = body.map_err(|error| Fault::new(FaultKind::Incomplete, format!("cannot read the reply: {error}")))?;
    Ok(Response::from_parts(head, body.to_bytes()))
}

/// The fault for a status other than 2xx.
pub fn refusal(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Fault {
    let location =
        headers.get(LOCATION).and_then(|location| location.to_str().ok()).filter(|_| status.is_redirection());
    let message = match (location, error_message(&String::from_utf8_lossy(body))) {
        (Some(location), _) => format!("redirected to {}", location.split('?').next().unwrap_or_default()),
        (_, message) if message.is_empty() => status.canonical_reason().unwrap_or("no message").into(),
        (_, message) => message,
    };
    Fault { kind: FaultKind::Http, status: Some(status.as_u16()), message }
}

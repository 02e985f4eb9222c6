//! The service that a run is published to.

use loadcell_plumbing::address::{is_loopback, parse_url, without_secrets};

pub const API_PREFIX: &str = "/api/v1";
pub const TOKEN_VARIABLE: &str = "LOADCELL_TOKEN";

#[derive(Clone)]
pub struct Destination {
    /// Without a slash at its end.
    pub url: String,
    pub token: String,
    pub is_loopback: bool,
    /// The benchmark's name, and its registered target's, where the user has given them.
    pub name: Option<String>,
    pub target: Option<String>,
    /// Whether the exit status is to follow the gates of the run's series.
    pub awaits_verdict: bool,
}

impl Destination {
    pub fn new(url: &str, name: Option<String>, target: Option<String>) -> Result<Self, String> {
        let url = parse_url(url)?;
        if url.fragment().is_some() {
            return Err("give the service's plain address, without the part from `#` on".into());
        }
        if without_secrets(&url) != url.as_str() {
            return Err(format!(
                "give the service's plain address, and its token in {TOKEN_VARIABLE}"
            ));
        }
        let token = std::env::var(TOKEN_VARIABLE)
            .unwrap_or_default()
            .trim()
            .to_owned();
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(format!("set {TOKEN_VARIABLE} to your team's token"));
        }
        let is_loopback = is_loopback(url.host_str().unwrap_or_default());
        let url = url.as_str().trim_end_matches('/');
        Ok(Self {
            url: url.strip_suffix(API_PREFIX).unwrap_or(url).into(),
            token,
            is_loopback,
            name,
            target,
            awaits_verdict: false,
        })
    }
}

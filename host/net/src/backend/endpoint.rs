//! One origin and the way to it: direct or through a proxy, plain or over TLS.

use std::fmt::Display;
use std::io;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use hyper::header::{HOST, HeaderMap, HeaderValue, PROXY_AUTHORIZATION, USER_AGENT};
use hyper_util::client::proxy::matcher::Intercept;
use loadcell_wire::{Fault, FaultKind};
use nix::errno::Errno;
use rustls::pki_types::ServerName;
use rustls::{AlertDescription, ClientConfig};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use url::{Position, Url};

use super::descriptors::Permit;
use super::lookup::Lookup;
use super::proxy;
use super::socket::StampedSocket;
use super::stream::{Encryption, Stream};
use super::tls::Trust;
use super::turns::in_turns;
use super::version::HttpVersion;
use loadcell_plumbing::secrets::Secrets;

const AGENT: &str = concat!("loadcell/", env!("CARGO_PKG_VERSION"));

/// The words by which a fault says that the server and loadcell have no version in common.
pub const NO_HTTP2: &str = "did not agree to HTTP/2";

/// The errors which say that this machine has run out of something.
const OWN_SHORTAGES: [Errno; 5] = [
    Errno::EMFILE,
    Errno::ENFILE,
    Errno::EADDRNOTAVAIL,
    Errno::ENOBUFS,
    Errno::ENOMEM,
];

pub struct Endpoint {
    /// The proxy if there is one, or else the server.
    pub dialled: Lookup,
    pub version: HttpVersion,
    /// The server's `host:port`.
    authority: String,
    host_header: HeaderValue,
    proxy: Option<Intercept>,
    tls: Option<Tls>,
}

struct Tls {
    config: Arc<ClientConfig>,
    server_name: ServerName<'static>,
}

impl Endpoint {
    /// Adds the proxy's login to the secrets.
    pub fn new(
        url: &Url,
        version: HttpVersion,
        trust: &Trust,
        proxy: Option<&Url>,
        secrets: &mut Secrets,
    ) -> Result<Self> {
        let host = url.host_str().context("the URL has no host")?;
        let authority = format!("{host}:{}", url.port_or_known_default().unwrap_or(80));
        let proxy = proxy::choose(url, proxy)?;
        secrets.extend(proxy.as_ref().and_then(proxy::login_text));
        let tls = match url.scheme() {
            "https" => Some(Tls {
                config: Arc::new(trust.config(version)?),
                server_name: host.trim_matches(['[', ']']).to_owned().try_into()?,
            }),
            _ => None,
        };
        ensure!(
            version == HttpVersion::Http1 || tls.is_some() || proxy.is_none(),
            "a proxy cannot carry HTTP/2 to an http:// target. Give an https:// target, go direct (no --proxy, and the host in NO_PROXY), or leave out --http2"
        );
        let proxy_authority = proxy.as_ref().and_then(proxy::authority);
        Ok(Self {
            dialled: Lookup::new(proxy_authority.unwrap_or_else(|| authority.clone())),
            version,
            authority,
            host_header: url[Position::BeforeHost..Position::AfterPort].parse()?,
            proxy,
            tls,
        })
    }

    pub fn tls_config(&self) -> Option<&ClientConfig> {
        self.tls.as_ref().map(|tls| &*tls.config)
    }

    /// The proxy's URL, without its login.
    pub fn proxy_url(&self) -> Option<String> {
        self.proxy
            .is_some()
            .then(|| format!("http://{}", self.dialled.authority))
    }

    pub fn proxy_login(&self) -> Option<&HeaderValue> {
        self.proxy.as_ref()?.basic_auth()
    }

    /// The proxy, if it reads the requests itself. It only passes on encrypted ones.
    pub fn forwarding_proxy(&self) -> Option<&Intercept> {
        self.proxy.as_ref().filter(|_| self.tls.is_none())
    }

    /// The headers that every request needs, followed by `own`, which win.
    pub fn headers_with(&self, own: &HeaderMap) -> HeaderMap {
        let mut headers = HeaderMap::new();
        headers.insert(HOST, self.host_header.clone());
        headers.insert(USER_AGENT, HeaderValue::from_static(AGENT));
        if let Some(login) = self.forwarding_proxy().and_then(Intercept::basic_auth) {
            headers.insert(PROXY_AUTHORIZATION, login.clone());
        }
        headers.extend(own.clone());
        headers
    }

    pub async fn connect(&self) -> Result<Stream, Fault> {
        let permit = Permit::take()?;
        let began = Instant::now();
        let socket = self
            .dial()
            .await
            .map_err(|error| self.cannot_connect(&error))?;
        let round_trip = began.elapsed();
        let encryption = match &self.tls {
            None => Encryption::Plain(socket),
            // The future is boxed, or every plain request's future would have room for a handshake.
            Some(tls) => Box::pin(self.shake_hands(tls, socket)).await?,
        };
        Ok(Stream::new(encryption, round_trip, permit))
    }

    async fn dial(&self) -> io::Result<StampedSocket> {
        let mut stream = self.dialled.dial().await?;
        if let Some(proxy) = &self.proxy
            && self.tls.is_some()
        {
            proxy::tunnel(&mut stream, proxy, &self.authority).await?;
        }
        StampedSocket::new(stream)
    }

    async fn shake_hands(&self, tls: &Tls, socket: StampedSocket) -> Result<Encryption, Fault> {
        let connector = TlsConnector::from(tls.config.clone());
        let handshake =
            in_turns(async { connector.connect(tls.server_name.clone(), socket).await }).await;
        if self.version == HttpVersion::Http2 && lacks_protocol(&handshake) {
            return Err(self.no_http2("it did not choose h2 in the TLS handshake (ALPN)"));
        }
        match handshake {
            Ok(stream) => Ok(Encryption::Tls(Box::new(stream))),
            Err(error) => Err(self.failed_handshake(&error)),
        }
    }

    pub fn no_http2(&self, cause: impl Display) -> Fault {
        let message = format!("{} {NO_HTTP2}: {cause}", self.authority);
        Fault::new(FaultKind::Connect, message)
    }

    pub fn failed_handshake(&self, error: &io::Error) -> Fault {
        let cause = error
            .to_string()
            .replace("Other(OtherError(CaUsedAsEndEntity))", "it is self-signed");
        Fault::new(
            FaultKind::Tls,
            format!("the TLS handshake with {} failed: {cause}", self.authority),
        )
    }

    pub fn cannot_connect(&self, error: &io::Error) -> Fault {
        let kind = match error.raw_os_error().map(Errno::from_raw) {
            Some(code) if OWN_SHORTAGES.contains(&code) => FaultKind::Client,
            _ => FaultKind::Connect,
        };
        let whom = if self.proxy.is_some() {
            "the proxy "
        } else {
            ""
        };
        let authority = &self.dialled.authority;
        Fault::new(
            kind,
            format!("cannot connect to {whom}{authority}: {error}"),
        )
    }
}

/// A server that knows no protocol on offer either ends the handshake, or passes over the offer.
fn lacks_protocol(handshake: &io::Result<TlsStream<StampedSocket>>) -> bool {
    let refusal = rustls::Error::AlertReceived(AlertDescription::NoApplicationProtocol);
    match handshake {
        Ok(stream) => stream.get_ref().1.alpn_protocol().is_none(),
        Err(error) => error.get_ref().and_then(|cause| cause.downcast_ref()) == Some(&refusal),
    }
}

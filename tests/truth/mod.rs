//! A server that knows the truth: when each request reached its kernel, and when each token left.
//! It uses none of loadcell's code, so loadcell's figures can be held against it. Linux only.
//!
//! It answers chat, Responses, Messages and embeddings with as many tokens as were asked for.
//! `GET /truth` gives its records.

mod answer;
mod events;
mod http1;
mod http2;
mod records;
mod socket;

use std::net::{Ipv4Addr, TcpListener};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpSocket, TcpStream};
use tokio::runtime::{Builder, LocalOptions};
use tokio::task::spawn_local;
use tokio_rustls::TlsAcceptor;

use answer::Answerer;
use socket::{Socket, Stamps};

const BACKLOG: u32 = 65_535;

#[derive(Clone, Copy, Default)]
pub struct Settings {
    pub ttft: Duration,
    /// With none, a reply leaves in one piece.
    pub gap: Duration,
    /// Whether each chat event has another word, other padding and a running count.
    pub is_varied: bool,
    pub has_tls: bool,
    pub is_http2: bool,
}

pub struct Address {
    pub url: String,
    /// The same server in plain HTTP/1.1, whatever its settings.
    pub plain_url: String,
    /// In PEM, if it has TLS.
    pub certificate: Option<String>,
}

/// Serves for ever on this thread.
pub fn serve(settings: Settings, announce: impl FnOnce(Address) -> Result<()>) -> Result<()> {
    let runtime = Builder::new_current_thread()
        .enable_all()
        .build_local(LocalOptions::default())?;
    runtime.block_on(async {
        let answerer = Rc::new(Answerer::new(settings));
        let tls = settings.has_tls.then(|| acceptor(settings)).transpose()?;
        let (tls, certificate) = tls.unzip();
        let load = listen()?;
        let plain = listen()?;
        let scheme = if settings.has_tls { "https" } else { "http" };
        announce(Address {
            url: format!("{scheme}://{}", load.local_addr()?),
            plain_url: format!("http://{}", plain.local_addr()?),
            certificate,
        })?;
        spawn_local(accept(plain, answerer.clone(), None, false));
        accept(load, answerer, tls, settings.is_http2).await
    })
}

fn listen() -> Result<TcpListener> {
    let socket = TcpSocket::new_v4()?;
    socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    // Connections inherit this, so even their first bytes are stamped.
    socket::ask_for_stamps(&socket)?;
    Ok(socket.listen(BACKLOG)?.into_std()?)
}

/// Also gives its new certificate.
fn acceptor(settings: Settings) -> Result<(TlsAcceptor, String)> {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()])?;
    let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
    #[expect(deprecated, reason = "a server for tests needs no post-quantum keys")]
    let provider = rustls::crypto::ring::default_provider();
    let mut config = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.der().clone()], key)?;
    config.send_tls13_tickets = 0;
    if settings.is_http2 {
        config.alpn_protocols.push(b"h2".into());
    }
    Ok((Arc::new(config).into(), identity.cert.pem()))
}

async fn accept(
    listener: TcpListener,
    answerer: Rc<Answerer>,
    tls: Option<TlsAcceptor>,
    is_http2: bool,
) -> Result<()> {
    let listener = tokio::net::TcpListener::from_std(listener)?;
    loop {
        let (stream, _) = listener.accept().await?;
        // A connection that fails is its client's concern.
        spawn_local(converse(stream, answerer.clone(), tls.clone(), is_http2));
    }
}

async fn converse(
    stream: TcpStream,
    answerer: Rc<Answerer>,
    tls: Option<TlsAcceptor>,
    is_http2: bool,
) -> Result<()> {
    let stamps = Rc::<Stamps>::default();
    let socket = Socket::new(stream, stamps.clone())?;
    match tls {
        Some(tls) => speak(tls.accept(socket).await?, &stamps, answerer, is_http2).await,
        None => speak(socket, &stamps, answerer, is_http2).await,
    }
}

async fn speak(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    stamps: &Stamps,
    answerer: Rc<Answerer>,
    is_http2: bool,
) -> Result<()> {
    if is_http2 {
        http2::serve(stream, answerer).await
    } else {
        http1::serve(stream, stamps, &answerer).await
    }
}

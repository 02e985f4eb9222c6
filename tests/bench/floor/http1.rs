//! The floor in HTTP/1.1, plain or over TLS. It naps as loadcell does, and parses nothing.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use rustls::pki_types::{CertificateDer, ServerName, pem::PemObject};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use crate::jobs::{Job, Load, Work};
use crate::processes::CERTIFICATE_FILE;
use loadcell_plumbing::http::crypto_provider;

const NAP: Duration = Duration::from_micros(250);
const NAP_FROM_STREAMS: u32 = 256;
const SHORT_READ_BYTES: usize = 1024;
const END_OF_BODY: &[u8] = b"\r\n0\r\n\r\n";

trait Stream: Read + Write {}

impl<T: Read + Write> Stream for T {}

pub(super) fn run(job: &Job, address: SocketAddr, body: &str) -> Result<()> {
    let path = job.path();
    let length = body.len();
    let request = format!("POST {path} HTTP/1.1\r\ncontent-length: {length}\r\n\r\n{body}");
    let tls = (job.work == Work::Tls).then(tls_config).transpose()?;
    let mut poll = Poll::new()?;
    let mut events = Events::with_capacity(1024);
    let mut buffer = vec![0; 1 << 16];
    let mut streams = Vec::new();
    let mut idle = Vec::new();
    let began = Instant::now();
    let mut sent = 0;
    let mut ended = 0;
    while ended < job.requests {
        let wait = match job.load {
            _ if sent == job.requests => None,
            Load::Streams(streams) => (sent - ended < streams).then_some(Duration::ZERO),
            Load::RatePerS(rate) => {
                Some((Duration::from_secs(1) * sent / rate).saturating_sub(began.elapsed()))
            }
        };
        if wait == Some(Duration::ZERO) {
            let place = idle.pop().unwrap_or(streams.len());
            if place == streams.len() {
                streams.push(connect(address, tls.as_ref(), &poll, Token(place))?);
            }
            write_all(&mut streams[place], request.as_bytes())?;
            sent += 1;
            continue;
        }
        if matches!(job.load, Load::Streams(_)) && sent - ended >= NAP_FROM_STREAMS {
            std::thread::sleep(NAP);
        }
        poll.poll(&mut events, wait)?;
        for Token(place) in events.iter().map(|event| event.token()) {
            if read_to_end_of_body(&mut streams[place], &mut buffer)? {
                idle.push(place);
                ended += 1;
            }
        }
    }
    Ok(())
}

fn tls_config() -> Result<Arc<ClientConfig>> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(CERTIFICATE_FILE)?)?;
    let config = ClientConfig::builder_with_provider(crypto_provider().into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots);
    Ok(Arc::new(config.with_no_client_auth()))
}

fn connect(
    address: SocketAddr,
    tls: Option<&Arc<ClientConfig>>,
    poll: &Poll,
    token: Token,
) -> Result<Box<dyn Stream>> {
    let mut socket = TcpStream::connect(address)?;
    socket.set_nodelay(true)?;
    let name = ServerName::from(address.ip());
    let session = tls.map(|config| ClientConnection::new(config.clone(), name));
    let mut session = session.transpose()?;
    if let Some(session) = &mut session {
        session.complete_io(&mut socket)?;
    }
    socket.set_nonblocking(true)?;
    let source = &mut SourceFd(&socket.as_raw_fd());
    poll.registry()
        .register(source, token, Interest::READABLE)?;
    Ok(match session {
        Some(session) => Box::new(StreamOwned::new(session, socket)),
        None => Box::new(socket),
    })
}

fn write_all(stream: &mut impl Write, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match stream.write(bytes) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => std::thread::sleep(NAP),
            written => bytes = &bytes[written?..],
        }
    }
    Ok(())
}

/// Gives false if the body goes on. A short read has emptied the socket, though TLS reads little at once.
fn read_to_end_of_body(stream: &mut impl Read, buffer: &mut [u8]) -> Result<bool> {
    loop {
        let length = match stream.read(buffer) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
            read => read?,
        };
        ensure!(length > 0, "the server closed a connection");
        let has_ended = buffer[..length].ends_with(END_OF_BODY);
        if has_ended || length < SHORT_READ_BYTES {
            return Ok(has_ended);
        }
    }
}

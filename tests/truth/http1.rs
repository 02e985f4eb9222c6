//! Requests in HTTP/1.1, one after another on a connection.

use std::io::Write;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::answer::{Answerer, Request, Responder};
use super::socket::Stamps;

const MAX_HEADERS: usize = 64;

struct Connection<'a, S> {
    stream: S,
    stamps: &'a Stamps,
    outbox: Vec<u8>,
}

struct Head {
    path: String,
    bytes: usize,
    body_bytes: usize,
}

/// Ends with an error when the client leaves.
pub async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    stamps: &Stamps,
    answerer: &Answerer,
) -> Result<()> {
    let mut connection = Connection {
        stream,
        stamps,
        outbox: Vec::new(),
    };
    loop {
        let request = connection.read_request().await?;
        answerer.answer(request, &mut connection).await?;
    }
}

impl<S: AsyncRead + Unpin> Connection<'_, S> {
    async fn read_request(&mut self) -> Result<Request> {
        self.stamps.first_arrival.set(None);
        let mut inbox = Vec::with_capacity(4096);
        let head = loop {
            ensure!(self.stream.read_buf(&mut inbox).await? > 0, "it has left");
            if let Some(head) = parse_head(&inbox)? {
                break head;
            }
        };
        let mut body = vec![0; head.body_bytes];
        let (known, unread) = body
            .split_at_mut_checked(inbox.len() - head.bytes)
            .context("it sent a request before the last was answered")?;
        known.copy_from_slice(&inbox[head.bytes..]);
        self.stream.read_exact(unread).await?;
        // TLS may have read a first request along with its handshake.
        let last_byte_in = self.stamps.last_arrival.get().context("nothing came")?;
        Ok(Request {
            path: head.path,
            body,
            first_byte_in: self.stamps.first_arrival.get().unwrap_or(last_byte_in),
            last_byte_in,
        })
    }
}

fn parse_head(bytes: &[u8]) -> Result<Option<Head>> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    let httparse::Status::Complete(head_bytes) = request.parse(bytes)? else {
        return Ok(None);
    };
    let mut headers = request.headers.iter();
    let length = headers.find(|header| header.name.eq_ignore_ascii_case("content-length"));
    Ok(Some(Head {
        path: request.path.unwrap_or_default().into(),
        bytes: head_bytes,
        body_bytes: str::from_utf8(length.map_or(b"0", |header| header.value))?.parse()?,
    }))
}

impl<S: AsyncWrite + Unpin> Responder for Connection<'_, S> {
    fn begin(&mut self, status: u16, media_type: &str) -> Result<()> {
        let headers = format!("content-type: {media_type}\r\ntransfer-encoding: chunked");
        Ok(write!(
            self.outbox,
            "HTTP/1.1 {status} -\r\n{headers}\r\n\r\n"
        )?)
    }

    async fn send(&mut self, piece: &str, is_last: bool) -> Result<SystemTime> {
        let end = if is_last { "0\r\n\r\n" } else { "" };
        write!(self.outbox, "{:x}\r\n{piece}\r\n{end}", piece.len())?;
        self.stamps.first_write.set(None);
        self.stream.write_all(&self.outbox).await?;
        self.stream.flush().await?;
        self.outbox.clear();
        self.stamps.first_write.get().context("nothing left")
    }
}

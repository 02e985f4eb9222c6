//! Requests in HTTP/2. They share packets, so their times are the program's and not the kernel's.

use std::rc::Rc;
use std::time::SystemTime;

use anyhow::{Context, Result};
use bytes::Bytes;
use h2::server::{Builder, SendResponse};
use h2::{RecvStream, SendStream};
use hyper::Response;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::spawn_local;

use super::answer::{Answerer, Request, Responder};

const MAX_STREAMS: u32 = 1000;
const WINDOW_BYTES: u32 = 1 << 30;

struct Reply {
    head: SendResponse<Bytes>,
    body: Option<SendStream<Bytes>>,
}

pub async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    answerer: Rc<Answerer>,
) -> Result<()> {
    let mut connection = Builder::new()
        .max_concurrent_streams(MAX_STREAMS)
        .initial_connection_window_size(WINDOW_BYTES)
        .handshake(stream)
        .await?;
    while let Some(accepted) = connection.accept().await {
        let (request, head) = accepted?;
        spawn_local(answer(
            request,
            Reply { head, body: None },
            answerer.clone(),
        ));
    }
    Ok(())
}

async fn answer(
    mut request: hyper::Request<RecvStream>,
    mut reply: Reply,
    answerer: Rc<Answerer>,
) -> Result<()> {
    let first_byte_in = SystemTime::now();
    let mut body = Vec::new();
    while let Some(piece) = request.body_mut().data().await {
        let piece = piece?;
        body.extend_from_slice(&piece);
        let window = request.body_mut().flow_control();
        window.release_capacity(piece.len())?;
    }
    let request = Request {
        path: request.uri().path().into(),
        body,
        first_byte_in,
        last_byte_in: SystemTime::now(),
    };
    answerer.answer(request, &mut reply).await
}

impl Responder for Reply {
    fn begin(&mut self, status: u16, media_type: &str) -> Result<()> {
        let head = Response::builder()
            .status(status)
            .header("content-type", media_type)
            .body(())?;
        self.body = Some(self.head.send_response(head, false)?);
        Ok(())
    }

    async fn send(&mut self, piece: &str, is_last: bool) -> Result<SystemTime> {
        let body = self.body.as_mut().context("the head must come first")?;
        body.send_data(Bytes::copy_from_slice(piece.as_bytes()), is_last)?;
        Ok(SystemTime::now())
    }
}

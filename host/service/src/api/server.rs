//! Accepts connections, and finds each request's route.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::extract::{RawPathParams, Request};
use axum::http::Method;
use axum::routing::{MethodFilter, get, on};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;

use super::call::{Call, Shared};
use super::replies::Answer;
use super::route::{Access, Route};
use super::tls::Tls;
use super::traffic::Traffic;
use super::{gate, page, routes};
use crate::queue::Queue;
use crate::refusal::Refusal;
use crate::resources::Resources;
use loadcell_client::api::API_PREFIX;
use loadcell_plugin::Log;

/// This is also how long a connection may be idle.
const TIME_FOR_HEADERS: Duration = Duration::from_secs(60);
const TIME_FOR_HANDSHAKE: Duration = Duration::from_secs(10);
const PAUSE_AFTER_A_FAILED_ACCEPT: Duration = Duration::from_millis(100);
/// This bounds the memory of a connection, and so the size of a request's headers.
const MAX_BUFFER_BYTES: usize = 128 << 10;

pub fn serve(
    resources: Arc<Resources>,
    queue: Arc<Queue>,
    listener: std::net::TcpListener,
    tls: Option<Tls>,
) -> Result<()> {
    // This raises the limit on open files, since each watcher holds a socket.
    loadcell_net::backend::socket_budget();
    let log = resources.log.clone();
    let router = router(&Arc::new(Shared {
        resources,
        queue,
        traffic: Arc::new(Traffic::new()),
    }))?;
    listener.set_nonblocking(true)?;
    loadcell_plumbing::http::block_on(accept_connections(listener, router, tls, &log))?
}

async fn accept_connections(
    listener: std::net::TcpListener,
    router: Router,
    mut tls: Option<Tls>,
    log: &Log,
) -> Result<()> {
    let listener = tokio::net::TcpListener::from_std(listener)?;
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // The process is most likely out of sockets, and that passes.
            tokio::time::sleep(PAUSE_AFTER_A_FAILED_ACCEPT).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        let router = router.clone();
        let Some(tls) = &mut tls else {
            tokio::spawn(serve_connection(stream, router));
            continue;
        };
        let handshake = timeout(TIME_FOR_HANDSHAKE, tls.acceptor(log).accept(stream));
        tokio::spawn(async {
            if let Ok(Ok(stream)) = handshake.await {
                serve_connection(stream, router).await;
            }
        });
    }
}

async fn serve_connection(stream: impl AsyncRead + AsyncWrite + Unpin, router: Router) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(TIME_FOR_HEADERS)
        .max_buf_size(MAX_BUFFER_BYTES);
    // A connection that fails is its client's concern.
    let _ = http
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router))
        .await;
}

fn router(shared: &Arc<Shared>) -> Result<Router> {
    let through_gate = |route: Route| {
        let shared = shared.clone();
        let route = Arc::new(route);
        move |path: Result<RawPathParams, _>, request: Request| {
            gate::answer(shared, route, path.ok(), request)
        }
    };
    let mut router = Router::new();
    for route in routes::all() {
        let path = route.full_path();
        let method = MethodFilter::try_from(route.method.clone())?;
        router = router.route(&path, on(method, through_gate(route)));
    }
    for file in page::files() {
        router = router.route(&file.path(), get(move || async move { file.response() }));
    }
    // The fallbacks pass the gate too, so that a request without a token gets a 401 from them.
    let fallback = |handler| through_gate(Route::new(Method::GET, "", Access::Team, "", handler));
    Ok(router
        .fallback(fallback(no_such_route))
        .method_not_allowed_fallback(fallback(wrong_method)))
}

fn no_such_route(_: Call) -> Answer {
    let message = format!("there is no such route; {API_PREFIX}/openapi.json lists them");
    Err(Refusal::new(404, message))
}

fn wrong_method(_: Call) -> Answer {
    Err(Refusal::new(405, "this route takes another method"))
}

//! One request, from its planned time to the end of its reply. This is the measured path.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Body, Incoming};
use hyper::header::CONTENT_TYPE;
use hyper::{Method, Request, Response};
use loadcell_wire::{Fault, FaultKind, Flow, ReplyOptions, ReplyReader};
use tokio::time::{timeout, timeout_at};

use super::Target;
use super::connect::{Connection, broken};
use super::fetch::refusal;
use super::timer::FineTimer;
use crate::clock::{Clock, NS_PER_S};
use crate::metrics::{Outcome, Sample};
use crate::scheduler::{Event, Order};
use crate::workload::TokenCounts;

/// A kept connection that dies this soon after a write was closed before the request came. Later,
/// the server may have worked on the request, and sending it again would hide a failure.
const STALE_WITHIN_NS: u64 = NS_PER_S;
/// How long the rest of a body may take once the reply has marked its end.
const TAIL_TIME: Duration = Duration::from_secs(1);
const MAX_ERROR_BODY_BYTES: usize = 8 << 20;

/// What is known of a request so far. It lives outside the request's future, so that cancelling
/// the future loses nothing.
pub struct Trip {
    pub order: Order,
    asked: TokenCounts,
    options: ReplyOptions,
    connecting_ns: u64,
    pub sent_ns: Option<u64>,
    last_byte_ns: Option<u64>,
    reconnected: bool,
    reader: Option<ReplyReader>,
}

impl Trip {
    pub fn new(order: Order, asked: TokenCounts, keep_text: bool) -> Self {
        let options = ReplyOptions { output_cap: Some(asked.output), keep_text, json_lines: false };
        Self {
            order,
            asked,
            options,
            connecting_ns: 0,
            sent_ns: None,
            last_byte_ns: None,
            reconnected: false,
            reader: None,
        }
    }

    pub fn end(&mut self, outcome: Outcome, now_ns: u64) -> Sample {
        Sample {
            order: self.order,
            asked: self.asked,
            connecting_ns: self.connecting_ns,
            sent_ns: self.sent_ns,
            ended_ns: self.last_byte_ns.filter(|_| outcome == Outcome::Succeeded).unwrap_or(now_ns),
            reconnected: self.reconnected,
            reply: self.reader.take().map(ReplyReader::into_reply).unwrap_or_default(),
            outcome,
            tokenized_output: None,
        }
    }
}

/// A connection whose reply is over, but whose body may have a few bytes to come.
pub struct Tail(Connection, Option<Incoming>);

/// One thread's connections to the target.
pub struct Client {
    target: Arc<Target>,
    clock: Clock,
    timer: FineTimer,
    idle: RefCell<Vec<Connection>>,
}

impl Client {
    pub fn new(target: Arc<Target>, clock: Clock) -> io::Result<Self> {
        Ok(Self { target, clock, timer: FineTimer::new()?, idle: RefCell::default() })
    }

    /// Carries out a request, with no retry and no redirect. Cancelling it closes its connection.
    pub async fn exchange(&self, trip: &RefCell<Trip>, body: Bytes, tell: impl Fn(Event)) -> (Outcome, Option<Tail>) {
        let deadline = self.clock.instant_at(trip.borrow().order.released_ns) + self.target.timeout;
        let result = timeout_at(deadline.into(), self.send_and_read(trip, body, tell)).await.unwrap_or_else(|_| {
            let limit = humantime::format_duration(self.target.timeout);
            Err(Fault::new(FaultKind::Timeout, format!("no complete reply within the --timeout of {limit}")))
        });
        if let Some(reason) = trip.borrow_mut().reader.as_mut().and_then(ReplyReader::finish_reason_mut) {
            *reason = self.target.secrets.clean(reason);
        }
        match result {
            Ok((Outcome::Failed(fault), tail)) => (Outcome::Failed(self.target.cleaned(fault)), tail),
            Err(fault) => (Outcome::Failed(self.target.cleaned(fault)), None),
            Ok(ended) => ended,
        }
    }

    /// Keeps the connection for another request, if the server leaves it open.
    pub async fn keep(&self, Tail(mut connection, body): Tail) {
        if let Some(mut body) = body {
            let rest =
                async { while let Some(Ok(_)) = poll_fn(|cx| poll_data(&mut connection, &mut body, cx)).await {} };
            if timeout(TAIL_TIME, rest).await.is_err() {
                return;
            }
        }
        if connection.is_open().await {
            self.idle.borrow_mut().push(connection);
        }
    }

    async fn send_and_read(
        &self,
        trip: &RefCell<Trip>,
        body: Bytes,
        tell: impl Fn(Event),
    ) -> Result<(Outcome, Option<Tail>), Fault> {
        let due = self.timer.until(self.clock.instant_at(trip.borrow().order.planned_ns));
        let (timed, taken) = tokio::join!(biased; due, self.take_connection(trip));
        timed.map_err(|error| Fault::new(FaultKind::Client, error.to_string()))?;
        let (mut connection, was_kept) = taken?;

        let mut response = self.send(&mut connection, trip, body.clone(), &tell).await;
        let is_prompt = trip.borrow().sent_ns.is_none_or(|sent_ns| self.clock.now_ns() < sent_ns + STALE_WITHIN_NS);
        if was_kept && is_prompt && response.as_ref().is_err_and(|error| !error.is_parse()) {
            trip.borrow_mut().reconnected = true;
            drop(connection);
            connection = self.connect(trip).await?;
            response = self.send(&mut connection, trip, body.clone(), &tell).await;
        }
        drop(body);

        let (head, mut body) = response.map_err(|error| broken(&error))?.into_parts();
        if !head.status.is_success() {
            let text = timeout(TAIL_TIME, connection.drive(Limited::new(body, MAX_ERROR_BODY_BYTES).collect())).await;
            let text = text.ok().and_then(Result::ok).map(|text| text.to_bytes());
            let fault = refusal(head.status, &head.headers, text.as_deref().unwrap_or_default());
            return Ok((Outcome::Failed(fault), text.map(|_| Tail(connection, None))));
        }
        let json_lines =
            head.headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"application/x-ndjson"));
        // The headers point into the read buffer, which could not be reused while they live.
        drop(head);
        let reader = ReplyReader::new(ReplyOptions { json_lines, ..trip.borrow().options });
        trip.borrow_mut().reader = Some(reader);
        Ok(match poll_fn(|cx| self.poll_reply(&mut connection, &mut body, &mut trip.borrow_mut(), &tell, cx)).await? {
            Flow::Overran => (Outcome::Overran, None),
            flow => (Outcome::Succeeded, Some(Tail(connection, (flow == Flow::Done).then_some(body)))),
        })
    }

    /// A connection, and whether it has served before. The newest is the least likely to have timed out.
    async fn take_connection(&self, trip: &RefCell<Trip>) -> Result<(Connection, bool), Fault> {
        loop {
            let Some(mut connection) = self.idle.borrow_mut().pop() else { break };
            if connection.is_open().await {
                return Ok((connection, true));
            }
            trip.borrow_mut().reconnected = true;
        }
        Ok((self.connect(trip).await?, false))
    }

    async fn connect(&self, trip: &RefCell<Trip>) -> Result<Connection, Fault> {
        let began_ns = self.clock.now_ns().max(trip.borrow().order.released_ns);
        let connection = self.target.connector.connect().await?;
        trip.borrow_mut().connecting_ns += self.clock.now_ns().saturating_sub(began_ns);
        Ok(connection)
    }

    /// Writes the request and waits for the reply's head. The clock starts at the write.
    async fn send(
        &self,
        connection: &mut Connection,
        trip: &RefCell<Trip>,
        body: Bytes,
        tell: &impl Fn(Event),
    ) -> hyper::Result<Response<Incoming>> {
        let mut request = Request::new(Full::new(body));
        *request.method_mut() = Method::POST;
        *request.uri_mut() = self.target.generate_uri.clone();
        *request.headers_mut() = self.target.headers.clone();
        let mut response = pin!(connection.submit(request).await?);
        let stamps = connection.stamps.clone();
        let noting_the_write = poll_fn(|cx| {
            if let Some(at_ns) = stamps.first_write.get().map(|written| self.clock.ns_at(written)) {
                let mut trip = trip.borrow_mut();
                if trip.sent_ns.replace(at_ns).is_none() {
                    tell(Event::Sent { order: trip.order, at_ns });
                }
            }
            response.as_mut().poll(cx)
        });
        connection.drive(noting_the_write).await
    }

    /// Reads until the reply has ended: `Flow::More` then means that the body ended with it.
    fn poll_reply(
        &self,
        connection: &mut Connection,
        body: &mut Incoming,
        trip: &mut Trip,
        tell: &impl Fn(Event),
        cx: &mut Context,
    ) -> Poll<Result<Flow, Fault>> {
        let Some(reader) = &mut trip.reader else { return Poll::Ready(Ok(Flow::More)) };
        loop {
            let bytes = ready!(poll_data(connection, body, cx));
            let at_ns = connection.stamps.last_arrival.get().map_or(0, |arrived| self.clock.ns_at(arrived));
            trip.last_byte_ns = Some(at_ns);
            let Some(bytes) = bytes.transpose().map_err(|error| broken(&error))? else {
                return Poll::Ready(reader.finish().map(|()| Flow::More));
            };
            let had_output = !reader.reply().output_ns.is_empty();
            let flow = reader.feed(&bytes, at_ns)?;
            if !had_output && !reader.reply().output_ns.is_empty() {
                tell(Event::FirstOutput { order: trip.order, sent_ns: trip.sent_ns.unwrap_or(at_ns), at_ns });
            }
            match flow {
                Flow::More => {}
                Flow::Done => return Poll::Ready(reader.finish().map(|()| flow)),
                Flow::Overran => return Poll::Ready(Ok(flow)),
            }
        }
    }
}

/// The body's next bytes. Only the connection fills the body, so only it needs to wake this task.
fn poll_data(connection: &mut Connection, body: &mut Incoming, cx: &mut Context) -> Poll<Option<hyper::Result<Bytes>>> {
    let mut poll_body = || Pin::new(&mut *body).poll_frame(&mut Context::from_waker(Waker::noop()));
    let mut frame = poll_body();
    if frame.is_pending() {
        connection.poll_open(cx);
        frame = poll_body();
    }
    frame.map_ok(|frame| frame.into_data().unwrap_or_default())
}

//! What every request passes. The gate first finds out who is asking, and only then reads the body, up
//! to the route's limit. It carries the request out in one of its team's turns, and logs what it changed.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{RawPathParams, Request};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::Response;
use http_body_util::BodyExt;
use hyper::body::Body as _;
use tokio::time::timeout;

use super::access::admit;
use super::audit::Audit;
use super::bodies::{receive_bytes, receive_file};
use super::call::{Call, Shared, run_blocking};
use super::replies::{Answer, reply};
use super::route::{Access, Content, Route};
use crate::records::Caller;
use crate::refusal::Refusal;

const TIME_TO_HEAR_A_REFUSAL: Duration = Duration::from_secs(3);

/// Every reply has these. The policy allows inline styles, since a report's page has them, and no script.
const HEADERS: [(&str, &str); 3] = [
    ("cache-control", "no-store"),
    ("x-content-type-options", "nosniff"),
    (
        "content-security-policy",
        "sandbox; default-src 'none'; style-src 'unsafe-inline'",
    ),
];

pub async fn answer(
    shared: Arc<Shared>,
    route: Arc<Route>,
    path: Option<RawPathParams>,
    request: Request,
) -> Response {
    let (head, mut body) = request.into_parts();
    let call = Call {
        resources: shared.resources.clone(),
        queue: shared.queue.clone(),
        traffic: shared.traffic.clone(),
        caller: Caller::default(),
        token: bearer_token(&head.headers).unwrap_or_default().into(),
        id: path_parameter(&path, "id").parse().unwrap_or(0),
        name: path_parameter(&path, "name").into(),
        query: head.uri.query().unwrap_or_default().into(),
        body: Vec::new(),
        file: None,
    };
    let response = match carry_out(call, &route, &mut body).await {
        Ok(mut response) => {
            if response.status() == StatusCode::OK {
                *response.status_mut() = status_code(route.status);
            }
            response
        }
        Err(refusal) => {
            if may_still_be_sending(&head.headers, &body, &refusal) {
                // Closing on such a client would reset its connection before it has read why.
                tokio::spawn(timeout(TIME_TO_HEAR_A_REFUSAL, discard(body)));
            }
            refuse(&shared, &route, refusal)
        }
    };
    shared.traffic.count_reply(response.status().as_u16());
    with_headers(response)
}

fn path_parameter<'a>(path: &'a Option<RawPathParams>, wanted: &str) -> &'a str {
    let mut parameters = path.iter().flatten();
    parameters
        .find(|(name, _)| *name == wanted)
        .map_or("", |(_, value)| value)
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let authorization = headers.get(header::AUTHORIZATION)?.to_str().ok()?;
    let (scheme, token) = authorization.split_once(' ')?;
    scheme
        .eq_ignore_ascii_case("bearer")
        .then_some(token.trim())
}

fn status_code(status: u16) -> StatusCode {
    StatusCode::from_u16(status).unwrap_or_default()
}

fn refuse(shared: &Shared, route: &Route, refusal: Refusal) -> Response {
    let resources = &shared.resources;
    let status = refusal.status;
    if status == 500 {
        (resources.log)(&format!(
            "{} {}: {}",
            route.method, route.path, refusal.message
        ));
    }
    let refusal = refusal.edited(|text| resources.folder.hide_path(text));
    let mut response = reply(refusal.into_body()).unwrap_or_default();
    *response.status_mut() = status_code(status);
    response
}

fn with_headers(mut response: Response) -> Response {
    let needs_token = response.status() == StatusCode::UNAUTHORIZED;
    let headers = response.headers_mut();
    for (name, value) in HEADERS {
        headers.insert(name, HeaderValue::from_static(value));
    }
    if needs_token {
        headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}

/// A client that sends `Expect` holds its body back until the service starts to read it. The service has
/// done so if it found a body of no stated length too long.
fn may_still_be_sending(headers: &HeaderMap, body: &Body, refusal: &Refusal) -> bool {
    let is_too_long = matches!(refusal.status, 413 | 507);
    let reading_began = is_too_long && !headers.contains_key(header::CONTENT_LENGTH);
    let is_holding_back = headers.contains_key(header::EXPECT) && !reading_began;
    !body.is_end_stream() && !is_holding_back
}

async fn discard(mut body: Body) {
    while let Some(Ok(_)) = body.frame().await {}
}

async fn carry_out(call: Call, route: &Arc<Route>, body: &mut Body) -> Answer {
    let Route {
        access, needs_room, ..
    } = **route;
    let (mut call, room) = run_blocking(move || {
        let call = admit(call, access)?;
        let room = needs_room.then(|| call.resources.room_of(&call.caller.team));
        Ok((call, room.transpose()?))
    })
    .await?;
    let share = call.traffic.share_of(&call.caller.team);
    route.check_length(body.size_hint().lower())?;
    if let Some(room) = &room {
        room.check(body.size_hint().lower())?;
    }

    // A file takes no memory, so it arrives before the turn, which a slow upload would otherwise hold.
    let mut _upload = None;
    if let (Content::File(_), Some(room)) = (route.body, &room) {
        let upload = _upload.insert(share.begin_upload());
        call.file = Some(receive_file(body, route, &call.folder().scratch(), room, upload).await?);
    }
    let turn = share.turn(route.is_heavy).await?;
    if matches!(route.body, Content::Json(_) | Content::Other(_)) {
        call.body = receive_bytes(body, route).await?;
    }
    let route = route.clone();
    // The turn goes along, since the work goes on even if the client has left.
    let (response, turn) = run_blocking(move || Ok((handle(call, &route)?, turn))).await?;
    if access == Access::Anyone {
        // All strangers share these turns, so one who never reads would keep the rest out.
        return Ok(response);
    }
    Ok(turn.hold_until_sent(response))
}

fn handle(call: Call, route: &Route) -> Answer {
    if !(route.is_audited)(&call) {
        return (route.handler)(call);
    }
    if !route.needs_room {
        // Stopping, deleting and revoking are how a full disk is put right.
        call.resources.disk.drop_ballast_if_full();
    }
    let audit = Audit::begin(&call, route)?;
    let response = (route.handler)(call)?;
    audit.finish(&response);
    Ok(response)
}

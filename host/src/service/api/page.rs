//! The web page's files, from `host/page`.

use axum::response::IntoResponse;

pub static FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/page.rs"));

/// Reports are shown in a frame, which inherits this, and have their styles in them.
const POLICY: &str =
    "default-src 'self'; style-src 'self' 'unsafe-inline'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub fn path_of(name: &str) -> String {
    if name == "index.html" { "/".into() } else { format!("/static/{name}") }
}

pub fn file(name: &str, content: &'static str) -> impl IntoResponse + use<> {
    let media_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    ([("content-type", media_type), ("content-security-policy", POLICY), ("cache-control", "no-cache")], content)
}

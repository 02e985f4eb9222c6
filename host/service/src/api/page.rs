//! The web page's files, from `host/service/page` and the folders directly in it.

use axum::response::{IntoResponse, Response};
use include_dir::{Dir, include_dir};

static PAGE: Dir = include_dir!("$CARGO_MANIFEST_DIR/page");

/// Inline styles are allowed because reports have them, and are shown in a frame that inherits this policy.
const POLICY: &str = "default-src 'self'; style-src 'self' 'unsafe-inline'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

#[derive(Clone, Copy)]
pub struct PageFile {
    name: &'static str,
    content: &'static str,
}

pub fn files() -> impl Iterator<Item = PageFile> {
    let folders = std::iter::once(&PAGE).chain(PAGE.dirs());
    let files = folders.flat_map(Dir::files).filter_map(|file| {
        Some(PageFile {
            name: file.path().to_str()?,
            content: file.contents_utf8()?,
        })
    });
    files.filter(|file| !file.name.starts_with('.') && !file.name.contains("/."))
}

impl PageFile {
    /// The path that it is served at.
    pub fn path(self) -> String {
        if self.name == "index.html" {
            "/".into()
        } else {
            format!("/static/{}", self.name)
        }
    }

    pub fn response(self) -> Response {
        let media_type = match self.name.rsplit('.').next() {
            Some("html") => "text/html; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "text/javascript; charset=utf-8",
        };
        let headers = [
            ("content-type", media_type),
            ("content-security-policy", POLICY),
            ("cache-control", "no-cache"),
        ];
        (headers, self.content).into_response()
    }
}

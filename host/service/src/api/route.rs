//! What a route declares. Both its guards and the OpenAPI document come from this.

use axum::http::Method;
use schemars::{JsonSchema, Schema, SchemaGenerator};

use super::call::Call;
use super::replies::Answer;
use crate::refusal::Refusal;
use loadcell_client::api::API_PREFIX;

const MAX_JSON_BYTES: u64 = 256 << 10;

pub type SchemaOf = fn(&mut SchemaGenerator) -> Schema;

/// Who may use a route.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Anyone,
    Team,
    Admin,
    /// A team that sees the benchmark `{id}`.
    Reader,
    /// The team that owns that benchmark.
    Owner,
    /// The owner, and only for a run that is carried out elsewhere.
    Publisher,
}

#[derive(Clone, Copy)]
pub enum Content {
    Nothing,
    Json(SchemaOf),
    /// A body of this media type.
    Other(&'static str),
    /// A body of this media type that is written to the disk as it arrives.
    File(&'static str),
}

impl Content {
    pub fn json<T: JsonSchema>() -> Self {
        Self::Json(SchemaGenerator::subschema_for::<T>)
    }
}

pub struct Route {
    pub method: Method,
    pub path: &'static str,
    pub access: Access,
    pub summary: &'static str,
    pub handler: fn(Call) -> Answer,
    pub query: Option<SchemaOf>,
    pub body: Content,
    pub max_body_bytes: u64,
    /// The status of a reply that is not a refusal.
    pub status: u16,
    pub reply: Content,
    /// Whether it stores something, and so is refused where the disk or the team's part of it is full.
    pub needs_room: bool,
    /// Whether it may take much memory.
    pub is_heavy: bool,
    pub is_audited: fn(&Call) -> bool,
}

impl Route {
    /// A route that takes no body and answers with none, until the methods below say otherwise.
    /// What it changes goes into the audit log.
    pub fn new(
        method: Method,
        path: &'static str,
        access: Access,
        summary: &'static str,
        handler: fn(Call) -> Answer,
    ) -> Self {
        Self {
            is_audited: if method == Method::GET {
                |_| false
            } else {
                |_| true
            },
            needs_room: false,
            is_heavy: false,
            method,
            path,
            access,
            summary,
            handler,
            query: None,
            body: Content::Nothing,
            max_body_bytes: MAX_JSON_BYTES,
            status: 204,
            reply: Content::Nothing,
        }
    }

    pub fn query<T: JsonSchema>(self) -> Self {
        Self {
            query: Some(T::json_schema),
            ..self
        }
    }

    pub fn takes<T: JsonSchema>(self) -> Self {
        Self {
            body: Content::json::<T>(),
            ..self
        }
    }

    /// A body of this size is taken only to be stored.
    pub fn takes_mib(self, body: Content, max_mib: u64) -> Self {
        Self {
            body,
            max_body_bytes: max_mib << 20,
            needs_room: true,
            ..self
        }
    }

    pub fn stores(self) -> Self {
        Self {
            needs_room: true,
            ..self
        }
    }

    pub fn heavy(self) -> Self {
        Self {
            is_heavy: true,
            ..self
        }
    }

    pub fn audited_if(self, is_audited: fn(&Call) -> bool) -> Self {
        Self { is_audited, ..self }
    }

    pub fn unaudited(self) -> Self {
        self.audited_if(|_| false)
    }

    pub fn gives<T: JsonSchema>(self) -> Self {
        Self {
            status: 200,
            reply: Content::json::<T>(),
            ..self
        }
    }

    pub fn creates<T: JsonSchema>(self) -> Self {
        Self {
            status: 201,
            ..self.gives::<T>()
        }
    }

    pub fn gives_other(self, media_type: &'static str) -> Self {
        Self {
            status: 200,
            reply: Content::Other(media_type),
            ..self
        }
    }

    pub fn full_path(&self) -> String {
        format!("{API_PREFIX}{}", self.path)
    }

    /// An audited route's path begins with the name of the table that it changes.
    pub fn table(&self) -> &'static str {
        self.path.split('/').nth(1).unwrap_or_default()
    }

    pub fn check_length(&self, body_bytes: u64) -> Result<(), Refusal> {
        if body_bytes <= self.max_body_bytes || matches!(self.body, Content::Nothing) {
            return Ok(());
        }
        let message = format!(
            "the body is over this route's limit of {}",
            self.shown_limit()
        );
        Err(Refusal::new(413, message))
    }

    pub fn shown_limit(&self) -> String {
        match self.max_body_bytes >> 20 {
            0 => format!("{} KiB", self.max_body_bytes >> 10),
            mib => format!("{mib} MiB"),
        }
    }
}

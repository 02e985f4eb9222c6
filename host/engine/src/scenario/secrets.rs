//! Where keys come from, and how to tell one.

use serde_json::Value;

use loadcell_plumbing::secrets::{REDACTED, Secrets, names_a_secret};

/// The variables that may hold the target's API key. The first that is set counts.
pub const KEY_VARIABLES: [&str; 2] = ["LOADCELL_API_KEY", "OPENAI_API_KEY"];

pub fn fits_a_header(key: &str) -> bool {
    key.bytes()
        .all(|byte| byte.is_ascii_graphic() || byte == b' ')
}

/// Moves into `secrets` the text under any field that is named like a credential.
pub(super) fn hide_credentials(value: &mut Value, secrets: &mut Secrets) {
    hide(value, false, secrets);
}

fn hide(value: &mut Value, is_secret: bool, secrets: &mut Secrets) {
    match value {
        Value::String(text) if is_secret => {
            secrets.extend([&*text]);
            *text = REDACTED.into();
        }
        Value::Array(items) => {
            for item in items {
                hide(item, is_secret, secrets);
            }
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                hide(field, is_secret || names_a_secret(name), secrets);
            }
        }
        _ => {}
    }
}

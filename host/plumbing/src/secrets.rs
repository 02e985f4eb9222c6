//! Keeps keys out of everything that is shown or stored.

use percent_encoding::percent_decode_str;
use url::Url;

use loadcell_core::text::printable;

pub const REDACTED: &str = "REDACTED";

/// Anything shorter is no key, and hiding it would garble messages.
const MIN_SECRET_CHARS: usize = 6;
const MAX_MESSAGE_CHARS: usize = 500;

pub fn names_a_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    name.ends_with("token")
        || ["key", "secret", "password", "auth", "credential"]
            .iter()
            .any(|word| name.contains(word))
}

/// Every text that may be a key.
#[derive(Clone, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn extend<T: AsRef<str>>(&mut self, texts: impl IntoIterator<Item = T>) {
        for text in texts {
            // A server may echo only the last word of `Bearer KEY`, and may echo it inside JSON.
            let key = text.as_ref().rsplit(' ').next().unwrap_or_default();
            let spellings = [
                text.as_ref().into(),
                key.into(),
                key.escape_default().to_string(),
                key.replace('/', "\\/"),
            ];
            self.0.extend(
                spellings
                    .into_iter()
                    .filter(|secret| secret.len() >= MIN_SECRET_CHARS),
            );
        }
        self.0.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    }

    pub fn include(&mut self, other: Self) {
        self.0.extend(other.0);
        self.0
            .sort_by(|one, other| other.len().cmp(&one.len()).then(one.cmp(other)));
        self.0.dedup();
    }

    pub fn extend_from_url(&mut self, url: &Url) {
        let values = url
            .query()
            .unwrap_or_default()
            .split('&')
            .map(|pair| pair.split_once('=').map_or(pair, |pair| pair.1));
        for part in values.chain([url.username()]).chain(url.password()) {
            self.extend([part, &percent_decode_str(part).decode_utf8_lossy()]);
        }
    }

    /// A server's text as one short line without keys. They go first, or the cut might split one.
    pub fn clean(&self, text: &str) -> String {
        printable(&self.hide(text), MAX_MESSAGE_CHARS)
    }

    pub fn are_in(&self, text: &str) -> bool {
        self.0.iter().any(|secret| text.contains(secret))
    }

    pub fn hide(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| {
            text.replace(secret, REDACTED)
        })
    }
}

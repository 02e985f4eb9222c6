//! The frame and the building blocks that all pages share. A block with no content gives no markup.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::present::words::Finding;
use loadcell_core::text::printable;

const STYLE: &str = include_str!("style.css");
/// Keeps even markup that got in by mistake from running or fetching anything.
const CONTENT_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";
const MAX_DEFINITIONS: usize = 100;

pub fn page(title: &str, headline: &str, findings: &[Finding], body: Markup) -> String {
    let page = html! {
        (DOCTYPE) "\n"
        html lang="en" {
            meta charset="utf-8";
            meta name="viewport" content="width=device-width,initial-scale=1";
            meta http-equiv="Content-Security-Policy" content=(CONTENT_POLICY);
            title { (title) }
            style { (PreEscaped(STYLE)) }
            "\n"
            header {
                p { (title) }
                h1 { (headline) }
                @if !findings.is_empty() {
                    ul.findings {
                        @for finding in findings {
                            li { b class=[colour_of(finding)] { (finding.code) } " " (finding.text) }
                        }
                    }
                }
            }
            "\n" (body) "\n"
        }
        "\n"
    };
    page.into_string()
}

/// All other findings have the colour of a warning.
fn colour_of(finding: &Finding) -> Option<&'static str> {
    match finding.code.as_str() {
        "gate passed" => Some("better"),
        "gate failed" => Some("worse"),
        _ => None,
    }
}

pub fn section(title: &str, content: Markup) -> Markup {
    html! {
        @if !is_empty(&content) {
            section { h2 { (title) } (content) } "\n"
        }
    }
}

/// Sets figures side by side, as far as the width allows.
pub fn grid(figures: Markup) -> Markup {
    html! {
        @if !is_empty(&figures) {
            div.charts { (figures) }
        }
    }
}

/// A list of names with their values. A name whose value is blank is left out.
pub fn definitions(entries: impl IntoIterator<Item = (impl AsRef<str>, String)>) -> Markup {
    let entries: Vec<_> = entries
        .into_iter()
        .filter(|(_, value)| !value.trim().is_empty())
        .take(MAX_DEFINITIONS)
        .collect();
    html! {
        @if !entries.is_empty() {
            dl {
                @for (name, value) in &entries {
                    dt { (printable(name.as_ref(), 100)) }
                    dd { (printable(value, 1000)) }
                }
            }
        }
    }
}

fn is_empty(markup: &Markup) -> bool {
    markup.0.is_empty()
}

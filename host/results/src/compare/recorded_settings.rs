//! A run's settings, read so that two runs which did the same say the same.

use serde_json::Value;

use crate::json::text;
use loadcell_core::report::Report;
use loadcell_wire::Api;

const API_KEY: &str = "api";

/// A slash in the path leads into a table. A switch that is off counts as not given.
pub fn setting_of(report: &Report, path: &str) -> Option<String> {
    if path == API_KEY {
        return Some(api_of(report).name().into());
    }
    let value = match path.split_once('/') {
        Some((table, key)) => report.scenario.get(table)?.get(key)?,
        None => report.scenario.get(path)?,
    };
    (*value != Value::Bool(false)).then(|| text(value))
}

/// A report names the API only if its user did. The URL may imply it, or it is the default.
fn api_of(report: &Report) -> Api {
    let named = report.scenario.get(API_KEY).and_then(Value::as_str);
    Api::of_path(&report.target.url)
        .or(named.and_then(Api::named))
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn setting(url: &str, scenario: Value, key: &str) -> Option<String> {
        let report = json!({ "target": { "url": url }, "scenario": scenario });
        setting_of(&serde_json::from_value(report).unwrap(), key)
    }

    #[test]
    fn what_is_given_as_its_default_is_as_if_not_given() {
        let api = |url, scenario| setting(url, scenario, "api").unwrap();
        assert_eq!(api("http://a", json!({})), "chat");
        assert_eq!(api("http://a", json!({ "api": "chat" })), "chat");
        assert_eq!(api("http://a/v1/completions", json!({})), "completions");
        assert_eq!(api("sim", json!({ "api": "messages" })), "messages");
        let switched_off = json!({ "no-stream": false });
        assert_eq!(setting("sim", switched_off, "no-stream"), None);
    }
}

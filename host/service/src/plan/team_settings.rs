//! What a team's request means as the keys of a scenario file.

use serde_json::{Map, Value};

use super::classes::{ClassTable, admit_classes};
use super::team_keys::{admit, normalized};
use crate::records::Target;
use crate::refusal::{Refusal, require_none};
use loadcell_client::api::{Problem, Spec};
use loadcell_engine::scenario::dashed;
use loadcell_engine::scenario::settings::{
    self, CLASS, MAX_REQUESTS, OUTPUT_TOKENS, PROMPT_TOKENS, Rule, SEED,
};
use loadcell_wire::{Api, Feature};

/// All of a scenario but the keys that name the target, the plugins' files and the data.
pub struct TeamSettings {
    /// All but `class`.
    pub keys: Map<String, Value>,
    pub classes: Vec<ClassTable>,
    /// The parameters of the profile.
    pub parameters: Map<String, Value>,
}

/// A field of the short form, with the scenario key that it stands for.
struct Shorthand {
    field: &'static str,
    key: &'static str,
    value: Option<u64>,
}

fn shorthands(spec: &Spec) -> [Shorthand; 4] {
    [
        Shorthand {
            field: "total_requests",
            key: MAX_REQUESTS.name,
            value: spec.total_requests,
        },
        Shorthand {
            field: "dataset_input_tokens",
            key: PROMPT_TOKENS.name,
            value: spec.dataset_input_tokens,
        },
        Shorthand {
            field: "dataset_output_tokens",
            key: OUTPUT_TOKENS.name,
            value: spec.dataset_output_tokens,
        },
        Shorthand {
            field: "dataset_seed",
            key: SEED.name,
            value: spec.dataset_seed,
        },
    ]
}

impl TeamSettings {
    /// A refusal holds all of the request's problems at once.
    pub fn of(spec: &Spec, target: &Target) -> Result<Self, Refusal> {
        let mut settings = Self {
            keys: normalized(&spec.scenario),
            classes: Vec::new(),
            parameters: normalized(&spec.parameters),
        };
        let mut problems = Vec::new();
        if let Some(classes) = settings.keys.shift_remove(CLASS.name) {
            settings.classes = admit_classes(classes, target, &mut problems);
        }
        for (key, value) in &mut settings.keys {
            if let Err(reason) = admit(key, value, target) {
                problems.push(Problem::new(&format!("scenario.{key}"), reason));
            }
        }
        for shorthand in shorthands(spec) {
            if let Err(reason) = settings.add_shorthand(&shorthand, spec, target.api_in_use()) {
                problems.push(Problem::new(shorthand.field, reason));
            }
        }
        if let Err(reason) = settings.add_rate(spec) {
            problems.push(Problem::new("request_rate", reason));
        }
        require_none(problems)?;
        Ok(settings)
    }

    fn add_shorthand(
        &mut self,
        shorthand: &Shorthand,
        spec: &Spec,
        api: Api,
    ) -> Result<(), String> {
        let key = shorthand.key;
        let Some(value) = shorthand.value else {
            // A batch has no output, and a recording needs no length at all.
            let is_needed = (key == PROMPT_TOKENS.name && api.has(Feature::Text))
                || (key == OUTPUT_TOKENS.name && api.has(Feature::Turns));
            if is_needed && spec.is_random() {
                return Err("the Random data set needs it".into());
            }
            return Ok(());
        };
        // TOML has no number over 2^63, and a seed may be one.
        let value = i64::try_from(value).map_or_else(|_| value.to_string().into(), Value::from);
        if self.keys.insert(key.into(), value).is_some() {
            return Err(format!(
                "`scenario` says this too, as `{key}`; drop one of the two"
            ));
        }
        if key == PROMPT_TOKENS.name && spec.dataset_name.is_some() && !spec.is_random() {
            return Err("only the Random data set takes it; this one has its own prompts".into());
        }
        Ok(())
    }

    fn add_rate(&mut self, spec: &Spec) -> Result<(), &'static str> {
        let profile = spec
            .profile_name()
            .ok_or("give it (0 is unlimited), or a `profile`")?;
        let Some(rate) = spec.request_rate else {
            return Ok(());
        };
        if !rate.is_finite() {
            return Err("give a number; 0 is unlimited");
        }
        if rate > 0.0 {
            if self.parameters.insert("rate".into(), rate.into()).is_some() {
                return Err("`parameters` has a `rate` too; drop one of the two");
            }
        } else if profile != "throughput" {
            return Err("an unlimited rate is the profile `throughput`; drop it, or the `profile`");
        }
        Ok(())
    }
}

/// The field of the request that a problem with this scenario key or parameter is about.
pub fn field_of(spec: &Spec, key: &str) -> String {
    let has_key = |table: &Map<String, Value>| table.keys().any(|given| dashed(given) == key);
    let shorthand = shorthands(spec)
        .into_iter()
        .find(|shorthand| shorthand.key == key && shorthand.value.is_some());
    if let Some(shorthand) = shorthand {
        shorthand.field.into()
    } else if key == "rate" && spec.request_rate.is_some() {
        "request_rate".into()
    } else if key.is_empty() {
        "scenario".into()
    } else if !has_key(&spec.parameters)
        && (has_key(&spec.scenario) || settings::has_rule(key, Rule::OpenToTeams))
    {
        format!("scenario.{key}")
    } else {
        format!("parameters.{key}")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn spec(mut fields: Value) -> Spec {
        fields["name"] = "n".into();
        serde_json::from_value(fields).unwrap()
    }

    fn target() -> Target {
        serde_json::from_value(json!({ "name": "t", "url": "http://localhost", "model": "m" }))
            .unwrap()
    }

    #[test]
    fn the_short_form_with_a_rate_is_a_constant_load() {
        let paced = spec(json!({
            "dataset_name": "Random", "dataset_input_tokens": 8, "dataset_output_tokens": 4, "dataset_seed": 7,
            "request_rate": 2.5, "total_requests": 10,
        }));
        let settings = TeamSettings::of(&paced, &target()).unwrap();
        assert_eq!(
            json!(settings.keys),
            json!({ "max-requests": 10, "prompt-tokens": 8, "output-tokens": 4, "seed": 7 })
        );
        assert_eq!(json!(settings.parameters), json!({ "rate": 2.5 }));
        assert_eq!(paced.profile_name(), Some("constant"));
    }

    #[test]
    fn a_rate_of_zero_or_less_is_no_limit() {
        for rate in [0, -1] {
            let unlimited = spec(json!({ "request_rate": rate }));
            let settings = TeamSettings::of(&unlimited, &target()).unwrap();
            assert!(settings.keys.is_empty() && settings.parameters.is_empty());
            assert_eq!(unlimited.profile_name(), Some("throughput"));
        }
    }
}

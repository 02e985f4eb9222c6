//! One JSON object of a reply, in the shape of any known server.
//!
//! Text stays raw: whether it is empty is all that timing needs, and unescaping would cost a copy
//! for every token.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

type Raw<'a> = Option<&'a RawValue>;

/// The server's own token counts. A count that it did not give is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Deserialize, serde::Serialize)]
pub struct Usage {
    /// Tokens in the prompt, with the chat template's.
    pub prompt_tokens: Option<u64>,
    /// Tokens generated, reasoning included.
    pub output_tokens: Option<u64>,
    /// Those of the output tokens that were reasoning.
    pub reasoning_tokens: Option<u64>,
    /// Those of the prompt tokens that came from the prefix cache.
    pub cached_tokens: Option<u64>,
}

/// The server's own durations. One that it did not give is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Deserialize, serde::Serialize)]
pub struct ServerTimes {
    /// The whole request, its wait for a slot included.
    pub total_ms: Option<f64>,
    /// Getting the model ready.
    pub load_ms: Option<f64>,
    /// Reading the prompt.
    pub prompt_eval_ms: Option<f64>,
    /// Writing the output.
    pub eval_ms: Option<f64>,
}

#[derive(Deserialize)]
pub(crate) struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    usage: Raw<'a>,
    timings: Raw<'a>,
    error: Raw<'a>,
    object: Raw<'a>,
    model: Raw<'a>,
    // Ollama's own API. `message` is also the text of SGLang's flat errors.
    message: Raw<'a>,
    done: Raw<'a>,
    done_reason: Raw<'a>,
    prompt_eval_count: Raw<'a>,
    prompt_eval_cached_count: Raw<'a>,
    eval_count: Raw<'a>,
    response: Raw<'a>,
    thinking: Raw<'a>,
    total_duration: Raw<'a>,
    load_duration: Raw<'a>,
    prompt_eval_duration: Raw<'a>,
    eval_duration: Raw<'a>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    delta: Option<Message<'a>>,
    message: Option<Message<'a>>,
    text: Raw<'a>,
    finish_reason: Raw<'a>,
}

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    content: Raw<'a>,
    refusal: Raw<'a>,
    tool_calls: Raw<'a>,
    function_call: Raw<'a>,
    reasoning_content: Raw<'a>,
    reasoning: Raw<'a>,
    thinking: Raw<'a>,
}

/// What a chunk adds to the output.
#[derive(Clone, Copy, Default)]
pub(crate) struct Output {
    pub answer: bool,
    pub reasoning: bool,
}

impl<'a> Chunk<'a> {
    pub fn parse(json: &'a str) -> Option<Self> {
        // serde would also fill a struct from an array.
        json.starts_with('{').then(|| serde_json::from_str(json).ok())?
    }

    pub fn is_error(&self) -> bool {
        filled(self.error).is_some_and(|error| error.get() != "false")
            || self.object.is_some_and(|object| object.get() == r#""error""#)
    }

    pub fn is_last(&self) -> bool {
        self.done.is_some_and(|done| done.get() == "true")
    }

    pub fn model(&self) -> Option<String> {
        string(self.model)
    }

    pub fn finish_reason(&self) -> Option<String> {
        self.choices
            .iter()
            .flatten()
            .find_map(|choice| string(choice.finish_reason))
            .or_else(|| string(self.done_reason))
    }

    /// Says what kinds of output the chunk holds, and appends them to `text` if that is kept.
    /// Where the output is one string, it also gives that string's inside, as it stands in the JSON.
    pub fn output(&self, mut text: Option<&mut String>) -> (Output, Option<&'a str>) {
        let (mut count, mut last) = (0, None);
        let mut holds = |parts: &[Raw<'a>]| {
            // Servers that send reasoning under two names send the same text twice: take one.
            let part = parts.iter().find_map(|&part| filled(part));
            if let (Some(text), Some(part)) = (&mut text, part) {
                text.push_str(&string(Some(part)).unwrap_or_else(|| spoken_text(part)));
            }
            (count, last) = (count + usize::from(part.is_some()), part.or(last));
            part.is_some()
        };
        let mut output = Output::default();
        let native = self.message.and_then(|raw| serde_json::from_str::<Message>(raw.get()).ok());
        let choices = self.choices.iter().flatten();
        for message in
            choices.clone().filter_map(|choice| choice.delta.as_ref().or(choice.message.as_ref())).chain(&native)
        {
            output.reasoning |= holds(&[message.reasoning_content, message.reasoning, message.thinking]);
            output.answer |= holds(&[message.content, message.refusal]);
            output.answer |= holds(&[message.tool_calls, message.function_call]);
        }
        for choice in choices.filter(|choice| choice.delta.is_none()) {
            output.answer |= holds(&[choice.text]);
        }
        output.reasoning |= holds(&[self.thinking]);
        output.answer |= holds(&[self.response.filter(|text| text.get().starts_with('"'))]);
        (output, last.filter(|_| count == 1).and_then(|part| part.get().strip_prefix('"')?.strip_suffix('"')))
    }

    /// Later counts replace earlier ones, since some servers send running totals.
    pub fn update(&self, usage: &mut Usage) {
        if self.usage.or(self.timings).or(self.eval_count).or(self.prompt_eval_count).is_none() {
            return;
        }
        let [given, timings, prompt, output] =
            [self.usage, self.timings, self.prompt_eval_count, self.eval_count].map(value);
        // Ollama puts an all-zero usage on every chunk but the last: zero here means unknown.
        let positive = |value: &Value| count(value).filter(|&count| count > 0);
        usage.prompt_tokens = positive(&given["prompt_tokens"]).or(positive(&prompt)).or(usage.prompt_tokens);
        usage.output_tokens = positive(&given["completion_tokens"]).or(positive(&output)).or(usage.output_tokens);
        usage.reasoning_tokens = count(&given["completion_tokens_details"]["reasoning_tokens"])
            .or(count(&given["reasoning_tokens"]))
            .or(usage.reasoning_tokens);
        usage.cached_tokens = count(&given["prompt_tokens_details"]["cached_tokens"])
            .or(count(&timings["cache_n"]))
            .or(count(&value(self.prompt_eval_cached_count)))
            .or(usage.cached_tokens);
    }

    /// Ollama's are nanoseconds, and llama.cpp's milliseconds.
    pub fn server_times(&self) -> Option<ServerTimes> {
        self.timings
            .or(self.total_duration)
            .or(self.load_duration)
            .or(self.prompt_eval_duration)
            .or(self.eval_duration)?;
        // Anything beyond a few days is no request's time, and would swamp every mean.
        let time =
            |value: &Value, per_ms: f64| value.as_f64().map(|time| time / per_ms).filter(|ms| (0.0..1e9).contains(ms));
        let (timings, native) = (value(self.timings), |raw| time(&value(raw), 1e6));
        Some(ServerTimes {
            total_ms: native(self.total_duration),
            load_ms: native(self.load_duration),
            prompt_eval_ms: native(self.prompt_eval_duration).or(time(&timings["prompt_ms"], 1.0)),
            eval_ms: native(self.eval_duration).or(time(&timings["predicted_ms"], 1.0)),
        })
    }
}

fn filled(raw: Raw<'_>) -> Raw<'_> {
    raw.filter(|raw| match raw.get().as_bytes() {
        [b'"', inside @ .., b'"'] => !inside.is_empty(),
        [b'[' | b'{', inside @ .., _] => !inside.trim_ascii().is_empty(),
        _ => true,
    })
}

fn string(raw: Raw) -> Option<String> {
    serde_json::from_str(filled(raw)?.get()).ok()
}

fn value(raw: Raw) -> Value {
    raw.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
}

/// Anything beyond 32 bits is no token count, and would swamp every mean.
fn count(value: &Value) -> Option<u64> {
    value.as_f64().filter(|count| (0.0..=f64::from(u32::MAX)).contains(count)).map(|count| count as u64)
}

/// What the model wrote inside a list of content parts or tool calls.
fn spoken_text(raw: &RawValue) -> String {
    let parts = value(Some(raw));
    let parts = parts.as_array().map_or(std::slice::from_ref(&parts), Vec::as_slice);
    let pieces = parts.iter().flat_map(|part| {
        let call = part.get("function").unwrap_or(part);
        [&part["text"], &call["name"], &call["arguments"]]
    });
    pieces.filter_map(Value::as_str).collect()
}

//! What each API's reply says.

use std::fmt::{Arguments, Write};

const VECTORS: usize = 64;
const DIMENSIONS: usize = 1024;
const CHAT: &str = r#""id":"chatcmpl-5b0e7c1d93a84f26b7d1c08e","object":"chat.completion.chunk","created":1800000000,"model":"ruler""#;
const VARIED_WORDS: [&str; 5] = [" a", " benchmark", r"\n", r" na\u00efve", " 語"];

#[derive(Clone, Copy)]
pub enum Api {
    Chat,
    VariedChat,
    Responses,
    Messages,
}

pub struct Stream {
    pub api: Api,
    pub prompt_tokens: u32,
    pub output_tokens: u32,
}

impl Stream {
    /// Tokens count from 1. The first and the last bring the events that open and close the reply.
    pub fn write_token(&self, token: u32, out: &mut String) {
        if token == 1 {
            self.write_opening(out);
        }
        self.write_text(token, out);
        if token == self.output_tokens {
            self.write_closing(out);
        }
    }

    fn write_opening(&self, out: &mut String) {
        let prompt = self.prompt_tokens;
        match self.api {
            Api::Chat | Api::VariedChat => chat(
                out,
                format_args!(
                    r#""choices":[{{"index":0,"delta":{{"role":"assistant","content":""}},"finish_reason":null}}]"#
                ),
            ),
            Api::Responses => named(
                out,
                "response.created",
                format_args!(
                    r#""sequence_number":0,"response":{{"id":"resp_1","model":"ruler","status":"in_progress","output":[]}}"#
                ),
            ),
            Api::Messages => {
                named(
                    out,
                    "message_start",
                    format_args!(
                        r#""message":{{"id":"msg_1","role":"assistant","model":"ruler","content":[],"usage":{{"input_tokens":{prompt},"output_tokens":0}}}}"#
                    ),
                );
                named(
                    out,
                    "content_block_start",
                    format_args!(r#""index":0,"content_block":{{"type":"text","text":""}}"#),
                );
            }
        }
    }

    fn write_text(&self, token: u32, out: &mut String) {
        match self.api {
            Api::Chat => chat(
                out,
                format_args!(
                    r#""choices":[{{"index":0,"delta":{{"content":" word"}},"finish_reason":null}}]"#
                ),
            ),
            Api::VariedChat => {
                let word = VARIED_WORDS[token as usize % VARIED_WORDS.len()];
                let padding = &"Qv7nB2xR9d"[token as usize % 9..];
                let usage = self.chat_usage(token);
                chat(
                    out,
                    format_args!(
                        r#""choices":[{{"index":0,"delta":{{"content":"{word}"}},"finish_reason":null}}],{usage},"obfuscation":"{padding}""#
                    ),
                );
            }
            Api::Responses => named(
                out,
                "response.output_text.delta",
                format_args!(
                    r#""sequence_number":{token},"item_id":"msg_1","output_index":0,"content_index":0,"delta":" word""#
                ),
            ),
            Api::Messages => named(
                out,
                "content_block_delta",
                format_args!(r#""index":0,"delta":{{"type":"text_delta","text":" word"}}"#),
            ),
        }
    }

    fn write_closing(&self, out: &mut String) {
        let prompt = self.prompt_tokens;
        let output = self.output_tokens;
        match self.api {
            Api::Chat | Api::VariedChat => {
                chat(
                    out,
                    format_args!(
                        r#""choices":[{{"index":0,"delta":{{}},"finish_reason":"length"}}]"#
                    ),
                );
                chat(
                    out,
                    format_args!(r#""choices":[],{}"#, self.chat_usage(output)),
                );
                out.push_str("data: [DONE]\n\n");
            }
            Api::Responses => named(
                out,
                "response.completed",
                format_args!(
                    r#""response":{{"id":"resp_1","model":"ruler","status":"completed","usage":{{"input_tokens":{prompt},"output_tokens":{output}}}}}"#
                ),
            ),
            Api::Messages => {
                named(out, "content_block_stop", format_args!(r#""index":0"#));
                named(
                    out,
                    "message_delta",
                    format_args!(
                        r#""delta":{{"stop_reason":"max_tokens"}},"usage":{{"output_tokens":{output}}}"#
                    ),
                );
                out.push_str("event: message_stop\ndata: {\"type\":\"message_stop\"}\n\n");
            }
        }
    }

    fn chat_usage(&self, output: u32) -> String {
        let prompt = self.prompt_tokens;
        let total = prompt + output;
        format!(
            r#""usage":{{"prompt_tokens":{prompt},"completion_tokens":{output},"total_tokens":{total}}}"#
        )
    }
}

fn chat(out: &mut String, fields: Arguments) {
    let _ = write!(out, "data: {{{CHAT},{fields}}}\n\n");
}

fn named(out: &mut String, name: &str, fields: Arguments) {
    let _ = write!(
        out,
        "event: {name}\ndata: {{\"type\":\"{name}\",{fields}}}\n\n"
    );
}

/// The reply to every request for embeddings, which must therefore hold 64 texts.
pub fn vectors() -> String {
    let numbers = ["-0.012345678"; DIMENSIONS].join(",");
    let vectors: Vec<String> = (0..VECTORS)
        .map(|index| format!(r#"{{"object":"embedding","index":{index},"embedding":[{numbers}]}}"#))
        .collect();
    let usage = r#""usage":{"prompt_tokens":1024,"total_tokens":1024}"#;
    format!(
        r#"{{"object":"list","model":"ruler","data":[{}],{usage}}}"#,
        vectors.join(",")
    )
}

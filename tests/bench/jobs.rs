//! The jobs, and which clients can run each.

use std::time::Duration;

use crate::clients::Tool;
use crate::truth::Settings;

pub(crate) const PROMPT_TOKENS: u32 = 256;
pub(crate) const TURNS: u32 = 8;

#[derive(Clone, Copy)]
pub(crate) enum Load {
    Streams(u32),
    RatePerS(u32),
}

/// What sets a job's requests apart from plain chat over HTTP/1.1.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Work {
    Chat,
    Varied,
    Tls,
    Http2,
    Responses,
    Messages,
    Embeddings,
    Images,
    LongPrompts,
    Sessions,
    Checked,
    /// Linux is slow to find a port for over 14,000 connections to one address.
    TwoAddresses,
}

pub(crate) struct Job {
    pub name: &'static str,
    pub work: Work,
    pub load: Load,
    pub requests: u32,
    pub output_tokens: u32,
    pub ttft_ms: u64,
    pub gap_ms: u64,
    /// Who runs it beside loadcell.
    pub company: &'static [Tool],
}

const EVERYONE: &[Tool] = &[
    Tool::Floor,
    Tool::Earlier,
    Tool::VllmBench,
    Tool::Guidellm,
    Tool::Aiperf,
];
const FLOOR_AND_VLLM: &[Tool] = &[Tool::Floor, Tool::VllmBench];

const STREAMS: Job = Job {
    name: "streams",
    work: Work::Chat,
    load: Load::Streams(1024),
    requests: 2048,
    output_tokens: 128,
    ttft_ms: 100,
    gap_ms: 20,
    company: EVERYONE,
};

/// What the jobs of single features start from.
const FEATURE: Job = Job {
    load: Load::Streams(512),
    requests: 2048,
    output_tokens: 64,
    ttft_ms: 20,
    gap_ms: 10,
    company: FLOOR_AND_VLLM,
    ..STREAMS
};

pub(crate) const ONE: Job = Job {
    name: "one",
    load: Load::Streams(1),
    requests: 1,
    output_tokens: 1,
    ..STREAMS
};

#[rustfmt::skip]
pub(crate) const JOBS: [Job; 22] = [
    STREAMS,
    Job { name: "varied", work: Work::Varied, ..STREAMS },
    Job { name: "short", load: Load::RatePerS(8000), requests: 24_000, output_tokens: 1, ttft_ms: 10, company: &[Tool::Floor, Tool::Earlier], ..STREAMS },
    Job { name: "rate", load: Load::RatePerS(500), requests: 1500, output_tokens: 16, ..STREAMS },
    ONE,
    Job { name: "tls", work: Work::Tls, ..FEATURE },
    Job { name: "http2", work: Work::Http2, company: &[Tool::Floor], ..FEATURE },
    Job { name: "responses", work: Work::Responses, ..FEATURE },
    Job { name: "messages", work: Work::Messages, company: &[Tool::Floor], ..FEATURE },
    Job { name: "embeddings", work: Work::Embeddings, load: Load::Streams(8), requests: 1000, output_tokens: 1, ..FEATURE },
    Job { name: "images", work: Work::Images, load: Load::RatePerS(200), requests: 400, output_tokens: 16, ..FEATURE },
    Job { name: "long", work: Work::LongPrompts, load: Load::RatePerS(20), requests: 40, output_tokens: 16, ..FEATURE },
    Job { name: "long-burst", work: Work::LongPrompts, load: Load::Streams(128), requests: 128, output_tokens: 16, company: &[], ..FEATURE },
    Job { name: "agents", work: Work::Sessions, load: Load::Streams(256), output_tokens: 32, ..FEATURE },
    Job { name: "check", work: Work::Checked, ..FEATURE },
    Job { name: "mixed", company: &[Tool::Mixed], ..STREAMS },
    Job { name: "crowd", work: Work::TwoAddresses, load: Load::Streams(19_000), requests: 19_000, output_tokens: 4, gap_ms: 1000, company: &[], ..STREAMS },
    Job { name: "throng", work: Work::Http2, load: Load::Streams(100_000), requests: 100_000, output_tokens: 3, gap_ms: 3000, company: &[], ..STREAMS },
    Job { name: "100k", load: Load::Streams(64), requests: 100_000, output_tokens: 2, ttft_ms: 1, gap_ms: 1, company: &[], ..STREAMS },
    Job { name: "1m", load: Load::Streams(64), requests: 1_000_000, output_tokens: 2, ttft_ms: 1, gap_ms: 1, company: &[], ..STREAMS },
    Job { name: "proxy-streams", load: Load::Streams(256), requests: 1024, company: &[Tool::Recorded], ..STREAMS },
    // At 100 a second, the tokens of half the streams would fall on the same instant.
    Job { name: "proxy-rate", load: Load::RatePerS(97), requests: 1000, company: &[Tool::Recorded], ..STREAMS },
];

impl Job {
    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        JOBS.iter().find(|job| job.name == name)
    }

    pub(crate) fn is_for(&self, tool: Tool) -> bool {
        tool == Tool::Loadcell || self.company.contains(&tool)
    }

    /// Peers need a tokenizer, so beside them loadcell gets it too.
    pub(crate) fn has_tokenizer(&self) -> bool {
        self.company.contains(&Tool::VllmBench)
    }

    pub(crate) fn prompt_tokens(&self) -> u32 {
        match self.work {
            Work::LongPrompts => 100_000,
            Work::Embeddings => 16,
            _ => PROMPT_TOKENS,
        }
    }

    pub(crate) fn path(&self) -> &'static str {
        match self.work {
            Work::Responses => "/v1/responses",
            Work::Messages => "/v1/messages",
            Work::Embeddings => "/v1/embeddings",
            _ => "/v1/chat/completions",
        }
    }

    /// Whether the server stamps its first token as exactly as the client does.
    pub(crate) fn has_true_ttft(&self) -> bool {
        !matches!(self.work, Work::Http2 | Work::Embeddings)
    }

    pub(crate) fn server(&self) -> Settings {
        Settings {
            ttft: Duration::from_millis(self.ttft_ms),
            gap: Duration::from_millis(self.gap_ms),
            is_varied: self.work == Work::Varied,
            has_tls: self.work == Work::Tls,
            is_http2: self.work == Work::Http2,
        }
    }
}

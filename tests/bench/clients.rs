//! How each client is asked for a job, and where it reports its figures.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::jobs::{Job, Load, TURNS, Work};
use crate::processes::CERTIFICATE_FILE;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tool {
    Loadcell,
    Floor,
    /// Another build of loadcell, such as the last release.
    Earlier,
    /// This build, with 16 classes on 4 targets.
    Mixed,
    /// This build, through its own `loadcell record`.
    Recorded,
    VllmBench,
    Guidellm,
    Aiperf,
}

impl Tool {
    pub(crate) const PEERS: [Self; 4] =
        [Self::Earlier, Self::VllmBench, Self::Guidellm, Self::Aiperf];

    pub(crate) fn name(self) -> &'static str {
        [
            "loadcell",
            "floor",
            "earlier",
            "mixed",
            "recorded",
            "vllm-bench",
            "guidellm",
            "aiperf",
        ][self as usize]
    }
}

pub(crate) struct Client {
    pub(crate) tool: Tool,
    pub(crate) program: PathBuf,
    pub(crate) tokenizer: Option<PathBuf>,
}

/// What a client says of its own run.
pub(crate) struct Claim {
    /// With the time to connect, which is how the peers give it.
    pub(crate) ttft: Option<Ttft>,
    /// From the request's first byte on an open connection. Only loadcell gives it.
    pub(crate) connected_ttft: Option<Ttft>,
    pub(crate) connected_median_ttft_ms: Option<f64>,
    pub(crate) succeeded: f64,
}

pub(crate) struct Ttft {
    pub(crate) mean_ms: f64,
    pub(crate) p99_ms: f64,
}

impl Client {
    /// The arguments for a job, with each tool's defaults otherwise. It runs in an empty folder.
    pub(crate) fn arguments(&self, job: &Job, url: &str, body_bytes: usize) -> Vec<String> {
        let Job {
            requests,
            output_tokens,
            ..
        } = job;
        let prompt_tokens = job.prompt_tokens();
        let load = |streams: &str, rate: &str| match job.load {
            Load::Streams(count) => format!("{streams}{count}"),
            Load::RatePerS(count) => format!("{rate}{count}"),
        };
        let words = match self.tool {
            Tool::Floor => {
                let address = url.rsplit('/').next().unwrap_or(url);
                format!("floor {} {address} {body_bytes}", job.name)
            }
            Tool::Loadcell | Tool::Earlier | Tool::Mixed | Tool::Recorded => format!(
                "run {} {} {} --model ruler --no-probe --prompt-tokens {prompt_tokens} \
                 --max-requests {requests} --cap-concurrency 100000 --out . {}",
                load("concurrent --streams ", "constant --rate "),
                self.targets(url),
                own_flags(job),
                if job.has_tokenizer() && self.tokenizer.is_some() {
                    "--tokenizer TOKENIZER"
                } else {
                    ""
                }
            ),
            Tool::VllmBench => format!(
                "bench serve {} --base-url {url} --endpoint {} --model ruler --tokenizer TOKENIZER {} \
                 --random-input-len {prompt_tokens} --random-output-len {output_tokens} --disable-tqdm \
                 --save-result --result-filename report.json",
                vllm_flags(job),
                job.path(),
                load("--max-concurrency ", "--burstiness inf --request-rate ")
            ),
            Tool::Guidellm => format!(
                "run --backend kind=openai_http,target={url},model=ruler --profile {} --disable-console \
                 --constraint kind=max_requests,count={requests} --tokenizer kind=hf_auto,model=TOKENIZER \
                 --data kind=synthetic_text,prompt_tokens={prompt_tokens},output_tokens={output_tokens} \
                 --output kind=json,path=report.json --metrics kind=generative,sample_size=0",
                load("kind=concurrent,streams=", "kind=constant,rate=")
            ),
            Tool::Aiperf => format!(
                "profile --url {url} --model ruler --endpoint-type chat --streaming --tokenizer TOKENIZER {} \
                 --request-count {requests} --isl {prompt_tokens} --osl {output_tokens} --ui-type none \
                 --no-gpu-telemetry --no-server-metrics --artifact-dir .",
                load(
                    "--concurrency ",
                    "--arrival-pattern constant --request-rate "
                )
            ),
        };
        let tokenizer = self.tokenizer.clone().unwrap_or_default();
        words
            .split_whitespace()
            .map(|word| word.replace("TOKENIZER", &tokenizer.to_string_lossy()))
            .collect()
    }

    /// The four targets are one server under four names, so that only the client's work differs.
    fn targets(&self, url: &str) -> String {
        if url.contains(',') {
            return format!("--targets {url}");
        }
        if self.tool != Tool::Mixed {
            return format!("--target {url}");
        }
        let urls = [1, 2, 3, 4].map(|replica| url.replace("//", &format!("//replica-{replica}@")));
        format!("--tenants 16 --targets {}", urls.join(","))
    }

    /// The floor times nothing, and so claims nothing.
    pub(crate) fn claim(&self, folder: &Path) -> Result<Option<Claim>> {
        let (file, ttft, [mean, p99], succeeded) = match self.tool {
            Tool::Floor => return Ok(None),
            Tool::Loadcell | Tool::Earlier | Tool::Mixed | Tool::Recorded => (
                "report.json",
                "/stages/0/metrics/ttft_from_plan_ms",
                ["/mean", "/p99"],
                "/stages/0/requests/succeeded",
            ),
            Tool::VllmBench => (
                "report.json",
                "",
                ["/mean_ttft_ms", "/p99_ttft_ms"],
                "/completed",
            ),
            Tool::Guidellm => (
                "report.json",
                "/benchmarks/0/metrics/time_to_first_token_ms/successful",
                ["/mean", "/percentiles/p99"],
                "/benchmarks/0/metrics/request_totals/successful",
            ),
            Tool::Aiperf => (
                "profile_export_aiperf.json",
                "/time_to_first_token",
                ["/avg", "/p99"],
                "/request_count/avg",
            ),
        };
        let report: Value =
            serde_json::from_slice(&std::fs::read(folder.join(file)).context(file)?)?;
        let number = |pointer: &str| {
            report
                .pointer(pointer)
                .and_then(Value::as_f64)
                .with_context(|| format!("{file} has no {pointer}"))
        };
        let ttft_at = |pointer: &str| {
            anyhow::Ok(Ttft {
                mean_ms: number(&format!("{pointer}{mean}"))?,
                p99_ms: number(&format!("{pointer}{p99}"))?,
            })
        };
        Ok(Some(Claim {
            ttft: ttft_at(ttft).ok(),
            connected_ttft: ttft_at("/stages/0/metrics/ttft_ms").ok(),
            connected_median_ttft_ms: number("/stages/0/metrics/ttft_ms/p50").ok(),
            succeeded: number(succeeded)?,
        }))
    }
}

fn own_flags(job: &Job) -> String {
    let flags = match job.work {
        Work::Chat | Work::Varied | Work::LongPrompts | Work::TwoAddresses => String::new(),
        Work::Tls => format!("--ca-file {CERTIFICATE_FILE}"),
        Work::Http2 => "--http2".into(),
        Work::Responses => "--api responses".into(),
        Work::Messages => "--api messages".into(),
        Work::Embeddings => return "--api embeddings --batch-size 64".into(),
        Work::Images => "--images 1 --image-size 512x512".into(),
        Work::Sessions => format!("--turns {TURNS}"),
        Work::Checked => "--check matches:pattern=word".into(),
    };
    format!("{flags} --output-tokens {}", job.output_tokens)
}

fn vllm_flags(job: &Job) -> String {
    let flags = match job.work {
        Work::Tls => "openai-chat --insecure",
        Work::Responses => "openai-responses",
        Work::Embeddings => "openai-embeddings --random-batch-size 64",
        Work::Images => {
            "openai-chat --dataset-name random-mm --random-mm-bucket-config {(512,512,1):1.0}"
        }
        Work::Sessions => &format!("openai-chat --multi-turn --multi-turn-num-turns {TURNS}"),
        _ => "openai-chat",
    };
    let prompts = match job.work {
        Work::Sessions => job.requests / TURNS,
        Work::Embeddings => job.requests * 64,
        _ => job.requests,
    };
    format!("--backend {flags} --num-prompts {prompts}")
}

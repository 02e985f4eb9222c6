//! Samples with known times in, exact figures out. No clock is involved.

mod disturbances;
mod parts;
mod replies;
mod unfinished;

use loadcell_wire::{Fault, FaultKind, Reply, Usage};

use super::*;
use crate::clock::NS_PER_MS as MS;
use crate::request::{Asked, Order, Phase};
use crate::scheduler::{Ending, Event, Notice};

/// A success sent on time at `sent_ms`, whose chunks come so long after, a token in each.
fn sample(sent_ms: u64, chunks_ms: &[u64]) -> Sample {
    let output_ns: Vec<_> = chunks_ms.iter().map(|ms| (sent_ms + ms) * MS).collect();
    let usage = Usage {
        prompt_tokens: Some(1000),
        output_tokens: Some(output_ns.len() as u64),
        ..Usage::default()
    };
    Sample {
        order: Order {
            planned_ns: sent_ms * MS,
            released_ns: sent_ms * MS,
            ..Order::plain(0)
        },
        asked: Asked {
            prompt: 1000,
            output: output_ns.len() as u32,
            ..Asked::default()
        },
        connecting_ns: 0,
        sent_ns: Some(sent_ms * MS),
        ended_ns: output_ns.last().copied().unwrap_or(sent_ms * MS),
        reconnected: false,
        reply: Reply {
            first_answer_ns: output_ns.first().copied(),
            output_ns,
            usage,
            ..Reply::default()
        },
        outcome: Outcome::Succeeded,
        tokenized_output: None,
        retry_after_ns: None,
        frozen_ns: 0,
        pooled: None,
        reuse: None,
    }
}

fn changed(mut sample: Sample, change: impl FnOnce(&mut Sample)) -> Sample {
    change(&mut sample);
    sample
}

/// An open-loop stage whose window is given, or else lasts until the last sample ends.
fn summarise(
    window_ms: Option<(u64, u64)>,
    client: ClientLoad,
    samples: impl IntoIterator<Item = Sample>,
) -> Summary {
    let window_ns = window_ms.map_or(0..u64::MAX, |(start, end)| start * MS..end * MS);
    let mut ledger = Ledger::new(Expectations {
        window_ns,
        streamed: true,
        ..Expectations::default()
    });
    ledger.expect_arrivals();
    ledger.notice(Notice::SendingStopped {
        ending: Ending::new("test", false),
        at_ns: window_ms.map_or(0, |ms| ms.1 * MS),
    });
    for sample in samples {
        ledger.event(&Event::Sent {
            order: sample.order,
            at_ns: sample.sent_ns.unwrap(),
        });
        ledger.event(&Event::Ended(Box::new(sample)));
    }
    ledger.close();
    ledger.summary(client)
}

fn of(samples: impl IntoIterator<Item = Sample>) -> Summary {
    summarise(None, ClientLoad::default(), samples)
}

fn mean(summary: &Summary, metric: Metric) -> Option<f64> {
    summary
        .metrics
        .get(metric)
        .map(|statistics| statistics.mean)
}

fn codes(summary: &Summary) -> Vec<&str> {
    summary
        .warnings
        .iter()
        .map(|warning| warning.code.as_str())
        .collect()
}

/// A hundred requests at 10 a second, each changed in the same way.
fn steady(change: impl Fn(&mut Sample)) -> Vec<Sample> {
    (0..100)
        .map(|index| changed(sample(index * 100, &[100, 110, 120, 130, 140]), &change))
        .collect()
}

/// Requests that queue for one of `slots`, each then taking `service_ms`.
fn queued(arrivals_ms: impl Iterator<Item = u64>, slots: usize, service_ms: u64) -> Vec<Sample> {
    let mut free_ms = vec![0; slots];
    let serve = |(index, arrival_ms): (usize, u64)| {
        let wait_ms = free_ms[index % slots].max(arrival_ms) - arrival_ms;
        free_ms[index % slots] = arrival_ms + wait_ms + service_ms;
        sample(
            arrival_ms,
            &[wait_ms + service_ms / 2, wait_ms + service_ms],
        )
    };
    arrivals_ms.enumerate().map(serve).collect()
}

#[test]
fn latency_runs_to_the_last_output_and_not_to_the_end_of_the_stream() {
    let summary = of([changed(sample(0, &[200, 250, 300]), |sample| {
        sample.ended_ns = 400 * MS
    })]);
    assert_eq!(
        [Metric::Ttft, Metric::Tpot, Metric::E2e].map(|metric| mean(&summary, metric)),
        [200.0, 50.0, 300.0].map(Some)
    );
}

#[test]
fn one_token_has_no_tpot_and_none_has_no_ttft() {
    let one = of([sample(0, &[200])]);
    assert_eq!(
        (
            mean(&one, Metric::Ttft),
            mean(&one, Metric::Tpot),
            mean(&one, Metric::Itl)
        ),
        (Some(200.0), None, None)
    );
    let none = of([sample(0, &[])]);
    assert_eq!(
        (
            none.requests.succeeded,
            mean(&none, Metric::Ttft),
            mean(&none, Metric::E2e)
        ),
        (1, None, None)
    );
}

#[test]
fn chunks_are_not_tokens() {
    let summary = of([changed(sample(0, &[100, 140, 180]), |sample| {
        sample.reply.usage.output_tokens = Some(9)
    })]);
    let metrics = [
        Metric::OutputTokens,
        Metric::Tpot,
        Metric::Itl,
        Metric::TokensPerChunk,
    ];
    assert_eq!(
        metrics.map(|metric| mean(&summary, metric)),
        [9.0, 10.0, 40.0, 3.0].map(Some)
    );
    assert_eq!(summary.throughput.output_tokens_per_s, Some(50.0));
}

#[test]
fn peak_throughput_is_the_best_second_and_never_below_the_mean() {
    let burst = (0..50).map(|index| sample(3200 + index, &[10, 20]));
    let throughput = of(steady(|_| ()).into_iter().chain(burst)).throughput;
    assert!(
        (145.0..155.0).contains(&throughput.peak_output_tokens_per_s.unwrap()),
        "{throughput:?}"
    );
    let short = of([sample(0, &[100, 200])]).throughput;
    assert_eq!(
        (short.peak_output_tokens_per_s, short.output_tokens_per_s),
        (Some(10.0), Some(10.0))
    );
}

#[test]
fn reasoning_that_was_counted_but_not_streamed_is_left_out_of_tpot() {
    let usage = Usage {
        output_tokens: Some(103),
        reasoning_tokens: Some(100),
        ..Usage::default()
    };
    let summary = of([changed(sample(0, &[900, 950, 1000]), |sample| {
        sample.reply.usage = usage
    })]);
    assert_eq!(
        (
            mean(&summary, Metric::Tpot),
            mean(&summary, Metric::OutputTokens)
        ),
        (Some(50.0), Some(103.0))
    );
}

#[test]
fn counts_come_from_the_server_then_the_tokenizer_then_chunks() {
    let counted = |server, tokenizer| {
        let summary = of([changed(sample(0, &[1, 2]), |sample| {
            sample.reply.usage.output_tokens = server;
            sample.tokenized_output = tokenizer;
        })]);
        (
            mean(&summary, Metric::OutputTokens).unwrap(),
            summary.tokens.output_source.unwrap(),
        )
    };
    assert_eq!(counted(Some(9), Some(7)), (9.0, TokenSource::Server));
    assert_eq!(counted(None, Some(7)), (7.0, TokenSource::Tokenizer));
    assert_eq!(counted(None, None), (2.0, TokenSource::Chunks));
}

#[test]
fn a_failed_request_gives_no_latency_and_no_throughput() {
    let summary = of([changed(sample(0, &[5, 6]), |sample| {
        sample.outcome = Outcome::Failed(Fault::new(FaultKind::Server, "x"))
    })]);
    assert_eq!(
        (mean(&summary, Metric::Ttft), mean(&summary, Metric::Itl)),
        (None, None)
    );
    assert_eq!(
        (
            summary.throughput.requests_per_s,
            summary.throughput.output_tokens_per_s
        ),
        (None, None)
    );
    assert_eq!(
        (
            summary.requests.failed,
            summary.errors[0].fault.message.as_str()
        ),
        (1, "x")
    );
}

#[test]
fn a_request_that_spans_the_window_adds_only_the_tokens_inside() {
    let chunks: Vec<_> = (0..200).map(|index| 50 + index * 100).collect();
    let spanning = changed(sample(5000, &chunks), |sample| {
        (sample.order.phase, sample.outcome, sample.reply.usage) =
            (Phase::Warmup, Outcome::CutOff, Usage::default());
    });
    let summary = summarise(Some((10_000, 20_000)), ClientLoad::default(), [spanning]);
    assert_eq!(
        (summary.duration_s, summary.throughput.output_tokens_per_s),
        (10.0, Some(10.0))
    );
    assert_eq!(
        (
            mean(&summary, Metric::Ttft),
            summary.requests.cut_off,
            summary.requests.failed
        ),
        (None, 1, 0)
    );
}

#[test]
fn waiting_behind_a_cap_shows_from_the_plan_and_is_flagged() {
    let capped = (0..8).map(|index| {
        changed(sample(index * 500, &[250, 500]), |sample| {
            sample.order.planned_ns = index * 100 * MS
        })
    });
    let summary = of(capped);
    let metrics = [Metric::E2e, Metric::E2eFromPlan, Metric::SendLag];
    assert_eq!(
        metrics.map(|metric| mean(&summary, metric)),
        [500.0, 1900.0, 1400.0].map(Some)
    );
    assert_eq!(summary.throughput.sent_per_s, Some(2.0));
    assert!(
        codes(&summary).contains(&"rate-not-reached") && !codes(&summary).contains(&"client-late")
    );
}

#[test]
fn the_steady_rate_is_not_understated_by_the_time_to_fill() {
    for window_ms in [5000, 7900, 30_000] {
        let summary = summarise(
            Some((0, window_ms)),
            ClientLoad::default(),
            queued((0..100).map(|_| 0), 4, 2000),
        );
        assert!(
            (summary.throughput.steady_requests_per_s.unwrap() - 2.0).abs() < 1e-6,
            "{window_ms} ms"
        );
    }
}

#[test]
fn a_stage_of_less_than_two_waves_is_too_short() {
    let summary = summarise(
        Some((0, 30_000)),
        ClientLoad::default(),
        queued((0..8).map(|_| 0), 4, 20_000),
    );
    assert!(codes(&summary).contains(&"too-short"));
}

#[test]
fn a_last_wave_that_is_not_full_does_not_lower_the_steady_rate() {
    assert!(
        (of(queued((0..20).map(|_| 0), 8, 200))
            .throughput
            .steady_requests_per_s
            .unwrap()
            - 40.0)
            .abs()
            < 1e-6
    );
}

#[test]
fn an_open_loop_that_spends_its_window_filling_is_too_short_unless_warmed_up() {
    let warnings = |warmup_ms| {
        let in_phase = |index: u64| {
            changed(sample(index * 50, &[1000, 2100]), |sample| {
                sample.order.phase = if index * 50 < warmup_ms {
                    Phase::Warmup
                } else {
                    Phase::Measured
                };
            })
        };
        summarise(
            Some((warmup_ms, 5000)),
            ClientLoad::default(),
            (0..100).map(in_phase),
        )
        .warnings
    };
    assert_eq!(
        (warnings(0)[0].code.as_str(), warnings(2500).len()),
        ("too-short", 0)
    );
}

#[test]
fn even_one_request_that_hangs_is_flagged() {
    let hung = changed(sample(0, &[]), |sample| {
        sample.outcome = Outcome::CutOff;
        sample.ended_ns = 10_000 * MS;
    });
    assert_eq!(
        codes(&of(steady(|_| ()).into_iter().chain([hung]))),
        ["too-short"]
    );
}

#[test]
fn only_a_growing_backlog_is_overload() {
    let is_overloaded = |gap_ms: u64| {
        let samples = queued((0..30_000 / gap_ms).map(|index| index * gap_ms), 4, 2000);
        codes(&summarise(
            Some((0, 30_000)),
            ClientLoad::default(),
            samples,
        ))
        .contains(&"overloaded")
    };
    assert_eq!(
        [1000, 520, 500, 420, 333, 50].map(is_overloaded),
        [false, false, false, true, true, true]
    );
}

#[test]
fn random_arrivals_well_within_capacity_are_not_overload() {
    use rand::{RngExt, SeedableRng};
    for seed in 0..200 {
        let mut random = rand_pcg::Pcg64::seed_from_u64(seed);
        let mut arrivals: Vec<u64> = (0..300).map(|_| random.random_range(0..30_000)).collect();
        arrivals.sort_unstable();
        let summary = summarise(
            Some((0, 30_000)),
            ClientLoad::default(),
            queued(arrivals.into_iter(), 16, 1000),
        );
        assert_eq!(codes(&summary), [""; 0], "seed {seed}");
    }
}

#[test]
fn each_defect_gives_its_own_warning_and_no_other() {
    type Defect = fn(&mut Sample);
    let cases: [(&[&str], Defect); _] = [
        (&[], |_| ()),
        (&["cache-hits"], |sample| {
            sample.reply.usage.cached_tokens = Some(900)
        }),
        (&[], |sample| {
            sample.asked.prompt = 32;
            sample.reply.usage = Usage {
                prompt_tokens: Some(62),
                cached_tokens: Some(24),
                ..sample.reply.usage
            };
        }),
        (&["prompt-truncated"], |sample| sample.asked.prompt = 7900),
        (&[], |sample| sample.asked.prompt = 900),
        (&["output-length-differs"], |sample| {
            sample.asked.output = 128
        }),
        (&["buffered-stream"], |sample| {
            sample.reply.output_ns.fill(sample.ended_ns)
        }),
        (&["buffered-stream"], |sample| {
            sample.reply.unstreamed = true
        }),
        (&["buffered-stream"], |sample| {
            let start_ns = sample.ended_ns;
            sample.reply.output_ns = (0..100).map(|index| start_ns + index * MS / 16).collect();
        }),
        (&["errors"], |sample| sample.reply.unparsable_events = 1),
        (&["client-late"], |sample| {
            sample.sent_ns = Some(sample.order.planned_ns + 40 * MS)
        }),
        (&[], |sample| {
            (sample.sent_ns, sample.connecting_ns) =
                (Some(sample.order.planned_ns + 40 * MS), 39 * MS)
        }),
    ];
    for (index, (expected, change)) in cases.into_iter().enumerate() {
        assert_eq!(codes(&of(steady(change))), expected, "case {index}");
    }
    assert_eq!(
        codes(&of(steady(|_| ()).into_iter().take(19))),
        ["too-few-samples"]
    );
    let strained = |client| summarise(None, client, steady(|_| ()));
    assert_eq!(
        codes(&strained(ClientLoad {
            busiest_worker_share: 0.95,
            ..ClientLoad::default()
        })),
        ["client-saturated"]
    );
    assert_eq!(
        codes(&strained(ClientLoad {
            stalled_s: 1.0,
            ..ClientLoad::default()
        })),
        ["client-late"]
    );
}

#[test]
fn the_cached_share_is_unknown_unless_the_server_tells() {
    assert_eq!(of(steady(|_| ())).tokens.cached_share, None);
    assert_eq!(
        of(steady(|sample| sample.reply.usage.cached_tokens = Some(900)))
            .tokens
            .cached_share,
        Some(0.9)
    );
}

#[test]
fn a_plugin_can_ask_about_the_last_seconds() {
    let mut ledger = Ledger::new(Expectations {
        window_ns: 0..u64::MAX,
        ..Expectations::default()
    });
    for sample in [sample(0, &[100]), sample(5000, &[300])] {
        ledger.event(&Event::Sent {
            order: sample.order,
            at_ns: sample.order.planned_ns,
        });
        ledger.event(&Event::Ended(Box::new(sample)));
    }
    let e2e =
        |last_ms: Option<u64>| ledger.figure("e2e_ms", "p50", 6000 * MS, last_ms.map(|ms| ms * MS));
    assert_eq!(
        [None, Some(2000), Some(10)].map(e2e),
        [Ok(Some(200.0)), Ok(Some(300.0)), Ok(None)]
    );
    assert!(ledger.figure("e2e_ms", "p101", 0, None).is_err());
}

/// A stage with these objectives, whose requests were sent in this order and end in the reverse one.
fn judged(objectives: &[&str], is_open_loop: bool, samples: Vec<Sample>) -> Summary {
    let mut expected = Expectations {
        window_ns: 0..1000 * MS,
        ..Expectations::default()
    };
    for text in objectives {
        expected.objectives.add(text).unwrap();
    }
    let mut ledger = Ledger::new(expected);
    ledger.open_loop = is_open_loop;
    let samples: Vec<_> = samples
        .into_iter()
        .zip(0..)
        .map(|(sample, id)| changed(sample, |sample| sample.order.id = id))
        .collect();
    for sample in &samples {
        ledger.event(&Event::Sent {
            order: sample.order,
            at_ns: sample.sent_ns.unwrap(),
        });
    }
    for sample in samples.into_iter().rev() {
        ledger.event(&Event::Ended(Box::new(sample)));
    }
    ledger.notice(Notice::SendingStopped {
        ending: Ending::new("test", false),
        at_ns: 1000 * MS,
    });
    ledger.close();
    ledger.summary(ClientLoad::default())
}

fn counts(summary: Summary) -> [u64; 3] {
    summary
        .attainment
        .map(|attainment| [attainment.met, attainment.judged, attainment.left_out])
        .unwrap()
}

fn cut_off(sent_ms: u64, chunks_ms: &[u64], after_ms: u64) -> Sample {
    changed(sample(sent_ms, chunks_ms), |sample| {
        (sample.outcome, sample.ended_ns, sample.asked.output) =
            (Outcome::CutOff, (sent_ms + after_ms) * MS, 11)
    })
}

#[test]
fn a_request_must_meet_every_objective_and_a_failure_is_a_miss() {
    let mut samples = vec![sample(0, &[100, 120]); 95];
    samples.extend([
        sample(0, &[101, 110]),
        sample(0, &[101, 130]),
        sample(0, &[50, 71]),
        sample(0, &[50, 90]),
    ]);
    samples.push(changed(sample(0, &[1, 2]), |sample| {
        sample.outcome = Outcome::Failed(Fault::new(FaultKind::Server, "x"))
    }));
    let summary = judged(&["ttft=100ms", "tpot=20ms"], false, samples);
    let attainment = summary.attainment.unwrap();
    assert_eq!(
        (attainment.share, summary.throughput.goodput_per_s),
        (Some(0.95), Some(95.0))
    );
    assert_eq!(
        serde_json::json!(attainment.missed_by),
        serde_json::json!({ "ttft_ms": 2, "tpot_ms": 3, "failed": 1 })
    );
    let [low, high] = attainment.ci95.unwrap();
    assert!((low - 0.888_250).abs() < 1e-6 && (high - 0.978_456).abs() < 1e-6);
}

#[test]
fn in_an_open_loop_the_wait_before_sending_counts() {
    let late = || {
        vec![changed(sample(500, &[50, 60]), |sample| {
            sample.order.planned_ns = 0
        })]
    };
    assert_eq!(
        [true, false].map(|is_open| counts(judged(&["ttfa=100ms"], is_open, late()))),
        [[0, 1, 0], [1, 1, 0]]
    );
}

#[test]
fn requests_sent_after_an_undecided_one_are_left_out_with_it() {
    let stage = |cut: Sample| vec![sample(0, &[10, 100]), cut, sample(900, &[10, 20])];
    assert_eq!(
        counts(judged(
            &["e2e=200ms"],
            false,
            stage(cut_off(850, &[10], 150))
        )),
        [1, 1, 2]
    );
    // These three were cut off when their verdicts were already sure.
    assert_eq!(
        counts(judged(
            &["e2e=120ms"],
            false,
            stage(cut_off(850, &[10], 150))
        )),
        [2, 3, 0]
    );
    assert_eq!(
        counts(judged(
            &["ttft=50ms"],
            false,
            stage(cut_off(850, &[10], 150))
        )),
        [3, 3, 0]
    );
    assert_eq!(
        counts(judged(
            &["tpot=13ms"],
            false,
            stage(cut_off(850, &[10], 150))
        )),
        [1, 3, 0]
    );
    // One that hangs is a miss, and holds up no other.
    assert_eq!(
        counts(judged(&["tpot=1s"], false, stage(cut_off(100, &[], 900)))),
        [2, 3, 0]
    );
}

#[test]
fn a_reply_with_no_figure_for_an_objective_never_passes_it() {
    let in_one_chunk = changed(sample(0, &[10]), |sample| {
        sample.reply.usage.output_tokens = Some(50)
    });
    let summary = judged(&["ttft=1s", "tpot=1ms"], false, vec![in_one_chunk]);
    assert_eq!(
        (summary.throughput.goodput_per_s, counts(summary)),
        (None, [0, 0, 1])
    );
    assert_eq!(
        counts(judged(
            &["ttft=1s", "tpot=1ms"],
            false,
            vec![sample(0, &[10])]
        )),
        [1, 1, 0]
    );
    assert_eq!(
        counts(judged(&["tpot=1ms"], false, vec![sample(0, &[10])])),
        [0, 0, 1]
    );
}

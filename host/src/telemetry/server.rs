//! The target's own metrics, under common names.

use std::sync::Arc;

use super::snapshot::Identity;
use super::{Snapshot, Source, identity, prometheus};
use crate::backend::{Page, Target};
use crate::metrics::{Reading, Sensor};

/// TensorRT-LLM has JSON at the first.
const PATHS: [&str; 2] = ["/metrics", "/prometheus/metrics"];
const NOT_FOUND: &str = "the server has no Prometheus metrics that loadcell knows; see --metrics-url";

/// Of one server's names for a sensor, the newest comes first.
#[rustfmt::skip]
const NAMES: [(Sensor, &[&str]); 6] = [
    (Sensor::QueueDepth, &["vllm_num_requests_waiting", "sglang_num_queue_reqs", "tgi_queue_size", "trtllm_num_requests_waiting", "llamacpp_requests_deferred"]),
    (Sensor::RunningRequests, &["vllm_num_requests_running", "sglang_num_running_reqs", "tgi_batch_current_size", "trtllm_num_requests_running", "llamacpp_requests_processing"]),
    (Sensor::KvCache, &["vllm_kv_cache_usage_perc", "vllm_gpu_cache_usage_perc", "sglang_token_usage", "trtllm_kv_cache_utilization", "llamacpp_kv_cache_usage_ratio"]),
    (Sensor::PrefixHitShare, &["vllm_gpu_prefix_cache_hit_rate", "sglang_cache_hit_rate", "trtllm_kv_cache_hit_rate"]),
    (Sensor::PrefixHits, &["vllm_prefix_cache_hits_total", "vllm_gpu_prefix_cache_hits_total"]),
    (Sensor::PrefixQueries, &["vllm_prefix_cache_queries_total", "vllm_gpu_prefix_cache_queries_total"]),
];

const KINDS: [(&str, &str); 5] =
    [("vllm", "vLLM"), ("sglang", "SGLang"), ("tgi", "TGI"), ("trtllm", "TensorRT-LLM"), ("llamacpp", "llama.cpp")];

pub struct Server {
    target: Arc<Target>,
    identity: Option<Identity>,
    page: Option<Page>,
    /// Some servers show no metrics until they have had a request, so the first stages look again.
    searches_left: u32,
    kind: Option<&'static str>,
    /// The prefix cache's hits and queries at the last reading.
    counted: Option<(f64, f64)>,
}

impl Server {
    pub fn new(target: Arc<Target>, page: Option<Page>) -> Self {
        Self { target, identity: None, page, searches_left: 4, kind: None, counted: None }
    }

    fn search(&mut self) {
        self.searches_left -= 1;
        let has_metrics = |page: &Page| page.text().is_ok_and(|text| !known_readings(&text).is_empty());
        self.page = PATHS.into_iter().map(|path| self.target.page(path)).find(has_metrics);
    }

    /// The share of hits since the last reading, for a server that only counts them.
    fn hit_share(&mut self, readings: &[Reading]) -> Option<Reading> {
        let count = |sensor| readings.iter().find(|reading| reading.sensor == sensor)?.value.clone().ok();
        let (hits, queries) = count(Sensor::PrefixHits).zip(count(Sensor::PrefixQueries))?;
        let (hits, queries) =
            self.counted.replace((hits, queries)).map(|before| (hits - before.0, queries - before.1))?;
        (queries > 0.0 && hits >= 0.0).then(|| Reading::new("", Sensor::PrefixHitShare, Ok((hits / queries).min(1.0))))
    }
}

impl Source for Server {
    fn read(&mut self, is_at_edge: bool) -> Vec<Reading> {
        if is_at_edge && self.page.is_none() && self.searches_left > 0 {
            self.search();
        }
        let page = self.page.as_ref().ok_or(NOT_FOUND.to_owned());
        let page = page.and_then(|page| page.text().map_err(|fault| format!("the scrape failed: {fault}")));
        let mut readings = page.as_deref().map(known_readings).unwrap_or_default();
        let kind_of =
            |line: prometheus::Line| KINDS.iter().find(|kind| line.name.split([':', '_']).next() == Some(kind.0));
        self.kind = self.kind.or_else(|| prometheus::lines(page.as_ref().ok()?).find_map(kind_of).map(|kind| kind.1));
        let share = self.hit_share(&readings);
        readings.extend(share);

        let has = |sensor| readings.iter().any(|reading| reading.sensor == sensor);
        let unread: Vec<_> = Sensor::of_server()
            .filter(|&sensor| !(has(sensor) || (sensor == Sensor::PrefixHitShare && has(Sensor::PrefixHits))))
            .collect();
        let reason = page.err().unwrap_or_else(|| "the server has no such metric".into());
        readings.extend(unread.into_iter().map(|sensor| Reading::new("", sensor, Err(reason.clone()))));
        if is_at_edge {
            identity::refresh(&self.target, self.kind, &mut self.identity);
        }
        readings
    }

    fn describe(&self, snapshot: &mut Snapshot) {
        snapshot.server.identity = self.identity.clone().unwrap_or_default();
        snapshot.server.metrics_url = self.page.as_ref().map(|page| page.shown_url.clone());
    }
}

/// A server with several engines has a line for each.
fn known_readings(page: &str) -> Vec<Reading> {
    let is_known = |line: &prometheus::Line| NAMES.iter().any(|(_, names)| names.iter().any(|name| line.is(name)));
    let known: Vec<_> = prometheus::lines(page).filter(is_known).collect();
    let reading = |(sensor, names): (Sensor, &[&str])| {
        let values_of = |name: &&str| {
            let value = |line: &prometheus::Line| line.value().ok_or_else(|| format!("{name} is not a number"));
            known.iter().filter(|line| line.is(name)).map(value).collect::<Vec<_>>()
        };
        let values = names.iter().map(values_of).find(|values| !values.is_empty())?;
        Some(Reading::new("", sensor, sensor.combine(values.iter())))
    };
    NAMES.into_iter().filter_map(reading).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sum_with_an_engine_that_gives_no_number_is_absent() {
        let page = "vllm:num_requests_waiting{engine=\"0\"} 3\nvllm:num_requests_waiting{engine=\"1\"} NaN";
        assert_eq!(known_readings(page)[0].value, Err("vllm_num_requests_waiting is not a number".into()));
    }

    #[test]
    fn every_server_s_names_map_to_the_common_ones() {
        let read = |page| {
            known_readings(page)
                .into_iter()
                .map(|reading| format!("{} {}", reading.sensor.name(), reading.value.unwrap()))
        };
        let two_engines = "vllm:num_requests_waiting{engine=\"0\"} 1\nvllm:num_requests_waiting{engine=\"1\"} 2\n\
                           vllm:gpu_cache_usage_perc 0.9\nvllm:kv_cache_usage_perc{engine=\"0\"} 0.2\nvllm:kv_cache_usage_perc{engine=\"1\"} 0.8";
        for (page, expected) in [
            (two_engines, "queue_depth 3, kv_cache_share 0.5"),
            ("vllm:num_requests_running 4\nvllm:gpu_cache_usage_perc 0.9", "running_requests 4, kv_cache_share 0.9"),
            (
                "sglang:num_queue_reqs 3\nsglang_token_usage 0.5\nsglang:cache_hit_rate 0.25",
                "queue_depth 3, kv_cache_share 0.5, prefix_hit_share 0.25",
            ),
            ("tgi_queue_size 3\ntgi_batch_current_size 4", "queue_depth 3, running_requests 4"),
            (
                "trtllm_num_requests_running 4\ntrtllm_kv_cache_utilization 0.5",
                "running_requests 4, kv_cache_share 0.5",
            ),
            ("llamacpp:requests_deferred 3\nllamacpp:requests_processing 4", "queue_depth 3, running_requests 4"),
            ("[{\"numActiveRequests\": 4}]", ""),
        ] {
            assert_eq!(read(page).collect::<Vec<_>>().join(", "), expected);
        }
    }
}

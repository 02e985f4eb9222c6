//! The whole run on one time axis, its stages end to end.

use maud::{Markup, html};

use super::axis::{Mark, Scale, round_step, short_number};
use super::chart::{Chart, Point, Series};
use crate::folder::{SavedReading, SavedRequest, SavedStatus};
use loadcell_core::metrics::Metric;
use loadcell_core::report::StageRecord;

const MIN_BUCKETS: usize = 20;
const MAX_BUCKETS: usize = 200;
/// Fewer requests than this in a bucket would show only noise.
const REQUESTS_PER_BUCKET: f64 = 8.0;
const MAX_MARKED_STAGES: usize = 24;
/// No stage takes this long, so a higher figure is damage.
const MAX_STAGE_S: f64 = 1e9;

/// The values of one figure that fell in a bucket.
#[derive(Clone, Copy, Default)]
struct Values {
    count: f64,
    sum: f64,
    max: f64,
}

impl Values {
    fn add(&mut self, value: Option<f64>) {
        if let Some(value) = value {
            self.count += 1.0;
            self.sum += value;
            self.max = self.max.max(value);
        }
    }

    fn mean(self) -> Option<f64> {
        (self.count > 0.0).then(|| self.sum / self.count)
    }

    fn max(self) -> Option<f64> {
        (self.count > 0.0).then_some(self.max)
    }
}

#[derive(Clone, Copy, Default)]
struct Bucket {
    sent: f64,
    failed: f64,
    /// The time that all requests together spent in flight.
    in_flight_s: f64,
    ttft_ms: Values,
    e2e_ms: Values,
    gpu_util_percent: Values,
    queue_depth: Values,
    cpu_percent: Values,
}

pub struct Timeline {
    /// Each stage's start, and the end of the last.
    edges_s: Vec<f64>,
    buckets: Vec<Bucket>,
    bucket_s: f64,
}

impl Timeline {
    pub fn new(stages: &[StageRecord]) -> Self {
        let mut edges_s = vec![0.0];
        let mut end_s = 0.0;
        let mut sent = 0.0;
        for StageRecord { summary, .. } in stages {
            let length_s = summary.elapsed_s.max(summary.duration_s).max(0.0);
            end_s += length_s.min(MAX_STAGE_S);
            edges_s.push(end_s);
            sent += summary.requests.sent as f64;
        }
        let count = ((sent / REQUESTS_PER_BUCKET) as usize).clamp(MIN_BUCKETS, MAX_BUCKETS);
        Self {
            edges_s,
            buckets: vec![Bucket::default(); count],
            bucket_s: end_s.max(1e-3) / count as f64,
        }
    }

    /// A stage's time as a number of buckets from the run's start, unless the report lacks the stage.
    fn position(&self, stage: usize, time_s: f64) -> Option<f64> {
        let start_s = self.edges_s.get(stage)?;
        let end_s = self.edges_s.get(stage.checked_add(1)?)?;
        let run_time_s = (start_s + time_s.max(0.0)).min(*end_s);
        Some((run_time_s / self.bucket_s).min(self.buckets.len() as f64 - 1e-6))
    }

    pub fn add(&mut self, request: &SavedRequest) {
        let sent_s = request.sent_s.get().unwrap_or(request.planned_s);
        let Some(from) = self.position(request.stage, sent_s) else {
            return;
        };
        let Some(to) = self.position(request.stage, request.ended_s) else {
            return;
        };
        let first = &mut self.buckets[from as usize];
        first.sent += 1.0;
        first.ttft_ms.add(request.latency_ms(Metric::Ttft));
        first.e2e_ms.add(request.latency_ms(Metric::E2e));
        if request.status == SavedStatus::Failed {
            self.buckets[to as usize].failed += 1.0;
        }
        for index in from as usize..=to as usize {
            let overlap = to.min(index as f64 + 1.0) - from.max(index as f64);
            self.buckets[index].in_flight_s += overlap.max(0.0) * self.bucket_s;
        }
    }

    pub fn add_reading(&mut self, reading: &SavedReading) {
        if let Some(stage) = reading.stage
            && let Some(time_s) = reading.stage_time_s
            && let Some(position) = self.position(stage, time_s)
        {
            let bucket = &mut self.buckets[position as usize];
            bucket.gpu_util_percent.add(reading.values.gpu_util_percent);
            bucket.queue_depth.add(reading.values.queue_depth);
            bucket.cpu_percent.add(reading.values.cpu_percent);
        }
    }

    pub fn render(&self) -> Markup {
        if self.buckets.iter().all(|bucket| bucket.sent == 0.0) {
            return html! {};
        }
        let charts = [
            self.in_flight_chart(),
            self.rate_chart(),
            self.latency_chart(),
            self.sensor_chart("GPU use, %", |bucket| bucket.gpu_util_percent),
            self.sensor_chart("Server queue", |bucket| bucket.queue_depth),
            self.sensor_chart("CPU use where loadcell ran, %", |bucket| bucket.cpu_percent),
        ];
        html! {
            figure {
                @for panel in charts.iter().filter_map(Chart::panel) { (panel) }
            }
        }
    }

    /// As the top chart, it also has the stages' numbers.
    fn in_flight_chart(&self) -> Chart {
        let in_flight = self.series("", |bucket| Some(bucket.in_flight_s / self.bucket_s));
        let mut chart = self.chart("Requests in flight", vec![in_flight]);
        for (mark, number) in chart.x_marks.iter_mut().zip(1u32..) {
            mark.label = number.to_string();
        }
        chart
    }

    fn rate_chart(&self) -> Chart {
        let sent = self.series("sent", |bucket| Some(bucket.sent / self.bucket_s));
        let failed = self.series("failed", |bucket| Some(bucket.failed / self.bucket_s));
        self.chart("Requests a second", vec![sent, failed])
    }

    fn latency_chart(&self) -> Chart {
        let lines = |latencies: fn(&Bucket) -> Values| {
            vec![
                self.series("mean", |bucket| latencies(bucket).mean()),
                self.series("slowest", |bucket| latencies(bucket).max()),
            ]
        };
        if self.buckets.iter().any(|bucket| bucket.ttft_ms.count > 0.0) {
            self.chart(
                "TTFT by the time of sending, ms",
                lines(|bucket| bucket.ttft_ms),
            )
        } else {
            self.chart("End to end, ms", lines(|bucket| bucket.e2e_ms))
        }
    }

    fn sensor_chart(&self, title: &str, readings: fn(&Bucket) -> Values) -> Chart {
        let means = self.series("", |bucket| readings(bucket).mean());
        self.chart(title, vec![means])
    }

    fn series(&self, name: &str, value: impl Fn(&Bucket) -> Option<f64>) -> Series {
        let point = |(index, bucket): (usize, &Bucket)| {
            let middle_s = (index as f64 + 0.5) * self.bucket_s;
            Some(Point::at(middle_s, value(bucket)?))
        };
        let points = self.buckets.iter().enumerate().filter_map(point);
        Series::line(name, points.collect())
    }

    fn chart(&self, title: &str, series: Vec<Series>) -> Chart {
        Chart {
            title: title.into(),
            x_scale: Scale::Given(self.time_ticks()),
            series,
            x_marks: self.stage_starts(),
            is_flat: true,
            ..Chart::default()
        }
    }

    fn time_ticks(&self) -> Vec<Mark> {
        let end_s = self.bucket_s * self.buckets.len() as f64;
        let (unit_s, unit) = [(3600.0, "h"), (60.0, "min")]
            .into_iter()
            .find(|(unit_s, _)| end_s > 4.0 * unit_s)
            .unwrap_or((1.0, "s"));
        let step_s = round_step(end_s / unit_s / 5.0) * unit_s;
        (0..=5)
            .map(|count| f64::from(count) * step_s)
            .filter(|time_s| *time_s < end_s)
            .map(|time_s| Mark::new(time_s, format!("{} {unit}", short_number(time_s / unit_s))))
            .chain([Mark::new(end_s, "")])
            .collect()
    }

    fn stage_starts(&self) -> Vec<Mark> {
        let starts_s = &self.edges_s[..self.edges_s.len() - 1];
        if !(2..=MAX_MARKED_STAGES).contains(&starts_s.len()) {
            return Vec::new();
        }
        starts_s
            .iter()
            .map(|start_s| Mark::new(*start_s, ""))
            .collect()
    }
}

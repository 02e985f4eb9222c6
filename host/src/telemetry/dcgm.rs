//! A remote server's GPUs, from NVIDIA's DCGM exporter on each of its machines.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use super::prometheus::{self, Line};
use super::snapshot::{GpuRecord, Gpus};
use super::{Snapshot, Source};
use crate::backend::Page;
use crate::metrics::{Reading, Sensor};
use crate::text::printable;

const MAX_GPUS: usize = 256;
/// How long the other machines' readings wait for one exporter.
const PATIENCE: Duration = Duration::from_secs(1);

/// Each field's name after `DCGM_FI_DEV_`, and how many of its unit make one of ours.
const FIELDS: [(Sensor, &str, f64); 9] = [
    (Sensor::GpuUtil, "GPU_UTIL", 1.0),
    (Sensor::GpuMemory, "FB_USED", 1.0),
    (Sensor::GpuPower, "POWER_USAGE", 1.0),
    (Sensor::GpuTemperature, "GPU_TEMP", 1.0),
    (Sensor::GpuSmClock, "SM_CLOCK", 1.0),
    (Sensor::GpuMemoryClock, "MEM_CLOCK", 1.0),
    (Sensor::GpuEnergy, "TOTAL_ENERGY_CONSUMPTION", 1000.0),
    (Sensor::GpuThrottle, "CLOCKS_EVENT_REASONS", 1.0),
    (Sensor::GpuThrottle, "CLOCK_THROTTLE_REASONS", 1.0),
];

pub struct Exporters {
    nodes: Vec<Node>,
    chosen: Vec<u32>,
    driver: Option<String>,
    /// What the last reading lacked.
    failure: Option<String>,
}

struct Node {
    page: Arc<Page>,
    scrape: Option<Receiver<Result<String, String>>>,
    /// The GPUs that it has ever shown, so that one which goes missing is missed.
    known: BTreeMap<u32, GpuRecord>,
}

impl Node {
    /// False if the last scrape is still under way.
    fn start_scrape(&mut self) -> bool {
        if self.scrape.is_some() {
            return false;
        }
        let ((answer, answered), page) = (channel(), self.page.clone());
        let scrape = move || answer.send(page.text().map_err(|fault| fault.to_string()));
        // A thread that cannot start drops its sender, which reads as a failed scrape.
        drop(std::thread::Builder::new().name("scrape-dcgm".into()).spawn(scrape));
        self.scrape = Some(answered);
        true
    }

    fn text_by(&mut self, deadline: Instant) -> Result<String, String> {
        let patience = deadline.saturating_duration_since(Instant::now());
        let answer =
            self.scrape.as_ref().map_or(Err(RecvTimeoutError::Disconnected), |scrape| scrape.recv_timeout(patience));
        self.scrape.take_if(|_| answer != Err(RecvTimeoutError::Timeout));
        let text = answer.unwrap_or_else(|_| Err("no answer in time".into()));
        text.map_err(|fault| format!("the scrape of {} failed: {fault}", self.page.shown_url))
    }
}

impl Exporters {
    pub fn new(pages: Vec<Page>, chosen: &[u32]) -> Self {
        let node = |page| Node { page: Arc::new(page), scrape: None, known: BTreeMap::new() };
        Self { nodes: pages.into_iter().map(node).collect(), chosen: chosen.into(), driver: None, failure: None }
    }
}

impl Source for Exporters {
    fn read(&mut self, _: bool) -> Vec<Reading> {
        let (mut readings, is_alone, began) = (Vec::new(), self.nodes.len() == 1, Instant::now());
        let deadlines: Vec<_> =
            self.nodes.iter_mut().map(|node| if node.start_scrape() { began + PATIENCE } else { began }).collect();
        self.failure = None;
        for (place, (node, deadline)) in self.nodes.iter_mut().zip(deadlines).enumerate() {
            let text = node.text_by(deadline);
            let (page, known) = (&node.page, &mut node.known);
            let id_of = |index: u32| if is_alone { format!("gpu{index}") } else { format!("node{place}/gpu{index}") };
            let gpus = by_gpu(text.as_deref().unwrap_or_default(), &self.chosen);
            for (&index, lines) in &gpus {
                let id = id_of(index);
                let label = |name| lines.iter().find_map(|line| line.label(name)).map(|label| printable(label, 100));
                let memory = field(lines, "FB_USED").zip(field(lines, "FB_FREE"));
                let memory_mib =
                    memory.map(|(used, free)| (used + free + field(lines, "FB_RESERVED").unwrap_or(0.0)) as u64);
                self.driver = self.driver.take().or_else(|| label("DCGM_FI_DRIVER_VERSION"));
                if known.len() < MAX_GPUS {
                    known.entry(index).or_insert_with(|| GpuRecord { id, name: label("modelName"), memory_mib });
                }
            }
            let reason = text.as_ref().err().cloned().unwrap_or_else(|| format!("{} does not give it", page.shown_url));
            if known.is_empty() {
                readings.extend(Sensor::of_gpus().map(|sensor| {
                    Reading::new(
                        &if is_alone { String::new() } else { format!("node{place}") },
                        sensor,
                        Err(reason.clone()),
                    )
                }));
                self.failure = Some(
                    text.as_ref().err().cloned().unwrap_or_else(|| format!("{} shows no such GPU", page.shown_url)),
                );
            } else if let Some(&index) = self.chosen.iter().find(|index| !known.contains_key(index)) {
                let reason = format!("{} shows no GPU {index}; check --gpus", page.shown_url);
                readings
                    .extend(Sensor::of_gpus().map(|sensor| Reading::new(&id_of(index), sensor, Err(reason.clone()))));
                self.failure = Some(reason);
            }
            for (index, gpu) in &*known {
                let lines = gpus.get(index).map_or(&[][..], Vec::as_slice);
                let value = |sensor| {
                    FIELDS
                        .iter()
                        .filter(|entry| entry.0 == sensor)
                        .find_map(|entry| Some(field(lines, entry.1)? / entry.2))
                };
                readings.extend(
                    Sensor::of_gpus()
                        .map(|sensor| Reading::new(&gpu.id, sensor, value(sensor).ok_or_else(|| reason.clone()))),
                );
            }
        }
        readings
    }

    fn describe(&self, snapshot: &mut Snapshot) {
        let gpus: Vec<_> = self.nodes.iter().flat_map(|node| node.known.values().cloned()).collect();
        snapshot.server.gpus = Gpus { gpus_absent: self.failure.clone(), ..Gpus::new(gpus, self.driver.clone()) };
    }
}

fn by_gpu<'a>(page: &'a str, chosen: &[u32]) -> BTreeMap<u32, Vec<Line<'a>>> {
    let mut gpus = BTreeMap::<_, Vec<_>>::new();
    for line in prometheus::lines(page).filter(|line| line.name.starts_with("DCGM_FI_DEV_")) {
        let index = line
            .label("gpu")
            .and_then(|index| index.parse().ok())
            .filter(|index| chosen.is_empty() || chosen.contains(index));
        index.into_iter().zip([line]).for_each(|(index, line)| gpus.entry(index).or_default().push(line));
    }
    gpus
}

/// Under MIG each instance has a line. Memory is the instance's own, and all else is the whole GPU's.
/// A GPU that several pods share has a like line for each.
fn field(lines: &[Line], name: &str) -> Option<f64> {
    let lines = lines.iter().filter(|line| line.name.strip_prefix("DCGM_FI_DEV_") == Some(name));
    let instances: BTreeMap<_, _> = lines.filter_map(|line| Some((line.label("GPU_I_ID"), line.value()?))).collect();
    instances.into_values().reduce(if name.starts_with("FB_") { |sum, more| sum + more } else { f64::max })
}

//! A remote server's GPUs, from NVIDIA's DCGM exporter on each of its machines.

use std::collections::BTreeMap;

use super::prometheus::{self, Line};
use super::snapshot::{GpuRecord, Gpus};
use super::{Snapshot, Source};
use crate::backend::Page;
use crate::metrics::{Reading, Sensor};
use crate::text::printable;

const MAX_GPUS: usize = 256;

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
    /// Each with the GPUs that it has ever shown, so that one which goes missing is missed.
    pages: Vec<(Page, BTreeMap<u32, GpuRecord>)>,
    chosen: Vec<u32>,
    driver: Option<String>,
    failure: Option<String>,
}

impl Exporters {
    pub fn new(pages: Vec<Page>, chosen: &[u32]) -> Self {
        Self {
            pages: pages.into_iter().map(|page| (page, BTreeMap::new())).collect(),
            chosen: chosen.into(),
            driver: None,
            failure: None,
        }
    }
}

impl Source for Exporters {
    fn read(&mut self, _: bool) -> Vec<Reading> {
        let (mut readings, is_alone) = (Vec::new(), self.pages.len() == 1);
        for (node, (page, known)) in self.pages.iter_mut().enumerate() {
            let text = page.text().map_err(|fault| format!("the scrape of {} failed: {fault}", page.shown_url));
            let gpus = by_gpu(text.as_deref().unwrap_or_default(), &self.chosen);
            for (&index, lines) in &gpus {
                let id = if is_alone { format!("gpu{index}") } else { format!("node{node}/gpu{index}") };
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
                        &if is_alone { String::new() } else { format!("node{node}") },
                        sensor,
                        Err(reason.clone()),
                    )
                }));
                self.failure = Some(
                    text.as_ref().err().cloned().unwrap_or_else(|| format!("{} shows no such GPU", page.shown_url)),
                );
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
        let gpus: Vec<_> = self.pages.iter().flat_map(|page| page.1.values().cloned()).collect();
        snapshot.server.gpus = match &self.failure {
            Some(failure) if gpus.is_empty() => Gpus::absent(failure),
            _ => Gpus::new(gpus, self.driver.clone()),
        };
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

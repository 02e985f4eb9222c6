//! What the hardware and the server can tell, under names that are the same for every source.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub enum Sensor {
    Cpu,
    Ram,
    GpuUtil,
    GpuMemory,
    GpuPower,
    GpuTemperature,
    GpuSmClock,
    GpuMemoryClock,
    QueueDepth,
    RunningRequests,
    KvCache,
    PrefixHitShare,
    // The rest have no mean or peak of their own.
    GpuEnergy,
    GpuThrottle,
    PrefixHits,
    PrefixQueries,
}

/// How several GPUs make one figure.
#[derive(Clone, Copy)]
enum Across {
    Sum,
    Mean,
    Max,
}

/// Each with its name, the most that it can truly read, and how it is combined.
const SENSORS: [(Sensor, &str, f64, Across); 16] = [
    (Sensor::Cpu, "cpu_percent", 100.0, Across::Mean),
    (Sensor::Ram, "ram_used_mib", 1e9, Across::Sum),
    (Sensor::GpuUtil, "gpu_util_percent", 100.0, Across::Mean),
    (Sensor::GpuMemory, "gpu_memory_used_mib", 1e7, Across::Sum),
    (Sensor::GpuPower, "gpu_power_w", 1e4, Across::Sum),
    (Sensor::GpuTemperature, "gpu_temperature_c", 150.0, Across::Max),
    (Sensor::GpuSmClock, "gpu_sm_clock_mhz", 5e4, Across::Mean),
    (Sensor::GpuMemoryClock, "gpu_memory_clock_mhz", 5e4, Across::Mean),
    (Sensor::QueueDepth, "queue_depth", 1e9, Across::Sum),
    (Sensor::RunningRequests, "running_requests", 1e9, Across::Sum),
    (Sensor::KvCache, "kv_cache_share", 1.0, Across::Mean),
    (Sensor::PrefixHitShare, "prefix_hit_share", 1.0, Across::Mean),
    (Sensor::GpuEnergy, "gpu_energy_j", 1e13, Across::Sum),
    (Sensor::GpuThrottle, "gpu_throttle_bits", 65_535.0, Across::Max),
    (Sensor::PrefixHits, "prefix_hit_tokens", 1e18, Across::Sum),
    (Sensor::PrefixQueries, "prefix_query_tokens", 1e18, Across::Sum),
];

/// NVML's reasons for lowering clocks, from the lowest bit. DCGM uses the same.
pub const THROTTLE_REASONS: [&str; 9] = [
    "idle",
    "application-clocks",
    "power-cap",
    "hardware-slowdown",
    "sync-boost",
    "thermal",
    "hardware-thermal",
    "power-brake",
    "display-clock",
];

impl Sensor {
    /// Those that have a mean and a peak.
    pub fn gauges() -> impl Iterator<Item = Self> {
        SENSORS.iter().map(|entry| entry.0).filter(|sensor| *sensor < Self::GpuEnergy)
    }

    pub fn of_gpus() -> impl Iterator<Item = Self> {
        SENSORS.iter().filter(|entry| entry.1.starts_with("gpu_")).map(|entry| entry.0)
    }

    pub fn of_server() -> impl Iterator<Item = Self> {
        Self::gauges().filter(|sensor| sensor.is_instant())
    }

    pub fn name(self) -> &'static str {
        SENSORS[self as usize].1
    }

    pub fn is_counter(self) -> bool {
        matches!(self, Self::GpuEnergy | Self::PrefixHits | Self::PrefixQueries)
    }

    /// Whether a reading says nothing about the time before it, as a queue's length does not.
    pub fn is_instant(self) -> bool {
        (Self::QueueDepth..=Self::PrefixHitShare).contains(&self)
    }

    /// Drivers and exporters give huge numbers for "unknown".
    pub fn checked(self, value: f64) -> Value {
        let is_possible = (0.0..=SENSORS[self as usize].2).contains(&value);
        if is_possible { Ok(value) } else { Err(format!("it read {value:e}, which cannot be true")) }
    }

    /// A sum that lacks a part would be wrong, so it is absent.
    pub fn combine<'a>(self, values: impl Iterator<Item = &'a Value> + Clone) -> Value {
        let known = values.clone().flatten().copied();
        match (SENSORS[self as usize].3, known.clone().count(), values.clone().find(|value| value.is_err())) {
            (Across::Sum, _, Some(absent)) | (_, 0, Some(absent)) => absent.clone(),
            (Across::Sum, ..) => Ok(known.sum()),
            (Across::Mean, count, _) => Ok(known.sum::<f64>() / count as f64),
            (Across::Max, ..) => Ok(known.fold(0.0, f64::max)),
        }
    }
}

/// A number, or why there is none.
pub type Value = Result<f64, String>;

#[derive(Clone, Debug)]
pub struct Reading {
    /// A GPU's id; empty for all else.
    pub gpu: String,
    pub sensor: Sensor,
    pub value: Value,
}

impl Reading {
    pub fn new(gpu: &str, sensor: Sensor, value: Value) -> Self {
        Self { gpu: gpu.into(), sensor, value: value.and_then(|value| sensor.checked(value)) }
    }
}

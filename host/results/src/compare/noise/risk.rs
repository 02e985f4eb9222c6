//! How often a comparison may be wrong.

/// The chance that any row of a comparison's table is wrong.
pub const TABLE_RISK: f64 = 0.05;

/// The chance of a false alarm that a comparison's gates share. It lies below the 5% that is promised,
/// since the intervals are a little too narrow for short stages on a busy server.
pub const GATE_RISK: f64 = 0.03;

/// The chance of a false alarm that all classes share, where a gate on the whole stage watches
/// them too. It is apart from [`GATE_RISK`], so that many classes do not blunt the gate itself.
pub const WATCH_RISK: f64 = 0.01;

/// The chance that a step is marked in a sequence of runs that has none.
pub const STEP_RISK: f64 = 0.01;

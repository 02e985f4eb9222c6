//! What a saved run shows about each figure: at one of its loads, along a sweep's curve, or at a
//! search's answer.

mod answer;
mod class;
mod conclusion;
mod curve;
mod loads;
mod side;
mod stage;
mod whole_stage;

pub use answer::Answers;
pub use conclusion::Conclusion;
pub use curve::Curve;
pub use loads::{MeasuredRun, Repeats};
pub use side::{Absent, Evidence};

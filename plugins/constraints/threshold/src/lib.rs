//! Ends a stage in which any metric stays past a bound.

use loadcell_sdk::{Condition, Constraint, Control, Description, Parameter, Parameters, Result, Scope, View};

struct Threshold {
    condition: Condition,
    hold_s: f64,
    /// `None` for a figure that exists only over the whole stage.
    window_s: Option<f64>,
    cancels: bool,
    scope: Scope,
    past_since_s: Option<f64>,
    was_measured: bool,
    has_acted: bool,
}

impl Constraint for Threshold {
    fn describe() -> Description {
        let when = "Such as gpu_temperature>85, queue_depth>100 or ttft.p99>2s";
        Description::new("threshold", env!("CARGO_PKG_VERSION"), "Ends the stage when a metric stays past a bound")
            .parameter(Parameter::condition("when", when).required())
            .parameter(Parameter::duration("for", "How long it must stay so").default(0))
            .parameter(
                Parameter::duration("window", "The last seconds that a statistic is taken over").default(10).min(0.1),
            )
            .parameter(Parameter::choice("then", &["drain", "cancel"], "What becomes of the requests in flight"))
            .parameter(Parameter::scope())
    }

    fn begin(parameters: &Parameters, stage: &View, _: &Control) -> Result<Self> {
        let (condition, window_s): (Condition, f64) = (parameters.get("when")?, parameters.get("window")?);
        let has_window = stage.metric(&condition.figure.name, &condition.figure.statistic, Some(window_s)).is_ok();
        Ok(Self {
            condition,
            hold_s: parameters.get("for")?,
            window_s: has_window.then_some(window_s),
            cancels: parameters.get::<String>("then")? == "cancel",
            scope: parameters.get("scope")?,
            past_since_s: None,
            was_measured: false,
            has_acted: false,
        })
    }

    fn check(&mut self, stage: &View, control: &Control) -> Result {
        let (figure, now_s) = (&self.condition.figure, stage.elapsed_s());
        let value = stage.metric(&figure.name, &figure.statistic, self.window_s)?;
        self.was_measured |= value.is_some();
        let is_sending = stage.stop_reason().is_none();
        // A guard that cannot see must not pass for one that saw nothing wrong.
        if !is_sending && !self.was_measured && now_s > 1.0 && stage.metric("requests", "in_flight", None)? == Some(0.0)
        {
            stage.warn(
                "threshold-unmeasured",
                &format!("`{}` had no value, so its threshold guarded nothing.", figure.name),
            );
        }
        // Figures fall as a stage drains, so only an upper bound means anything then.
        let applies = is_sending || self.condition.holds_for(f64::INFINITY);
        let is_past = applies && value.is_some_and(|value| self.condition.holds_for(value));
        self.past_since_s = self.past_since_s.or(Some(now_s)).filter(|_| is_past);
        if self.has_acted || self.past_since_s.is_none_or(|since_s| now_s - since_s < self.hold_s) {
            return Ok(());
        }
        self.has_acted = true;
        stage.set_figure(&format!("threshold_{}", figure.name), value.unwrap_or(f64::NAN));
        if !is_sending {
            // The stage keeps the stop reason that it has, which would not show this.
            stage.warn(
                "threshold-passed",
                &format!("`{}` passed its threshold after the last request had left.", figure.name),
            );
        }
        if self.cancels {
            control.cancel("threshold", self.scope);
        } else if is_sending || self.scope == Scope::All {
            control.drain("threshold", self.scope);
        }
        Ok(())
    }
}

loadcell_sdk::export_constraint!(Threshold);

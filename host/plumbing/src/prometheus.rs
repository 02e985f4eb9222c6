//! Writes a page in Prometheus's text format.

pub const MEDIA_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

#[derive(Default)]
pub struct Page {
    pub text: String,
    /// The metric that samples are added to.
    metric: String,
}

impl Page {
    /// Starts a metric. Its name gets the prefix `loadcell_`.
    pub fn open(&mut self, name: &str, kind: &str, help: &str) {
        let metric = format!("loadcell_{name}");
        self.text += &format!("# HELP {metric} {help}\n# TYPE {metric} {kind}\n");
        self.metric = metric;
    }

    pub fn add(&mut self, suffix: &str, labels: &[(&str, &str)], value: f64) {
        self.text.extend([&self.metric, suffix]);
        if !labels.is_empty() {
            let pair = |(name, text): &(&str, &str)| format!("{name}=\"{}\"", escaped(text));
            let pairs: Vec<_> = labels.iter().map(pair).collect();
            self.text += &format!("{{{}}}", pairs.join(","));
        }
        self.text += &format!(" {value}\n");
    }
}

fn escaped(text: &str) -> String {
    text.replace('\\', r"\\")
        .replace('"', "\\\"")
        .replace('\n', r"\n")
}

//! Prints what was measured, as Markdown.

use crate::clients::Tool;
use crate::jobs::Job;
use crate::measure::{Figure, Measured, median};

/// One job's runs by each client. The first is loadcell.
pub(crate) struct Results {
    pub job: &'static Job,
    pub by_tool: Vec<(Tool, Vec<Measured>)>,
}

impl Results {
    fn median(&self, tool: Tool, figure: Figure) -> Option<f64> {
        let (_, runs) = self.by_tool.iter().find(|(known, _)| *known == tool)?;
        median(
            runs.iter()
                .filter_map(|run| run.get(&figure).copied())
                .collect(),
        )
    }

    fn ratio_to(&self, tool: Tool, figure: Figure) -> Option<f64> {
        let ratio = self.median(Tool::Loadcell, figure)? / self.median(tool, figure)?;
        ratio.is_finite().then_some(ratio.abs())
    }

    pub(crate) fn print_details(&self) {
        let tools: Vec<Tool> = self.by_tool.iter().map(|(tool, _)| *tool).collect();
        println!(
            "\n{}: medians, with loadcell's ratio to each in brackets\n",
            self.job.name
        );
        print_row("measure", tools.iter().map(|tool| tool.name().into()));
        print_row("---", tools.iter().map(|_| "---".into()));
        for (figure, name) in Figure::ALL {
            let cell = |&tool: &Tool| {
                let value = shown(self.median(tool, figure), 3);
                match self
                    .ratio_to(tool, figure)
                    .filter(|_| tool != Tool::Loadcell)
                {
                    Some(ratio) => format!("{value} ({ratio:.3})"),
                    None => value,
                }
            };
            if tools
                .iter()
                .any(|&tool| self.median(tool, figure).is_some())
            {
                print_row(name, tools.iter().map(cell));
            }
        }
    }
}

pub(crate) fn print_summary(all: &[Results]) {
    let titles = [
        "CPU a token, µs",
        "To the floor",
        "To `--earlier`",
        "To vllm-bench",
        "TTFT error, ms",
        "Memory, MB",
    ];
    println!();
    print_row("Job", titles.map(String::from));
    print_row("---", titles.map(|_| "---".into()));
    for results in all {
        let own = |figure, digits| shown(results.median(Tool::Loadcell, figure), digits);
        let to = |tool| shown(results.ratio_to(tool, Figure::Cpu), 2);
        let cells = [
            own(Figure::CpuPerToken, 1),
            to(Tool::Floor),
            to(Tool::Earlier),
            to(Tool::VllmBench),
            own(Figure::ConnectedTtftMeanError, 3),
            own(Figure::Memory, 0),
        ];
        print_row(&format!("`{}`", results.job.name), cells);
    }
}

fn shown(value: Option<f64>, digits: usize) -> String {
    value.map_or(String::new(), |value| format!("{value:.digits$}"))
}

fn print_row(name: &str, cells: impl IntoIterator<Item = String>) {
    let cells: Vec<String> = cells.into_iter().collect();
    println!("| {name} | {} |", cells.join(" | "));
}

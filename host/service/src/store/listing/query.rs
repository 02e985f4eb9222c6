//! What a list of benchmarks is asked for.

use schemars::JsonSchema;
use serde::Deserialize;

use super::order::Order;
use crate::records::{Caller, Series};
use crate::refusal::{Refusal, require};
use loadcell_client::api::{Benchmark, State};
use loadcell_engine::scenario::MAX_LABELS;

const DEFAULT_PER_PAGE: u32 = 100;
const MAX_PER_PAGE: u32 = 500;
const MAX_SEARCH_CHARS: usize = 200;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Listing {
    /// A part of the name, in any case.
    pub(super) search: Option<String>,
    pub(super) state: Option<State>,
    pub(super) target_id: Option<i64>,
    /// `KEY=VALUE`, in any case. It may be repeated, and a benchmark must then have all.
    #[serde(default, rename = "label")]
    pub(super) labels: Vec<String>,
    /// All of it, in any case.
    pub(super) model_name: Option<String>,
    /// All of it, in any case.
    pub(super) dataset_name: Option<String>,
    /// A part of it, in any case.
    pub(super) profile: Option<String>,
    /// A part of it, in any case.
    pub(super) gpu_summary: Option<String>,
    /// A field, with `-` before it for the highest first. `-created_at` by default.
    pub(super) sort_by: Option<String>,
    /// From 1.
    page: Option<u32>,
    /// 100 by default, and up to 500.
    #[serde(rename = "perPage")]
    per_page: Option<u32>,
    /// Stream the changes as server-sent events, instead of a page.
    #[serde(default)]
    pub watch: bool,
}

impl Listing {
    /// The series' runs, with the newest first.
    pub fn of_series(series: &Series) -> Self {
        let filter = series.filter.clone();
        let given = |text: Option<String>| text.filter(|text| !text.is_empty());
        Self {
            search: given(filter.search),
            state: Some(State::Completed),
            target_id: filter.target_id,
            labels: filter
                .labels
                .iter()
                .map(|(key, value)| format!("{key}={value}"))
                .collect(),
            model_name: given(filter.model_name),
            dataset_name: given(filter.dataset_name),
            profile: given(filter.profile),
            gpu_summary: given(filter.gpu_summary),
            sort_by: Some("-started_at".into()),
            ..Self::default()
        }
    }

    pub fn with_labels(self, labels: Vec<String>) -> Self {
        Self { labels, ..self }
    }

    /// Whether it tells the benchmarks of one facet apart.
    pub(super) fn looks_at_rows(&self) -> bool {
        self.search.is_some() || !self.labels.is_empty()
    }

    /// Whether the caller's list holds this benchmark. It must agree with the SQL that finds a page.
    pub fn includes(&self, benchmark: &Benchmark, caller: &Caller) -> bool {
        caller.may_see(benchmark)
            && self.state.is_none_or(|state| state == benchmark.state)
            && self
                .target_id
                .is_none_or(|id| Some(id) == benchmark.target_id)
            && self.labels.iter().all(|label| has_label(benchmark, label))
            && equals(&benchmark.model_name, &self.model_name)
            && equals(&benchmark.short_form.dataset_name, &self.dataset_name)
            && contains(Some(&benchmark.name), &self.search)
            && contains(benchmark.profile.as_deref(), &self.profile)
            && contains(benchmark.gpu_summary.as_deref(), &self.gpu_summary)
    }

    pub fn check(&self) -> Result<(), Refusal> {
        check_search_text("search", &self.search)?;
        check_search_text("profile", &self.profile)?;
        check_search_text("gpu_summary", &self.gpu_summary)?;
        check_search_text("model_name", &self.model_name)?;
        check_search_text("dataset_name", &self.dataset_name)?;
        require(
            self.labels.len() <= MAX_LABELS && self.labels.iter().all(|label| label.contains('=')),
            "label",
            format!("write KEY=VALUE, up to {MAX_LABELS} times"),
        )?;
        require(self.page() > 0, "page", "the first is 1")?;
        require(
            (1..=MAX_PER_PAGE).contains(&self.per_page()),
            "perPage",
            format!("give 1 to {MAX_PER_PAGE}"),
        )?;
        self.order()?;
        Ok(())
    }

    pub(super) fn page(&self) -> u32 {
        self.page.unwrap_or(1)
    }

    pub(super) fn per_page(&self) -> u32 {
        self.per_page.unwrap_or(DEFAULT_PER_PAGE)
    }

    pub(super) fn order(&self) -> Result<Order, Refusal> {
        Order::parse(self.sort_by.as_deref().unwrap_or("-created_at"))
    }
}

/// A filter that is not given lets everything pass.
fn equals(value: &Option<String>, filter: &Option<String>) -> bool {
    let folded = |text: &Option<String>| text.as_deref().map(str::to_lowercase);
    filter.is_none() || folded(filter) == folded(value)
}

/// The index of labels knows only the cases of ASCII.
fn has_label(benchmark: &Benchmark, wanted: &str) -> bool {
    let mut labels = benchmark.labels.iter();
    labels.any(|(key, value)| format!("{key}={value}").eq_ignore_ascii_case(wanted))
}

fn contains(value: Option<&str>, filter: &Option<String>) -> bool {
    let Some(part) = filter else {
        return true;
    };
    value.is_some_and(|whole| whole.to_lowercase().contains(&part.to_lowercase()))
}

fn check_search_text(field: &str, text: &Option<String>) -> Result<(), Refusal> {
    let text = text.as_deref().unwrap_or_default();
    require(
        text.chars().count() <= MAX_SEARCH_CHARS && !text.contains('\0'),
        field,
        format!("give up to {MAX_SEARCH_CHARS} characters of text"),
    )
}

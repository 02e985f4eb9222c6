//! Pages of benchmarks.
//!
//! A *facet* is a set of benchmarks that no filter but `search` and `label` tells apart. Filters and totals read the
//! table of facets, and a page reads only the front of each facet's index. So a page's cost follows
//! the number of facets, and not the number of runs. A list by label reads that label's index instead.
//! The migrations have the tables and indexes.

mod order;
mod page;
mod query;
mod sql;
#[cfg(test)]
mod tests;

pub use page::Page;
pub(super) use page::ids_of_page;
pub use query::Listing;

//! Reads one page of a list.

use rusqlite::Connection;
use schemars::JsonSchema;
use serde::Serialize;

use super::query::Listing;
use super::sql::{Selection, Source};
use crate::records::Caller;
use crate::refusal::Refusal;
use crate::store::database::Store;
use crate::store::rows;
use loadcell_client::api::Benchmark;

/// Counting all that a search finds would take longer the more runs there are.
const COUNTED_PAST_THE_PAGE: i64 = 100;

#[derive(JsonSchema, Serialize)]
pub struct Page {
    pub(super) items: Vec<Benchmark>,
    pub(super) pagination: Pagination,
}

#[derive(JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Pagination {
    page: u32,
    per_page: u32,
    pub total: i64,
    total_pages: i64,
    /// False where a search or a label has found at least `total`, and counted no further.
    pub total_is_exact: bool,
}

/// For a caller that needs no total.
pub fn ids_of_page(
    connection: &Connection,
    listing: &Listing,
    caller: &Caller,
    size: i64,
    offset: i64,
) -> Result<Vec<i64>, Refusal> {
    let selection = select(connection, listing, caller)?;
    Ok(selection.ids(size, offset).integers(connection)?)
}

fn select(
    connection: &Connection,
    listing: &Listing,
    caller: &Caller,
) -> Result<Selection, Refusal> {
    let order = listing.order()?;
    let source = Source::choose(connection, listing, order)?;
    Ok(Selection::new(listing, caller, order, source))
}

impl Store {
    pub fn list(&self, listing: &Listing, caller: &Caller) -> Result<Page, Refusal> {
        listing.check()?;
        let size = i64::from(listing.per_page());
        let offset = i64::from(listing.page() - 1) * size;
        let search_limit = offset + size + COUNTED_PAST_THE_PAGE;

        let connection = self.connection();
        let selection = select(&connection, listing, caller)?;
        let mut items = Vec::new();
        for id in selection.ids(size, offset).integers(&connection)? {
            items.push(rows::get(&connection, id)?);
        }
        let counts = selection.total(search_limit).integers(&connection)?;
        let total: i64 = counts.into_iter().sum();

        let pagination = Pagination {
            page: listing.page(),
            per_page: listing.per_page(),
            total,
            total_pages: (total + size - 1) / size,
            total_is_exact: !listing.looks_at_rows() || total < search_limit,
        };
        Ok(Page { items, pagination })
    }
}

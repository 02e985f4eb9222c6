//! The statements that find a page and count its list.

use rusqlite::types::Value;
use rusqlite::{Connection, params_from_iter};

use super::order::Order;
use super::query::Listing;
use crate::records::Caller;

/// The index of names is made of pieces of this many characters, so it cannot find a shorter text.
const MIN_INDEXED_CHARS: usize = 3;
/// A text is judged rare or common by this many of the newest names that hold it.
const SAMPLED_MATCHES: i64 = 16;
const RARE_ONE_IN: i64 = 20;
/// Labels that more benchmarks than this have all count as equally common.
const MAX_COUNTED_LABELS: i64 = 2000;

/// SQL, or a part of it, with a value for each of its `?`.
#[derive(Clone)]
pub struct Sql {
    pub text: String,
    pub values: Vec<Value>,
}

impl Sql {
    fn with_value(text: impl Into<String>, value: impl Into<Value>) -> Self {
        Self {
            text: text.into(),
            values: vec![value.into()],
        }
    }

    /// The condition that all of these hold.
    fn all(conditions: Vec<Self>) -> Self {
        let texts: Vec<_> = conditions.iter().map(|part| part.text.as_str()).collect();
        let text = if texts.is_empty() {
            "true".into()
        } else {
            texts.join(" AND ")
        };
        let values = conditions.into_iter().flat_map(|part| part.values);
        Self {
            text,
            values: values.collect(),
        }
    }

    /// Runs a statement that selects one integer in each row.
    pub fn integers(&self, connection: &Connection) -> rusqlite::Result<Vec<i64>> {
        connection
            .prepare_cached(&self.text)?
            .query_map(params_from_iter(&self.values), |row| row.get(0))?
            .collect()
    }
}

/// Where the search for a list's rows begins.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Facets,
    /// The full-text index of the benchmarks' names.
    Names,
    /// The index of the label at this place in the listing.
    Label(usize),
}

impl Source {
    /// The index of names gives its matches by creation. So for a common text, another order or a filter
    /// would have to read them all, and the facets are then the quicker way.
    pub fn choose(
        connection: &Connection,
        listing: &Listing,
        order: Order,
    ) -> rusqlite::Result<Self> {
        if !listing.labels.is_empty() {
            return rarest_label(connection, &listing.labels).map(Self::Label);
        }
        let search = listing.search.as_deref().unwrap_or_default();
        if search.chars().count() < MIN_INDEXED_CHARS {
            return Ok(Self::Facets);
        }
        let is_plain = facet_filters(listing).is_empty() && order.is_by_creation();
        if is_plain || is_rare(connection, search)? {
            Ok(Self::Names)
        } else {
            Ok(Self::Facets)
        }
    }
}

/// The benchmarks that a caller's list holds.
pub struct Selection {
    order: Order,
    source: Source,
    condition: Sql,
    counts_rows: bool,
}

impl Selection {
    pub fn new(listing: &Listing, caller: &Caller, order: Order, source: Source) -> Self {
        let mut conditions = Vec::new();
        if !caller.is_admin {
            conditions.push(visible_to(caller));
        }
        conditions.extend(facet_filters(listing));
        if let Some(search) = &listing.search {
            conditions.push(match source {
                Source::Facets | Source::Label(_) => {
                    Sql::with_value("b.name GLOB ?", containing(search))
                }
                Source::Names => Sql::with_value("names MATCH ?", as_phrase(search)),
            });
        }
        for (place, label) in listing.labels.iter().enumerate() {
            let condition = if source == Source::Label(place) {
                "l.pair = ?"
            } else {
                "EXISTS (SELECT 1 FROM labels WHERE pair = ? AND id = b.id)"
            };
            conditions.push(Sql::with_value(condition, label.clone()));
        }
        Self {
            order,
            source,
            condition: Sql::all(conditions),
            counts_rows: listing.looks_at_rows(),
        }
    }

    /// Selects the ids of one page.
    pub fn ids(&self, limit: i64, offset: i64) -> Sql {
        let (table, id_column) = match self.source {
            Source::Facets => ("b", "b.id"),
            Source::Names => ("b", "names.rowid"),
            Source::Label(_) if self.order.is_by_start() => ("l", "l.id"),
            Source::Label(_) => ("b", "l.id"),
        };
        let rows = self.rows();
        let order = self.order.sql(table, id_column);
        let text = format!("SELECT b.id FROM {rows} {order} LIMIT ? OFFSET ?");
        self.statement(text, &[limit, offset])
    }

    /// Selects the number of benchmarks. A search or a label has to count rows, and stops at `search_limit`.
    pub fn total(&self, search_limit: i64) -> Sql {
        if self.counts_rows {
            let rows = self.rows();
            let text = format!("SELECT count(*) FROM (SELECT 1 FROM {rows} LIMIT ?)");
            self.statement(text, &[search_limit])
        } else {
            let condition = &self.condition.text;
            let text = format!("SELECT ifnull(sum(count), 0) FROM facets f WHERE {condition}");
            self.statement(text, &[])
        }
    }

    /// The tables and their condition. `CROSS JOIN` keeps SQLite from changing the order of the tables.
    fn rows(&self) -> String {
        let tables = match self.source {
            // SQLite leaves a facet once its next row cannot make the page, if the index gives the order.
            Source::Facets => format!(
                "facets f CROSS JOIN benchmarks b INDEXED BY {} ON b.facet_id = f.id",
                self.order.index()
            ),
            Source::Names => "names CROSS JOIN benchmarks b ON b.id = names.rowid \
                CROSS JOIN facets f ON f.id = b.facet_id"
                .into(),
            Source::Label(_) => "labels l CROSS JOIN benchmarks b ON b.id = l.id \
                CROSS JOIN facets f ON f.id = b.facet_id"
                .into(),
        };
        format!("{tables} WHERE {}", self.condition.text)
    }

    fn statement(&self, text: String, limits: &[i64]) -> Sql {
        let mut values = self.condition.values.clone();
        values.extend(limits.iter().copied().map(Value::from));
        Sql { text, values }
    }
}

fn visible_to(caller: &Caller) -> Sql {
    let ids: Vec<_> = caller.target_ids.iter().map(i64::to_string).collect();
    let text = format!("(f.team = ? OR f.target_id IN ({}))", ids.join(","));
    Sql::with_value(text, caller.team.clone())
}

/// A condition on a facet `f` for each filter that is given.
fn facet_filters(listing: &Listing) -> Vec<Sql> {
    let mut filters = Vec::new();
    if let Some(state) = listing.state {
        filters.push(Sql::with_value("f.state = ?", state.name().to_owned()));
    }
    if let Some(id) = listing.target_id {
        filters.push(Sql::with_value("f.target_id = ?", id));
    }
    if let Some(name) = &listing.model_name {
        filters.push(Sql::with_value("f.model_name GLOB ?", in_any_case(name)));
    }
    if let Some(name) = &listing.dataset_name {
        filters.push(Sql::with_value("f.dataset_name GLOB ?", in_any_case(name)));
    }
    if let Some(part) = &listing.profile {
        filters.push(Sql::with_value("f.profile GLOB ?", containing(part)));
    }
    if let Some(part) = &listing.gpu_summary {
        filters.push(Sql::with_value("f.gpu_summary GLOB ?", containing(part)));
    }
    filters
}

fn rarest_label(connection: &Connection, labels: &[String]) -> rusqlite::Result<usize> {
    if labels.len() == 1 {
        return Ok(0);
    }
    let mut statement = connection
        .prepare_cached("SELECT count(*) FROM (SELECT 1 FROM labels WHERE pair = ? LIMIT ?)")?;
    let mut counts: Vec<i64> = Vec::new();
    for label in labels {
        counts.push(statement.query_row((label, MAX_COUNTED_LABELS), |row| row.get(0))?);
    }
    Ok((0..labels.len())
        .min_by_key(|&place| counts[place])
        .unwrap_or(0))
}

/// Whether few names hold the text, or those that do lie far apart.
fn is_rare(connection: &Connection, search: &str) -> rusqlite::Result<bool> {
    let newest = "SELECT rowid FROM names WHERE names MATCH ?1 ORDER BY rowid DESC LIMIT ?2";
    let sql = format!(
        "SELECT count(*) < ?2 OR max(rowid) - min(rowid) > ?2 * {RARE_ONE_IN} FROM ({newest})"
    );
    connection
        .prepare_cached(&sql)?
        .query_row((as_phrase(search), SAMPLED_MATCHES), |row| row.get(0))
}

fn containing(part: &str) -> String {
    format!("*{}*", in_any_case(part))
}

/// A `GLOB` pattern for this text. `LIKE` knows only the cases of ASCII.
fn in_any_case(text: &str) -> String {
    let mut pattern = String::new();
    for character in text.chars() {
        if !character.is_alphabetic() && !"*?[".contains(character) {
            pattern.push(character);
            continue;
        }
        pattern.extend(['[', character]);
        pattern.extend(character.to_lowercase().next());
        if character.to_uppercase().len() == 1 {
            pattern.extend(character.to_uppercase());
        }
        pattern.push(']');
    }
    pattern
}

/// Quotes a text, so that the full-text index reads no operators in it.
fn as_phrase(part: &str) -> String {
    format!("\"{}\"", part.replace('"', "\"\""))
}

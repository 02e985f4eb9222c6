use rusqlite::{StatementStatus, params_from_iter};
use serde_json::{Value, json};

use super::order::{FIGURE_FIELDS, Order, sortable_fields};
use super::page::Page;
use super::query::Listing;
use super::sql::{Selection, Source, Sql};
use crate::records::Caller;
use crate::store::database::Store;
use crate::store::rows::put;
use crate::vault::tests::vault_in;
use loadcell_client::api::{Benchmark, State};

const NAMES: [&str; 6] = ["Élan 100%", "a_b", "aXb", "[x]*?\"q\"", "../up", "Nightly"];

fn empty_store() -> Store {
    Store::open(":memory:".as_ref(), vault_in("unused".as_ref(), "key")).unwrap()
}

/// Its rows have been changed and thinned out, so that every trigger has had its turn.
fn filled_store() -> Store {
    let store = empty_store();
    for id in 1..=120 {
        let pick = |choices: &[&str], every: usize| choices[id / every % choices.len()].to_owned();
        let mut benchmark = Benchmark {
            id: id as i64,
            name: format!("old {id}"),
            team: pick(&["a", "b", "c"], 1),
            target_id: Some(id as i64 % 5).filter(|id| *id > 0),
            model_name: Some(pick(&["m", "M", "mé"], 7)),
            gpu_summary: Some(pick(&["8x H100", "1x L4", ""], 4)).filter(|text| !text.is_empty()),
            ..Benchmark::default()
        };
        put(&store.connection(), id as i64, &benchmark).unwrap();
        benchmark.name = format!("{} {id}", pick(&NAMES, 5));
        benchmark.labels = [
            ("gpu", pick(&["H100", "L4"], 3)),
            ("run", pick(&["a=b", ""], 8)),
        ]
        .map(|(key, value)| (key.into(), value))
        .into();
        benchmark.started_at = Some(format!("{:03}", id * 7 % 50));
        benchmark.state = [State::Completed, State::Error][id / 2 % 2];
        put(&store.connection(), id as i64, &benchmark).unwrap();
    }
    for id in (1..=120).step_by(11) {
        store.delete_benchmark(id).unwrap();
    }
    store
}

fn admin() -> Caller {
    Caller {
        is_admin: true,
        ..Caller::default()
    }
}

fn team_a() -> Caller {
    Caller {
        team: "a".into(),
        is_admin: false,
        target_ids: vec![2, 3],
        token_id: 0,
    }
}

fn listing(query: Value) -> Listing {
    serde_json::from_value(query).unwrap()
}

fn ids(page: &Page) -> Vec<i64> {
    page.items.iter().map(|benchmark| benchmark.id).collect()
}

#[test]
fn a_page_holds_what_a_watcher_would_be_told_of() {
    let store = filled_store();
    let all = store.all::<Benchmark>().unwrap();
    let searches = [
        "éLAN", "É", "%", "_", "a_b", "[", "]*?", "*", "\"q\"", "../", "NIGHT", "ly 5",
    ];
    let searches = searches.map(|search| json!({ "search": search }));
    let others = [
        json!({}),
        json!({ "state": "error", "model_name": "m" }),
        json!({ "gpu_summary": "h10" }),
        json!({ "model_name": "MÉ", "target_id": 2 }),
        json!({ "label": ["GPU=h100"] }),
        json!({ "label": ["gpu=l4", "run=a=b"], "search": "a" }),
        json!({ "label": ["run="], "state": "error" }),
        json!({ "state": "error", "search": "nightly" }),
        json!({ "state": "completed", "search": "LY 2" }),
    ];
    for query in searches.into_iter().chain(others) {
        let listing = listing(query.clone());
        let expected: Vec<_> = all
            .iter()
            .rev()
            .filter(|benchmark| listing.includes(benchmark, &team_a()))
            .map(|benchmark| benchmark.id)
            .collect();
        assert!((1..all.len()).contains(&expected.len()), "{query}");

        let page = store.list(&listing, &team_a()).unwrap();
        assert_eq!(ids(&page), expected, "{query}");
        assert_eq!(page.pagination.total, expected.len() as i64, "{query}");
        assert!(page.pagination.total_is_exact, "{query}");
    }
}

#[test]
fn pages_follow_each_order_with_ties_by_creation() {
    let store = filled_store();
    let mut all = store.all::<Benchmark>().unwrap();
    for field in sortable_fields() {
        all.sort_by_cached_key(|one| (json!(one)[field].as_str().map(String::from), one.id));
        let mut expected: Vec<_> = all.iter().map(|benchmark| benchmark.id).collect();
        for sort_by in [field.to_owned(), format!("-{field}")] {
            let mut listed = Vec::new();
            for page in 1..=6 {
                let listing = listing(json!({ "sort_by": sort_by, "page": page, "perPage": 25 }));
                listed.extend(ids(&store.list(&listing, &admin()).unwrap()));
            }
            assert_eq!(listed, expected, "{sort_by}");
            expected.reverse();
        }
    }
}

#[test]
fn figures_sort_as_numbers_and_what_was_not_measured_is_the_worst() {
    for field in FIGURE_FIELDS {
        let store = empty_store();
        for (id, figure) in (1..).zip([Some(10.0), None, Some(9.5), Some(100.0)]) {
            let summary = json!({ "stage": "s", "warnings": [], field: figure });
            let benchmark = Benchmark {
                id,
                name: id.to_string(),
                summary: serde_json::from_value(summary).unwrap(),
                ..Benchmark::default()
            };
            put(&store.connection(), id, &benchmark).unwrap();
        }
        let listing = listing(json!({ "sort_by": field }));
        let page = store.list(&listing, &admin()).unwrap();
        let expected = if field.ends_with("_ms") {
            [3, 1, 4, 2]
        } else {
            [2, 3, 1, 4]
        };
        assert_eq!(ids(&page), expected, "{field}");
    }
}

/// How many instructions SQLite carries out for a statement.
fn work(store: &Store, sql: Sql) -> i32 {
    let connection = store.connection();
    let mut statement = connection.prepare(&sql.text).unwrap();
    let rows = statement.query_map(params_from_iter(sql.values), |_| Ok(()));
    assert!(rows.unwrap().count() > 0);
    statement.get_status(StatementStatus::VmStep)
}

fn work_in_each_order(store: &Store) -> Vec<i32> {
    let mut amounts = Vec::new();
    for field in sortable_fields() {
        for sort_by in [field.to_owned(), format!("-{field}")] {
            let order = Order::parse(&sort_by).unwrap();
            let selection = Selection::new(&Listing::default(), &team_a(), order, Source::Facets);
            amounts.push(work(store, selection.ids(10, 0)) + work(store, selection.total(110)));
        }
    }
    for sort_by in ["-created_at", "-started_at"] {
        let order = Order::parse(sort_by).unwrap();
        let by_label = listing(json!({ "label": ["gpu=h100"] }));
        let selection = Selection::new(&by_label, &team_a(), order, Source::Label(0));
        amounts.push(work(store, selection.ids(10, 0)));
    }
    amounts
}

#[test]
fn a_page_takes_as_little_work_among_many_runs_as_among_few() {
    let store = filled_store();
    let few = work_in_each_order(&store);
    for round in 0..5 {
        let doubling = "INSERT INTO benchmarks (body) SELECT json_set(body, '$.name', name || '/' || ?) FROM benchmarks";
        store.connection().execute(doubling, [round]).unwrap();
    }
    let many = work_in_each_order(&store);
    assert!(
        few.iter().zip(&many).all(|(few, many)| *many < 4 * few),
        "{few:?} {many:?}"
    );
}

#[test]
fn a_search_says_when_it_has_stopped_counting() {
    let listing = listing(json!({ "search": " ", "perPage": 2 }));
    let page = filled_store().list(&listing, &admin()).unwrap();
    assert_eq!(page.pagination.total, 102);
    assert!(!page.pagination.total_is_exact);
}

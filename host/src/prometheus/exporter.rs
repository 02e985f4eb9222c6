//! Follows a run, and answers scrapes from a copy of its figures, so that no scrape takes the ledgers' lock.

use std::collections::BTreeMap;
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

use super::figures::Counts;
use super::page::{self, Stage};
use loadcell_core::report::StageRecord;
use loadcell_core::stage_view::StageView;
use loadcell_engine::run::{Observer, Opening};
use loadcell_plumbing::http::block_on;

const COPY_EVERY: Duration = Duration::from_secs(1);

pub struct Exporter {
    figures: Arc<Mutex<Figures>>,
    next: Arc<dyn Observer>,
}

#[derive(Default)]
struct Figures {
    of_earlier_stages: Counts,
    of_this_stage: Counts,
    stage: Option<Stage>,
    copied_at: Option<Instant>,
}

impl Figures {
    fn of_run(&self) -> Counts {
        self.of_earlier_stages
            .combined(&self.of_this_stage, |one, other| one + other)
    }

    fn copy_from(&mut self, view: &StageView) {
        let now_ns = view.elapsed_ns();
        let ledger = &view.ledgers().whole;
        let is_final = ledger.length_ns().is_some();
        if !is_final && self.copied_at.is_some_and(|at| at.elapsed() < COPY_EVERY) {
            return;
        }
        self.copied_at = Some(Instant::now());
        let Some(stage) = &mut self.stage else {
            return;
        };
        stage.in_flight = ledger.request_count("in_flight", now_ns);
        if stage.is_measured {
            // A long stage's values are rounded, and Prometheus takes any fall of a count for a restart.
            let counts = Counts::of(ledger, now_ns);
            self.of_this_stage = self.of_this_stage.combined(&counts, f64::max);
        }
    }
}

fn lock(figures: &Mutex<Figures>) -> MutexGuard<'_, Figures> {
    figures.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Exporter {
    /// Serves until the process ends. `next` hears all that this observer does.
    pub fn serve(
        address: SocketAddr,
        labels: &BTreeMap<String, String>,
        next: Arc<dyn Observer>,
    ) -> Result<Self> {
        let listener = TcpListener::bind(address).with_context(|| {
            format!("cannot listen on {address}; choose another with --serve-metrics")
        })?;
        listener.set_nonblocking(true)?;
        next.note(&format!(
            "Metrics: http://{}/metrics",
            listener.local_addr()?
        ));

        let figures = Arc::<Mutex<Figures>>::default();
        let router = router(figures.clone(), labels.clone());
        let serve =
            async move { axum::serve(tokio::net::TcpListener::from_std(listener)?, router).await };
        std::thread::Builder::new()
            .name("metrics".into())
            .spawn(move || block_on(serve))?;
        Ok(Self { figures, next })
    }
}

fn router(figures: Arc<Mutex<Figures>>, labels: BTreeMap<String, String>) -> Router {
    let scrape = move || {
        let figures = lock(&figures);
        let text = page::render(&figures.of_run(), figures.stage.as_ref(), &labels);
        std::future::ready((
            [(CONTENT_TYPE, loadcell_plumbing::prometheus::MEDIA_TYPE)],
            text,
        ))
    };
    Router::new().route("/metrics", get(scrape))
}

impl Observer for Exporter {
    fn note(&self, line: &str) {
        self.next.note(line);
    }

    fn progress(&self, status: &str) {
        self.next.progress(status);
    }

    fn stage_started(&self, opening: &Opening) {
        lock(&self.figures).stage = Some(Stage {
            label: opening.label.into(),
            rate: opening.rate,
            is_measured: opening.is_measured,
            in_flight: 0.0,
        });
        self.next.stage_started(opening);
    }

    fn stage_running(&self, view: &StageView) {
        lock(&self.figures).copy_from(view);
        self.next.stage_running(view);
    }

    fn stage_ended(&self, record: Option<&StageRecord>) {
        let mut figures = lock(&self.figures);
        *figures = Figures {
            of_earlier_stages: figures.of_run(),
            ..Figures::default()
        };
        drop(figures);
        self.next.stage_ended(record);
    }
}

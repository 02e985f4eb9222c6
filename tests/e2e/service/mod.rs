//! `loadcell serve`, through its routes, its page and `--publish`.

mod access;
mod benchmarks;
mod client;
mod page;
mod publishing;
mod restarts;
mod shelf;

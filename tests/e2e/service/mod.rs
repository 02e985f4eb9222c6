//! `loadcell serve`, through its routes, its page and `--publish`.

mod access;
mod benchmarks;
mod classes;
mod client;
mod full_disk;
mod guards;
mod history;
mod isolation;
mod kinds;
mod operating;
mod page;
mod plugins;
mod publishing;
mod restarts;
mod schedules;
mod teams;

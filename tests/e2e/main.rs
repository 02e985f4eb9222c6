//! Drives the real binary, as a user would. Exact timing rules are unit tests on a virtual clock;
//! here the clock is real, so the margins are wide.

mod harness;
mod mock;

mod access;
mod goodput_simulation;
mod interruption;
mod plugins;
mod probing;
mod profiles;
mod real_servers;
mod replies;
mod ruler;
mod scenarios;
mod searches;
mod tokens;
mod workloads;

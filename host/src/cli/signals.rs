//! The first signal ends the run in good order; the second ends the process.

use std::sync::Arc;

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

use super::INTERRUPTED;
use crate::run::Interrupt;

pub fn forward_to(interrupt: Arc<Interrupt>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let (mut ctrl_c, mut terminate) = {
        let _context = runtime.enter();
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
    };
    std::thread::Builder::new().name("signals".into()).spawn(move || {
        let mut next = || {
            runtime.block_on(async {
                tokio::select! { _ = ctrl_c.recv() => {}, _ = terminate.recv() => {} }
            })
        };
        next();
        interrupt.raise();
        next();
        std::process::exit(INTERRUPTED.into());
    })?;
    Ok(())
}

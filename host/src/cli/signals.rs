//! The first signal ends the run in good order; the second ends the process.

use std::sync::Arc;

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

use super::INTERRUPTED;
use crate::run::Interrupt;

/// One that the first signal raises.
pub fn interrupt() -> Result<Arc<Interrupt>> {
    let interrupt = Arc::new(Interrupt::default());
    let raised = interrupt.clone();
    forward_to(move || raised.raise()).map(|()| interrupt)
}

pub fn forward_to(interrupt: impl FnOnce() + Send + 'static) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let (mut ctrl_c, mut terminate) = {
        let _context = runtime.enter();
        // Caught, a limit on file size is an error of the write, as a full disk is.
        let _ = signal(SignalKind::from_raw(nix::libc::SIGXFSZ));
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
    };
    std::thread::Builder::new().name("signals".into()).spawn(move || {
        let mut next = || {
            runtime.block_on(async {
                tokio::select! { _ = ctrl_c.recv() => {}, _ = terminate.recv() => {} }
            })
        };
        next();
        interrupt();
        next();
        std::process::exit(INTERRUPTED.into());
    })?;
    Ok(())
}

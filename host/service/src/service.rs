//! Opening the service and starting it.

use std::net::TcpListener;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use crate::api::{self, Tls};
use crate::chores;
use crate::queue::Queue;
use crate::records::{ADMIN, Token};
use crate::resources::{Policy, Resources};
use loadcell_plugin::Log;

pub struct Service {
    resources: Arc<Resources>,
}

impl Service {
    /// Claims the data folder at `path`, and creates it if it is not there.
    pub fn open(path: &Path, policy: Policy, log: Log) -> Result<Self> {
        let resources = Arc::new(Resources::open(path, policy, log)?);
        Ok(Self { resources })
    }

    pub fn has_admin(&self) -> Result<bool> {
        let tokens = self.resources.store.all::<Token>()?;
        Ok(tokens.iter().any(|token| token.team == ADMIN))
    }

    pub fn new_admin_token(&self) -> Result<String> {
        let store = &self.resources.store;
        let (_, secret) = store.issue_token(ADMIN, "printed at the start")?;
        Ok(secret)
    }

    /// Carries out the queue and answers requests. It returns only with an error.
    pub fn serve(self, listener: TcpListener, tls: Option<Tls>) -> Result<()> {
        let queue = Queue::start(self.resources.clone())?;
        yield_to_runs();
        chores::start(&self.resources, &queue)?;
        api::serve(self.resources, queue, listener, tls)
    }
}

/// On Linux each thread has a priority of its own, and passes it on. So this lowers that of the chores
/// and the requests, and leaves the queue's thread, from which the runs inherit theirs.
fn yield_to_runs() {
    if cfg!(target_os = "linux") {
        // SAFETY: The call takes and gives only a number.
        unsafe { nix::libc::nice(5) };
    }
}

//! What virtual workers send to.

use loadcell_core::metrics::Sample;
use loadcell_core::scheduler::Event;

/// What a server would read in a request's body, beside its lengths.
pub struct ModelledBody {
    /// It is given only if it may be in a cache.
    pub prompt: Option<Vec<u8>>,
    pub priority: i64,
}

/// A server that exists only in virtual time. Every sample that it takes comes back once.
pub trait ModelledServer: Send {
    /// Takes a request at its `sent_ns`, or hands it back failed.
    fn accept(&mut self, sample: Box<Sample>, body: ModelledBody) -> Result<(), Box<Sample>>;
    /// Hands back one request whose user has given up, unless it has ended.
    fn abandon(&mut self, order_id: u64) -> Option<Box<Sample>>;
    /// When something next happens.
    fn wake_at_ns(&self) -> Option<u64>;
    fn advance(&mut self, now_ns: u64, events: &mut Vec<Event>);
    /// Hands back every request that has not ended.
    fn cancel(&mut self) -> Vec<Sample>;
}

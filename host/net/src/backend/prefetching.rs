//! Fetches all of a request's state at once, each time that the request wakes.

use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use loadcell_wire::prefetch;
use pin_project_lite::pin_project;

use super::trip::Trip;

pin_project! {
    /// A request's future, which is otherwise unchanged. With its fields in this order, the pointer
    /// to the trip lies next to the task's header, which the runtime has just read. Only speed depends on that.
    #[repr(C)]
    pub struct Prefetching<F> {
        trip: Rc<RefCell<Trip>>,
        #[pin]
        exchange: F,
    }
}

impl<F> Prefetching<F> {
    pub fn new(trip: Rc<RefCell<Trip>>, exchange: F) -> Self {
        Self { trip, exchange }
    }
}

impl<F: Future> Future for Prefetching<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context) -> Poll<F::Output> {
        let this = self.project();
        prefetch::<RefCell<Trip>>(this.trip);
        prefetch::<F>(&this.exchange);
        // The reply's buffers load while the socket is being read.
        this.trip.borrow().prefetch_buffers();
        this.exchange.poll(cx)
    }
}

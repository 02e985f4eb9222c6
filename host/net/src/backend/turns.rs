//! Keeps costly work from holding up a thread's reading.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use tokio::sync::Mutex;

thread_local! {
    static TURN: Arc<Mutex<()>> = Arc::default();
}

/// Runs one step of one such future at a time, and lets the thread read its sockets in between.
///
/// Hundreds of TLS handshakes in a row would leave replies waiting for longer than a token takes.
/// The kernel would then merge their packets, and a first token would get a later one's time.
pub async fn in_turns<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    loop {
        let turn = TURN.with(Arc::clone).lock_owned().await;
        tokio::task::yield_now().await;
        let step = poll_fn(|cx| Poll::Ready(future.as_mut().poll(cx))).await;
        drop(turn);
        match step {
            Poll::Ready(output) => return output,
            Poll::Pending => until_woken().await,
        }
    }
}

/// Something else must have arranged for the task to be woken.
async fn until_woken() {
    let mut has_waited = false;
    poll_fn(|_| match std::mem::replace(&mut has_waited, true) {
        true => Poll::Ready(()),
        false => Poll::Pending,
    })
    .await;
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use super::*;

    #[tokio::test]
    async fn other_work_need_not_wait_for_all_the_steps_and_one_that_waits_holds_no_turn() {
        static STEPS: AtomicUsize = AtomicUsize::new(0);
        tokio::spawn(in_turns(std::future::pending::<()>()));
        let step = || in_turns(async { STEPS.fetch_add(1, Relaxed) });
        let costly: Vec<_> = (0..100).map(|_| tokio::spawn(step())).collect();
        let steps_before_other_work = tokio::spawn(async { STEPS.load(Relaxed) });
        assert!(steps_before_other_work.await.unwrap() < 5);
        for task in costly {
            task.await.unwrap();
        }
        assert_eq!(STEPS.load(Relaxed), 100);
    }
}

//! Timeouts that count only the time in which this thread ran, so that a stall of this process is
//! not taken for the peer's silence.

use std::pin::pin;
use std::time::Duration;

use tokio::time::timeout;

/// A timeout is waited out in this many slices. A stall of any length uses up at most one.
const SLICES: u32 = 8;
/// One more short wait follows the slices, because the last one may end in a stall with the peer's
/// bytes still unread.
const FINAL_WAIT: Duration = Duration::from_millis(50);

/// The outcome of `future`, or `None` once the thread has waited `limit` for it while running.
pub(crate) async fn within<T>(limit: Duration, future: impl Future<Output = T>) -> Option<T> {
    let mut future = pin!(future);
    for _ in 0..SLICES {
        if let Ok(outcome) = timeout(limit / SLICES, &mut future).await {
            return Some(outcome);
        }
    }
    timeout(FINAL_WAIT, future).await.ok()
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use tokio::sync::oneshot;
    use tokio::time::sleep;

    use super::*;

    #[tokio::test]
    async fn a_stall_is_not_held_against_the_peer() {
        let limit = Duration::from_millis(200);
        let (answer, answered) = oneshot::channel();
        let peer = async {
            // The whole thread stands still, as in a process that is stopped.
            std::thread::sleep(limit * 2);
            sleep(Duration::from_millis(2)).await;
            answer.send(()).unwrap();
        };
        let (outcome, ()) = tokio::join!(biased; within(limit, answered), peer);
        assert_eq!(outcome, Some(Ok(())));
        assert_eq!(within(limit, pending::<()>()).await, None);
    }
}

//! How long a client waits before it connects again.

use std::time::Duration;

/// A session that lasts this long, or as long as the longest delay, shows that all is well again.
const LASTING: Duration = Duration::from_secs(30);

/// A delay that doubles with every attempt, until a session has lasted. A login alone proves
/// nothing, since a backend may turn each one away at once.
pub(crate) struct Backoff {
    shortest: Duration,
    longest: Duration,
    next: Duration,
}

impl Backoff {
    pub(crate) fn new(shortest: Duration, longest: Duration) -> Self {
        assert!(shortest <= longest);
        Self { shortest, longest, next: shortest }
    }

    /// The delay after an attempt that was logged in for `lasted`. `random` is from 0 to 1.
    pub(crate) fn delay(&mut self, lasted: Duration, random: f64) -> Duration {
        if lasted >= self.longest.min(LASTING) {
            self.next = self.shortest;
        }
        let delay = self.next.mul_f64(1.0 - random / 2.0);
        self.next = self.longest.min(self.next * 2);
        delay
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_grow_until_a_session_has_lasted() {
        let seconds = Duration::from_secs;
        let mut backoff = Backoff::new(seconds(2), seconds(40));
        let sessions = [0, 5, 29, 0, 29, 29, 0, 30, 0];
        let delays = sessions.map(|lasted| backoff.delay(seconds(lasted), 0.0).as_secs());
        assert_eq!(delays, [2, 4, 8, 16, 32, 40, 40, 2, 4]);
        assert_eq!(backoff.delay(Duration::ZERO, 1.0), seconds(4));

        let mut backoff = Backoff::new(seconds(1), seconds(4));
        let delays = [0, 3, 4].map(|lasted| backoff.delay(seconds(lasted), 0.0).as_secs());
        assert_eq!(delays, [1, 2, 1]);
    }
}

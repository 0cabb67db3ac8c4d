//! Listening sockets, and their rest after an error.

use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

/// Trying again at once when descriptors have run out would spin.
const REST: Duration = Duration::from_millis(100);

pub(crate) struct Listener {
    pub(crate) socket: OwnedFd,
    resting_until: Option<Instant>,
}

impl Listener {
    pub(crate) fn new(socket: OwnedFd) -> Self {
        Self { socket, resting_until: None }
    }

    pub(crate) fn rest(&mut self) {
        self.resting_until = Some(Instant::now() + REST);
    }

    pub(crate) fn is_resting(&self) -> bool {
        self.resting_until.is_some()
    }

    /// True once when a rest is over. Until then it shortens `timeout` to the end of the rest.
    pub(crate) fn rest_is_over(&mut self, timeout: &mut Duration) -> bool {
        let Some(until) = self.resting_until else { return false };
        let left = until.saturating_duration_since(Instant::now());
        *timeout = left.min(*timeout);
        self.resting_until.take_if(|_| left.is_zero()).is_some()
    }
}

/// Whether an accept error concerned only the connection being accepted.
pub(crate) fn is_passing(error: &io::Error) -> bool {
    matches!(
        error.raw_os_error(),
        Some(libc::ECONNABORTED | libc::ECANCELED | libc::EINTR | libc::EPROTO)
    )
}

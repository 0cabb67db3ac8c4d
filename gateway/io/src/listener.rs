//! Listening sockets: accepting in slices, and backing off after an error.

use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::net::SocketFlags;

use crate::Event;

/// How long a listener waits after an error. Trying again at once when descriptors have run out
/// would spin.
const BACKOFF: Duration = Duration::from_millis(100);
const ACCEPTS_PER_WAIT: usize = 256;

pub(crate) struct Listener {
    pub(crate) socket: OwnedFd,
    backoff_until: Option<Instant>,
}

impl Listener {
    pub(crate) fn new(socket: OwnedFd) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&socket, true)?;
        Ok(Self { socket, backoff_until: None })
    }

    /// Reports the connections that wait, up to a limit. After an error the listener backs off.
    pub(crate) fn accept(&mut self, index: usize, report: &mut dyn FnMut(Event<'_>)) {
        for _ in 0..ACCEPTS_PER_WAIT {
            match rustix::net::accept_with(&self.socket, SocketFlags::CLOEXEC) {
                Ok(socket) => report(Event::Accepted(index, socket)),
                Err(Errno::AGAIN) => return,
                // These concern only the connection that was being accepted.
                Err(Errno::CONNABORTED | Errno::INTR | Errno::PROTO) => {}
                Err(error) => return self.fail(error.into(), report),
            }
        }
    }

    /// Reports an error, and begins a backoff.
    pub(crate) fn fail(&mut self, error: io::Error, report: &mut dyn FnMut(Event<'_>)) {
        self.backoff_until = Some(Instant::now() + BACKOFF);
        report(Event::AcceptFailed(error));
    }

    pub(crate) fn is_backing_off(&self) -> bool {
        self.backoff_until.is_some()
    }

    /// Returns true once, when a backoff is over. Until then it shortens `timeout` to the end of
    /// the backoff.
    pub(crate) fn backoff_is_over(&mut self, timeout: &mut Duration) -> bool {
        let Some(until) = self.backoff_until else { return false };
        let left = until.saturating_duration_since(Instant::now());
        *timeout = left.min(*timeout);
        self.backoff_until.take_if(|_| left.is_zero()).is_some()
    }
}

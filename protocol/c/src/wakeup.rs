//! Tells the caller's event loop that events have come, through a socket.

use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::task::{Wake, Waker};

struct Wakeup(UnixStream);

impl Wake for Wakeup {
    fn wake(self: Arc<Self>) {
        // Errors are ignored: a full socket already holds a wake-up, and a closed one has no
        // reader.
        let _ = (&self.0).write(&[1]);
    }
}

/// A waker, and the socket that it makes readable.
pub(crate) fn pair() -> io::Result<(Waker, OwnedFd)> {
    let (ours, theirs) = UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    Ok((Arc::new(Wakeup(ours)).into(), theirs.into()))
}

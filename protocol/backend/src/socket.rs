//! A TCP or Unix stream, on io_uring or on plain tokio.

use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use crate::SetupError;

/// Where a gateway listens for backends.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Address<'a> {
    Tcp(&'a str),
    Unix(&'a Path),
}

impl<'a> Address<'a> {
    pub(crate) fn parse(text: &'a str) -> Result<Self, SetupError> {
        let is_tcp = |(host, port): (&str, &str)| !host.is_empty() && port.parse::<u16>().is_ok();
        match text.strip_prefix("unix:") {
            Some(path) if !path.is_empty() => Ok(Self::Unix(Path::new(path))),
            None if text.rsplit_once(':').is_some_and(is_tcp) => Ok(Self::Tcp(text)),
            _ => Err(SetupError::BadAddress(text.into())),
        }
    }

    /// For TCP, the name look-up and the race of its addresses together have `limit`. A Unix
    /// socket connects or fails at once.
    pub(crate) async fn connect(self, limit: Duration) -> io::Result<UnixStream> {
        match self {
            Self::Tcp(address) => {
                let stream = fangate_dial::connect(address, limit).await?;
                Ok(OwnedFd::from(stream.into_std()?).into())
            }
            Self::Unix(path) => tokio::net::UnixStream::connect(path).await?.into_std(),
        }
    }

    /// Whether this failure to connect shows that no gateway runs there.
    pub(crate) fn is_not_listening(self, error: &io::Error) -> bool {
        match self {
            Self::Tcp(_) => error.kind() == ErrorKind::ConnectionRefused,
            Self::Unix(_) => {
                matches!(error.kind(), ErrorKind::ConnectionRefused | ErrorKind::NotFound)
            }
        }
    }
}

/// Once connected, the two kinds of stream read and write alike, so both are held as Unix ones.
pub(crate) struct Socket {
    stream: Stream,
    /// A second descriptor, for shutting down whichever way the first is driven.
    control: UnixStream,
}

enum Stream {
    #[cfg(target_os = "linux")]
    Uring(tokio_uring::net::UnixStream),
    Tokio(tokio::net::UnixStream),
}

impl Socket {
    pub(crate) fn new(control: UnixStream, uring: bool) -> io::Result<Self> {
        // io_uring would pass `EAGAIN` on instead of waiting.
        control.set_nonblocking(!uring)?;
        let stream = match uring {
            #[cfg(target_os = "linux")]
            true => Stream::Uring(tokio_uring::net::UnixStream::from_std(control.try_clone()?)),
            _ => Stream::Tokio(tokio::net::UnixStream::from_std(control.try_clone()?)?),
        };
        Ok(Self { stream, control })
    }

    /// Replaces what `buffer` holds with the next bytes, up to its capacity, or with none at the
    /// end of the stream. Dropping this future loses bytes, so it ends the link.
    pub(crate) async fn read(&self, mut buffer: Vec<u8>) -> io::Result<Vec<u8>> {
        buffer.clear();
        match &self.stream {
            #[cfg(target_os = "linux")]
            Stream::Uring(stream) => {
                let (result, buffer) = stream.read(buffer).await;
                result.map(|_| buffer)
            }
            Stream::Tokio(stream) => loop {
                stream.readable().await?;
                match stream.try_read_buf(&mut buffer) {
                    Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                    result => return result.map(|_| buffer),
                }
            },
        }
    }

    /// Writes some of `buffer[start..]`, and gives back how much and the buffer.
    pub(crate) async fn write(
        &self,
        buffer: Vec<u8>,
        start: usize,
    ) -> io::Result<(usize, Vec<u8>)> {
        match &self.stream {
            #[cfg(target_os = "linux")]
            Stream::Uring(stream) => {
                use tokio_uring::buf::BoundedBuf;
                let (result, slice) = stream.write(buffer.slice(start..)).submit().await;
                result.map(|written| (written, slice.into_inner()))
            }
            Stream::Tokio(stream) => loop {
                stream.writable().await?;
                match stream.try_write(&buffer[start..]) {
                    Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                    result => return result.map(|written| (written, buffer)),
                }
            },
        }
    }

    /// How many bytes have arrived and wait in the kernel.
    pub(crate) fn unread_bytes(&self) -> u64 {
        rustix::io::ioctl_fionread(&self.control).unwrap_or(0)
    }

    /// Makes closing it a reset. An orderly end would queue behind all that a slow path has yet to
    /// carry, and the gateway would keep the backend's name for the dead link until then.
    pub(crate) fn discard_unsent(&self) {
        // The error is ignored, since this fails only if the peer has gone already.
        let _ = rustix::net::sockopt::set_socket_linger(&self.control, Some(Duration::ZERO));
    }

    pub(crate) fn shutdown(&self, how: Shutdown) {
        // The error is ignored, since this fails only if the peer has gone already.
        let _ = self.control.shutdown(how);
    }
}

impl Drop for Socket {
    /// tokio-uring cannot cancel, but a shutdown completes whatever is pending.
    fn drop(&mut self) {
        self.shutdown(Shutdown::Both);
    }
}

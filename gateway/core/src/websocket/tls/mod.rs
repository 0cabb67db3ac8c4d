//! The TLS layer under a WebSocket. On a cleartext listener it passes bytes through.
//!
//! rustls does the handshake and derives every key. After the handshake it gives the keys up through
//! its kernel API, and the records are sealed here, in the buffer that goes to the socket. A rustls
//! connection would copy each send twice, and keep several kilobytes for each client.

mod handshake;
mod keys;
mod traffic;

use std::sync::Arc;

use fangate_wire::Reason;
use rustls::ServerConfig;

use self::handshake::Handshake;
use self::traffic::Traffic;
use crate::DetailedReason;

/// A record starts with its content type, a version and the length of its body.
const HEADER_BYTES: usize = 5;

/// The layer between a WebSocket and its socket.
pub struct Tls {
    state: State,
    /// Records that must reach the socket before any others.
    unsent: Vec<u8>,
}

enum State {
    Cleartext,
    Handshaking(Box<Handshake>),
    /// The record layer is not boxed, since that would cost every send a cache miss.
    Established(Traffic),
    /// The handshake has failed. Only its alert is still sent.
    Failed,
}

impl Tls {
    /// Creates the layer, which is cleartext if there is no `config`. A `config` must have
    /// `enable_secret_extraction`.
    pub fn new(config: Option<&Arc<ServerConfig>>) -> Result<Self, DetailedReason> {
        let state = match config {
            Some(config) => State::Handshaking(Box::new(Handshake::new(config.clone())?)),
            None => State::Cleartext,
        };
        Ok(Self { state, unsent: Vec::new() })
    }

    pub(crate) fn is_cleartext(&self) -> bool {
        matches!(self.state, State::Cleartext)
    }

    pub(crate) fn is_handshaking(&self) -> bool {
        matches!(self.state, State::Handshaking(_))
    }

    /// Decrypts `bytes` and passes the plaintext to `sink`. During the handshake this is slow. It
    /// must not be called again after an error.
    pub fn open(
        &mut self,
        bytes: &[u8],
        mut sink: impl FnMut(&[u8]),
    ) -> Result<(), DetailedReason> {
        match &mut self.state {
            State::Cleartext => {
                sink(bytes);
                Ok(())
            }
            State::Established(traffic) => traffic.open(bytes, sink),
            State::Handshaking(_) | State::Failed => {
                let rest = self.continue_handshake(bytes)?;
                if rest.is_empty() { Ok(()) } else { self.open(&rest, sink) }
            }
        }
    }

    /// Continues the handshake, and returns any bytes that came behind its end.
    fn continue_handshake(&mut self, bytes: &[u8]) -> Result<Vec<u8>, DetailedReason> {
        let State::Handshaking(mut handshake) = std::mem::replace(&mut self.state, State::Failed)
        else {
            return Err(Reason::HANDSHAKE_FAILED.into());
        };
        if !handshake.receive(bytes, &mut self.unsent)? {
            self.state = State::Handshaking(handshake);
            return Ok(Vec::new());
        }
        let (traffic, rest) = handshake.finish()?;
        self.state = State::Established(traffic);
        Ok(rest)
    }

    /// Appends what goes to the socket: anything that TLS itself has to say, and then the plaintext
    /// that `write` appends. Plaintext is dropped unless the handshake has succeeded.
    #[inline]
    pub fn seal(&mut self, buffer: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
        if !self.unsent.is_empty() {
            buffer.extend(std::mem::take(&mut self.unsent));
        }
        match &mut self.state {
            State::Cleartext => write(buffer),
            State::Established(traffic) => traffic.seal(buffer, write),
            State::Handshaking(_) | State::Failed => {}
        }
    }

    /// Like [`Self::seal`], followed by the end of the session.
    pub fn seal_last(&mut self, buffer: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
        self.seal(buffer, write);
        if let State::Established(traffic) = &mut self.state {
            traffic.close(buffer);
        }
    }
}

/// Written by hand to keep the keys out of logs.
impl std::fmt::Debug for Tls {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Tls")
    }
}

/// The length of the record at the front of `bytes`, with its header, once that header is there.
fn record_length(bytes: &[u8]) -> Option<usize> {
    let &[_, _, _, high, low] = bytes.first_chunk::<HEADER_BYTES>()?;
    Some(HEADER_BYTES + usize::from(u16::from_be_bytes([high, low])))
}

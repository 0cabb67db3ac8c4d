//! TLS under a WebSocket, or nothing in its place.

use std::io::{BufRead, Write};
use std::sync::Arc;

use fangate_wire::Reason;
use rustls::{ServerConfig, ServerConnection};

use crate::DetailedReason;

/// The layer between a WebSocket and its socket.
#[derive(Debug)]
pub struct Tls(Option<Box<ServerConnection>>);

impl Tls {
    pub(crate) fn new(config: Option<&Arc<ServerConfig>>) -> Result<Self, DetailedReason> {
        let session = config.map(|config| ServerConnection::new(config.clone())).transpose();
        let mut session = session
            .map_err(|error| DetailedReason::new(Reason::HANDSHAKE_FAILED, error.to_string()))?;
        // Each send is taken out again at once, and backlogs have their own bound.
        if let Some(session) = &mut session {
            session.set_buffer_limit(None);
        }
        Ok(Self(session.map(Box::new)))
    }

    pub(crate) fn is_cleartext(&self) -> bool {
        self.0.is_none()
    }

    pub(crate) fn is_handshaking(&self) -> bool {
        self.0.as_ref().is_some_and(|session| session.is_handshaking())
    }

    /// Gives the plaintext in `bytes` to `sink`. During the handshake this is slow.
    pub fn open(
        &mut self,
        mut bytes: &[u8],
        mut sink: impl FnMut(&[u8]),
    ) -> Result<(), DetailedReason> {
        let Some(session) = &mut self.0 else {
            sink(bytes);
            return Ok(());
        };
        let reason =
            if session.is_handshaking() { Reason::HANDSHAKE_FAILED } else { Reason::BAD_RECORD };
        let failed =
            |error: &dyn std::fmt::Display| DetailedReason::new(reason, format!("TLS: {error}"));
        while !bytes.is_empty() {
            session.read_tls(&mut bytes).map_err(|error| failed(&error))?;
            let outcome = session.process_new_packets();
            let mut reader = session.reader();
            while let Ok(plain @ [_, ..]) = reader.fill_buf() {
                let length = plain.len();
                sink(plain);
                reader.consume(length);
            }
            if outcome.map_err(|error| failed(&error))?.peer_has_closed() {
                return Err(Reason::CONNECTION_LOST.into());
            }
        }
        Ok(())
    }

    /// Replaces `buffer` with what goes to the socket: anything that TLS itself has to say, then the
    /// plaintext from `start` on, then the end of the session if `is_last`.
    pub(crate) fn seal(&mut self, buffer: &mut Vec<u8>, start: usize, is_last: bool) {
        let Some(session) = &mut self.0 else {
            buffer.drain(..start);
            return;
        };
        // With no buffer limit and memory as the target, neither write can fail.
        let _ = session.writer().write_all(&buffer[start..]);
        if is_last {
            session.send_close_notify();
        }
        buffer.clear();
        while session.wants_write() && session.write_tls(buffer).is_ok() {}
    }
}

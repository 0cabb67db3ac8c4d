//! Takes a browser's connection through the TLS handshake and the HTTP upgrade.

use fangate_wire::Reason;

use super::tls::Tls;
use super::upgrade::{Rejection, Upgrade};
use crate::{DetailedReason, Limits};

/// A WebSocket that has not been upgraded yet. It travels to the login pool for its TLS handshake.
#[derive(Debug)]
pub struct Browser {
    tls: Tls,
    /// The HTTP request so far.
    request: Vec<u8>,
    /// Why the WebSocket cannot be upgraded, once that is known.
    failure: Option<Rejection>,
}

impl Browser {
    pub(crate) fn new(tls: Tls) -> Self {
        Self { tls, request: Vec::new(), failure: None }
    }

    pub(crate) fn is_handshaking(&self) -> bool {
        self.failure.is_none() && self.tls.is_handshaking()
    }

    pub(crate) fn is_cleartext(&self) -> bool {
        self.tls.is_cleartext()
    }

    /// Takes bytes from the socket. During the TLS handshake this is slow, so the login pool calls
    /// it.
    pub fn receive(&mut self, bytes: &[u8]) {
        if self.failure.is_none()
            && let Err(refusal) =
                self.tls.open(bytes, |plain| self.request.extend_from_slice(plain))
        {
            self.failure =
                Some(Rejection { status: Rejection::status_for(refusal.reason), refusal });
        }
    }

    /// Returns the bytes to write to the socket: any records that TLS has queued, and then `plain`,
    /// sealed.
    pub(crate) fn seal(&mut self, plain: &[u8]) -> Vec<u8> {
        let mut buffer = Vec::new();
        self.tls.seal(&mut buffer, |buffer| buffer.extend_from_slice(plain));
        buffer
    }

    pub(crate) fn read_request(
        &mut self,
        limits: &Limits,
    ) -> Result<Option<Upgrade>, DetailedReason> {
        let rejection = match self.failure.take() {
            Some(rejection) => rejection,
            None => match Upgrade::decode(&self.request, &limits.websocket_origins) {
                Ok(upgrade) => return Ok(upgrade),
                Err(rejection) => rejection,
            },
        };
        let refusal = rejection.refusal.clone();
        self.failure = Some(rejection);
        Err(refusal)
    }

    /// Returns the TLS session, and the bytes that came behind the HTTP request.
    pub(crate) fn into_parts(mut self, upgrade: &Upgrade) -> (Tls, Vec<u8>) {
        (self.tls, self.request.split_off(upgrade.length))
    }

    /// Returns the bytes that refuse the browser: an HTTP error, or only a TLS alert if the
    /// handshake has not succeeded.
    pub(crate) fn rejection(&mut self, reason: Reason, detail: &str) -> Vec<u8> {
        let status =
            self.failure.as_ref().map_or(Rejection::status_for(reason), |failure| failure.status);
        let response = Rejection::response(status, reason, detail);
        let mut buffer = Vec::new();
        self.tls.seal_last(&mut buffer, |buffer| buffer.extend(response));
        buffer
    }
}

//! Runs the TLS handshake with rustls. The records that follow it are left for `traffic`.

use std::fmt::Display;
use std::sync::Arc;

use fangate_wire::Reason;
use rustls::ServerConfig;
use rustls::server::UnbufferedServerConnection;
use rustls::unbuffered::{ConnectionState, EncodeError, EncodeTlsData};

use super::record_length;
use super::traffic::Traffic;
use crate::DetailedReason;

/// The most that may wait for the end of a handshake message. A browser's longest has about 2 KiB.
const MAX_WAITING_BYTES: usize = 64 << 10;

pub(super) struct Handshake {
    connection: UnbufferedServerConnection,
    /// The records of an unfinished message, which rustls keeps here, and then unread bytes.
    input: Vec<u8>,
    /// Where the unread bytes start. It is the start of a record.
    unread_start: usize,
}

impl Handshake {
    pub(super) fn new(config: Arc<ServerConfig>) -> Result<Self, DetailedReason> {
        let connection = UnbufferedServerConnection::new(config).map_err(failure)?;
        Ok(Self { connection, input: Vec::new(), unread_start: 0 })
    }

    /// Appends the answer to `output`, which is an alert after an error. Returns true once the
    /// handshake has succeeded.
    ///
    /// rustls is given one record at a time, so that it never reads those behind the handshake.
    pub(super) fn receive(
        &mut self,
        bytes: &[u8],
        output: &mut Vec<u8>,
    ) -> Result<bool, DetailedReason> {
        self.input.extend_from_slice(bytes);
        while let unread = &self.input[self.unread_start..]
            && let Some(length) = record_length(unread).filter(|&length| length <= unread.len())
        {
            self.unread_start += length;
            self.process(self.unread_start, output)?;
            if !self.connection.is_handshaking() {
                return Ok(true);
            }
        }
        // The start of a record is enough to refuse a peer that speaks something else than TLS.
        self.process(self.input.len(), output)?;
        if self.input.len() > MAX_WAITING_BYTES {
            return Err(failure(format!("a handshake message is over {MAX_WAITING_BYTES} bytes")));
        }
        Ok(false)
    }

    /// Ends the handshake. Returns the record layer, and the bytes that came behind the handshake.
    pub(super) fn finish(mut self) -> Result<(Traffic, Vec<u8>), DetailedReason> {
        let (secrets, schedule) =
            self.connection.dangerous_into_kernel_connection().map_err(failure)?;
        let traffic = Traffic::new(secrets, schedule).map_err(failure)?;
        Ok((traffic, self.input.split_off(self.unread_start)))
    }

    /// Has rustls act on the input before `end`.
    fn process(&mut self, mut end: usize, output: &mut Vec<u8>) -> Result<(), DetailedReason> {
        loop {
            let status = self.connection.process_tls_records(&mut self.input[..end]);
            let discard = status.discard;
            let mut needs_input = false;
            match status.state {
                Ok(ConnectionState::EncodeTlsData(record)) => append(record, output),
                Ok(ConnectionState::TransmitTlsData(records)) => records.done(),
                Ok(ConnectionState::BlockedHandshake | ConnectionState::WriteTraffic(_)) => {
                    needs_input = true;
                }
                Ok(_) => return Err(Reason::CONNECTION_LOST.into()),
                Err(error) => {
                    self.append_alert(output);
                    return Err(failure(error));
                }
            }
            self.input.drain(..discard);
            self.unread_start -= discard;
            end -= discard;
            if needs_input {
                return Ok(());
            }
        }
    }

    /// rustls hands out the records that it has queued before it looks at any input.
    fn append_alert(&mut self, output: &mut Vec<u8>) {
        while self.connection.wants_write()
            && let Ok(ConnectionState::EncodeTlsData(record)) =
                self.connection.process_tls_records(&mut []).state
        {
            append(record, output);
        }
    }
}

fn append<Side>(mut record: EncodeTlsData<'_, Side>, output: &mut Vec<u8>) {
    // rustls tells a record's length only by refusing too little room for it.
    if let Err(EncodeError::InsufficientSize(refusal)) = record.encode(&mut []) {
        let start = output.len();
        output.resize(start + refusal.required_size, 0);
        record.encode(&mut output[start..]).expect("it has the room that it asked for");
    }
}

fn failure(cause: impl Display) -> DetailedReason {
    DetailedReason::new(Reason::HANDSHAKE_FAILED, format!("TLS: {cause}"))
}

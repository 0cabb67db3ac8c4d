//! The records after a handshake: application data, key updates and alerts.

use fangate_wire::Reason;
use rustls::kernel::KernelConnection;
use rustls::server::ServerConnectionData;
use rustls::{
    AlertDescription, ContentType, Error, ExtractedSecrets, ProtocolVersion, SupportedCipherSuite,
};

use super::keys::{MAX_PLAIN_BYTES, RecordKey};
use super::record_length;
use crate::DetailedReason;

/// A `KeyUpdate` is this type and length, and one of the two bytes below (RFC 8446, section 4.6.3).
const KEY_UPDATE_HEADER: [u8; 4] = [24, 0, 0, 1];
const UPDATE_NOT_REQUESTED: u8 = 0;
const UPDATE_REQUESTED: u8 = 1;
/// The levels of an alert.
const WARNING: u8 = 1;
const FATAL: u8 = 2;
/// How many records in a row may bring no data. Each costs CPU time, and the limit on a client's
/// message rate does not count it.
const MAX_RECORDS_WITHOUT_DATA: u8 = 32;

type KeySchedule = KernelConnection<ServerConnectionData>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Sending {
    Open,
    /// The peer has asked for a new key, which must come before any further data.
    OwesKeyUpdate,
    /// The peer has broken the protocol, and only this alert may follow.
    OwesAlert(AlertDescription),
    Closed,
}

/// Why no more records are read.
enum Stop {
    /// The peer has said that it sends no more.
    Closed,
    /// The peer has sent this fatal alert.
    Aborted(AlertDescription),
    /// The peer has broken the protocol, and is sent this alert.
    Violation(AlertDescription),
}

pub(super) struct Traffic {
    send_key: RecordKey,
    receive_key: RecordKey,
    /// Derives the next keys. TLS 1.2 has none.
    schedule: Option<Box<KeySchedule>>,
    /// How many records the cipher lets one key seal.
    records_per_key: u64,
    sending: Sending,
    /// The start of a record whose end has not arrived. It owns no memory between records.
    partial_record: Vec<u8>,
    /// How much of [`KEY_UPDATE_HEADER`] has arrived, since a message may span records.
    key_update_bytes: usize,
    records_without_data: u8,
}

impl Traffic {
    pub(super) fn new(secrets: ExtractedSecrets, schedule: KeySchedule) -> Result<Self, Error> {
        let version = schedule.protocol_version();
        let (suite, schedule) = match schedule.negotiated_cipher_suite() {
            SupportedCipherSuite::Tls13(suite) => (&suite.common, Some(Box::new(schedule))),
            SupportedCipherSuite::Tls12(suite) => (&suite.common, None),
        };
        Ok(Self {
            send_key: RecordKey::new(version, secrets.tx)?,
            receive_key: RecordKey::new(version, secrets.rx)?,
            schedule,
            records_per_key: suite.confidentiality_limit,
            sending: Sending::Open,
            partial_record: Vec::new(),
            key_update_bytes: 0,
            records_without_data: 0,
        })
    }
}

/// Sending.
impl Traffic {
    /// Appends records with the plaintext that `write` appends.
    #[inline]
    pub(super) fn seal(&mut self, buffer: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
        if !self.prepare_record(buffer) {
            return;
        }
        let start = buffer.len();
        let content_start = start + self.send_key.prefix_bytes();
        buffer.resize(content_start, 0);
        write(buffer);
        match buffer.len() - content_start {
            0 => buffer.truncate(start),
            1..=MAX_PLAIN_BYTES => self.send_key.seal(buffer, start, ContentType::ApplicationData),
            _ => {
                let rest = buffer.split_off(content_start + MAX_PLAIN_BYTES);
                self.send_key.seal(buffer, start, ContentType::ApplicationData);
                self.append_records(buffer, &rest);
            }
        }
    }

    /// Appends the alert that ends the session, unless one has been sent.
    pub(super) fn close(&mut self, buffer: &mut Vec<u8>) {
        let alert = match std::mem::replace(&mut self.sending, Sending::Closed) {
            Sending::Open | Sending::OwesKeyUpdate => {
                [WARNING, AlertDescription::CloseNotify.into()]
            }
            Sending::OwesAlert(alert) => [FATAL, alert.into()],
            Sending::Closed => return,
        };
        self.send_key.append(buffer, ContentType::Alert, &alert);
    }

    fn append_records(&mut self, buffer: &mut Vec<u8>, plain: &[u8]) {
        for content in plain.chunks(MAX_PLAIN_BYTES) {
            if self.prepare_record(buffer) {
                self.send_key.append(buffer, ContentType::ApplicationData, content);
            }
        }
    }

    /// Appends what must come before the next record of data. Returns false if no data may follow.
    #[inline]
    fn prepare_record(&mut self, buffer: &mut Vec<u8>) -> bool {
        // A key's last record is kept for the message that retires it.
        let is_key_spent = self.send_key.records() + 1 >= self.records_per_key;
        match self.sending {
            Sending::Open if !is_key_spent => {}
            Sending::Open | Sending::OwesKeyUpdate => self.update_send_key(buffer),
            Sending::OwesAlert(_) | Sending::Closed => self.close(buffer),
        }
        self.sending == Sending::Open
    }

    /// TLS 1.2 cannot change keys, so its connection ends, and the client resumes on another.
    #[cold]
    fn update_send_key(&mut self, buffer: &mut Vec<u8>) {
        let Some(next_key) = self.schedule.as_mut().and_then(|schedule| {
            RecordKey::new(ProtocolVersion::TLSv1_3, schedule.update_tx_secret().ok()?).ok()
        }) else {
            self.close(buffer);
            return;
        };
        let message = [&KEY_UPDATE_HEADER[..], &[UPDATE_NOT_REQUESTED]].concat();
        self.send_key.append(buffer, ContentType::Handshake, &message);
        self.send_key = next_key;
        self.sending = Sending::Open;
    }
}

/// Receiving.
impl Traffic {
    /// Decrypts `bytes` and passes the plaintext to `sink`.
    pub(super) fn open(
        &mut self,
        bytes: &[u8],
        sink: impl FnMut(&[u8]),
    ) -> Result<(), DetailedReason> {
        let mut input = std::mem::take(&mut self.partial_record);
        input.extend_from_slice(bytes);
        let used = self.open_records(&mut input, sink).map_err(|stop| self.stop(stop))?;
        self.partial_record = if used == 0 { input } else { input[used..].to_vec() };
        Ok(())
    }

    /// Decrypts the whole records at the front of `input`, and returns their length.
    fn open_records(
        &mut self,
        input: &mut [u8],
        mut sink: impl FnMut(&[u8]),
    ) -> Result<usize, Stop> {
        let mut used = 0;
        while let Some(length) = record_length(&input[used..]) {
            if length > self.receive_key.max_record_bytes() {
                return Err(Stop::Violation(AlertDescription::RecordOverflow));
            }
            let Some(record) = input.get_mut(used..used + length) else { break };
            used += length;
            match self.receive_key.open(record).map_err(Stop::Violation)? {
                (ContentType::ApplicationData, content @ [_, ..]) if self.key_update_bytes == 0 => {
                    self.records_without_data = 0;
                    sink(content);
                }
                (kind, content) => self.read_record_without_data(kind, content)?,
            }
        }
        Ok(used)
    }

    fn read_record_without_data(&mut self, kind: ContentType, content: &[u8]) -> Result<(), Stop> {
        let unexpected = Err(Stop::Violation(AlertDescription::UnexpectedMessage));
        if self.records_without_data == MAX_RECORDS_WITHOUT_DATA {
            return unexpected;
        }
        self.records_without_data += 1;
        match (kind, content) {
            (ContentType::Handshake, [_, ..]) => self.read_key_update(content),
            _ if self.key_update_bytes > 0 => unexpected,
            (ContentType::ApplicationData, []) => Ok(()),
            (ContentType::Alert, &[level, alert]) => self.read_alert(level, alert.into()),
            (ContentType::Alert, _) => Err(Stop::Violation(AlertDescription::DecodeError)),
            _ => unexpected,
        }
    }

    /// Reads a `KeyUpdate`. A client has no other handshake message to send, since the gateway does
    /// not renegotiate TLS 1.2. The message must end its record, because the next one is under the
    /// new key.
    fn read_key_update(&mut self, content: &[u8]) -> Result<(), Stop> {
        let unexpected = Err(Stop::Violation(AlertDescription::UnexpectedMessage));
        let Some(schedule) = &mut self.schedule else { return unexpected };
        let awaited = &KEY_UPDATE_HEADER[self.key_update_bytes..];
        if awaited.starts_with(content) {
            self.key_update_bytes += content.len();
            return Ok(());
        }
        match content.strip_prefix(awaited) {
            Some([UPDATE_REQUESTED]) if self.sending == Sending::Open => {
                self.sending = Sending::OwesKeyUpdate;
            }
            Some([UPDATE_REQUESTED | UPDATE_NOT_REQUESTED]) => {}
            Some([_]) => return Err(Stop::Violation(AlertDescription::IllegalParameter)),
            _ => return unexpected,
        }
        self.key_update_bytes = 0;
        self.receive_key = schedule
            .update_rx_secret()
            .and_then(|secrets| RecordKey::new(ProtocolVersion::TLSv1_3, secrets))
            .map_err(|_| Stop::Violation(AlertDescription::InternalError))?;
        Ok(())
    }

    /// In TLS 1.3 the level means nothing, and all alerts but two are fatal (RFC 8446, section 6).
    fn read_alert(&self, level: u8, alert: AlertDescription) -> Result<(), Stop> {
        let is_tls12 = self.schedule.is_none();
        match alert {
            AlertDescription::CloseNotify => Err(Stop::Closed),
            AlertDescription::UserCanceled if !is_tls12 => Ok(()),
            _ if is_tls12 && level == WARNING => Ok(()),
            _ => Err(Stop::Aborted(alert)),
        }
    }

    #[cold]
    fn stop(&mut self, stop: Stop) -> DetailedReason {
        let detail = match stop {
            Stop::Closed => return Reason::CONNECTION_LOST.into(),
            Stop::Aborted(alert) => {
                self.sending = Sending::Closed;
                format!("TLS: the client sent the alert {alert:?}")
            }
            Stop::Violation(alert) => {
                if self.sending != Sending::Closed {
                    self.sending = Sending::OwesAlert(alert);
                }
                format!("TLS: a record was refused as {alert:?}")
            }
        };
        DetailedReason::new(Reason::BAD_RECORD, detail)
    }
}

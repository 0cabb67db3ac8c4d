//! The key of one direction, and the layout of the records under it.

use aws_lc_rs::aead::{AES_128_GCM, AES_256_GCM, Aad, Algorithm, CHACHA20_POLY1305, Nonce};
use fangate_wire::record::TAG_BYTES;
use rustls::crypto::cipher::{self, AeadKey, Iv, NONCE_LEN, make_tls12_aad, make_tls13_aad};
use rustls::{AlertDescription, ConnectionTrafficSecrets, ContentType, Error, ProtocolVersion};

use super::HEADER_BYTES;
use crate::cipher::context;

/// The most plaintext in one record (RFC 8446, section 5.1).
pub(super) const MAX_PLAIN_BYTES: usize = 1 << 14;
const EXPLICIT_NONCE_BYTES: usize = 8;
/// What the header of every record says, also in TLS 1.3.
const RECORD_VERSION: ProtocolVersion = ProtocolVersion::TLSv1_2;

/// What a record's body holds beside its tag.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Layout {
    /// The content, its type, and any number of zeros (RFC 8446, section 5.2).
    Tls13,
    /// The end of the nonce in the clear, and the content (RFC 5288, section 3).
    Tls12Aes,
    /// The content alone (RFC 7905, section 2).
    Tls12ChaCha,
}

/// A key with its sequence number. It is not `Clone`, since a copy would repeat nonces.
pub(super) struct RecordKey {
    algorithm: &'static Algorithm,
    layout: Layout,
    key: AeadKey,
    iv: Iv,
    /// The number of the next record. At a record every nanosecond it lasts 584 years.
    sequence: u64,
}

impl RecordKey {
    pub(super) fn new(
        version: ProtocolVersion,
        (sequence, secrets): (u64, ConnectionTrafficSecrets),
    ) -> Result<Self, Error> {
        let (algorithm, layout_in_tls12, key, iv) = match secrets {
            ConnectionTrafficSecrets::Aes128Gcm { key, iv } => {
                (&AES_128_GCM, Layout::Tls12Aes, key, iv)
            }
            ConnectionTrafficSecrets::Aes256Gcm { key, iv } => {
                (&AES_256_GCM, Layout::Tls12Aes, key, iv)
            }
            ConnectionTrafficSecrets::Chacha20Poly1305 { key, iv } => {
                (&CHACHA20_POLY1305, Layout::Tls12ChaCha, key, iv)
            }
            _ => return Err(Error::General("the gateway lacks the agreed cipher".into())),
        };
        let is_tls13 = version == ProtocolVersion::TLSv1_3;
        let layout = if is_tls13 { Layout::Tls13 } else { layout_in_tls12 };
        Ok(Self { algorithm, layout, key, iv, sequence })
    }

    /// How many records this key has sealed or opened.
    pub(super) fn records(&self) -> u64 {
        self.sequence
    }

    /// The longest record that a peer may send, with its header.
    pub(super) fn max_record_bytes(&self) -> usize {
        let type_bytes = usize::from(self.layout == Layout::Tls13);
        self.prefix_bytes() + MAX_PLAIN_BYTES + type_bytes + TAG_BYTES
    }

    /// How many bytes of a record come before its content.
    pub(super) fn prefix_bytes(&self) -> usize {
        match self.layout {
            Layout::Tls12Aes => HEADER_BYTES + EXPLICIT_NONCE_BYTES,
            Layout::Tls13 | Layout::Tls12ChaCha => HEADER_BYTES,
        }
    }

    /// Appends a record with a copy of `content`.
    pub(super) fn append(&mut self, buffer: &mut Vec<u8>, kind: ContentType, content: &[u8]) {
        let start = buffer.len();
        buffer.resize(start + self.prefix_bytes(), 0);
        buffer.extend_from_slice(content);
        self.seal(buffer, start, kind);
    }

    /// Turns `buffer[start..]` into a record in place. Those bytes must be room for the prefix,
    /// followed by the content.
    pub(super) fn seal(&mut self, buffer: &mut Vec<u8>, start: usize, kind: ContentType) {
        let content_start = start + self.prefix_bytes();
        let content_bytes = buffer.len() - content_start;
        assert!(content_bytes <= MAX_PLAIN_BYTES, "{content_bytes} bytes do not fit one record");
        let nonce = cipher::Nonce::new(&self.iv, self.sequence).0;
        let mut outer_kind = kind;
        let additional_data: &[u8] = if self.layout == Layout::Tls13 {
            buffer.push(kind.into());
            outer_kind = ContentType::ApplicationData;
            &make_tls13_aad(content_bytes + 1 + TAG_BYTES)
        } else {
            &make_tls12_aad(self.sequence, kind, RECORD_VERSION, content_bytes)
        };
        if self.layout == Layout::Tls12Aes {
            buffer[start + HEADER_BYTES..content_start]
                .copy_from_slice(&nonce[NONCE_LEN - EXPLICIT_NONCE_BYTES..]);
        }
        let tag = context(self.algorithm, self.key.as_ref())
            .seal_in_place_separate_tag(
                Nonce::assume_unique_for_key(nonce),
                Aad::from(additional_data),
                &mut buffer[content_start..],
            )
            .expect("a record is far below the cipher's length limit");
        self.sequence += 1;
        buffer.extend_from_slice(tag.as_ref());

        let [major, minor] = RECORD_VERSION.to_array();
        let [high, low] = ((buffer.len() - start - HEADER_BYTES) as u16).to_be_bytes();
        let header = [outer_kind.into(), major, minor, high, low];
        buffer[start..start + HEADER_BYTES].copy_from_slice(&header);
    }

    /// Decrypts a whole record in place, and returns its true type and its content.
    pub(super) fn open<'a>(
        &mut self,
        record: &'a mut [u8],
    ) -> Result<(ContentType, &'a [u8]), AlertDescription> {
        let content_bytes = record.len().checked_sub(self.prefix_bytes() + TAG_BYTES);
        let content_bytes = content_bytes.ok_or(AlertDescription::BadRecordMac)?;
        let (prefix, sealed) = record.split_at_mut(self.prefix_bytes());
        let outer_kind = ContentType::from(prefix[0]);
        let mut nonce = cipher::Nonce::new(&self.iv, self.sequence).0;
        if self.layout == Layout::Tls12Aes {
            nonce[NONCE_LEN - EXPLICIT_NONCE_BYTES..].copy_from_slice(&prefix[HEADER_BYTES..]);
        }
        let additional_data: &[u8] = if self.layout == Layout::Tls13 {
            prefix
        } else {
            let version = u16::from_be_bytes([prefix[1], prefix[2]]).into();
            &make_tls12_aad(self.sequence, outer_kind, version, content_bytes)
        };
        let plain = context(self.algorithm, self.key.as_ref())
            .open_in_place(Nonce::assume_unique_for_key(nonce), Aad::from(additional_data), sealed)
            .map_err(|_| AlertDescription::BadRecordMac)?;
        self.sequence += 1;
        if self.layout != Layout::Tls13 {
            return Ok((outer_kind, plain));
        }
        match plain.iter().rposition(|&byte| byte != 0) {
            Some(end) if outer_kind == ContentType::ApplicationData => {
                Ok((plain[end].into(), &plain[..end]))
            }
            _ => Err(AlertDescription::UnexpectedMessage),
        }
    }
}

//! The preamble and the Noise handshakes. `snow` runs them; the records that follow are ours.

use snow::{Builder, HandshakeState};

use crate::record::{self, CipherState, HEADER_BYTES};
use crate::{KeyId, LinkKey, PublicKey, Reason, SecretKey};

const MAGIC: &[u8; 4] = b"FANG";
const CLIENT_PATTERN: &str = "Noise_NK_25519_ChaChaPoly_SHA256";
const LINK_PATTERN: &str = "Noise_NNpsk0_25519_ChaChaPoly_SHA256";

/// The protocol version.
pub const VERSION: u8 = 1;
/// The length of a preamble.
pub const PREAMBLE_BYTES: usize = 10;
/// The length of either handshake message: an ephemeral key and the tag of an empty payload.
pub const MESSAGE_BYTES: usize = 48;
/// The length of the gateway's handshake message with its length prefix.
pub const REPLY_BYTES: usize = HEADER_BYTES + MESSAGE_BYTES;
/// The most that a peer may send between the handshake and the end of its `Hello`.
pub const MAX_HELLO_BYTES: usize = 16 << 10;

/// Who is connecting, and how.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// A client, with the gateway's public key.
    Client = 1,
    /// A backend, with a link key.
    Link = 2,
    /// A backend on a Unix socket. Bare frames follow the preamble, in both directions.
    CleartextLink = 3,
}

/// The first bytes that a peer sends. The handshake authenticates them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Preamble {
    /// Who is connecting.
    pub mode: Mode,
    /// Which key the peer uses.
    pub key_id: KeyId,
}

impl Preamble {
    /// The preamble of a cleartext link.
    pub const CLEARTEXT_LINK: Self = Self { mode: Mode::CleartextLink, key_id: KeyId([0; 4]) };

    /// The wire form, which is also the Noise prologue.
    pub fn encode(&self) -> [u8; PREAMBLE_BYTES] {
        let [m0, m1, m2, m3] = *MAGIC;
        let [k0, k1, k2, k3] = self.key_id.0;
        [m0, m1, m2, m3, VERSION, self.mode as u8, k0, k1, k2, k3]
    }

    /// Reads the front of `bytes`. It fails at the first wrong byte, and gives `None` until it
    /// has enough.
    pub fn decode(bytes: &[u8]) -> Result<Option<Self>, Reason> {
        if bytes.iter().zip(MAGIC).any(|(byte, expected)| byte != expected) {
            return Err(Reason::PROTOCOL_ERROR);
        }
        if bytes.get(4).is_some_and(|&version| version != VERSION) {
            return Err(Reason::UNSUPPORTED_VERSION);
        }
        let mode = match bytes.get(5) {
            None => return Ok(None),
            Some(1) => Mode::Client,
            Some(2) => Mode::Link,
            Some(3) => Mode::CleartextLink,
            Some(_) => return Err(Reason::PROTOCOL_ERROR),
        };
        Ok(bytes[6..].first_chunk().map(|&id| Self { mode, key_id: KeyId(id) }))
    }
}

/// The cipher states that a handshake ends with.
#[derive(Debug)]
pub struct Session {
    /// For records that this end sends.
    pub send: CipherState,
    /// For records that this end receives.
    pub receive: CipherState,
}

impl Session {
    fn split(mut noise: HandshakeState) -> Self {
        let (first, second) = noise.dangerously_get_raw_split();
        let (send, receive) = if noise.is_initiator() { (first, second) } else { (second, first) };
        Self { send: CipherState::new(send), receive: CipherState::new(receive) }
    }
}

/// What the gateway sends in place of its handshake message to turn a peer away. It is not
/// authenticated.
pub fn refusal(reason: Reason) -> [u8; 4] {
    let [high, low] = reason.code().to_be_bytes();
    [0, 2, high, low]
}

/// The gateway's answer to a peer's opening bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reply {
    /// The gateway's handshake message. The reply took [`REPLY_BYTES`].
    Accepted([u8; MESSAGE_BYTES]),
    /// The gateway refused the handshake, or the other end is not a gateway.
    Refused(Reason),
}

impl Reply {
    /// Reads the front of `bytes`. `None` until it has enough.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let length = record::declared_length(bytes)?;
        let body = &bytes[HEADER_BYTES..];
        match length {
            MESSAGE_BYTES => body.first_chunk().copied().map(Self::Accepted),
            2 => body
                .first_chunk()
                .map(|&code| Self::Refused(Reason::from_code(u16::from_be_bytes(code)))),
            _ => Some(Self::Refused(Reason::PROTOCOL_ERROR)),
        }
    }
}

/// A client's or backend's half of a handshake.
#[derive(Debug)]
pub struct Initiator(Box<HandshakeState>);

impl Initiator {
    /// Starts a client's handshake, and gives the bytes to send. It fails only if the system has
    /// no randomness.
    pub fn client(gateway: &PublicKey) -> Result<(Self, Vec<u8>), Reason> {
        let preamble = Preamble { mode: Mode::Client, key_id: gateway.id() };
        Self::start(preamble, builder(CLIENT_PATTERN).remote_public_key(gateway.as_bytes()))
            .map_err(failed)
    }

    /// Starts a backend's handshake, and gives the bytes to send. It fails only if the system has
    /// no randomness.
    pub fn link(key: &LinkKey) -> Result<(Self, Vec<u8>), Reason> {
        let preamble = Preamble { mode: Mode::Link, key_id: key.id() };
        Self::start(preamble, builder(LINK_PATTERN).psk(0, key.as_bytes())).map_err(failed)
    }

    fn start(preamble: Preamble, keyed: Keyed<'_>) -> Result<(Self, Vec<u8>), snow::Error> {
        let prologue = preamble.encode();
        let mut noise = keyed?.prologue(&prologue)?.build_initiator()?;
        let opening = [&prologue[..], &write_message(&mut noise)?].concat();
        Ok((Self(Box::new(noise)), opening))
    }

    /// Ends the handshake with the gateway's message.
    pub fn finish(mut self, message: &[u8; MESSAGE_BYTES]) -> Result<Session, Reason> {
        self.0.read_message(message, &mut []).map_err(failed)?;
        Ok(Session::split(*self.0))
    }
}

/// The key that the gateway answers a handshake with.
#[derive(Debug, Clone)]
pub enum ResponderKey {
    /// For a client.
    Client(SecretKey),
    /// For a backend.
    Link(LinkKey),
}

impl ResponderKey {
    /// The preamble that asks for this key.
    pub fn preamble(&self) -> Preamble {
        match self {
            Self::Client(key) => Preamble { mode: Mode::Client, key_id: key.id() },
            Self::Link(key) => Preamble { mode: Mode::Link, key_id: key.id() },
        }
    }

    /// The gateway's whole half of a handshake: the bytes to send, and the session.
    pub fn respond(
        &self,
        preamble: Preamble,
        message: &[u8; MESSAGE_BYTES],
    ) -> Result<([u8; REPLY_BYTES], Session), Reason> {
        respond(preamble, self.keyed(), message).map_err(failed)
    }

    fn keyed(&self) -> Keyed<'_> {
        match self {
            Self::Client(key) => builder(CLIENT_PATTERN).local_private_key(key.as_bytes()),
            Self::Link(key) => builder(LINK_PATTERN).psk(0, key.as_bytes()),
        }
    }
}

type Keyed<'a> = Result<Builder<'a>, snow::Error>;

fn builder<'a>(pattern: &'static str) -> Builder<'a> {
    Builder::new(pattern.parse().expect("the patterns are constants that snow knows"))
}

fn respond(
    preamble: Preamble,
    keyed: Keyed<'_>,
    message: &[u8; MESSAGE_BYTES],
) -> Result<([u8; REPLY_BYTES], Session), snow::Error> {
    let prologue = preamble.encode();
    let mut noise = keyed?.prologue(&prologue)?.build_responder()?;
    noise.read_message(message, &mut [])?;
    Ok((write_message(&mut noise)?, Session::split(noise)))
}

fn write_message(noise: &mut HandshakeState) -> Result<[u8; REPLY_BYTES], snow::Error> {
    let mut record = [0; REPLY_BYTES];
    record[..HEADER_BYTES].copy_from_slice(&(MESSAGE_BYTES as u16).to_be_bytes());
    noise.write_message(&[], &mut record[HEADER_BYTES..])?;
    Ok(record)
}

fn failed(_: snow::Error) -> Reason {
    Reason::HANDSHAKE_FAILED
}

#[cfg(test)]
mod vectors;

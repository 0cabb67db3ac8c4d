//! A bare client whose session has streams. It acknowledges and resumes only when a story says so.

use std::net::SocketAddr;

use fangate_wire::client::{FromClient, ToClient};
use fangate_wire::session::{Ack, LaneCipher, LaneKeys, SessionRequest, is_in_stream};
use fangate_wire::{PublicKey, Reason, capability};

use super::{Backend, BareClient, Gateway, Heard, Peer};

const WINDOW_BYTES: u32 = u32::MAX;

/// What a resume presents.
#[derive(Clone, Default)]
pub struct Claim {
    pub ticket: Vec<u8>,
    pub position: u64,
}

pub struct Roamer {
    pub client: BareClient,
    pub claim: Claim,
    /// How much of its own stream the gateway had when this connection began.
    pub gateway_position: u64,
    pub lane_id: Vec<u8>,
    cursor: u64,
}

impl Roamer {
    /// Its one route leads to `backend`. Gives its handle there too.
    pub fn log_in(gateway: &Gateway, user: &str, backend: &mut Backend) -> (Self, u64) {
        let roamer = Self::with_token(gateway, &gateway.token(user, &[("world", &backend.name)]));
        let Heard::Attached { handle, .. } = backend.next() else { panic!("it did not attach") };
        (roamer, handle)
    }

    pub fn with_token(gateway: &Gateway, token: &str) -> Self {
        let key = &gateway.keys.public_key;
        Self::greet(gateway.address(), key, token, &Claim::default()).answered().unwrap()
    }

    pub fn resume(gateway: &Gateway, claim: &Claim) -> Result<Self, Reason> {
        Self::ask_to_resume(gateway, claim).answered()
    }

    /// It has not read the answer.
    pub fn ask_to_resume(gateway: &Gateway, claim: &Claim) -> Self {
        Self::greet(gateway.address(), &gateway.keys.public_key, "", claim)
    }

    fn greet(address: SocketAddr, key: &PublicKey, token: &str, claim: &Claim) -> Self {
        let client = BareClient::handshake(Peer::dial(address), key).unwrap();
        let mut roamer = Self {
            client,
            claim: claim.clone(),
            gateway_position: 0,
            lane_id: Vec::new(),
            cursor: 0,
        };
        let request = SessionRequest {
            ticket: &claim.ticket,
            position: claim.position,
            window: WINDOW_BYTES,
        };
        roamer.say(FromClient::SessionHello { capabilities: capability::STREAMS, token, request });
        roamer
    }

    pub fn answered(mut self) -> Result<Self, Reason> {
        loop {
            let frame = self.client.next_frame().ok_or(Reason::CONNECTION_LOST)?;
            match ToClient::decode(&frame).unwrap() {
                ToClient::Welcome { .. } => {}
                ToClient::Close(close) => return Err(close.reason),
                ToClient::Session(terms) => {
                    self.claim.ticket = terms.ticket.into();
                    self.gateway_position = terms.position;
                    self.lane_id = terms.lane_id.into();
                    self.say(FromClient::Seek(terms.position));
                    return Ok(self);
                }
                other => panic!("expected an answer, got {other:?}"),
            }
        }
    }

    pub fn say(&mut self, frame: FromClient<'_>) {
        let mut bytes = Vec::new();
        frame.encode(&mut bytes);
        // The gateway may have closed it, which the next read shows.
        let _ = self.client.try_write(&bytes);
    }

    pub fn acknowledge(&mut self) {
        let position = self.claim.position;
        self.say(FromClient::Ack(Ack {
            position,
            window: WINDOW_BYTES,
            is_probe: false,
            stamp: 0,
            echo: 0,
        }));
    }

    pub fn lane_keys(&self) -> LaneKeys {
        let receive = self.client.inbound.cipher().unwrap();
        LaneKeys::derive(LaneCipher::ChaCha, &self.client.cipher, receive)
    }

    /// The kind of the next message, which must not have come before, or why the connection ended.
    pub fn next_kind(&mut self) -> Result<u32, Reason> {
        loop {
            let frame = self.next_frame()?;
            if let ToClient::Message { kind, .. } = ToClient::decode(&frame).unwrap() {
                return Ok(kind);
            }
        }
    }

    /// Answers probes until a route has come up.
    pub fn await_route_up(&mut self) {
        loop {
            match ToClient::decode(&self.next_frame().unwrap()).unwrap() {
                ToClient::Ack(ack) if ack.is_probe => self.acknowledge(),
                ToClient::RouteUp { .. } => return,
                _ => {}
            }
        }
    }

    fn next_frame(&mut self) -> Result<Vec<u8>, Reason> {
        let frame = self.client.next_frame().ok_or(Reason::CONNECTION_LOST)?;
        let decoded = ToClient::decode(&frame).unwrap();
        if is_in_stream(&frame) {
            assert_eq!(self.cursor, self.claim.position, "a gap or a repeat");
            let mut whole = Vec::new();
            decoded.encode(&mut whole);
            self.cursor += whole.len() as u64;
            self.claim.position = self.cursor;
        }
        match decoded {
            ToClient::Close(close) => return Err(close.reason),
            ToClient::Seek(position) => self.cursor = position,
            _ => {}
        }
        Ok(frame)
    }

    #[track_caller]
    pub fn expect_kinds(&mut self, kinds: std::ops::Range<u32>) {
        for kind in kinds {
            assert_eq!(self.next_kind(), Ok(kind));
        }
    }

    /// Closes the socket without a goodbye.
    pub fn cut(self) -> Claim {
        self.claim
    }
}

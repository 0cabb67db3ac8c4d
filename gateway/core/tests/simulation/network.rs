//! Sockets with small buffers, and the peer's end of one.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::num::NonZeroU32;
use std::rc::Rc;

use fangate_gateway_core::AwsLc;
use fangate_wire::handshake::{MESSAGE_BYTES, Preamble, REPLY_BYTES, Reply, Session};
use fangate_wire::record::CipherState;
use fangate_wire::session::{LaneCipher, LaneKeys};
use fangate_wire::{Inbound, MAX_FRAME_BYTES, capability};

/// One direction of a connection.
#[derive(Default)]
pub struct Pipe {
    pub bytes: VecDeque<u8>,
    pub ended: bool,
}

impl Pipe {
    pub fn take(&mut self, most: usize) -> Vec<u8> {
        self.bytes.drain(..most.min(self.bytes.len())).collect()
    }

    pub fn is_exhausted(&self) -> bool {
        self.ended && self.bytes.is_empty()
    }
}

#[derive(Default)]
pub struct Wires {
    pub inward: Pipe,
    pub outward: Pipe,
    /// What the kernel takes before the gateway's writes are short.
    pub outward_capacity: usize,
    /// The peer has closed, so writes to it vanish.
    pub peer_is_gone: bool,
}

pub type Socket = Rc<RefCell<Wires>>;

/// Curve arithmetic would take most of the run, so both ends make their keys from the message.
pub fn session(message: &[u8; MESSAGE_BYTES], is_gateway: bool) -> Session {
    let key = |inward: bool| {
        CipherState::new(std::array::from_fn(|index| message[index] ^ u8::from(inward)))
    };
    Session { send: key(!is_gateway), receive: key(is_gateway) }
}

/// The type of a `Welcome`, whose next byte is its capabilities.
const WELCOME: u8 = 1;

/// What a peer and the gateway have of AES: for each, how many records one of its keys seals.
#[derive(Clone, Copy)]
pub struct Aes {
    pub peer: Option<NonZeroU32>,
    pub gateway: Option<NonZeroU32>,
    /// Whether the peer asks for it on its lane too, which the release before does not.
    pub on_lane: bool,
}

impl Aes {
    pub fn offer(self) -> u64 {
        let on_lane = if self.on_lane { capability::LANE_AES } else { 0 };
        if self.peer.is_some() { capability::AES | on_lane } else { 0 }
    }

    fn lane_cipher(self) -> LaneCipher {
        LaneCipher::agreed(if self.gateway.is_some() { self.offer() } else { 0 })
    }
}

/// What clients and backends have in common.
pub struct Peer {
    pub socket: Socket,
    pub lane_keys: LaneKeys,
    cipher: CipherState,
    inbound: Inbound<AwsLc>,
    reply: Vec<u8>,
    hello: Vec<u8>,
    aes: Aes,
}

impl Peer {
    pub fn dial(preamble: Preamble, hello: Vec<u8>, aes: Aes, rng: &mut fastrand::Rng) -> Self {
        let message = std::array::from_fn(|_| rng.u8(..));
        let Session { send, receive } = session(&message, false);
        let lane_keys = LaneKeys::derive(aes.lane_cipher(), &send, &receive);
        let mut wires = Wires { outward_capacity: 1 << rng.u32(7..15), ..Wires::default() };
        wires
            .inward
            .bytes
            .extend([&preamble.encode()[..], &[0, MESSAGE_BYTES as u8], &message].concat());
        let mut inbound = Inbound::new(Some(receive), MAX_FRAME_BYTES);
        if aes.peer.is_some() {
            inbound.expect_aes();
        }
        Self {
            socket: Rc::new(wires.into()),
            lane_keys,
            cipher: send,
            inbound,
            reply: Vec::new(),
            hello,
            aes,
        }
    }

    pub fn write(&mut self, frames: &[u8]) {
        let mut records = Vec::new();
        self.cipher.seal::<AwsLc>(frames, &mut records);
        self.socket.borrow_mut().inward.bytes.extend(records);
    }

    /// Reads up to `most` bytes, and gives the frames that they complete.
    pub fn read(&mut self, most: usize) -> Vec<Vec<u8>> {
        let mut bytes = self.socket.borrow_mut().outward.take(most);
        if self.reply.len() < REPLY_BYTES {
            self.reply.extend(bytes.drain(..bytes.len().min(REPLY_BYTES - self.reply.len())));
            if let Some(Reply::Accepted(_)) = Reply::decode(&self.reply) {
                let hello = std::mem::take(&mut self.hello);
                self.write(&hello);
            }
        }
        self.inbound.push(&bytes);
        let mut frames = Vec::new();
        while let Some(frame) = self.inbound.next_frame().unwrap().map(<[u8]>::to_vec) {
            if let [WELCOME, capabilities, ..] = frame[..] {
                self.take_welcome(u64::from(capabilities) & capability::AES);
            }
            self.check_the_gateways_marks();
            frames.push(frame);
        }
        frames
    }

    fn take_welcome(&mut self, capabilities: u64) {
        match (self.aes.peer, self.aes.gateway) {
            (Some(records_per_key), Some(_)) => {
                assert_eq!(capabilities, capability::AES);
                self.cipher.agree_on_aes(records_per_key);
            }
            _ => assert_eq!(capabilities, 0),
        }
    }

    fn check_the_gateways_marks(&self) {
        let state = self.inbound.export().0.unwrap();
        let marks = state.aes().map_or(0, |aes| aes.marks);
        let (_, records) = state.export();
        match (self.aes.peer, self.aes.gateway) {
            (Some(_), Some(_)) if marks == 0 => assert_eq!(records, 1, "it stayed on ChaCha"),
            (Some(_), Some(limit)) => assert!(records <= limit.get().into(), "a key is overused"),
            _ => assert_eq!(marks, 0, "a mark came without the agreement"),
        }
    }

    pub fn has_ended(&self) -> bool {
        self.socket.borrow().outward.is_exhausted()
    }

    /// Closes, and loses this many of the bytes that are still on their way.
    pub fn hang_up(&mut self, lost: usize) {
        let mut wires = self.socket.borrow_mut();
        let kept = wires.inward.bytes.len().saturating_sub(lost);
        wires.inward.bytes.truncate(kept);
        wires.inward.ended = true;
        wires.peer_is_gone = true;
    }
}

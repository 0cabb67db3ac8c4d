//! A client's end of the streams, which outlive its connections.

use fangate_gateway_core::{AwsLc, Moment};
use fangate_wire::client::ToClient;
use fangate_wire::session::{Lane, SessionRequest, Streams, is_in_stream, next_frame};
use fastrand::Rng;

use crate::network::Peer;

pub struct Session {
    pub streams: Streams,
    /// What the client offers beside AES.
    pub capabilities: u64,
    pub ticket: Vec<u8>,
    lane_id: Vec<u8>,
    /// Whether the newest connection has had its `Session` frame.
    pub is_connected: bool,
    /// The last byte of the address that its datagrams come from.
    pub host: u8,
    /// Until when its datagrams vanish: those to the gateway, and those from it.
    pub blocked_until: [Moment; 2],
}

impl Session {
    pub fn new(capabilities: u64, rng: &mut Rng) -> Self {
        Self {
            streams: Streams::new(1 << rng.u32(9..18), 1 << rng.u32(10..18)),
            capabilities,
            ticket: Vec::new(),
            lane_id: Vec::new(),
            is_connected: false,
            host: 0,
            blocked_until: [Moment::START; 2],
        }
    }

    pub fn request(&mut self) -> SessionRequest<'_> {
        let (position, window) = self.streams.grant();
        SessionRequest { ticket: &self.ticket, position, window }
    }

    /// Takes a frame from the connection, and gives those that the client must now act on.
    pub fn take_frame(&mut self, now: Moment, frame: Vec<u8>, peer: &Peer) -> Vec<Vec<u8>> {
        if is_in_stream(&frame) {
            assert!(self.is_connected, "a stream frame came before the session's terms");
            let is_new = self.streams.take_frame(frame.len()).unwrap();
            return self.with_ready(Vec::from_iter(is_new.then_some(frame)));
        }
        match ToClient::decode(&frame).unwrap() {
            ToClient::Ack(ack) => drop(self.streams.handle_ack(now, ack).unwrap()),
            ToClient::Seek(position) => self.streams.handle_seek(position).unwrap(),
            ToClient::Session(terms) => {
                let mut lane = (!terms.lane_id.is_empty()).then(|| Lane::new(peer.lane_keys, 1));
                if let Some(lane) = &mut lane {
                    lane.use_new_path();
                }
                self.streams.connect(terms.position, terms.window, lane).unwrap();
                self.streams.acknowledge_by(now);
                self.ticket = terms.ticket.into();
                self.lane_id = terms.lane_id.into();
                self.is_connected = true;
            }
            _ => return vec![frame],
        }
        Vec::new()
    }

    /// Returns the frames that the client must now act on.
    pub fn take_datagram(&mut self, now: Moment, datagram: &mut [u8]) -> Vec<Vec<u8>> {
        let arrival = self.streams.handle_datagram::<AwsLc>(now, datagram).unwrap();
        self.with_ready(split(arrival.map_or(&[], |arrival| arrival.frames)))
    }

    /// Writes to the connection, and gives the datagrams to send.
    pub fn flush(&mut self, now: Moment, peer: &mut Peer) -> Vec<Vec<u8>> {
        let mut datagrams = Vec::new();
        let mut datagram = self.lane_id.clone();
        while self.streams.poll_datagram::<AwsLc>(now, &mut datagram) {
            datagrams.push(std::mem::replace(&mut datagram, self.lane_id.clone()));
        }
        if self.is_connected
            && let Some(send) = self.streams.poll_connection(now, &mut Vec::new())
        {
            peer.write(&[send.before, send.frames, send.after].concat());
        }
        self.streams.check_invariants();
        datagrams
    }

    fn with_ready(&mut self, mut frames: Vec<Vec<u8>>) -> Vec<Vec<u8>> {
        while let Some(ready) = self.streams.pop_ready() {
            frames.extend(split(&ready));
        }
        frames
    }
}

fn split(mut frames: &[u8]) -> Vec<Vec<u8>> {
    std::iter::from_fn(|| next_frame(&mut frames).unwrap().map(<[u8]>::to_vec)).collect()
}

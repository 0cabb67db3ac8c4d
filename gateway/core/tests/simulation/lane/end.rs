//! One end of a session: the real streams and lane, on a modelled connection.

use std::time::Duration;

use fangate_gateway_core::{AwsLc, Moment};
use fangate_path::UDP_HEADER_BYTES;
use fangate_wire::capability;
use fangate_wire::client::ToClient;
use fangate_wire::record::{HEADER_BYTES, TAG_BYTES};
use fangate_wire::session::{Lane, LaneCipher, LaneKeys, Streams, is_in_stream, next_frame};

use super::tcp::{Segment, Tcp};

const WINDOW: u32 = 512 << 10;
const LANE_ID_BYTES: usize = 4;
/// A client probes a lane that does not work about this often.
const LANE_RETRY: Duration = Duration::from_millis(400);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Carrier {
    Tcp,
    Lane,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Gateway,
    Client,
}

pub enum Packet {
    Datagram(Vec<u8>),
    Segment(Segment),
}

pub struct End {
    pub streams: Streams,
    role: Role,
    tcp: Tcp,
    /// From the connection, and not yet a whole frame.
    input: Vec<u8>,
    last_lane_probe: Duration,
    /// When each of its messages was sent, and when each of the other end's arrived.
    pub sent: Vec<Duration>,
    pub arrived: Vec<Duration>,
    /// When the connection next took frames after each of its messages, as far as it has.
    pub handed_over: Vec<Duration>,
}

impl End {
    pub fn new(role: Role, carrier: Carrier, rtt: Duration, seed: u64) -> Self {
        let lane = (carrier == Carrier::Lane).then(|| {
            let key = role as u8;
            let keys =
                LaneKeys { cipher: LaneCipher::Aes, send: [key; 32], receive: [1 - key; 32] };
            let mut lane = Lane::new(keys, seed);
            lane.agree(capability::LANE_BUSY);
            lane.use_new_path();
            lane
        });
        let mut streams = Streams::new(WINDOW, usize::MAX);
        streams.connect(0, WINDOW, lane).unwrap();
        Self {
            streams,
            role,
            tcp: Tcp::new(rtt),
            input: Vec::new(),
            last_lane_probe: Duration::ZERO,
            sent: Vec::new(),
            arrived: Vec::new(),
            handed_over: Vec::new(),
        }
    }

    pub fn send(&mut self, now: Duration, payload_bytes: usize) {
        let mut payload = vec![0; payload_bytes];
        payload[..4].copy_from_slice(&(self.sent.len() as u32).to_le_bytes());
        ToClient::Message { kind: 1, payload: &payload }.encode(self.streams.tail());
        self.sent.push(now);
    }

    /// Streams and lane go through a live upgrade.
    pub fn upgrade(&mut self, now: Duration) {
        let saved = self.streams.save();
        self.streams = Streams::restore(Moment::START + now, saved, WINDOW, usize::MAX, 1).unwrap();
        if let Some(lane) = self.streams.lane_mut() {
            lane.use_new_path();
        }
    }

    pub fn receive(&mut self, now: Duration, packet: Packet) {
        let moment = Moment::START + now;
        match packet {
            Packet::Datagram(mut datagram) => {
                let arrival = self.streams.handle_datagram::<AwsLc>(moment, &mut datagram).unwrap();
                self.deliver_all(now, arrival.unwrap_or_default().frames);
            }
            Packet::Segment(segment) => {
                let mut input = std::mem::take(&mut self.input);
                self.tcp.receive(now, segment, &mut input);
                let mut rest = &input[..];
                while let Ok(Some(frame)) = next_frame(&mut rest) {
                    self.take_frame(now, frame);
                }
                self.streams.end_input(moment, !rest.is_empty());
                self.input = rest.to_vec();
            }
        }
        while let Some(frames) = self.streams.pop_ready() {
            self.deliver_all(now, &frames);
        }
    }

    fn take_frame(&mut self, now: Duration, frame: &[u8]) {
        if is_in_stream(frame) {
            if self.streams.take_frame(frame.len()).unwrap() {
                self.deliver(now, frame);
            }
            return;
        }
        match ToClient::decode(frame).unwrap() {
            ToClient::Ack(ack) => drop(self.streams.handle_ack(Moment::START + now, ack).unwrap()),
            ToClient::Seek(position) => self.streams.handle_seek(position).unwrap(),
            _ => {}
        }
    }

    fn deliver_all(&mut self, now: Duration, mut frames: &[u8]) {
        while let Some(frame) = next_frame(&mut frames).unwrap() {
            self.deliver(now, frame);
        }
    }

    fn deliver(&mut self, now: Duration, frame: &[u8]) {
        let (_, payload) = ToClient::decode_message(frame).unwrap();
        let number = u32::from_le_bytes(*payload.first_chunk().unwrap());
        assert_eq!(number as usize, self.arrived.len(), "a message was lost, doubled or reordered");
        self.arrived.push(now);
    }

    /// Returns each packet that it sends now, with its size on the wire.
    pub fn flush(&mut self, now: Duration) -> Vec<(Packet, usize)> {
        let moment = Moment::START + now;
        if self.role == Role::Client
            && now >= self.last_lane_probe + LANE_RETRY
            && let Some(lane) = self.streams.lane_mut().filter(|lane| !lane.is_working())
        {
            lane.probe();
            self.last_lane_probe = now;
        }
        let mut packets = Vec::new();
        let mut datagram = Vec::new();
        while self.streams.poll_datagram::<AwsLc>(moment, &mut datagram) {
            let id_bytes = if self.role == Role::Client { LANE_ID_BYTES } else { 0 };
            let size = UDP_HEADER_BYTES + id_bytes + datagram.len();
            packets.push((Packet::Datagram(std::mem::take(&mut datagram)), size));
        }
        if let Some(send) = self.streams.poll_connection(moment, &mut Vec::new()) {
            if !send.frames.is_empty() {
                self.handed_over.resize(self.sent.len(), now);
            }
            // A heartbeat of a record's overhead stands in for the record around the frames.
            let mut overhead = [0; HEADER_BYTES + TAG_BYTES];
            overhead[0] = overhead.len() as u8 - 1;
            for piece in [&overhead, send.before, send.frames, send.after] {
                self.tcp.write(piece);
            }
        }
        while let Some(segment) = self.tcp.poll(now) {
            let size = segment.wire_bytes();
            packets.push((Packet::Segment(segment), size));
        }
        self.streams.check_invariants();
        packets
    }

    pub fn deadline(&self) -> Option<Duration> {
        let of_streams = self.streams.deadline(true).map(|due| due.since(Moment::START));
        of_streams.into_iter().chain(self.tcp.deadline()).min()
    }
}

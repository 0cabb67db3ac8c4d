//! A stream's last frames arrive whatever happens to its datagrams, with no later frame to help.

use std::time::Duration;

use fangate_wire::Moment;
use fangate_wire::client::ToClient;
use fangate_wire::record::Portable;
use fangate_wire::session::{Lane, LaneCipher, LaneKeys, Streams, next_frame};

const WINDOW: u32 = 1 << 20;
const MESSAGES: usize = 12;
const STEP: Duration = Duration::from_millis(10);
const STEPS: u32 = 1000;

enum Packet {
    Datagram(Vec<u8>),
    Segment(Vec<u8>),
}

struct End {
    streams: Streams,
    messages_received: usize,
    /// What is on its way to this end, and when each arrives.
    arriving: Vec<(Moment, Packet)>,
    last_segment_due: Moment,
}

impl End {
    fn new(send: u8, receive: u8) -> Self {
        let mut lane = Lane::new(
            LaneKeys { cipher: LaneCipher::ChaCha, send: [send; 32], receive: [receive; 32] },
            1,
        );
        lane.use_new_path();
        let mut streams = Streams::new(WINDOW, usize::MAX);
        streams.connect(0, WINDOW, Some(lane)).unwrap();
        let last_segment_due = Moment::START;
        Self { streams, messages_received: 0, arriving: Vec::new(), last_segment_due }
    }

    /// The connection is slow but keeps its order. Datagrams are lost and overtake each other.
    fn send_to(&mut self, other: &mut Self, now: Moment, random: &mut fastrand::Rng) {
        let mut datagram = Vec::new();
        while self.streams.poll_datagram::<Portable>(now, &mut datagram) {
            let packet = Packet::Datagram(std::mem::take(&mut datagram));
            if random.u8(..4) > 0 {
                other.arriving.push((now + STEP * random.u32(1..20), packet));
            }
        }
        if let Some(send) = self.streams.poll_connection(now, &mut Vec::new()) {
            other.last_segment_due = other.last_segment_due.max(now + STEP * random.u32(1..100));
            let segment = [send.before, send.frames, send.after].concat();
            other.arriving.push((other.last_segment_due, Packet::Segment(segment)));
        }
    }

    fn receive(&mut self, now: Moment) {
        let arrived: Vec<_> = self.arriving.extract_if(.., |(due, _)| *due <= now).collect();
        for (_, packet) in arrived {
            match packet {
                Packet::Segment(segment) => self.read_segment(now, &segment),
                Packet::Datagram(mut datagram) => {
                    let arrival = self.streams.handle_datagram::<Portable>(now, &mut datagram);
                    self.count(arrival.unwrap().unwrap_or_default().frames);
                }
            }
            while let Some(frames) = self.streams.pop_ready() {
                self.count(&frames);
            }
        }
    }

    fn read_segment(&mut self, now: Moment, mut segment: &[u8]) {
        while let Some(frame) = next_frame(&mut segment).unwrap() {
            match ToClient::decode(frame).unwrap() {
                ToClient::Ack(ack) => drop(self.streams.handle_ack(now, ack).unwrap()),
                ToClient::Seek(position) => self.streams.handle_seek(position).unwrap(),
                _ => {
                    let is_new = self.streams.take_frame(frame.len()).unwrap();
                    self.messages_received += usize::from(is_new);
                }
            }
        }
        self.streams.end_input(now, false);
    }

    fn count(&mut self, mut frames: &[u8]) {
        while next_frame(&mut frames).unwrap().is_some() {
            self.messages_received += 1;
        }
    }
}

#[test]
fn the_last_frames_arrive_with_no_later_ones_to_help() {
    for seed in 0..1000 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let mut sender = End::new(1, 2);
        let mut receiver = End::new(2, 1);
        let mut unsent = MESSAGES;
        for step in 0..STEPS {
            let now = Moment::START + STEP * step;
            if unsent > 0 && random.u8(..5) == 0 {
                let message = ToClient::Message { kind: 1, payload: b"move" };
                message.encode(sender.streams.tail());
                unsent -= 1;
            }
            sender.receive(now);
            sender.send_to(&mut receiver, now, random);
            receiver.receive(now);
            receiver.send_to(&mut sender, now, random);
        }
        assert_eq!(receiver.messages_received, MESSAGES, "seed {seed}");
    }
}

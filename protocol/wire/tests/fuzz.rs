//! Fuzz targets for every parser here. As plain tests they run on random input for a moment.

use std::time::Duration;

use fangate_wire::client::{FromClient, ToClient};
use fangate_wire::handshake::{PREAMBLE_BYTES, Preamble, Reply};
use fangate_wire::link::{FromBackend, ToBackend};
use fangate_wire::record::{Cipher, CipherState, TAG_BYTES};
use fangate_wire::session::{Lane, LaneCipher, LaneKeys, Streams};
use fangate_wire::{Inbound, Moment};

/// Whatever decodes must encode to a frame that decodes to the same.
macro_rules! round_trip {
    ($type:ident, $bytes:expr) => {
        if let Ok(frame) = $type::decode($bytes) {
            let mut inbound = Inbound::<Transparent>::new(None, usize::MAX);
            let mut encoded = Vec::new();
            frame.encode(&mut encoded);
            inbound.push(&encoded);
            assert_eq!($type::decode(inbound.next_frame().unwrap().unwrap()), Ok(frame));
            assert_eq!(inbound.buffered(), 0);
        }
    };
}

#[test]
fn client_frames() {
    bolero::check!().for_each(|bytes| {
        round_trip!(FromClient, bytes);
        round_trip!(ToClient, bytes);
    });
}

#[test]
fn link_frames() {
    bolero::check!().for_each(|bytes| {
        round_trip!(FromBackend, bytes);
        round_trip!(ToBackend, bytes);
    });
}

#[test]
fn preamble() {
    bolero::check!().for_each(|bytes| {
        if let Ok(Some(preamble)) = Preamble::decode(bytes) {
            assert_eq!(preamble.encode(), bytes[..PREAMBLE_BYTES]);
        }
        if let Some(Reply::Accepted(message)) = Reply::decode(bytes) {
            assert!(bytes[2..].starts_with(&message));
        }
    });
}

/// No fuzzer can forge a real tag, so this lets it through to what lies behind.
struct Transparent;

impl Cipher for Transparent {
    fn seal(_: &[u8; 32], _: [u8; 12], _: &mut [u8]) -> [u8; TAG_BYTES] {
        [0; TAG_BYTES]
    }

    fn open(_: &[u8; 32], _: [u8; 12], sealed: &mut [u8]) -> bool {
        sealed.last() != Some(&0xff)
    }
}

#[test]
fn records() {
    let read = |stream: &[u8], is_sealed: bool, step: usize| {
        let mut inbound =
            Inbound::<Transparent>::new(is_sealed.then(|| CipherState::new([0; 32])), 300);
        let mut frames = Vec::new();
        let outcome = stream.chunks(step).try_for_each(|bytes| {
            inbound.push(bytes);
            while let Some(frame) = inbound.next_frame()? {
                frames.push(frame.to_vec());
            }
            Ok::<_, fangate_wire::InboundError>(())
        });
        assert!(inbound.capacity() <= 2 * stream.len() + 8);
        (frames, outcome)
    };
    bolero::check!().for_each(|bytes| {
        if let Some((&choice, stream)) = bytes.split_first() {
            let is_sealed = choice & 1 == 0;
            assert_eq!(
                read(stream, is_sealed, usize::from(choice >> 1) + 1),
                read(stream, is_sealed, usize::MAX)
            );
        }
    });
}

/// Each input is a run of datagrams, each behind its length. One whose length is odd is also followed
/// by time, a message, and all that the streams then send.
#[test]
fn datagrams() {
    bolero::check!().for_each(|mut bytes| {
        let mut lane =
            Lane::new(LaneKeys { cipher: LaneCipher::ChaCha, send: [0; 32], receive: [0; 32] }, 0);
        lane.use_new_path();
        let mut streams = Streams::new(4096, 4096);
        streams.connect(0, 4096, Some(lane)).unwrap();
        let mut now = Moment::START;
        while let Some((&length, rest)) = bytes.split_first() {
            let (parts, rest) = rest.split_at(rest.len().min(usize::from(length >> 1)));
            bytes = rest;
            let mut datagram = [parts, &[0; TAG_BYTES]].concat();
            if streams.handle_datagram::<Transparent>(now, &mut datagram).is_err() {
                return;
            }
            while streams.pop_ready().is_some() {}
            if length & 1 == 1 {
                now += Duration::from_millis(length.into());
                FromClient::Message { route: 0, kind: 0, payload: &[0; 300] }
                    .encode(streams.tail());
                while streams.poll_datagram::<Transparent>(now, &mut datagram) {}
                streams.poll_connection(now, &mut Vec::new());
            }
            streams.check_invariants();
            assert!(streams.memory() < 4 * streams.unacknowledged_bytes() + (256 << 10));
        }
    });
}

//! How many datagrams a lane sends on a path that loses none.

use std::time::Duration;

use fangate_wire::Moment;
use fangate_wire::client::ToClient;
use fangate_wire::record::Portable;
use fangate_wire::session::{Lane, LaneCipher, LaneKeys, Streams};

const WINDOW: u32 = 1 << 20;

fn end(send: u8, receive: u8) -> Streams {
    let keys = LaneKeys { cipher: LaneCipher::Aes, send: [send; 32], receive: [receive; 32] };
    let mut lane = Lane::new(keys, 1);
    lane.use_new_path();
    let mut streams = Streams::new(WINDOW, usize::MAX);
    streams.connect(0, WINDOW, Some(lane)).unwrap();
    streams
}

/// Gives the number of datagrams.
fn carry(now: Moment, from: &mut Streams, to: &mut Streams) -> u32 {
    let mut count = 0;
    let mut datagram = Vec::new();
    while from.poll_datagram::<Portable>(now, &mut datagram) {
        to.handle_datagram::<Portable>(now, &mut datagram).unwrap().unwrap();
        datagram.clear();
        count += 1;
    }
    count
}

/// A gateway and a client whose lanes are proven.
fn pair() -> [Streams; 2] {
    let [mut gateway, mut client] = [end(1, 2), end(2, 1)];
    for _ in 0..3 {
        carry(Moment::START, &mut client, &mut gateway);
        carry(Moment::START, &mut gateway, &mut client);
    }
    assert!(gateway.lane().unwrap().is_working() && client.lane().unwrap().is_working());
    [gateway, client]
}

fn queue_message(streams: &mut Streams) {
    ToClient::Message { kind: 1, payload: b"move" }.encode(streams.tail());
}

/// The datagrams that the gateway and the client send in ten seconds, if each has a message at its
/// period in milliseconds.
fn count_datagrams(gateway_period: u64, client_period: Option<u64>) -> [u32; 2] {
    let [mut gateway, mut client] = pair();
    let mut counts = [0; 2];
    for millis in 0..10_000 {
        let now = Moment::START + Duration::from_millis(millis);
        if millis % gateway_period == 0 {
            queue_message(&mut gateway);
        }
        if client_period.is_some_and(|period| millis % period == 7) {
            queue_message(&mut client);
        }
        counts[0] += carry(now, &mut gateway, &mut client);
        counts[1] += carry(now, &mut client, &mut gateway);
    }
    counts
}

#[test]
fn every_acknowledgement_of_a_moving_player_rides_with_a_message() {
    assert_eq!(count_datagrams(16, Some(100)), [625, 100]);
    assert_eq!(count_datagrams(50, Some(100)), [200, 100]);
}

#[test]
fn a_player_who_stands_still_acknowledges_seven_ticks_at_once() {
    assert_eq!(count_datagrams(16, None), [625, 625 / 7]);
}

#[test]
fn a_rapid_stream_is_acknowledged_while_its_numbers_can_be_named() {
    let [_, acknowledgements] = count_datagrams(1, None);
    assert!((10_000 / 32..10_000 / 30).contains(&acknowledgements), "{acknowledgements}");
}

#[test]
fn the_connection_takes_over_when_an_aes_key_has_sealed_all_that_it_may() {
    let [gateway, mut client] = pair();
    let mut saved = gateway.save();
    saved.lane.as_mut().unwrap().next_number = (1 << 28) - 5;
    let mut gateway = Streams::restore(Moment::START, saved, WINDOW, usize::MAX, 1).unwrap();
    gateway.lane_mut().unwrap().use_new_path();
    let mut datagrams = 0;
    for tick in 0..100 {
        let now = Moment::START + Duration::from_millis(16) * tick;
        queue_message(&mut gateway);
        datagrams += carry(now, &mut gateway, &mut client);
        carry(now, &mut client, &mut gateway);
        gateway.poll_connection(now, &mut Vec::new());
    }
    assert_eq!(datagrams, 5);
    assert!(!gateway.lane().unwrap().is_working() && gateway.unsent_bytes() == 0);
}

//! The committed snapshots of version 2, which the release before writes.

use std::time::Duration;

use fangate_wire::client::{FromClient, ToClient};
use fangate_wire::link::{Channel, FromBackend, Message, ToBackend};
use fangate_wire::record::CipherState;
use fangate_wire::{Inbound, Reason};

use super::*;
use crate::{Action, AwsLc, Counter, Hub, Keyring, Limits, Lobby, Moment, Node, Post, Worker};

// One cleartext link, `oman`, in slot 1. Ann is in slot 2 with handle 1, in the channel `guild`,
// with message 1 half sent, message 2 in her backlog, and half of her own message 7 read.
// Bob is a WebSocket with handle 2. Cy has left, and his route is remembered but not
// yet recorded in the cluster.
const WORKER: &[u8] = include_bytes!("v2/worker.bin");
const HUB: &[u8] = include_bytes!("v2/hub.bin");
const LOBBY: &[u8] = include_bytes!("v2/lobby.bin");
const TO_ANN: [u8; 32] = [1; 32];
const FROM_ANN: [u8; 32] = [2; 32];
const HALF: usize = 9;

fn limits(workers: usize) -> Arc<Limits> {
    Limits::for_tests(workers).into()
}

fn worker_of(workers: usize) -> Worker {
    Worker::new(0, limits(workers), crate::WorkerSecret([0; 32]))
}

fn written(write: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut bytes = Vec::new();
    write(&mut bytes);
    bytes
}

fn for_ann(kind: u32) -> Vec<u8> {
    written(|out| ToClient::Message { kind, payload: b"down" }.encode(out))
}

fn first_record(key: [u8; 32], frame: &[u8]) -> Vec<u8> {
    written(|out| CipherState::new(key).seal::<AwsLc>(frame, out))
}

fn from_ann() -> Vec<u8> {
    let message = FromClient::Message { route: 0, kind: 7, payload: b"up" };
    first_record(FROM_ANN, &written(|out| message.encode(out)))
}

/// Advances a node, adds what it sends to `sent`, and returns its posts.
fn turn(node: &mut impl Node, now: Moment, sent: &mut Vec<u8>) -> Vec<Post> {
    node.advance(now);
    let mut posts = Vec::new();
    while let Some(action) = node.poll_action() {
        match action {
            Action::Send(id, bytes) => {
                sent.extend_from_slice(&bytes);
                node.handle_sent(now, id, bytes);
            }
            Action::Post(post) => posts.push(*post),
            other => panic!("unexpected {other:?}"),
        }
    }
    posts
}

fn frames(cipher: Option<CipherState>, bytes: &[u8]) -> Vec<Vec<u8>> {
    let mut inbound = Inbound::<AwsLc>::new(cipher, 1000);
    inbound.push(bytes);
    std::iter::from_fn(|| inbound.next_frame().unwrap().map(<[u8]>::to_vec)).collect()
}

#[test]
fn version_2_opens_and_the_conversation_goes_on() {
    let mut now = Moment::START + Duration::from_secs(1);
    let (mut worker, mut hub) = (worker_of(1), Hub::new(limits(1)));
    let mut lobby = Lobby::new(limits(1), Keyring::default());
    let (clients, restored_logins) = worker.restore(now, WORKER).unwrap();
    assert_eq!((clients, hub.restore(now, HUB).unwrap()), (vec![2], vec![1]));
    lobby.restore(LOBBY, restored_logins).unwrap();

    worker.handle_received(now, 2, &from_ann()[HALF..]);
    let (channel, message) = (Channel::Named("guild"), Message::reliable(3, b"down"));
    let publish = FromBackend::Publish { channel, except: None, message };
    hub.handle_received(now, 1, &written(|out| publish.encode(out)));
    let (mut to_ann, mut to_oman) =
        (first_record(TO_ANN, &for_ann(1))[..HALF].to_vec(), Vec::new());
    for _ in 0..5 {
        now += Duration::from_millis(5);
        let mut posts = turn(&mut worker, now, &mut to_ann);
        posts.extend(turn(&mut hub, now, &mut to_oman));
        for post in posts {
            match post {
                Post::Worker(_, mail) => worker.handle_mail(now, mail),
                Post::Hub(mail) => hub.handle_mail(now, mail),
                Post::Lobby(mail) => lobby.handle_mail(now, mail),
                other => panic!("unexpected {other:?}"),
            }
        }
    }

    let expected = [1, 2, 3].map(|kind| for_ann(kind)[1..].to_vec());
    assert_eq!(frames(Some(CipherState::new(TO_ANN)), &to_ann), expected);
    let expected = [
        ToBackend::Message { handle: 1, kind: 6, payload: b"up" },
        ToBackend::Detached { handle: 2, reason: Reason::RESTARTING },
        ToBackend::Message { handle: 1, kind: 7, payload: b"up" },
    ];
    let expected = expected.map(|frame| written(|out| frame.encode(out))[1..].to_vec());
    assert_eq!(frames(None, &to_oman), expected);
    assert_eq!(lobby.counters()[Counter::Clients], 1);
    let saved: records::Lobby = Reader::new(&lobby.save().bytes).unwrap().read().unwrap();
    let mut users: Vec<_> = saved.remembered.iter().map(|(user, _)| user).collect();
    users.sort();
    assert_eq!(users, ["bob", "cy"]);
}

#[test]
fn version_2_keeps_a_logout_for_the_cluster() {
    let limits = Limits { nats_timeout: Some(Duration::ZERO), ..Limits::for_tests(1) };
    let mut lobby = Lobby::new(limits.into(), Keyring::default());
    lobby.restore(LOBBY, Vec::new()).unwrap();
    let saved: records::Lobby = Reader::new(&lobby.save().bytes).unwrap().read().unwrap();
    let [records::Departure { user, login_time_ms: 7, routes, .. }] = &saved.departures[..] else {
        panic!("it is gone")
    };
    assert_eq!((&user[..], &routes[0].address[..]), ("cy", "basra"));
}

#[test]
fn a_snapshot_that_does_not_fit_is_refused() {
    let restore = |workers, bytes: &[u8]| {
        worker_of(workers).restore(Moment::START, bytes).unwrap_err().to_string()
    };
    for length in 0..WORKER.len() {
        assert!(restore(1, &WORKER[..length]).contains("damaged"));
    }
    assert!(restore(2, WORKER).contains("of 1 workers"));
    assert!(restore(1, &[b"FGSN\xff\xff", &WORKER[6..]].concat()).contains("version 65535"));
}

#[test]
fn capabilities_outlast_an_upgrade() {
    let nothing_unsent = |_| Vec::new();
    let mut worker = worker_of(1);
    worker.restore(Moment::START, WORKER).unwrap();
    let mut bytes = worker.save(&nothing_unsent).bytes;
    // The snapshot ends in the lists for its one link and its one native client, a secret, 3 empty
    // lists, the origin of its one route, and 3 more empty lists.
    let rest = bytes.split_off(bytes.len() - 41);
    assert_eq!(bytes.split_off(bytes.len() - 4), [1, 0, 1, 0]);
    bytes.extend([1, 5, 1, 9].iter().chain(&rest));
    let mut worker = worker_of(1);
    worker.restore(Moment::START, &bytes).unwrap();
    assert!(worker.save(&nothing_unsent).bytes.ends_with(&bytes[bytes.len() - 45..]));

    let mut hub = Hub::new(limits(1));
    hub.restore(Moment::START, HUB).unwrap();
    let mut bytes = hub.save(&nothing_unsent).bytes;
    assert_eq!(bytes.split_off(bytes.len() - 4), [1, 0, 1, 0]);
    bytes.extend([1, 5, 1, 0]);
    let mut hub = Hub::new(limits(1));
    hub.restore(Moment::START, &bytes).unwrap();
    assert_eq!(hub.save(&nothing_unsent).bytes, bytes);
}

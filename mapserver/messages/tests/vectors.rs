//! The vectors that the clients in other languages check too.

use fangate_map_messages::{ToClient, ToServer};

#[test]
fn every_shared_vector_is_what_the_server_reads_or_writes() {
    let mut kinds = Vec::new();
    for line in include_str!("../vectors.txt").lines().filter(|line| !line.starts_with('#')) {
        let words: Vec<_> = line.split(' ').collect();
        let kind = words[0].parse().unwrap();
        let payload = hex::decode(words[1].replace('-', "")).unwrap();
        let again = &mut Vec::new();
        let kind_again = match kind {
            ..16 => ToServer::decode(kind, &payload).unwrap().encode(again),
            _ => ToClient::decode(kind, &payload).unwrap().encode(again),
        };
        assert_eq!((kind_again, &*again), (kind, &payload), "{line}");
        kinds.push(kind);
    }
    kinds.dedup();
    let in_use = (1..=39).chain(61..=63).filter(|kind| ![7, 25].contains(kind));
    assert_eq!(kinds, Vec::from_iter(in_use));
}

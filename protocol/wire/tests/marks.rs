//! The change to AES, and from one AES key to the next.

use std::collections::HashSet;
use std::num::NonZeroU32;

use fangate_wire::record::{
    Cipher, CipherState, HEADER_BYTES, MAX_PLAIN_BYTES, Portable, RECORDS_PER_KEY, TAG_BYTES,
    declared_length,
};
use fangate_wire::{Inbound, InboundError};

const KEY: [u8; 32] = [7; 32];
const HEARTBEAT: [u8; 2] = [1, 0];
const MARK_BYTES: usize = HEADER_BYTES + TAG_BYTES;

fn sender(records_per_key: u32) -> CipherState {
    let mut state = CipherState::new(KEY);
    state.agree_on_aes(NonZeroU32::new(records_per_key).unwrap());
    state
}

fn receiver() -> Inbound {
    let mut inbound = Inbound::new(Some(CipherState::new(KEY)), 1 << 20);
    inbound.expect_aes();
    inbound
}

/// Each heartbeat's record, and the marks among them.
fn heartbeats(sender: &mut CipherState, count: usize) -> Vec<Vec<u8>> {
    let mut stream = Vec::new();
    for _ in 0..count {
        sender.seal::<Portable>(&HEARTBEAT, &mut stream);
    }
    let mut rest = &stream[..];
    let mut records = Vec::new();
    while let Some(length) = declared_length(rest) {
        records.push(rest.split_off(..HEADER_BYTES + length).unwrap().to_vec());
    }
    records
}

fn count_frames(mut inbound: Inbound, records: &[Vec<u8>]) -> Result<usize, InboundError> {
    inbound.push(&records.concat());
    let mut count = 0;
    while inbound.next_frame()?.is_some() {
        count += 1;
    }
    Ok(count)
}

fn positions_of_marks(records: &[Vec<u8>]) -> Vec<usize> {
    (0..records.len()).filter(|&index| records[index].len() == MARK_BYTES).collect()
}

#[test]
fn no_key_seals_more_than_its_limit_or_comes_twice() {
    let records = heartbeats(&mut sender(3), 11);
    assert_eq!(positions_of_marks(&records), [1, 5, 9, 13]);
    // The same key and nonce would give the same record.
    assert_eq!(records.iter().collect::<HashSet<_>>().len(), records.len());
    assert_eq!(count_frames(receiver(), &records), Ok(11));
}

#[test]
fn the_usual_limit_is_the_one_in_the_manual() {
    let records = heartbeats(&mut sender(RECORDS_PER_KEY.get()), 65_540);
    assert_eq!(positions_of_marks(&records), [1, 2 + 65_536]);
    assert_eq!(count_frames(receiver(), &records), Ok(65_540));
}

#[test]
fn a_frame_may_span_marks() {
    let body = vec![9; 3 * MAX_PLAIN_BYTES];
    let length =
        [body.len() as u8 | 0x80, (body.len() >> 7) as u8 | 0x80, (body.len() >> 14) as u8];
    let mut stream = Vec::new();
    sender(1).seal::<Portable>(&[&length[..], &body].concat(), &mut stream);
    let mut inbound = receiver();
    inbound.push(&stream);
    assert!(inbound.next_frame() == Ok(Some(&body[..])));
    assert_eq!((inbound.next_frame().unwrap().is_none(), inbound.buffered()), (true, 0));
}

#[test]
fn a_mark_cannot_be_dropped_repeated_or_altered() {
    let records = heartbeats(&mut sender(2), 4);
    for mark in positions_of_marks(&records) {
        let [mut dropped, mut repeated, mut altered] = [(); 3].map(|()| records.clone());
        dropped.remove(mark);
        repeated.insert(mark, records[mark].clone());
        altered[mark][HEADER_BYTES] ^= 1;
        for records in [dropped, repeated, altered] {
            assert_eq!(count_frames(receiver(), &records), Err(InboundError::BadRecord));
        }
    }
}

#[test]
fn without_the_agreement_an_empty_record_means_nothing() {
    let tag = Portable::seal(&KEY, [0; 12], &mut []);
    let mut records = vec![[&[0, TAG_BYTES as u8][..], &tag].concat()];
    records.extend(heartbeats(&mut CipherState::import(KEY, 1, None), 2));
    assert_eq!(count_frames(Inbound::new(Some(CipherState::new(KEY)), 100), &records), Ok(2));
}

#[test]
fn a_state_that_is_exported_at_any_point_goes_on_alike() {
    let whole = heartbeats(&mut sender(2), 8);
    for before in 0..8 {
        let mut first = sender(2);
        let mut records = heartbeats(&mut first, before);
        let (key, counter) = first.export();
        records.extend(heartbeats(&mut CipherState::import(key, counter, first.aes()), 8 - before));
        assert_eq!(records, whole);
    }
}

//! Frames survive any cutting into records and any cutting into reads.

use fangate_wire::client::FromClient;
use fangate_wire::record::{CipherState, MAX_PLAIN_BYTES, Portable};
use fangate_wire::{Inbound, InboundError, KeyError, LinkKey, PublicKey, SecretKey};
use fastrand::Rng;

fn pieces<'a>(mut bytes: &'a [u8], rng: &'a mut Rng) -> impl Iterator<Item = &'a [u8]> {
    std::iter::from_fn(move || {
        let length = (1 << rng.u32(..18)) + rng.usize(..3);
        bytes.split_off(..length.min(bytes.len())).filter(|piece| !piece.is_empty())
    })
}

#[test]
fn frames_come_out_as_they_went_in() {
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let lengths =
            [0, 1, 124, 125, 16_380, 16_381, MAX_PLAIN_BYTES - 6, MAX_PLAIN_BYTES, 140_000];
        let payloads: Vec<_> =
            (0..6).map(|_| vec![rng.u8(..); rng.choice(lengths).unwrap()]).collect();
        let frames =
            payloads.iter().map(|payload| FromClient::Message { route: 1, kind: 2, payload });
        let (mut stream, is_sealed) = (Vec::new(), seed % 4 > 0);
        frames.clone().for_each(|frame| frame.encode(&mut stream));
        if is_sealed {
            let (plain, mut cipher) = (std::mem::take(&mut stream), CipherState::new([7; 32]));
            pieces(&plain, &mut rng).for_each(|piece| cipher.seal::<Portable>(piece, &mut stream));
        }

        let mut inbound =
            Inbound::<Portable>::new(is_sealed.then(|| CipherState::new([7; 32])), 150_000);
        let (mut expected, mut spare) = (frames, Vec::new());
        for piece in pieces(&stream, &mut rng) {
            inbound.swap_buffer(&mut spare);
            inbound.push(piece);
            while let Some(frame) = inbound.next_frame().unwrap() {
                assert!(FromClient::decode(frame).ok() == expected.next(), "seed {seed}");
            }
        }
        assert!(expected.next().is_none() && inbound.buffered() == 0, "seed {seed}");
    }
}

#[test]
fn short_frames_in_bulk_stop_where_a_frame_is_refused_long_or_cut() {
    let mut inbound = Inbound::<Portable>::new(None, 200);
    inbound.push(&[1, 10, 2, 20, 21, 1, 30, 0x80, 1]);
    inbound.push(&[40; 128]);
    inbound.push(&[1, 50, 3, 60]);
    assert_eq!(inbound.next_frame(), Ok(Some(&[10][..])));

    let mut taken = Vec::new();
    let mut take_all_but_30 = |frame: &[u8]| {
        taken.push(frame.to_vec());
        frame != [30]
    };
    assert_eq!(inbound.take_short_frames(&mut take_all_but_30), 3);
    assert_eq!(inbound.next_frame(), Ok(Some(&[30][..])));
    assert_eq!(inbound.take_short_frames(&mut take_all_but_30), 0);
    assert_eq!(inbound.next_frame(), Ok(Some(&[40; 128][..])));
    assert_eq!(inbound.take_short_frames(&mut take_all_but_30), 2);
    assert_eq!(inbound.next_frame(), Ok(None));
    assert_eq!(taken, [&[20, 21][..], &[30], &[50]]);
}

#[test]
fn a_huge_length_is_refused_before_its_frame_arrives() {
    let mut inbound = Inbound::<Portable>::new(None, 100);
    inbound.push(&[0xff, 0xff, 0xff, 0xff, 0x0f]);
    assert_eq!(
        inbound.next_frame(),
        Err(InboundError::FrameTooLarge { length: u32::MAX.into(), limit: 100 })
    );
    assert!(inbound.capacity() < 100);
}

#[test]
fn keys_survive_editors_and_are_never_repeated_in_errors() {
    let secret = SecretKey::generate().unwrap();
    let saved = format!("\u{feff}{}\r\n", secret.to_text());
    assert_eq!(saved.parse::<SecretKey>().unwrap().public(), secret.public());

    let digits = &secret.to_text()[20..40];
    let wrong_kind = saved.parse::<PublicKey>().unwrap_err();
    assert!(matches!(wrong_kind, KeyError::WrongKind { .. }));
    let cut_short = saved[..60].parse::<SecretKey>().unwrap_err();
    assert!(
        !format!(
            "{wrong_kind} {cut_short} {secret:?} {:?}",
            LinkKey::from_bytes(*secret.as_bytes())
        )
        .contains(digits)
    );
}

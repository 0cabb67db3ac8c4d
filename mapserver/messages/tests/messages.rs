//! Messages survive a round trip, have the documented bytes, and no input panics a parser.

use std::f32::consts::{FRAC_PI_2, PI, TAU};

use fangate_map_messages::bundled::Bundled;
use fangate_map_messages::catalog::Catalog;
use fangate_map_messages::*;
use proptest::prelude::*;

const AIM: Vec3 = Vec3::new(0.0, 1.0, 0.0);
const WALKING: Motion =
    Motion { position: Vec3::new(100.0, 200.5, 1.0), heading: FRAC_PI_2, speed: 5.0, facing: PI };

fn requests() -> Vec<ToServer<'static>> {
    vec![
        ToServer::Move { epoch: 3, motion: WALKING },
        ToServer::Cast { skill: 300, aim: AIM },
        ToServer::Say("سلام"),
        ToServer::Use(Usage::Camera),
        ToServer::Ping(7),
        ToServer::Echo(70_000),
        ToServer::GetCatalog,
        ToServer::SwitchCharacter,
        ToServer::ChooseCharacter("c1"),
        ToServer::CreateCharacter { name: "Åsa", class: "mage", options: &[7, 255] },
        ToServer::RenameCharacter { id: "c1", name: "Ada" },
        ToServer::DeleteCharacter(""),
        ToServer::WatchDoors,
        ToServer::WatchCatalog,
        ToServer::AcceptBackground,
    ]
}

fn event(sequence: u8, event: Event<'_>) -> ToClient<'_> {
    ToClient::event(300, sequence, 9, event)
}

fn replies() -> Vec<ToClient<'static>> {
    let mut condition = Condition::default();
    condition.dead = true;
    condition.idle = true;
    condition.faction = 2;
    condition.partner = Some(4);
    condition.statuses = vec![1, 200];
    let mut ghost = Ghost::default();
    ghost.name = "ada".into();
    ghost.condition = condition.clone();
    vec![
        ToClient::Welcome(Welcome::new(300, 1 << 20, 1, AIM, "oman")),
        ToClient::catalog(true, b"{}"),
        ToClient::spawn(300, 9, ghost),
        ToClient::moved(300, 9, WALKING.pack()),
        ToClient::corrected(2, AIM),
        ToClient::Vitals(Vitals::new(6.0, 3, vec![(1, 400)])),
        ToClient::refused(2, Refusal::NoAmmo),
        ToClient::pong(7, 9),
        event(1, Event::casting(1, AIM)),
        event(2, Event::hurt(200, 800, None)),
        event(3, Event::healed(1, 801)),
        event(4, Event::Changed(condition)),
        event(5, Event::Said("hello")),
        event(6, Event::shot(1, AIM, AIM, 40.0)),
        event(7, Event::Unknown(60)),
        ToClient::doors(9, &[5, 1]),
        ToClient::cast_cancelled(300, 9),
        ToClient::Despawn(300),
    ]
}

#[test]
fn messages_round_trip_and_no_prefix_parses() {
    let payload = &mut Vec::new();
    for message in requests() {
        let kind = message.encode(payload);
        assert_eq!(ToServer::decode(kind, payload), Ok(message));
        assert!((0..payload.len()).all(|end| ToServer::decode(kind, &payload[..end]).is_err()));
    }
    for message in replies() {
        let kind = message.encode(payload);
        assert!((0..payload.len()).all(|end| ToClient::decode(kind, &payload[..end]).is_err()));
        payload.push(0xff);
        assert_eq!(ToClient::decode(kind, payload), Ok(message));
    }
    for message in [
        Bundled::Shout("hi"),
        Bundled::GetTotals,
        Bundled::shouted("ada", "hi"),
        Bundled::score(1000, 2, 3),
        Bundled::totals(1, 1 << 40, 3),
    ] {
        assert_eq!(Bundled::decode(message.encode(payload), payload), Ok(message));
    }
}

#[test]
fn a_timed_message_is_the_plain_one_with_moments_at_its_end() {
    let newest = Moment::new(20.25);
    let drawn = Moment::new(9.5);
    let timed = [
        (ToServer::TimedMove { epoch: 3, motion: WALKING, newest }, &[20, 0, 64][..]),
        (ToServer::TimedCast { skill: 300, aim: AIM, newest, drawn }, &[20, 0, 64, 9, 0, 128]),
    ];
    for ((timed, ending), plain) in timed.into_iter().zip(requests()) {
        let payload = &mut Vec::new();
        let kind = timed.encode(payload);
        assert_eq!(ToServer::decode(kind, payload), Ok(timed));
        assert_eq!(ToServer::decode(kind, payload.strip_suffix(ending).unwrap()), Ok(plain));
    }
}

#[test]
fn the_examples_in_the_manual_are_exact() {
    let manual = include_str!("../../../docs/reference/game-messages.md");
    let payload = &mut Vec::new();
    let row = |kind: u32, payload: &[u8]| {
        let bytes: Vec<_> = payload.iter().map(|byte| format!("{byte:02x}")).collect();
        format!("| {kind} | `{}` |", bytes.join(" "))
    };
    let mut rows = vec![row(requests()[0].encode(payload), payload)];
    rows.extend([2, 3, 9].map(|index| row(replies()[index].encode(payload), payload)));
    assert!(rows.iter().all(|row| manual.contains(row)), "the manual lacks one of {rows:#?}");
}

#[test]
fn a_move_takes_at_most_15_bytes() {
    let payload = &mut Vec::new();
    ToClient::moved((1 << 21) - 1, u16::MAX, WALKING.pack()).encode(payload);
    assert_eq!(payload.len(), 15);
}

#[test]
fn wild_floats_zero_aims_and_control_characters_are_refused() {
    let payload = &mut Vec::new();
    for (message, floats) in [(requests()[0], 6), (requests()[1], 3)] {
        for bad in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 1e38, -1e38] {
            for index in 1..=floats {
                let kind = message.encode(payload);
                let start = payload.len() - 4 * index;
                payload[start..start + 4].copy_from_slice(&bad.to_le_bytes());
                assert!(matches!(ToServer::decode(kind, payload), Err(DecodeError::BadFloat(_))));
            }
        }
    }
    let long = "a".repeat(MAX_SPEECH_BYTES + 1);
    let speech = ["", "\x1b[2J", &long].map(ToServer::Say);
    for message in speech.into_iter().chain([ToServer::Cast { skill: 0, aim: Vec3::ZERO }]) {
        let result = ToServer::decode(message.encode(payload), payload);
        assert!(matches!(result, Err(DecodeError::BadField(_))), "{message:?}");
    }
}

#[test]
fn the_view_notices_each_broken_promise() {
    let mut view = View::default();
    let messages = replies();
    assert_eq!(view.apply(&messages[2]), Err(Violation::NotWelcomed(300)));
    for message in messages.iter() {
        view.apply(message).unwrap();
    }
    assert_eq!(view.apply(&messages[3]), Err(Violation::Unknown(300)));
    assert_eq!(view.apply(&ToClient::Despawn(300)), Err(Violation::Unknown(300)));
    view.apply(&messages[2]).unwrap();
    assert_eq!(view.apply(&messages[2]), Err(Violation::SpawnedTwice(300)));
    assert_eq!(view.apply(&messages[10]), Err(Violation::Gap { id: 300, skipped: 2 }));
}

proptest! {
    #[test]
    fn packing_loses_at_most_half_a_step(
        position in [0.0..MAX_COORDINATE, 0.0..MAX_COORDINATE, 0.0..MAX_HEIGHT],
        angle in -20.0_f32..20.0,
        speed in 0.0..MAX_SPEED,
    ) {
        let motion = Motion { position: position.into(), heading: angle, speed, facing: -angle };
        let back = motion.pack().unpack();
        let turned = |a: f32, b: f32| ((a - b + PI).rem_euclid(TAU) - PI).abs();
        prop_assert!(back.position.abs_diff_eq(motion.position, 0.009));
        prop_assert!(turned(back.heading, angle).max(turned(back.facing, -angle)) < 0.0124);
        prop_assert!((back.speed - speed).abs() <= 0.126);
    }
}

/// Whatever parses also encodes to something that parses to the same value.
#[test]
fn fuzz_game_messages() {
    bolero::check!().for_each(|input: &[u8]| {
        let Some((&kind, payload)) = input.split_first() else { return };
        let kind = u32::from(kind % 72);
        let again = &mut Vec::new();
        if let Ok(message) = ToServer::decode(kind, payload) {
            assert_eq!(ToServer::decode(message.encode(again), again), Ok(message));
        }
        if let Ok(message) = ToClient::decode(kind, payload) {
            let mut view = View::default();
            for earlier in &replies()[..3] {
                view.apply(earlier).unwrap();
            }
            let _ = view.apply(&message);
            assert_eq!(ToClient::decode(message.encode(again), again), Ok(message));
        }
        if let Ok(message) = Bundled::decode(kind, payload) {
            assert_eq!(Bundled::decode(message.encode(again), again), Ok(message));
        }
        let _ = Catalog::from_json(payload);
    });
}

#[test]
fn a_greatest_health_comes_after_all_fields_that_an_older_client_reads() {
    let messages = |max_health| {
        let mut ghost = Ghost::default();
        ghost.condition.max_health = max_health;
        [event(1, Event::Changed(ghost.condition.clone())), ToClient::spawn(300, 9, ghost)]
    };
    for (plain, raised) in messages(None).into_iter().zip(messages(Some(5000))) {
        let [mut plain_bytes, mut raised_bytes] = [Vec::new(), Vec::new()];
        plain.encode(&mut plain_bytes);
        let kind = raised.encode(&mut raised_bytes);
        assert!(raised_bytes.starts_with(&plain_bytes));
        assert_eq!(ToClient::decode(kind, &raised_bytes), Ok(raised));
    }
}

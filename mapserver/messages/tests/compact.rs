//! Short forms expand to what was sent, and snapshots make up a background.

use std::f32::consts::{PI, TAU};

use fangate_map_messages::*;
use proptest::collection::{btree_set, vec};
use proptest::prelude::*;

const ID: GhostId = 300;
const KEEP: u8 = 135;

fn welcomed(tick: u32) -> View {
    let mut view = View::default();
    view.apply(&ToClient::Welcome(Welcome::new(1, tick, 0, Vec3::ZERO, "oman"))).unwrap();
    view
}

fn standing(id: GhostId, x: f32) -> BackgroundEntry {
    BackgroundEntry::new(id, Look::default(), &Motion::at_rest(Vec3::X * x, 0.0), 1, 1)
}

fn show(view: &mut View, tick: u16, entries: &[BackgroundEntry]) {
    let payload = &mut Vec::new();
    let kind = Snapshot::encode(tick, KEEP, entries, payload);
    view.apply(&ToClient::decode(kind, payload).unwrap()).unwrap();
}

fn spawn(view: &mut View, tick: u16) {
    let ghost = Ghost::new(0, Motion::at_rest(Vec3::X * 50.0, 0.0).pack(), 1);
    view.apply(&ToClient::spawn(ID, tick, ghost)).unwrap();
}

fn x_of(view: &View) -> Option<f32> {
    view.figure(ID).map(|figure| figure.entry.motion().position.x.floor())
}

#[derive(Clone, Debug)]
enum Act {
    Move { by: [f32; 2], z: f32, facing: f32 },
    Cast { yaw: f32, pitch: f32 },
    Hurt(u32),
    Heal(u32),
}

fn act() -> impl Strategy<Value = Act> {
    let step = || prop_oneof![20 => -6.0_f32..6.0, 1 => -200.0_f32..200.0];
    let often_zero = |most: f32| prop_oneof![Just(0.0), 0.0..most];
    prop_oneof![
        4 => ([step(), step()], often_zero(900.0), often_zero(TAU))
            .prop_map(|(by, z, facing)| Act::Move { by, z, facing }),
        1 => (-PI..PI, often_zero(PI)).prop_map(|(yaw, up)| Act::Cast { yaw, pitch: -up / 2.0 }),
        2 => (0..400_u32).prop_map(Act::Hurt),
        1 => (0..900_u32).prop_map(Act::Heal),
    ]
}

proptest! {
    #[test]
    fn a_client_expands_exactly_whenever_it_joined_and_whichever_moves_it_missed(
        script in vec((act(), prop_oneof![9 => 0..40_u32, 1 => 0..70_000_u32], any::<bool>()), 1..200),
        joins_at in 0..50_usize,
    ) {
        let mut encoder = CompactEncoder::default();
        let mut ghost = Ghost::new(0, Motion::at_rest(Vec3::new(10.0, 500.0, 0.0), 0.0).pack(), 1000);
        let mut view = welcomed(0);
        let mut tick = 0;
        let payload = &mut Vec::new();
        for (step, (act, wait, is_replaced)) in script.into_iter().enumerate() {
            if step == joins_at {
                view.apply(&ToClient::spawn(ID, (tick + wait / 2) as u16, ghost.clone())).unwrap();
            }
            tick += wait;
            let event = match act {
                Act::Move { by: [x, y], z, facing } => {
                    let position = (ghost.motion.unpack().position + Vec3::new(x, y, 0.0)).with_z(z);
                    ghost.motion = Motion { position, heading: 0.0, speed: 5.0, facing }.pack();
                    None
                }
                Act::Cast { yaw, pitch } => {
                    let aim = Vec3::new(yaw.cos() * pitch.cos(), yaw.sin() * pitch.cos(), pitch.sin());
                    Some(Event::casting(7, aim))
                }
                Act::Hurt(amount) => {
                    ghost.health = ghost.health.saturating_sub(amount);
                    Some(Event::hurt(amount, ghost.health, Some(4)))
                }
                Act::Heal(amount) => {
                    ghost.health += amount;
                    Some(Event::healed(amount, ghost.health))
                }
            };
            let sent = event.map_or(ToClient::moved(ID, tick as u16, ghost.motion), |event| {
                ghost.sequence = ghost.sequence.wrapping_add(1);
                ToClient::event(ID, ghost.sequence, tick as u16, event)
            });
            let Encoded { kind, must_arrive } = encoder.encode(&sent, tick, payload);
            if step < joins_at || is_replaced && !must_arrive {
                continue;
            }
            let received = ToClient::decode(kind, payload).unwrap();
            let mut expanded = view.expand(received.clone());
            if let (
                ToClient::Event { event: Event::Casting { aim, .. }, .. },
                ToClient::Event { event: Event::Casting { aim: exact, .. }, .. },
            ) = (&mut expanded, &sent) {
                prop_assert!(aim.abs_diff_eq(*exact, 1e-4));
                *aim = *exact;
            }
            prop_assert_eq!(expanded, sent);
            prop_assert_eq!(view.apply(&received), Ok(()));
        }
    }

    #[test]
    fn a_snapshot_keeps_every_entry(
        ids in btree_set(prop_oneof![1..500_u32, any::<u32>()], 0..MAX_SNAPSHOT_ENTRIES),
        place in [0.0..MAX_COORDINATE, 0.0..MAX_COORDINATE, 0.0..MAX_HEIGHT],
    ) {
        let entry = |id: u32| {
            let look = Look { archetype: id as u16 % 3 * 200, faction: id as u8 % 2, dead: id % 5 == 1, idle: id % 7 == 1 };
            let position = Vec3::from(place) / (id % 4 + 1) as f32;
            let motion = Motion { position, heading: id as f32 % 20.0 - 10.0, speed: id as f32 % 60.0, facing: 1.0 };
            let entry = BackgroundEntry::new(id, look, &motion, id % 101, 100);
            assert!(entry.motion().position.abs_diff_eq(position, 0.126));
            assert!((0.0..0.067).contains(&(entry.health_share() + 1e-6 - (id % 101) as f32 / 100.0)));
            entry
        };
        let entries: Vec<_> = ids.into_iter().map(entry).collect();
        let payload = &mut Vec::new();
        let kind = Snapshot::encode(9, KEEP, &entries, payload);
        let Ok(ToClient::Snapshot(snapshot)) = ToClient::decode(kind, payload) else { panic!() };
        prop_assert_eq!(snapshot.entries().collect::<Vec<_>>(), entries);
    }
}

#[test]
fn a_walker_takes_under_eight_and_a_half_bytes_a_move() {
    let mut encoder = CompactEncoder::default();
    let payload = &mut Vec::new();
    let mut bytes = 0;
    for step in 0..1000_u16 {
        let position = Vec3::X * 0.5 * f32::from(step);
        let motion = Motion { position, heading: 0.0, speed: 5.0, facing: 0.0 }.pack();
        encoder.encode(&ToClient::moved(9999, 6 * step, motion), (6 * step).into(), payload);
        bytes += payload.len();
    }
    assert!(bytes < 8500, "{bytes}");
}

#[test]
fn a_mixed_cell_of_a_large_fight_takes_under_five_bytes_an_entry() {
    let entry = |id: u32| {
        let look = Look { faction: id as u8 % 2, ..Look::default() };
        let position = Vec3::new(160.0 + (id % 157) as f32 / 10.0, (id % 151) as f32 / 10.0, 0.0);
        let motion = Motion { position, heading: id as f32, speed: id as f32 % 7.0, facing: 0.0 };
        BackgroundEntry::new(id, look, &motion, id % 100, 100)
    };
    let entries: Vec<_> =
        (0..113).map(|index| entry(1 + index * 88 + index * index % 83)).collect();
    let payload = &mut Vec::new();
    Snapshot::encode(9, KEEP, &entries, payload);
    assert!(payload.len() < 5 * entries.len(), "{}", payload.len());
}

#[test]
fn the_newest_snapshot_that_names_a_creature_wins() {
    let mut view = welcomed(65_530);
    show(&mut view, 65_534, &[standing(ID, 10.0)]);
    show(&mut view, 3, &[standing(ID, 20.0)]);
    show(&mut view, 2, &[standing(ID, 30.0)]);
    assert_eq!(x_of(&view), Some(20.0));
    assert_eq!(view.background().count(), 1);
}

#[test]
fn a_creature_that_no_snapshot_names_is_kept_for_the_ticks_given() {
    let mut view = welcomed(0);
    show(&mut view, 10, &[standing(ID, 10.0)]);
    show(&mut view, 10 + u16::from(KEEP), &[standing(5, 0.0)]);
    assert_eq!(x_of(&view), Some(10.0));
    view.apply(&ToClient::pong(0, 11 + u32::from(KEEP))).unwrap();
    assert_eq!(x_of(&view), None);
}

#[test]
fn a_creature_is_on_one_level_at_a_time() {
    let mut view = welcomed(0);
    show(&mut view, 10, &[standing(ID, 10.0)]);
    spawn(&mut view, 11);
    show(&mut view, 70, &[standing(ID, 10.0)]);
    assert_eq!(x_of(&view), None);
    view.apply(&ToClient::demoted(ID, KEEP)).unwrap();
    assert_eq!((view.ghost(ID), x_of(&view)), (None, Some(50.0)));
}

#[test]
fn a_snapshot_from_the_time_of_a_despawn_does_not_undo_it() {
    let mut view = welcomed(0);
    show(&mut view, 10, &[standing(5, 0.0)]);
    spawn(&mut view, 11);
    view.apply(&ToClient::Despawn(ID)).unwrap();
    show(&mut view, 12, &[standing(ID, 10.0)]);
    assert_eq!(x_of(&view), None);
    show(&mut view, 72, &[standing(ID, 10.0)]);
    assert_eq!(x_of(&view), Some(10.0));
}

/// Random bytes are seldom a snapshot's header, so these damage a real one.
#[test]
fn fuzz_snapshots() {
    let entries: Vec<_> = (1..20).map(|id| standing(id * id, id as f32)).collect();
    let mut whole = Vec::new();
    let kind = Snapshot::encode(9, KEEP, &entries, &mut whole);
    bolero::check!().for_each(|damage: &[u8]| {
        let mut payload = whole.clone();
        for change in damage.chunks_exact(2).take(6) {
            payload[usize::from(change[0]) % whole.len()] = change[1];
        }
        if let Ok(ToClient::Snapshot(snapshot)) = ToClient::decode(kind, &payload) {
            assert!(snapshot.entries().is_sorted_by(|a, b| a.id < b.id));
            assert_eq!(welcomed(0).apply(&ToClient::Snapshot(snapshot)), Ok(()));
        }
    });
}

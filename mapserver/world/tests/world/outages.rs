//! Players whose messages an outage holds back.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::support::*;

const START: f32 = 100.0;
/// A report's worth of an honest run, at 5.5 of the 6 m/s that are allowed.
const STRIDE: f32 = 0.55;

fn run_east(game: &mut Game, player: Handle, strides: RangeInclusive<u32>) {
    for stride in strides {
        let position = Vec3::new(START + STRIDE * stride as f32, START, 0.0);
        game.send_move(player, Motion { position, heading: 0.0, speed: 5.5, facing: 0.0 });
    }
}

fn resume(game: &mut Game, player: Handle, silent_seconds: u64) {
    game.world().handle(backend::Event::away(player));
    game.world().handle(backend::Event::back(player, Duration::from_secs(silent_seconds)));
}

fn rested_player() -> (Game, Handle) {
    let mut game = Game::new("");
    let [ada] = game.players([(START, START)]);
    (game, ada)
}

#[test]
fn moves_that_a_frozen_gateway_held_back_pass() {
    let (mut game, ada) = rested_player();
    game.run(8 * SECOND);
    // The gateway wakes and reads the old connection, so it reports no silence at the resume.
    run_east(&mut game, ada, 1..=20);
    game.run(SECOND);
    resume(&mut game, ada, 0);
    run_east(&mut game, ada, 21..=90);
    game.run(2);
    assert_eq!(game.corrections(), 0);
}

#[test]
fn messages_that_a_frozen_gateway_held_back_are_no_flood() {
    let (mut game, ada) = rested_player();
    game.run(30 * SECOND);
    run_east(&mut game, ada, 1..=20);
    game.run(2);
    resume(&mut game, ada, 0);
    run_east(&mut game, ada, 21..=300);
    game.run(2);
    assert_eq!(game.client(ada).kicked, None);
}

#[test]
fn moves_from_an_outage_that_began_before_a_deploy_pass() {
    let mut game = Game::new("");
    let ada = game.login("ada");
    game.run(2 * SECOND);
    resume(&mut game, ada, 8);
    run_east(&mut game, ada, 1..=80);
    game.run(2);
    assert_eq!(game.corrections(), 0);
}

#[test]
fn moves_from_an_outage_that_ended_just_before_a_reattachment_pass() {
    let mut game = Game::new("");
    let handle = game.new_handle(backend::LinkId::new(1));
    let mut attachment = backend::Attachment::new(handle, "ada");
    attachment.cause = backend::Cause::Reattach;
    let ada = game.attach(attachment);
    game.run(SECOND / 2);
    run_east(&mut game, ada, 1..=80);
    game.run(2);
    assert_eq!((game.corrections(), game.client(ada).view.own().is_some()), (0, true));
}

#[test]
fn moves_that_a_stalled_link_held_back_pass_without_a_resume() {
    let (mut game, ada) = rested_player();
    game.send(ada, ToServer::Ping(1));
    game.run(8 * SECOND);
    run_east(&mut game, ada, 1..=80);
    game.run(2);
    assert_eq!(game.corrections(), 0);
}

#[test]
fn an_outage_gives_no_more_distance_than_it_lasted() {
    let (mut game, ada) = rested_player();
    game.send(ada, ToServer::Ping(1));
    game.run(8 * SECOND);
    // The gap and the resumes all tell of the same 8 s.
    run_east(&mut game, ada, 1..=1);
    resume(&mut game, ada, 8);
    resume(&mut game, ada, 8);
    run_east(&mut game, ada, 2..=130);
    game.run(2);
    assert_eq!(game.corrections(), 1);
}

#[test]
fn a_player_that_rests_and_pings_saves_up_nothing_for_a_resume() {
    let (mut game, ada) = rested_player();
    for nonce in 0..20 {
        game.send(ada, ToServer::Ping(nonce));
        game.run(SECOND);
    }
    resume(&mut game, ada, 0);
    run_east(&mut game, ada, 1..=40);
    game.run(2);
    assert_eq!(game.corrections(), 1);
}

#[test]
fn a_runner_that_falls_silent_stands_where_it_is() {
    let mut game = Game::new("");
    let [ada, bob] = game.players([(START, START), (START, START + 5.0)]);
    run_east(&mut game, ada, 1..=1);
    game.run(SECOND / 2);
    let runner = game.id(ada);
    let seen = game.client(bob).view.ghost(runner).unwrap().motion;
    assert_eq!(seen, Motion::at_rest(Vec3::new(START + STRIDE, START, 0.0), 0.0).pack());
}

#[test]
fn a_runner_that_keeps_reporting_is_never_stopped() {
    let mut game = Game::new("");
    let [ada, bob] = game.players([(START, START), (START, START + 5.0)]);
    let runner = game.id(ada);
    for stride in 1..=20 {
        run_east(&mut game, ada, stride..=stride);
        for _ in 0..12 {
            game.run(1);
            assert_eq!(game.client(bob).view.ghost(runner).unwrap().motion.unpack().speed, 5.5);
        }
    }
}

//! Transfers, from the source's side and the target's.

use fangate_backend::{Attachment, Cause, Event as LinkEvent, LinkId, Origin, Reason};

use crate::support::*;

const PORTAL: &str =
    r#"portals = [{ at = [106, 100], radius = 3, to = "basra", arrive = [30, 40] }]"#;

/// A source map on which the first player has fought the second and then stepped into the portal.
fn frozen() -> (Game, [Handle; 2], Vec<u8>) {
    let mut game = Game::new(PORTAL);
    let [ada, bob] = game.players([(102.0, 100.0), (100.5, 100.0)]);
    game.cast(ada, "war_cry", Vec3::X);
    game.run(SECOND / 2);
    game.cast(ada, "arrow", -Vec3::X);
    game.cast(bob, "spin", Vec3::X);
    game.run(SECOND / 3);
    game.walk(ada, 103.1, 100.0);
    let (address, state) = game.client(ada).transfer.take().unwrap();
    assert_eq!(address, "basra");
    (game, [ada, bob], state)
}

fn offer(target: &mut Game, state: Vec<u8>) -> Attachment {
    let mut offer = Attachment::new(target.new_handle(LinkId::new(1)), "player0");
    offer.cause = Cause::Transfer;
    offer.state = state;
    offer
}

#[test]
fn health_ammo_cooldowns_statuses_faction_and_the_rules_state_carry_over() {
    let (mut source, [ada, _], state) = frozen();
    let before = source.own(ada);
    // These renumber the skills and factions, and the target's clock differs too.
    let mut target = Game::new("skills.aaa.times = [{ at = '1s' }]\nfactions.aaa = {}");
    let offer = offer(&mut target, state);
    assert_eq!((target.offer(&offer), target.world().players()), (Ok(()), 0));
    let arrived = target.attach(offer);
    target.run(1);
    let ghost = target.own(arrived);
    let vitals = target.client(arrived).view.vitals().clone();
    assert_eq!((ghost.health, vitals.ammo, ghost.motion.unpack().position.y), (800, 29, 40.0));
    assert_eq!(ghost.condition.statuses, before.condition.statuses);
    assert_eq!(target.catalog.factions[usize::from(ghost.condition.faction)].name, "red");
    assert!(
        vitals.cooldowns.contains(&(target.catalog.skill("war_cry").unwrap(), 1200 - 56)),
        "{vitals:?}"
    );
    assert_eq!(target.ledger().arrivals, [(Arrival::Transfer, 165)]);
}

#[test]
fn a_frozen_character_cannot_act_or_be_hit_and_thaws_if_the_transfer_fails() {
    let (mut game, [ada, bob], _) = frozen();
    game.cast(ada, "spin", Vec3::X);
    game.cast(bob, "thrust", Vec3::X);
    game.run(SECOND);
    let reason = Reason::BACKEND_ABSENT;
    game.world().handle(LinkEvent::transfer_failed(ada, reason, ""));
    game.run(1);
    assert_eq!(
        (game.own(ada).health, game.refusals(ada)),
        (800, vec![Refusal::Busy, Refusal::PortalClosed])
    );
    assert!(game.client(ada).motion.position.x < 103.0);
    game.cast(bob, "thrust", Vec3::X);
    game.run(SECOND);
    game.walk(ada, 103.1, 100.0);
    assert!(game.own(ada).health < 800 && game.client(ada).transfer.is_some());
}

#[test]
fn the_source_keeps_its_copy_only_if_the_gateway_says_that_nothing_happened() {
    for (reason, origin, departures) in [
        (Reason::TRANSFERRED, Origin::Gateway, vec![Departure::Transfer]),
        (Reason::LINK_LOST, Origin::Sdk, vec![Departure::Discarded]),
        (Reason::CONNECTION_LOST, Origin::Gateway, vec![]),
    ] {
        let (mut game, [ada, _], _) = frozen();
        game.detach(ada, reason, origin);
        let again = game.login("player0");
        game.run(2);
        assert_eq!(game.ledger().departures, departures);
        if departures.is_empty() {
            assert_eq!(game.own(again).health, 800);
        } else {
            assert_eq!(game.client(again).transfer.as_ref().unwrap().0, "basra");
        }
    }
}

#[test]
fn an_arrival_replaces_a_stale_copy_and_does_not_bounce_back() {
    let mut target = Game::new(r#"portals = [{ at = [30, 40], to = "oman" }]"#);
    let [stale] = target.players([(100.0, 100.0)]);
    target.logout(stale);
    let offer = offer(&mut target, frozen().2);
    let arrived = target.attach(offer);
    target.run(2);
    assert_eq!((target.own(arrived).health, target.all("adventurer").len()), (800, 1));
    target.walk(arrived, 34.0, 40.0);
    assert_eq!(target.client(arrived).transfer, None);
    target.walk(arrived, 32.0, 40.0);
    assert!(target.client(arrived).transfer.is_some());
}

#[test]
fn a_target_refuses_a_broken_state_and_holds_a_place_until_the_cancel() {
    let mut target = Game::with("", settings(|it| it.max_players = 1));
    let state = frozen().2;
    for end in 0..40 {
        let cut = offer(&mut target, state[..end].to_vec());
        assert!(target.offer(&cut).unwrap_err().starts_with("unusable character"));
    }
    let [first, second] = [(); 2].map(|()| offer(&mut target, state.clone()));
    assert_eq!(
        [target.offer(&first), target.offer(&second)],
        [Ok(()), Err("the map is full".into())]
    );
    target.world().handle(LinkEvent::transfer_cancelled(first.handle));
    assert_eq!(target.offer(&second), Ok(()));
}

#[test]
fn a_stopping_target_waits_for_what_it_accepted_and_refuses_the_rest() {
    let mut target = Game::new("");
    let state = frozen().2;
    let [early, late] = [(); 2].map(|()| offer(&mut target, state.clone()));
    assert_eq!(target.offer(&early), Ok(()));
    target.world().begin_stop();
    assert_eq!(target.offer(&late), Err("the map is stopping".into()));
    assert!(!target.world().is_ready_to_stop());
    target.attach(early);
    assert!(target.world().is_ready_to_stop());
    target.run(3);
    assert!(target.world().has_ended());
    let mut records = target.world().memory_store().unwrap().records();
    assert!(
        records.any(|(key, _)| &*key.user == "player0"),
        "it waits in the store for the next process"
    );
}

#[test]
fn a_stopping_source_waits_for_the_outcome_and_closes_its_portals() {
    let (mut game, [ada, bob], _) = frozen();
    game.world().begin_stop();
    game.walk(bob, 103.1, 100.0);
    assert_eq!(game.client(bob).transfer, None);
    assert_eq!(game.refusals(bob), [Refusal::PortalClosed]);
    assert!(!game.world().is_ready_to_stop());
    game.world().handle(LinkEvent::transfer_failed(ada, Reason::TRANSFER_REFUSED, ""));
    assert!(game.world().is_ready_to_stop());
    game.world().dismiss_players();
    game.run(1);
    assert_eq!(game.ledger().departures, [Departure::Logout; 2]);
}

#[test]
fn a_portal_does_not_lift_the_limit_on_speech() {
    let mut source = Game::new(PORTAL);
    let [ada] = source.players([(102.0, 100.0)]);
    for _ in 0..5 {
        source.send(ada, ToServer::Say("hi"));
    }
    source.walk(ada, 103.1, 100.0);
    let (_, state) = source.client(ada).transfer.take().unwrap();

    let mut target = Game::new("");
    let offer = offer(&mut target, state);
    let arrived = target.attach(offer);
    target.run(1);
    target.send(arrived, ToServer::Say("hi"));
    target.run(1);
    assert_eq!(target.refusals(arrived), [Refusal::TooSoon]);
}

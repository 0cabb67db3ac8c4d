//! Map servers and bots of one side, with gateways and map servers of the other.

use std::process::Command;

use fangate_map::messages::Refusal;
use fangate_map::messages::bundled::Bundled;

use super::player::Player;
use super::program::{BOTH_WAYS, Program, Side};
use super::site::Site;

with_a_release!(
    released_bots_play_on_a_current_map,
    current_bots_play_on_a_released_map,
    a_character_goes_to_the_other_sides_map_and_back,
    a_studios_rules_state_goes_to_the_other_sides_map_and_back,
);

/// Behind either gateway, the bots or the map are strangers to it.
fn play(bots: Side, map: Side) {
    for gateway in [Side::Released, Side::Current] {
        let site = Site::new();
        let gateway = site.gateway(gateway, "");
        let settings = "--config map.toml --workers 2 --metrics-listen=";
        let mut map = Program::start(
            &mut site.fangate(map, &format!("map {settings} {}", gateway.map_flags())),
        );
        map.next_json();
        let mut run = gateway.bench(bots, "play --map oman --clients 20 --duration 1s");
        let report = run.next_json();
        run.assert_succeeds();
        assert_eq!(report["lost"], 0);
        assert!(report["deliveries_per_s"].as_f64() > Some(0.0), "{report}");
    }
}

fn released_bots_play_on_a_current_map() {
    play(Side::Released, Side::Current);
}

fn current_bots_play_on_a_released_map() {
    play(Side::Current, Side::Released);
}

/// `tells_of_the_kill` recognises the message in which the rules show that they remember one hare.
fn go_there_and_back(server: fn(Side) -> Command, tells_of_the_kill: fn(u32, &[u8]) -> bool) {
    let knows_of_the_kill = |player: &Player| {
        player.received.iter().any(|(kind, payload)| tells_of_the_kill(*kind, payload))
    };
    for (home, abroad) in BOTH_WAYS {
        let site = Site::new();
        let gateway = site.gateway(home, "");
        let _oman = site.map(server(home), "oman", &gateway.map_flags());
        let _basra = site.map(server(abroad), "basra", &gateway.map_flags());
        let mut ada = Player::log_in(&gateway, "ada");
        ada.until(|ada| ada.view.ghosts().len() == 2);
        ada.jab();
        ada.until(knows_of_the_kill);
        let mut bob = Player::log_in(&gateway, "bob");
        bob.until(|bob| bob.view.ghosts().any(|(_, ghost)| ghost.name == "ada"));
        bob.jab();
        ada.until(|ada| ada.view.own().unwrap().health == 850);

        for map in ["basra", "oman"] {
            ada.travel_to(map);
            ada.jab();
            ada.until(|ada| ada.was_refused(Refusal::TooSoon));
            assert_eq!(ada.view.own().unwrap().health, 850, "on {map}");
            assert_eq!(ada.view.vitals().cooldowns.len(), 1, "on {map}");
            assert!(knows_of_the_kill(&ada), "the rules on {map} lost their state");
        }
    }
}

fn a_character_goes_to_the_other_sides_map_and_back() {
    go_there_and_back(
        |side| side.fangate("map"),
        |kind, payload| {
            Bundled::decode(kind, payload).is_ok_and(|it| it == Bundled::score(7, 1, 0))
        },
    );
}

fn a_studios_rules_state_goes_to_the_other_sides_map_and_back() {
    const EXPERIENCE: u32 = 100;
    go_there_and_back(
        |side| side.example("experience"),
        |kind, payload| kind == EXPERIENCE && payload == 7_u32.to_le_bytes(),
    );
}

//! Playing on a real map server, through a real gateway.

use fangate_map::messages::bundled::Bundled;
use fangate_wire::Reason;
use fangate_wire::link::{Channel, FromBackend};

use crate::support::map::*;
use crate::support::{Gateway, Got};

on_both_drivers!(
    a_seated_player_passed_by_100_causes_no_membership_command_until_it_speaks,
    logging_in_again_in_a_fight_gives_the_same_character,
    a_malformed_message_costs_only_its_sender,
    a_shout_reaches_players_on_other_maps,
);

fn a_seated_player_passed_by_100_causes_no_membership_command_until_it_speaks(io: &str) {
    let gateway = Gateway::start(io, "");
    let map = Map::start(&gateway, "oman", "", "");
    let mut seated = Player::log_in(&gateway, "seated", "oman");
    seated.go(130.0, 100.0);
    let (id, channel) = (seated.id(), Channel::Private(seated.id().into()));
    let membership_commands = || {
        map.tap.commands(|command| match command {
            FromBackend::Join { channel: of, handles } if of == channel => {
                Some(("join", handles.len()))
            }
            FromBackend::Leave { channel: of, handles } if of == channel => {
                Some(("leave", handles.len()))
            }
            FromBackend::CloseChannel(of) if of == channel => Some(("close", 0)),
            _ => None,
        })
    };

    let mut crowd: Vec<_> =
        (0..100).map(|n| Player::log_in(&gateway, &format!("p{n}"), "oman")).collect();
    crowd.iter_mut().for_each(|passer| passer.go(130.0, 105.0));
    crowd.iter_mut().for_each(|passer| passer.until(|it| it.view.ghost(id).is_some()));
    crowd[10..].iter_mut().for_each(|passer| passer.go(160.0, 100.0));
    crowd[10..].iter_mut().for_each(|passer| passer.until(|it| it.view.ghost(id).is_none()));
    assert_eq!(membership_commands(), []);

    seated.send(ToServer::Say("hello"));
    let is_speech =
        |it: &ToClient| matches!(it, ToClient::Event { event: Event::Said("hello"), .. });
    seated.until(|it| it.count(is_speech) == 1);
    assert_eq!(membership_commands(), [("join", 11)], "itself and the ten who stayed");
    for (index, passer) in crowd.iter_mut().enumerate() {
        passer.ping();
        assert_eq!(passer.count(is_speech), usize::from(index < 10), "passer {index}");
    }
}

fn logging_in_again_in_a_fight_gives_the_same_character(io: &str) {
    let gateway = Gateway::start(io, "");
    let _map = Map::start(&gateway, "oman", "", "--linger 1h");
    let [mut ada, mut bob] = ["ada", "bob"].map(|user| Player::log_in(&gateway, user, "oman"));
    bob.settle();
    for player in [&mut ada, &mut bob] {
        player.jab();
    }
    for player in [&mut ada, &mut bob] {
        player.until(|it| it.own().health == 850);
    }
    let mut again = Player::log_in(&gateway, "ada", "oman");
    again.jab();
    again.until(|it| it.was_refused(Refusal::TooSoon));
    assert_eq!((again.id(), again.own().health), (ada.id(), 850));
    bob.settle();
    assert_eq!(
        (bob.ghosts_named("ada"), bob.count(|it| matches!(it, ToClient::Despawn(_)))),
        (1, 0)
    );
}

fn a_malformed_message_costs_only_its_sender(io: &str) {
    let gateway = Gateway::start(io, "");
    let _map = Map::start(&gateway, "oman", "", "");
    let [mut ada, mut garbler] =
        ["ada", "garbler"].map(|user| Player::log_in(&gateway, user, "oman"));
    garbler.report(f32::NAN, 1e38);
    garbler.until(|it| it.was_refused(Refusal::Malformed));
    ada.settle();
    assert_eq!(ada.view.ghost(garbler.id()), Some(garbler.own()));
    (0..9).for_each(|_| garbler.client.send(0, ToServer::MOVE, b"short"));
    let last =
        std::iter::repeat_with(|| garbler.client.next()).find(|it| !matches!(it, Got::Message(..)));
    assert_eq!(last, Some(Got::Close(Reason::KICKED, "too many malformed game messages".into())));
    ada.go(110.0, 100.0);
}

fn a_shout_reaches_players_on_other_maps(io: &str) {
    let gateway = Gateway::start(io, "");
    let _maps = ["oman", "basra"].map(|name| Map::start(&gateway, name, "", ""));
    let [mut ada, mut bob] =
        [("ada", "oman"), ("bob", "basra")].map(|it| Player::log_in(&gateway, it.0, it.1));
    bob.ping();
    let payload = &mut Vec::new();
    ada.client.send(0, Bundled::Shout("<b>hello").encode(payload), payload);
    bob.until(|it| it.bundled().contains(&Bundled::shouted("ada", "<b>hello")));
}

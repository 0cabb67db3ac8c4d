//! A map that stops, or is taken over, loses no traveller and stores no stale character.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fangate_backend::{Backend, Event as LinkEvent, Reason};
use fangate_map::world::{Content, Settings, Source, World};
use fangate_map::{Actor, Departure, Rules};
use fangate_wire::link::{FromBackend, ToBackend};
use rustix::process::Signal;

use crate::support::map::*;
use crate::support::sdk::{builder, linked, player};
use crate::support::tap::{Frame, Tap};
use crate::support::{Gateway, Got, PATIENCE, Process, eventually};

const PORTAL: &str = r#"portals = [{ at = [101, 100], radius = 0.5, to = "basra" }]"#;

fn logging_map(gateway: &Gateway, name: &str, placed: &str, flags: &str) -> Map {
    Map::start(gateway, name, placed, &format!("--log-level info {flags}"))
}

#[track_caller]
fn await_log(process: &Process, words: &str) {
    eventually(words, || process.log().contains(words));
}

#[track_caller]
fn assert_stops_with(map: &mut Map, totals: &str) {
    assert!(map.process.wait().success());
    let log = map.process.log();
    assert!(log.lines().any(|line| line.contains("stopped") && line.contains(totals)), "{log}");
}

fn crowd(gateway: &Gateway) -> Vec<Player> {
    (0..40).map(|number| Player::log_in(gateway, &format!("p{number}"), "oman")).collect()
}

/// Whether it arrived. It fails if the route goes down before the player knows.
fn await_outcome(player: &mut Player) -> bool {
    player.until(|it| {
        it.map == "basra" || it.was_refused(Refusal::PortalClosed) || it.route_down.is_some()
    });
    assert_eq!(player.route_down, None, "the character neither arrived nor was turned back");
    player.map == "basra"
}

#[test]
fn a_target_that_stops_takes_in_whom_it_accepted_and_turns_the_rest_back() {
    let gateway = Gateway::start("auto", "");
    let _oman = Map::start(&gateway, "oman", PORTAL, "--store=");
    let mut basra = logging_map(&gateway, "basra", "", "--store=");
    let mut players = crowd(&gateway);
    basra.tap.hold_at(|it| matches!(it, Frame::Event(ToBackend::Attached(_))));
    players[..20].iter_mut().for_each(|player| player.report(101.0, 100.0));
    basra.tap.await_hold();
    basra.process.signal(Signal::TERM);
    await_log(&basra.process, "stopping");
    players[20..].iter_mut().for_each(|player| player.report(101.0, 100.0));
    basra.tap.release();

    let arrived = players.iter_mut().map(await_outcome).filter(|arrived| *arrived).count();
    assert!((1..=20).contains(&arrived), "{arrived} arrived");
    let totals = format!("transfers_in={arrived} transfers_out=0 logouts={arrived} discards=0");
    assert_stops_with(&mut basra, &totals);
}

#[test]
fn a_source_that_stops_waits_for_each_outcome() {
    let gateway = Gateway::start("auto", "");
    let mut oman = logging_map(&gateway, "oman", PORTAL, "");
    let basra = Map::start(&gateway, "basra", "", "--max-players 15");
    let mut players = crowd(&gateway);
    basra.tap.hold_at(|it| matches!(it, Frame::Event(ToBackend::TransferOffered(_))));
    players.iter_mut().for_each(|player| player.report(101.0, 100.0));
    let requests =
        || oman.tap.commands(|it| matches!(it, FromBackend::Transfer { .. }).then_some(()));
    eventually("all are on their way", || requests().len() == 40);
    oman.process.signal(Signal::TERM);
    await_log(&oman.process, "stopping");
    basra.tap.release();

    assert_eq!(players.iter_mut().map(await_outcome).filter(|arrived| *arrived).count(), 15);
    assert_stops_with(&mut oman, "transfers_out=15 logouts=25 discards=0");
}

#[test]
fn clients_can_tell_a_planned_stop_from_a_crash() {
    let gateway = Gateway::start("auto", "");
    for (signal, expected) in
        [(Signal::TERM, Reason::GOING_AWAY), (Signal::KILL, Reason::LINK_LOST)]
    {
        let name = expected.name();
        let map = Map::start(&gateway, name, "", "");
        let mut ada = Player::log_in(&gateway, name, name);
        map.process.signal(signal);
        ada.until(|it| it.route_down.is_some());
        assert_eq!(ada.route_down, Some(expected));
    }
}

#[test]
fn a_map_that_was_frozen_and_taken_over_discards_its_characters() {
    for (linger, is_told_to_stop) in [("0s", false), ("1h", false), ("1h", true)] {
        let gateway = Gateway::start("auto", "");
        let mut old = logging_map(&gateway, "oman", "", &format!("--linger {linger}"));
        let [mut stayer, leaver] = ["ada", "bob"].map(|it| Player::log_in(&gateway, it, "oman"));
        old.process.signal(Signal::STOP);
        drop(leaver);
        gateway.await_metric("clients", 1..=1);
        let _new = Map::start(&gateway, "renewed", "", "--name oman --takeover true");
        stayer.until(|it| it.map == "renewed");
        // The fault under test is a freeze that the map can notice.
        let since = stayer.ping();
        while stayer.ping() < since + 30 {}
        if is_told_to_stop {
            old.process.signal(Signal::TERM);
        }
        old.process.signal(Signal::CONT);
        assert_stops_with(&mut old, "logouts=0 discards=2");
    }
}

/// A world on the SDK, which runs only while the story lets it, and its rules' record.
struct Embedded {
    world: World,
    backend: Backend,
    departures: Arc<Mutex<Vec<Departure>>>,
}

struct Recorder(Arc<Mutex<Vec<Departure>>>);

impl Rules for Recorder {
    type State = ();

    fn leave(&self, (): &mut (), _: &mut Actor, departure: Departure) {
        self.0.lock().unwrap().push(departure);
    }
}

impl Embedded {
    fn start(backend: fangate_backend::Builder) -> Self {
        let departures = Arc::<Mutex<Vec<_>>>::default();
        let mut settings = Settings::default();
        settings.linger = Duration::ZERO;
        let world = World::builder(Content::default()).settings(settings);
        let world = world.rules(Recorder(departures.clone())).build().unwrap();
        let backend = backend.start().unwrap();
        backend.wait_for_links(1, PATIENCE).unwrap();
        Self { world, backend, departures }
    }

    fn run_until_players(&mut self, count: u32) -> Vec<Departure> {
        eventually("the population changes", || {
            // One event to a tick, so that the world acts on a failed dial before it sees the next.
            if let Some(event) = self.backend.poll() {
                self.world.handle(event);
            }
            self.backend.flush(self.world.tick()).unwrap();
            self.world.players() == count
        });
        self.departures.lock().unwrap().clone()
    }
}

#[test]
fn after_a_lost_link_the_redial_decides_whether_a_character_is_stored() {
    let faults = [
        "relinked",
        "gateway died",
        "name taken",
        "taken over",
        "gateway silent, then back",
        "gateway silent, then name taken",
    ];
    for fault in faults {
        let mut gateway = Gateway::start("auto", "");
        let tap = Tap::to(gateway.backend_socket());
        let address = match fault {
            "gateway died" => gateway.backend_socket(),
            _ => &tap.path,
        };
        let links = Backend::builder("oman").gateways([format!("unix:{}", address.display())]);
        let pause = Duration::from_millis(200);
        let mut map = Embedded::start(links.redial(pause, pause));
        let ada = player(&gateway, "ada");
        map.run_until_players(1);

        let mut successor = None;
        let expected = match fault {
            "gateway died" => {
                gateway.process.signal(Signal::KILL);
                gateway.process.wait();
                Departure::Logout
            }
            "taken over" => {
                successor = builder("oman", &[&gateway]).takeover(true).start().ok();
                Departure::Discarded
            }
            _ => {
                tap.hold_at(|it| matches!(it, Frame::Command(FromBackend::Hello { .. })));
                tap.cut();
                tap.await_hold();
                gateway.await_metric("links", 0..=0);
                drop(ada);
                gateway.await_metric("clients", 0..=0);
                successor =
                    fault.ends_with("name taken").then(|| linked(builder("oman", &[&gateway]), 1));
                if fault.starts_with("gateway silent") {
                    // The first redial ends without an answer.
                    tap.cut();
                }
                tap.release();
                if successor.is_some() { Departure::Discarded } else { Departure::Logout }
            }
        };
        assert_eq!(map.run_until_players(0), [expected], "{fault}");
        drop(successor);
    }
}

#[test]
fn two_worlds_on_one_link_do_not_hear_each_other() {
    let gateway = Gateway::start("auto", "");
    let mut backend = linked(builder("oman", &[&gateway]), 1);
    let (stop, stopped) = mpsc::channel::<()>();
    let server = std::thread::spawn(move || {
        let mut worlds = [(); 2].map(|()| World::builder(empty_map()).build().unwrap());
        let tick = Duration::from_millis(5);
        while stopped.recv_timeout(tick) == Err(RecvTimeoutError::Timeout) {
            for event in backend.events() {
                match &event {
                    LinkEvent::Attached(client) => {
                        worlds[usize::from(client.instance == "second")].handle(event);
                    }
                    _ => worlds.iter_mut().for_each(|world| world.handle(event.clone())),
                }
            }
            worlds.iter_mut().for_each(|world| backend.flush(world.tick()).unwrap());
        }
    });
    let mut players = ["first", "second"]
        .map(|name| (name, Player::log_in(&gateway, name, &format!("oman/{name}"))));
    assert_eq!(players[0].1.id(), players[1].1.id());
    let is_speech = |it: &ToClient| matches!(it, ToClient::Event { event: Event::Said(_), .. });
    for (name, player) in &mut players {
        player.send(ToServer::Say(name));
        player.until(|it| it.count(is_speech) > 0);
    }
    for (_, player) in &mut players {
        player.ping();
        assert_eq!(player.count(is_speech), 1);
    }
    drop(stop);
    server.join().unwrap();
    assert!(matches!(players[0].1.client.next(), Got::RouteDown(..)));
}

fn empty_map() -> Content {
    let map = r#"map = { name = "den", size = [20, 20], player = "adventurer", teams = ["red"] }"#;
    Content::parse(&[Source::builtin("builtin:bestiary").unwrap(), Source::new("den", map)])
        .unwrap()
}

//! The profile names the code that takes a tick's time. The stopwatch here moves only when a rule moves it.

use std::cell::Cell;
use std::time::Duration;

use fangate_map_world::sim::Stage;
use fangate_map_world::{
    Address, Login, Mail, ProfiledCall, Service, ServiceContext, Services, Tally, never_saved,
};

use crate::support::*;

/// Takes as many milliseconds as its one byte says. So does each kind from `ANY` on.
const WORK: u32 = 100;
/// Sets a timer whose hook takes 50 ms.
const SET_TIMER: u32 = 101;
const ASK_SERVICE: u32 = 102;
const SET_GAUGE: u32 = 103;
const ANY: u32 = 10_000;

thread_local! {
    static NOW: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    static READINGS: Cell<u64> = const { Cell::new(0) };
}

fn stopwatch() -> Duration {
    READINGS.set(READINGS.get() + 1);
    NOW.get()
}

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn spend(time: Duration) {
    NOW.set(NOW.get() + time);
}

struct Sweep;
struct Bank;

impl Service for Bank {
    never_saved!(Self);

    fn mail(&mut self, cx: &mut ServiceContext, _: Mail) -> Result<(), Mail> {
        spend(ms(7));
        cx.gauge("vault", 2.5);
        Ok(())
    }
}

struct Game;

impl Rules for Game {
    type State = ();

    fn services(&self, services: &mut Services) {
        services.add("bank", Bank);
    }

    fn login(&self, login: Login) {
        spend(ms(3));
        login.admit(Default::default());
    }

    fn message(&self, _: &mut (), me: &mut Actor, kind: u32, bytes: &[u8]) -> Result<(), Refusal> {
        match kind {
            WORK | ANY.. => spend(ms(bytes[0].into())),
            SET_TIMER => assert!(me.set_timer(ms(100), Sweep).is_ok()),
            ASK_SERVICE => assert!(me.post(Address::service("bank"), Sweep).is_ok()),
            SET_GAUGE => me.gauge("level", bytes[0].into()),
            _ => return Err(Refusal::Malformed),
        }
        Ok(())
    }

    fn mail(&self, _: &mut (), _: &mut Actor, _: Mail) -> Result<(), Mail> {
        spend(ms(50));
        Ok(())
    }
}

/// Ada is in the town, and Bob in an instance of the crypt.
fn stage() -> (Stage, Handle, Handle) {
    let map =
        |keys| content(&format!("map = {{ {keys}, size = [20, 20], player = 'adventurer' }}"));
    let town = World::builder(map("name = 'town'")).rules(Game).stopwatch(stopwatch);
    let mut stage = Stage::with_maps(town, vec![map("name = 'crypt', instanced = true")]).unwrap();
    let (ada, bob) = (stage.login_at("ada", "town"), stage.login_at("bob", "crypt/7"));
    stage.run(10);
    (stage, ada, bob)
}

fn tallies(stage: &mut Stage, call: ProfiledCall) -> (Tally, Tally) {
    let times = stage.world().profile().calls().find(|times| times.call == call).unwrap();
    (times.ever, times.recent)
}

fn send(stage: &mut Stage, player: Handle, kind: u32, byte: u8) {
    stage.send_raw(player, kind, &[byte]);
    stage.run(10);
}

#[test]
fn time_is_counted_by_message_hook_and_service() {
    let (mut stage, ada, bob) = stage();
    send(&mut stage, ada, WORK, 1);
    send(&mut stage, bob, WORK, 4);
    send(&mut stage, ada, ASK_SERVICE, 0);
    let work = Tally { calls: 2, slow_calls: 1, total: ms(5), longest: ms(4) };
    assert_eq!(tallies(&mut stage, ProfiledCall::Message(WORK)), (work, work));
    assert_eq!(tallies(&mut stage, ProfiledCall::Hook("login")).0.total, ms(6));
    assert_eq!(tallies(&mut stage, ProfiledCall::Service("bank")).0.total, ms(7));
}

#[test]
fn time_is_counted_by_instance_and_by_map() {
    let (mut stage, ada, bob) = stage();
    send(&mut stage, ada, WORK, 1);
    send(&mut stage, bob, WORK, 9);
    let world = stage.world();
    let times = world.instance_times(10).into_iter();
    let times = Vec::from_iter(times.map(|(address, _, recent)| (address, recent.longest)));
    assert_eq!(times[0], ("crypt/7", ms(9)));
    assert_eq!(times[1].0, "town");
    assert!(world.profile().map_time(1) >= ms(9) && world.profile().map_time(0) < ms(9));
}

#[test]
fn one_slow_call_among_many_is_named_with_its_place() {
    let (mut stage, ada, bob) = stage();
    send(&mut stage, bob, SET_TIMER, 0);
    for _ in 0..400 {
        send(&mut stage, ada, WORK, 2);
    }
    let slow_calls = stage.world().profile().slow_calls();
    let slowest = slow_calls.iter().max_by_key(|slow| slow.took).unwrap().clone();
    assert_eq!((slowest.call, slowest.took), (ProfiledCall::Hook("mail"), ms(50)));
    assert_eq!(slowest.place.instance.as_deref(), Some("crypt/7"));
    assert_eq!(slowest.place.user.as_deref(), Some("bob"));
    assert!(slowest.place.detail.unwrap().ends_with("::Sweep"));
    assert_eq!(tallies(&mut stage, ProfiledCall::Hook("mail")).1.longest, ms(50));
}

#[test]
fn a_call_is_no_longer_recent_after_two_minutes() {
    let (mut stage, ada, _) = stage();
    send(&mut stage, ada, WORK, 9);
    stage.run_for(Duration::from_secs(120));
    let (ever, recent) = tallies(&mut stage, ProfiledCall::Message(WORK));
    assert_eq!((ever.total, recent), (ms(9), Tally::default()));
}

#[test]
fn a_clients_kinds_cannot_grow_the_profile() {
    let (mut stage, ada, _) = stage();
    send(&mut stage, ada, 200, 0);
    for kind in ANY..ANY + 300 {
        send(&mut stage, ada, kind, 2);
    }
    assert_eq!(tallies(&mut stage, ProfiledCall::MalformedMessage).0.calls, 1);
    assert_eq!(tallies(&mut stage, ProfiledCall::OtherMessage).0.calls, 300 - 256);
    let slow_calls = stage.world().profile().slow_calls();
    assert_eq!((slow_calls.len(), slow_calls[63].call), (64, ProfiledCall::Message(ANY + 299)));
}

#[test]
fn a_hook_costs_two_readings_of_the_stopwatch() {
    let (mut stage, ada, _) = stage();
    let mut readings_with = |messages| {
        let before = READINGS.get();
        (0..messages).for_each(|_| stage.send_raw(ada, WORK, &[0]));
        stage.run(1);
        READINGS.get() - before
    };
    let mut least_with = |messages| (0..5).map(|_| readings_with(messages)).min().unwrap();
    assert_eq!(least_with(3) - least_with(0), 6);
}

#[test]
fn a_gauge_has_the_last_value_that_was_set() {
    let (mut stage, ada, _) = stage();
    send(&mut stage, ada, SET_GAUGE, 9);
    send(&mut stage, ada, SET_GAUGE, 4);
    send(&mut stage, ada, ASK_SERVICE, 0);
    assert_eq!(Vec::from_iter(stage.world().gauges()), [("level", 4.0), ("vault", 2.5)]);
}

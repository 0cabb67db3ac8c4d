//! An operator's calls.

use std::time::Duration;

use fangate_map::{
    Actor, Call, CallError, CallResult, Callee, Mail, Rules, Scope, Service, ServiceContext,
    Services, json,
};
use serde::{Deserialize, Serialize};

use crate::support::*;

fn give(item: &str) -> Call {
    Call::new("give", json!({ "item": item, "count": 1 }))
}

fn user(name: &str) -> Callee {
    Callee::User(name.into())
}

#[test]
fn a_gift_outlives_a_crash_right_after_its_answer() {
    for seed in 0..4 {
        let mut play = Play::realm(seed);
        let ada = play.enter("Ada", "town");
        play.stage.set_store_latency(Duration::from_millis(100 * seed));
        let answer = play.stage.call("town", Callee::Named("ADA".into()), give("sword"));
        assert_eq!(answer, Ok(json!({ "has": 1 })));
        play.strike("town", Fault::Crash);
        play.recover();
        let hero = play.stage.call("town", user("ada"), Call::new("look", json!({}))).unwrap();
        assert_eq!(hero["inventory"]["sword"], 1);
        assert_eq!(play.has(ada, "sword"), 1);
    }
}

#[test]
fn a_call_at_any_moment_of_a_portal_or_a_logout_gives_exactly_what_it_answers() {
    let mut answered = [0, 0];
    for moment in 0..12 {
        let mut play = Play::realm(moment);
        let [ada, bob] = ["Ada", "Bob"].map(|name| play.enter(name, "town"));
        play.request(ada, Request::Invite("bob".into()));
        play.request(bob, Request::Join("ada".into()));
        play.walk(bob, [41.0, 50.0]);
        // The name takes some ticks to look up, so the call can also come after the player's step.
        let callee = Callee::Named("Bob".into());
        let number = play.stage.world_of("town").start_call(callee, give("sword"));
        play.stage.run(moment as u32 / 2);
        if moment % 2 == 0 {
            play.stage.send_move(bob, Motion::at_rest(Vec3::new(39.9, 50.0, 0.0), 0.0));
        } else {
            play.stage.logout(bob);
        }
        play.rest();
        let given = match play.stage.world_of("town").take_call_outcome(number).unwrap() {
            Ok(_) => 1,
            Err(CallError::NotReached(_)) => 0,
            Err(other) => panic!("at moment {moment}: {other}"),
        };
        answered[given as usize] += 1;
        let bob = if moment % 2 == 0 { bob } else { play.enter("Bob", "town") };
        assert_eq!(play.has(bob, "sword"), given, "at moment {moment}");
    }
    assert!(answered.iter().all(|count| *count > 0), "{answered:?}");
}

#[test]
fn a_call_that_reaches_no_hook_or_is_refused_says_why() {
    let mut play = Play::realm(1);
    let ada = play.enter("Ada", "town");
    play.enter("Bob", "field");
    let dee = play.enter("Dee", "town");
    play.stage.logout(dee);
    play.rest();
    let guild = |key: Option<&str>| Callee::Service("guild".into(), key.map(Into::into));
    for (callee, call, words) in [
        (user("bob"), give("sword"), "is on the map \"field\", which another process runs"),
        (user("dee"), give("sword"), "\"dee\" is offline; call when it plays"),
        (Callee::Named("Dee".into()), give("sword"), "\"dee\" is offline; call when it plays"),
        (user("zed"), give("sword"), "no character of a user \"zed\""),
        (Callee::Character("ada".into(), "mage".into()), give("sword"), "no character with the id"),
        (Callee::Named("Cy".into()), give("sword"), "no character has the name"),
        (user("ada"), give("sord"), "there is no item \"sord\""),
        (user("ada"), give(&"x".repeat(20_000)), "may have 16384 bytes"),
        (user("ada"), Call::new("take", json!({})), "the calls are: give, look"),
        (user("ada"), Call::new("give", json!({ "item": "sword", "cont": 1 })), "`cont`"),
        (guild(None), give("sword"), "guild (with --key)"),
        (guild(Some("bears")), give("sword"), "no such guild"),
    ] {
        let message = play.stage.call("town", callee, call).unwrap_err().to_string();
        assert!(message.contains(words), "{words:?} is not in: {message}");
    }
    assert_eq!(play.hero(ada).inventory, gold(100));
}

#[test]
fn a_call_is_not_confirmed_while_the_store_is_away() {
    let mut play = Play::realm(1);
    play.enter("Ada", "town");
    play.stage.take_store_down(Duration::from_secs(30));
    let first = play.stage.call("town", user("ada"), give("sword"));
    assert!(matches!(first, Err(CallError::Unconfirmed(_))), "{first:?}");
    let second = play.stage.call("town", user("ada"), give("sword"));
    assert_eq!(second, Err(CallError::NotReached("the store is down".into())));
}

#[test]
fn a_refund_reaches_a_guild_in_the_process_that_runs_it_or_wakes_it() {
    let mut play = Play::realm(1);
    let ada = play.enter("Ada", "town");
    play.form_guild(ada, &[]);
    let refund = |play: &mut Play, map| {
        let wolves = Callee::Service("guild".into(), Some("wolves".into()));
        play.stage.call(map, wolves, Call::new("refund", json!({ "item": "gold", "count": 5 })))
    };
    let mut answers = MAPS.map(|map| refund(&mut play, map)).to_vec();
    answers.retain(|it| !it.as_ref().is_err_and(|it| it.to_string().contains("does not run in")));
    assert_eq!(answers, [Ok(json!({ "bank": { "gold": 5 } }))]);

    play.strike_all(Fault::Crash);
    play.stage.run(40 * SECOND);
    assert_eq!(refund(&mut play, "crypt"), Ok(json!({ "bank": { "gold": 10 } })));
}

/// A service that counts its calls, and panics after it has counted the call `panic`.
#[derive(Serialize, Deserialize)]
struct Counter {
    is_of_realm: bool,
    count: u32,
}

impl Service for Counter {
    fangate_map::saved_with_serde!(Self);

    fn scope(&self) -> Scope {
        if self.is_of_realm { Scope::Realm } else { Scope::Process }
    }

    fn mail(&mut self, _: &mut ServiceContext, mail: Mail) -> Result<(), Mail> {
        Err(mail)
    }

    fn call(&mut self, _: &mut ServiceContext, call: &Call) -> CallResult {
        self.count += 1;
        assert_ne!(call.name(), "panic");
        Ok(json!(self.count))
    }
}

struct Counters;

impl Rules for Counters {
    type State = ();

    fn services(&self, services: &mut Services) {
        services.add("process", Counter { is_of_realm: false, count: 0 });
        services.add("realm", Counter { is_of_realm: true, count: 0 });
    }

    fn call(&self, (): &mut (), _: &mut Actor, _: &Call) -> CallResult {
        panic!("a mistake in the rules")
    }
}

#[test]
fn a_services_call_outlives_a_crash_and_a_panic_is_told_to_the_operator() {
    let map = Content::default().name().to_owned();
    let mut stage = Stage::realm(1);
    stage.start(World::builder(Content::default()).rules(Counters), Vec::new()).unwrap();
    let call = |stage: &mut Stage, service: &str, name| {
        stage.settle();
        stage.run(5 * SECOND);
        stage.call(&map, Callee::Service(service.into(), None), Call::new(name, json!({})))
    };
    for service in ["process", "realm"] {
        assert_eq!(call(&mut stage, service, "count"), Ok(json!(1)));
        stage.crash(&map);
        stage.restart(&map).unwrap();
        assert_eq!(call(&mut stage, service, "count"), Ok(json!(2)));
        assert_eq!(call(&mut stage, service, "panic"), Err(CallError::Panicked));
    }
    assert_eq!(call(&mut stage, "realm", "count"), Ok(json!(3)), "the panic's change is undone");
    stage.login("ada");
    stage.settle();
    assert_eq!(stage.call(&map, user("ada"), give("sword")), Err(CallError::Panicked));
}

/// A service whose calls `write` and `audit` leave the store more to do than one round takes.
#[derive(Serialize, Deserialize)]
struct Hoard {
    ballast: String,
}

impl Service for Hoard {
    fangate_map::saved_with_serde!(Self);

    fn scope(&self) -> Scope {
        Scope::Realm
    }

    fn mail(&mut self, _: &mut ServiceContext, mail: Mail) -> Result<(), Mail> {
        Err(mail)
    }

    fn call(&mut self, context: &mut ServiceContext, call: &Call) -> CallResult {
        match call.name() {
            "write" => self.ballast = "x".repeat(900_000),
            "audit" => (0..1000).for_each(|_| context.realm().audit("noise").unwrap()),
            _ => self.ballast = "the gift".into(),
        }
        Ok(json!(null))
    }
}

const HOARDS: [&str; 8] = ["a", "b", "c", "d", "e", "f", "g", "h"];

struct Hoards;

impl Rules for Hoards {
    type State = ();

    fn services(&self, services: &mut Services) {
        for name in HOARDS.into_iter().chain(["gifted"]) {
            services.add(name, Hoard { ballast: String::new() });
        }
    }
}

#[test]
fn the_store_never_has_a_calls_effect_or_its_row_alone_whatever_the_backlog() {
    for backlog in ["write", "audit"] {
        let map = Content::default().name().to_owned();
        let mut stage = Stage::realm(1);
        stage.start(World::builder(Content::default()).rules(Hoards), Vec::new()).unwrap();
        stage.settle();
        stage.run(5 * SECOND);
        stage.set_store_latency(Duration::from_millis(300));
        stage.run(SECOND / 2);
        let start = |stage: &mut Stage, service: &str, name| {
            let call = Call::new(name, json!({})).with_id(name);
            stage.world_of(&map).start_call(Callee::Service(service.into(), None), call)
        };
        let floods = HOARDS.map(|service| start(&mut stage, service, backlog));
        stage.run(1);
        let gift = start(&mut stage, "gifted", "gift");
        let mut has_row = false;
        for tick in 0..5 * SECOND {
            stage.run(1);
            let store = stage.store();
            has_row = store.audit_lines().iter().any(|(_, memo)| memo.starts_with("[gift] "));
            let mut states = store.records().map(|(_, contents)| &contents.bytes);
            let has_effect = states.any(|bytes| bytes.ends_with(b"the gift"));
            assert_eq!(has_effect, has_row, "at tick {tick} of a backlog of {backlog}s");
        }
        assert!(has_row);
        for number in floods.into_iter().chain([gift]) {
            assert_eq!(stage.world_of(&map).take_call_outcome(number), Some(Ok(json!(null))));
        }
    }
}

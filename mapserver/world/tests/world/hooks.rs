//! Timers, mail, answers and logins that wait, with their limits, and hooks that panic.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use fangate_map_world::sim::Stage;

use crate::support::*;

type Script = fn(&mut Actor, &Log);

/// What the hooks have seen, and what they have handed to the test.
#[derive(Default)]
struct Log {
    lines: Mutex<Vec<String>>,
    answers: Mutex<Vec<Answer>>,
    logins: Mutex<Vec<Login>>,
}

impl Log {
    fn note(&self, line: impl ToString) {
        self.lines.lock().unwrap().push(line.to_string());
    }

    fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.lines.lock().unwrap())
    }
}

/// Any message runs the script. Mail that is text is noted, and mail that is a script is run.
struct Scripted(Script, Arc<Log>);

impl Rules for Scripted {
    type State = ();

    fn services(&self, services: &mut Services) {
        services.add("echo", Echo);
    }

    fn login(&self, login: Login) {
        if login.client().user.starts_with("slow") {
            self.1.logins.lock().unwrap().push(login);
        } else {
            login.admit(Admission::default());
        }
    }

    fn message(&self, _: &mut (), me: &mut Actor, _: u32, _: &[u8]) -> Result<(), Refusal> {
        self.0(me, &self.1);
        Ok(())
    }

    fn mail(&self, _: &mut (), me: &mut Actor, mail: Mail) -> Result<(), Mail> {
        if mail.get::<Unanswered>().is_some() {
            self.1.note("unanswered");
        } else if let Some(text) = mail.get::<&str>() {
            self.1.note(text);
        } else {
            mail.open::<Script>()?(me, &self.1);
        }
        Ok(())
    }

    fn returned(&self, _: &mut (), _: &mut Actor, mail: Mail) {
        self.1.note(format!("returned {}", mail.get::<u8>().unwrap()));
    }

    fn leave(&self, _: &mut (), me: &mut Actor, _: Departure) {
        self.1.note(format!("{} left", me.name()));
    }
}

struct Echo;

impl Service for Echo {
    never_saved!(Self);

    fn mail(&mut self, cx: &mut ServiceContext, mail: Mail) -> Result<(), Mail> {
        let sender = mail.sender().clone();
        let text = mail.open::<&str>()?;
        assert_ne!(text, "panic");
        cx.post(sender, text).unwrap();
        Ok(())
    }
}

/// Ada runs the script once, and Bob watches.
fn perform(placed: &str, script: Script) -> (Stage, [Handle; 2], Arc<Log>) {
    let log = Arc::<Log>::default();
    let settings = settings(|it| it.max_creatures = 3000);
    let builder =
        World::builder(content(placed)).rules(Scripted(script, log.clone())).settings(settings);
    let mut stage = Stage::new(builder.workers(4).interleaved().build().unwrap());
    let players = ["ada", "bob"].map(|user| stage.login(user));
    stage.run(SETTLE);
    stage.send_raw(players[0], 100, &[]);
    stage.run(1);
    (stage, players, log)
}

#[test]
fn timers_ring_in_their_tick_unless_they_are_cancelled() {
    let (mut stage, _, log) = perform("", |me, _| {
        me.set_timer(Duration::from_secs(1), "later").unwrap();
        me.set_timer(Duration::ZERO, "soon").unwrap();
        let timer = me.set_timer(Duration::ZERO, "never").unwrap();
        assert!(me.cancel_timer(timer).is_some() && me.cancel_timer(timer).is_none());
    });
    stage.run(SECOND - 1);
    assert_eq!(log.take(), ["soon"]);
    stage.run(1);
    assert_eq!(log.take(), ["later"]);
}

#[test]
fn mail_that_nobody_takes_comes_back_and_a_services_panic_costs_one_letter() {
    let (mut stage, _, log) = perform("", |me, _| {
        me.post(Address::user("nobody"), 1_u8).unwrap();
        me.post(Address::service("none"), 2_u8).unwrap();
        me.post(Address::user("bob"), 3_u8).unwrap();
        me.post(Address::service("echo"), 4_u8).unwrap();
        me.post(Address::service("echo"), "panic").unwrap();
        me.post(Address::service("echo"), "hello").unwrap();
    });
    stage.run(4);
    let mut lines = log.take();
    lines.sort();
    assert_eq!(lines, ["hello", "returned 1", "returned 2", "returned 3", "returned 4"]);
    assert_eq!(stage.stats().hook_panics, 1);
}

#[test]
fn another_thread_answers_once_or_is_known_not_to() {
    let (mut stage, _, log) = perform("", |me, log| {
        log.answers.lock().unwrap().extend(std::iter::from_fn(|| me.expect_answer()));
    });
    let mut answers = std::mem::take(&mut *log.answers.lock().unwrap());
    assert_eq!((answers.len(), stage.stats().answers_refused), (64, 1));
    let [sent, dropped] = [(); 2].map(|()| answers.pop().unwrap());
    std::thread::spawn(|| sent.send("done")).join().unwrap();
    drop(dropped);
    stage.run(3);
    assert_eq!(log.take(), ["done", "unanswered"]);
}

#[test]
fn a_login_is_admitted_or_refused_later_or_runs_out_of_time() {
    let (mut stage, _, log) = perform("", |_, _| {});
    let [admitted, refused, forgotten] = ["slow1", "slow2", "slow3"].map(|user| stage.login(user));
    stage.send(admitted, ToServer::Ping(7));
    stage.run(SECOND);
    assert!(stage.client(admitted).received.is_empty());
    let mut logins = std::mem::take(&mut *log.logins.lock().unwrap());
    logins.remove(0).admit(Admission::default().name("Cy").at(Vec3::new(7.0, 8.0, 0.0)));
    logins.remove(0).refuse("banned");
    stage.run(30 * SECOND);
    assert_eq!(stage.client(admitted).view.own().unwrap().name, "Cy");
    assert_eq!(stage.client(admitted).motion.position, Vec3::new(7.0, 8.0, 0.0));
    assert!(
        stage.client(admitted).messages().any(|it| matches!(it, ToClient::Pong { nonce: 7, .. }))
    );
    assert_eq!(stage.client(refused).kicked.as_deref(), Some("banned"));
    assert!(stage.client(forgotten).kicked.as_ref().unwrap().contains("in time"));
}

#[test]
fn rules_that_mail_set_timers_or_spawn_without_end_meet_a_limit_and_the_tick_goes_on() {
    fn mail_twice(me: &mut Actor, _: &Log) {
        for _ in 0..2 {
            let _ = me.post(me.id(), mail_twice as Script);
        }
    }
    fn wait_twice(me: &mut Actor, _: &Log) {
        for _ in 0..2 {
            let _ = me.set_timer(Duration::ZERO, wait_twice as Script);
        }
    }
    fn breed(me: &mut Actor, _: &Log) {
        while me.spawn("dummy", Vec3::new(390.0, 390.0, 0.0), breed as Script).is_ok() {}
    }
    let stats_of = |script: Script| {
        let (mut stage, [_, bob], _) = perform("", script);
        stage.run(10);
        stage.send(bob, ToServer::Ping(7));
        stage.run(1);
        assert!(
            stage.client(bob).messages().any(|it| matches!(it, ToClient::Pong { nonce: 7, .. }))
        );
        (stage.stats(), stage.world().creatures())
    };
    let (stats, _) = stats_of(mail_twice);
    assert!(stats.mail_posted == 1024 && stats.mail_refused > 0);
    assert!(stats_of(wait_twice).0.timers_refused > 0);
    let (stats, creatures) = stats_of(breed);
    assert!(stats.spawns_refused > 0 && stats.births_refused > 0 && creatures <= 3002);
}

#[test]
fn a_panic_costs_its_creature_and_nobody_else() {
    let (mut stage, [ada, bob], log) = perform(&objects("dummy", [(103.0, 100.0)]), |me, _| {
        let dummy =
            me.nearby(me.motion().position, 5.0).into_iter().find(|it| !it.is_player).unwrap();
        me.post(dummy.id, (|_, _| panic!("the dummy's")) as Script).unwrap();
        panic!("the player's");
    });
    stage.run(SETTLE);
    assert!(stage.client(ada).kicked.is_some() && stage.client(bob).kicked.is_none());
    assert_eq!((stage.stats().hook_panics, stage.client(bob).view.ghosts().len()), (2, 1));
    assert!(log.take().is_empty(), "`leave` saw a doubtful state");
}

#[test]
fn a_rule_finds_pushes_renames_and_steers_an_npc() {
    let (mut stage, [_, bob], _) = perform(&objects("jackal", [(130.0, 100.0)]), |me, _| {
        let cone =
            serde_json::from_str(r#"{"shape": "cone", "start": 5, "length": 60, "radius": 40}"#)
                .unwrap();
        let [jackal] = me.search(cone, me.motion().position, Vec3::X)[..] else { panic!() };
        me.push(jackal.id, Vec3::Y * 20.0);
        let obey: Script = |me, _| {
            me.set_name("Rex");
            me.set_own_mind(false);
            me.steer(Steering::GoTo(Vec3::new(140.0, 120.0, 0.0)));
        };
        me.post(jackal.id, obey).unwrap();
    });
    let rex = |stage: &mut Stage| {
        let view = &stage.client(bob).view;
        view.ghosts().find(|(_, it)| it.name == "Rex").unwrap().1.motion.unpack().position
    };
    stage.run(10);
    assert!(rex(&mut stage).y > 110.0);
    stage.run(10 * SECOND);
    assert!(rex(&mut stage).distance(Vec3::new(140.0, 120.0, 0.0)) < 1.0);
}

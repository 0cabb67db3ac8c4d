//! What one process leaves in the store for the next.

use super::process::{Process, TestStore};
use crate::support::*;

const CRYPT: &str =
    "map = { name = 'crypt', instanced = true, size = [50, 50], player = 'adventurer' }";

/// Each message puts one of the player's coins into the guild's bank. Version 2 counts in pence.
struct Guild {
    version: u32,
    can_migrate: bool,
    service_version: u32,
}

const FIRST: Guild = Guild { version: 1, can_migrate: false, service_version: 0 };

struct Coins(u8);

impl Default for Coins {
    fn default() -> Self {
        Self(10)
    }
}

struct Deposit;

impl Share<Coins> for Deposit {
    fn take(&self, coins: &mut Coins) -> bool {
        coins.0 -= 1;
        true
    }

    fn give(&self, _: &mut Coins) {}

    fn refund(&self, coins: &mut Coins) {
        coins.0 += 1;
    }
}

impl Share<Vec<u8>> for Deposit {
    fn take(&self, _: &mut Vec<u8>) -> bool {
        true
    }

    fn give(&self, bank: &mut Vec<u8>) {
        bank.push(1);
    }

    fn refund(&self, _: &mut Vec<u8>) {}
}

struct Teller {
    visits: u8,
    version: u32,
}

impl Service for Teller {
    fn mail(&mut self, cx: &mut ServiceContext, mail: Mail) -> Result<(), Mail> {
        if mail.get::<RecordOpened>().is_some() {
            let balance = cx.record("bank").unwrap().len();
            cx.post(Address::user("ada"), format!("visit {}, bank {balance}", self.visits))
                .unwrap();
        } else if mail.sender_user().is_some() {
            self.visits += 1;
            assert!(cx.open_record("bank"));
        }
        Ok(())
    }

    fn save(&self) -> Option<Vec<u8>> {
        Some(vec![self.visits])
    }

    fn load(&mut self, _: &mut ServiceContext, saved: &[u8]) -> Result<(), String> {
        self.visits = saved[0];
        Ok(())
    }

    fn version(&self) -> u32 {
        self.version
    }
}

impl Rules for Guild {
    type State = Coins;

    fn services(&self, services: &mut Services) {
        services.add("teller", Teller { visits: 0, version: self.service_version });
    }

    fn enter(&self, coins: &mut Coins, me: &mut Actor, arrival: Arrival) {
        let at = me.motion().position.x;
        let line = format!(
            "{arrival:?} at {at}, health {}, coins {}, progress {:?}",
            me.health(),
            coins.0,
            me.progress()
        );
        me.send(100, line.as_bytes());
        me.post(Address::service("teller"), ()).unwrap();
    }

    fn message(&self, _: &mut Coins, me: &mut Actor, _: u32, _: &[u8]) -> Result<(), Refusal> {
        me.teleport(Vec3::new(7.0, 8.0, 0.0));
        me.set_health(500);
        assert!(me.set_progress(&[3]));
        me.commit(Commit::new("deposit").user::<Coins>("ada", Deposit).record("bank", Deposit))
            .or(Err(Refusal::Other))
    }

    fn mail(&self, _: &mut Coins, me: &mut Actor, mail: Mail) -> Result<(), Mail> {
        let line = match mail.open::<Settled>() {
            Ok(settled) => format!("{:?}", settled.outcome),
            Err(mail) => mail.open()?,
        };
        me.send(100, line.as_bytes());
        Ok(())
    }

    fn returned(&self, _: &mut Coins, me: &mut Actor, _: Mail) {
        me.send(100, b"returned");
    }

    fn save(&self, coins: &Coins) -> Vec<u8> {
        vec![coins.0]
    }

    fn load(&self, saved: &[u8]) -> Option<Coins> {
        Some(Coins(saved[0]))
    }

    fn version(&self) -> u32 {
        self.version
    }

    fn migrate(&self, version: u32, saved: &[u8]) -> Option<Vec<u8>> {
        (self.can_migrate && version == 1).then(|| vec![saved[0] * 12])
    }
}

fn world(rules: impl Rules, maps: &[&str]) -> World {
    let further = maps[1..].iter().map(|map| content(map)).collect();
    World::builder(content(maps[0])).rules(rules).build_all(None, further).unwrap()
}

/// A store in which Ada has visited the crypt once and made a deposit.
fn after_one_visit(maps: &[&str]) -> TestStore {
    let mut store = TestStore::default();
    let mut first = Process::start(&mut store, world(FIRST, maps));
    let greeting = ["Login at 25, health 1000, coins 10, progress []", "visit 1, bank 0"];
    assert_eq!(first.log_in("1"), greeting);
    assert_eq!(first.send(), ["Ok(())"]);
    first.stop();
    store
}

#[test]
fn a_character_a_service_a_record_and_an_instance_come_back() {
    let store = &mut after_one_visit(&[CRYPT]);
    let greeting = Process::start(store, world(FIRST, &[CRYPT])).log_in("1");
    assert_eq!(greeting, ["Restored at 7, health 500, coins 9, progress [3]", "visit 2, bank 1"]);
}

#[test]
fn a_character_of_another_version_is_left_as_it_is_until_rules_can_migrate_it() {
    let store = &mut after_one_visit(&[CRYPT]);
    let mut unable = Process::start(store, world(Guild { version: 2, ..FIRST }, &[CRYPT]));
    let cause = "this map's rules refuse its state, which has version 1";
    assert_eq!(unable.log_in("1"), [format!("the stored character cannot be read: {cause}")]);
    assert!(unable.world.take_problems()[0].ends_with(cause));
    unable.stop();

    let able = Guild { version: 2, can_migrate: true, ..FIRST };
    let greeting = Process::start(store, world(able, &[CRYPT])).log_in("1");
    assert_eq!(greeting[0], "Restored at 7, health 500, coins 108, progress [3]");
}

#[test]
fn a_service_that_cannot_load_takes_no_mail_and_its_record_stays() {
    let store = &mut after_one_visit(&[CRYPT]);
    let mut unable = Process::start(store, world(Guild { service_version: 1, ..FIRST }, &[CRYPT]));
    assert_eq!(unable.log_in("1")[1], "returned");
    assert!(unable.world.take_problems()[0].ends_with("it cannot migrate version 0"));
    unable.stop();
    assert_eq!(Process::start(store, world(FIRST, &[CRYPT])).log_in("1")[1], "visit 2, bank 1");
}

#[test]
fn a_service_finds_its_state_when_the_maps_are_reordered_or_added_to() {
    let other = |name| format!("map = {{ name = '{name}', size = [9, 9], player = 'adventurer' }}");
    let store = &mut after_one_visit(&[CRYPT, &other("town")]);
    let mut reordered =
        Process::start(store, world(FIRST, &[&other("abbey"), &other("town"), CRYPT]));
    reordered.play();
    reordered.stop();
    let services = store.memory.records().filter(|(key, _)| key.name.starts_with("service/"));
    let services =
        Vec::from_iter(services.map(|(key, contents)| (&*key.name, &contents.bytes[..])));
    assert_eq!(services, [("service/crypt/teller", &[1][..])]);
}

#[test]
fn a_successor_that_could_not_load_a_live_character_or_a_service_fails_its_proof() {
    let store = &mut TestStore::default();
    let mut running = Process::start(store, world(FIRST, &[CRYPT]));
    running.log_in("1");
    running.world.save_unsaved();
    running.play();
    let mut prove =
        |rules| world(rules, &[CRYPT]).prove(running.store).map_err(|it| it.to_string());
    assert_eq!(prove(FIRST), Ok(1));
    let error = prove(Guild { version: 2, ..FIRST }).unwrap_err();
    assert!(error.starts_with(r#"the character "" of user "ada" is in play"#), "{error}");
    let error = prove(Guild { service_version: 1, ..FIRST }).unwrap_err();
    assert!(error.starts_with(r#"the service "teller" cannot load"#), "{error}");
    assert_eq!(running.send(), ["Ok(())"]);
}

#[test]
fn a_realm_refuses_the_rules_of_another_game() {
    let store = &mut after_one_visit(&[CRYPT]);
    let error = world(BundledGame, &[CRYPT]).check_game(store).unwrap_err().to_string();
    assert!(error.contains(r#"belongs to the game "world""#), "{error}");
}

#[test]
fn a_realm_without_a_game_takes_its_name_only_from_rules_that_load_its_characters() {
    let store = &mut after_one_visit(&[CRYPT]);
    store.game = None;
    let error = world(BundledGame, &[CRYPT]).check_game(store).unwrap_err().to_string();
    assert!(error.contains("holds the characters of another game"), "{error}");
    assert_eq!(store.game, None);
    assert_eq!(world(FIRST, &[CRYPT]).check_game(store).unwrap().game.unwrap(), "world");
}

#[test]
fn a_last_write_that_fails_alone_is_repeated() {
    let store = &mut TestStore::default();
    let mut process = Process::start(store, world(FIRST, &[CRYPT]));
    process.log_in("1");
    process.store.are_characters_locked = true;
    process.world.begin_stop();
    for _ in 0..10 {
        process.play();
    }
    process.store.are_characters_locked = false;
    process.play();
    process.play();
    process.stop();
    assert!(Process::start(store, world(FIRST, &[CRYPT])).log_in("1")[0].starts_with("Restored"));
}

#[test]
fn while_the_store_is_down_a_login_waits() {
    let store = &mut TestStore::default();
    let mut process = Process::start(store, world(FIRST, &[CRYPT]));
    process.store.is_down = true;
    assert_eq!(process.log_in("1"), [""; 0]);
    process.store.is_down = false;
    assert_eq!(process.play().len(), 2);
}

#[test]
fn while_the_store_is_down_a_commit_is_refused() {
    let store = &mut TestStore::default();
    let mut process = Process::start(store, world(FIRST, &[CRYPT]));
    process.log_in("1");
    process.store.is_down = true;
    process.play();
    assert_eq!(process.send(), ["Err(StoreDown)"]);
    assert!(process.world.report_store().is_down);
}

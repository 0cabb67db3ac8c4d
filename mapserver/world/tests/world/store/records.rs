//! What one process leaves in the store for the next.

use fangate_backend::{Attachment, Bytes, Event as LinkEvent, LinkId};
use fangate_map_world::sim::for_each_command;
use fangate_map_world::storage::ModelStore;
use fangate_map_world::worlds::Worlds;
use fangate_wire::link::FromBackend;

use crate::support::*;

const LINK: LinkId = LinkId::new(1);
const CRYPT: &str =
    "map = { name = 'crypt', instanced = true, size = [50, 50], player = 'adventurer' }";

/// Each message puts one of the player's coins into the guild's bank. Version 2 counts in pence.
struct Guild {
    version: u32,
    can_migrate: bool,
}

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

#[derive(Default)]
struct Clerk {
    visits: u8,
}

impl Service for Clerk {
    fn mail(&mut self, cx: &mut ServiceContext, mail: Mail) -> Result<(), Mail> {
        if mail.get::<RecordOpened>().is_some() {
            let balance = cx.record("bank").unwrap().len();
            cx.post(Address::user("ada"), format!("visit {}, bank {balance}", self.visits))
                .unwrap();
        } else if mail.sender_user().is_some() {
            self.visits += 1;
            cx.open_record("bank");
        }
        Ok(())
    }

    fn save(&self) -> Option<Vec<u8>> {
        Some(vec![self.visits])
    }

    fn load(&mut self, _: &mut ServiceContext, saved: &[u8]) {
        self.visits = saved[0];
    }
}

impl Rules for Guild {
    type State = Coins;

    fn services(&self, services: &mut Services) {
        services.add("clerk", Clerk::default());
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
        me.post(Address::service("clerk"), ()).unwrap();
    }

    fn message(&self, _: &mut Coins, me: &mut Actor, _: u32, _: &[u8]) -> Result<(), Refusal> {
        me.teleport(Vec3::new(7.0, 8.0, 0.0));
        me.set_health(500);
        me.set_progress(&[3]);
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

/// A process to which Ada has logged in.
struct Run<'a> {
    worlds: Worlds,
    store: &'a mut ModelStore,
    is_store_up: bool,
}

impl<'a> Run<'a> {
    fn start(store: &'a mut ModelStore, holder: i64, rules: Guild) -> Self {
        let mut worlds = World::builder(content(CRYPT))
            .rules(rules)
            .build_all(None, Vec::new(), Some(holder))
            .unwrap();
        worlds.handle(0, LinkEvent::link_up(LINK, "gateway"));
        let mut ada = Attachment::new(Handle::new(LINK, 1), "ada");
        ada.instance = "1".into();
        worlds.handle(0, LinkEvent::Attached(Box::new(ada)));
        Self { worlds, store, is_store_up: true }
    }

    /// Gives what Ada is told in half a second.
    fn play(&mut self) -> Vec<String> {
        let mut lines = Vec::new();
        for _ in 0..30 {
            self.worlds.tick();
            for_each_command(self.worlds.commands(0), LINK, |command, _| match command {
                FromBackend::Send { message, .. } if message.kind == 100 => {
                    lines.push(String::from_utf8(message.payload.into()).unwrap());
                }
                FromBackend::Kick { detail, .. } => lines.push(detail.into()),
                _ => {}
            });
            if let Some(round) = self.worlds.next_round() {
                self.worlds.conclude_round(self.is_store_up.then(|| self.store.run(&round)));
            }
        }
        lines
    }

    fn deposit(&mut self) -> Vec<String> {
        self.worlds.handle(
            0,
            LinkEvent::Message { handle: Handle::new(LINK, 1), kind: 100, payload: Bytes::new() },
        );
        self.play()
    }

    fn stop(mut self) {
        self.worlds.dismiss_players();
        self.play();
        assert!(self.worlds.is_stored());
    }
}

#[test]
fn a_character_a_service_a_record_and_an_instance_come_back_and_old_bytes_migrate_or_stay() {
    let store = &mut ModelStore::default();
    let mut first = Run::start(store, 1, Guild { version: 1, can_migrate: false });
    assert_eq!(
        first.play(),
        ["Login at 25, health 1000, coins 10, progress []", "visit 1, bank 0"]
    );
    assert_eq!(first.deposit(), ["Ok(())"]);
    first.stop();

    let mut unable = Run::start(store, 2, Guild { version: 2, can_migrate: false });
    let cause = "this map's rules refuse its state, which has version 1";
    assert_eq!(unable.play(), [format!("the stored character cannot be read: {cause}")]);
    assert!(unable.worlds.take_problems()[0].ends_with(cause));
    unable.stop();

    let mut next = Run::start(store, 3, Guild { version: 2, can_migrate: true });
    assert_eq!(
        next.play(),
        ["Restored at 7, health 500, coins 108, progress [3]", "visit 2, bank 1"]
    );
}

#[test]
fn while_the_store_is_down_a_login_waits_and_a_commit_is_refused() {
    let store = &mut ModelStore::default();
    let mut run = Run::start(store, 1, Guild { version: 1, can_migrate: false });
    run.is_store_up = false;
    assert_eq!(run.play(), [""; 0]);
    run.is_store_up = true;
    assert_eq!(run.play().len(), 2);
    run.is_store_up = false;
    run.play();
    assert_eq!(run.deposit(), ["Err(StoreDown)"]);
    assert!(run.worlds.report_store().unwrap().is_down);
}

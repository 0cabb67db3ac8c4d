//! Short ways to play the game on a stage.

use std::ops::Range;
use std::time::Duration;

pub use fangate_example_game::messages::{Failure, Notice, Offer, Request};
pub use fangate_example_game::{Game, Goods, Hero, Parcel};
use fangate_map::messages::catalog::Catalog;
pub use fangate_map::messages::{Event, GhostId, Motion, Refusal, ToClient, ToServer, Vec3};
pub use fangate_map::world::backend::Handle;
pub use fangate_map::world::sim::Stage;
pub use fangate_map::world::{Content, ContentError, Settings, Source, World};

pub const COMMON: &str = include_str!("../../content/common.toml");
pub const TOWN: &str = include_str!("../../content/town.toml");
pub const CRYPT: &str = include_str!("../../content/crypt.toml");
pub const SECOND: u32 = 60;
pub const PORTAL: [f32; 2] = [39.0, 50.0];

pub fn content(common: &str, map: &str) -> Result<Content, ContentError> {
    Content::parse_for(&Game, &[Source::new("common.toml", common), Source::new("map.toml", map)])
}

/// The seeds that `FANGATE_GAME_SEEDS` asks for.
pub fn seeds() -> Range<u64> {
    let seeds = std::env::var("FANGATE_GAME_SEEDS").unwrap_or("6".into());
    let (first, end) = seeds.split_once("..").unwrap_or(("0", &seeds));
    first.parse().unwrap()..end.parse().unwrap()
}

pub struct Play {
    pub stage: Stage,
    pub catalog: Catalog,
}

impl Play {
    pub fn login<const N: usize>(&mut self, users: [&str; N]) -> [Handle; N] {
        let players = users.map(|user| self.stage.login_at(user, "town"));
        self.stage.run(40);
        players
    }

    pub fn send(&mut self, player: Handle, request: Request) {
        self.stage.request(player, &request);
    }

    pub fn ask(&mut self, player: Handle, request: Request) {
        self.send(player, request);
        self.stage.run(5);
    }

    pub fn notices(&mut self, player: Handle) -> Vec<Notice> {
        self.stage.client(player).notices()
    }

    pub fn hero(&mut self, player: Handle) -> Hero {
        let hero = |notice| if let Notice::Hero(hero) = notice { Some(hero) } else { None };
        self.notices(player).into_iter().rev().find_map(hero).unwrap()
    }

    pub fn has(&mut self, player: Handle, item: &str) -> u64 {
        self.hero(player).inventory.count(item)
    }

    pub fn refusals(&mut self, player: Handle) -> Vec<Refusal> {
        let refusal =
            |it| if let ToClient::Refused { reason, .. } = it { Some(reason) } else { None };
        self.stage.client(player).messages().filter_map(refusal).collect()
    }

    pub fn step(&mut self, player: Handle, [x, y]: [f32; 2]) {
        let position =
            self.stage.client(player).motion.position.move_towards(Vec3::new(x, y, 0.0), 0.6);
        self.stage.send_move(player, Motion::at_rest(position, 0.0));
    }

    /// Ends at the goal, or at a portal.
    pub fn walk(&mut self, player: Handle, goal: [f32; 2]) {
        for _ in 0..60 {
            let client = self.stage.client(player);
            if client.transfer.is_some() || client.motion.position.truncate().to_array() == goal {
                break;
            }
            self.step(player, goal);
            self.stage.run(6);
        }
    }

    /// The living creatures of this name that the player sees.
    pub fn seen(&mut self, player: Handle, creature: &str) -> Vec<GhostId> {
        let ghosts =
            self.stage.client(player).view.ghosts().filter(|(_, ghost)| !ghost.condition.dead);
        let named = ghosts.filter(|(_, ghost)| {
            self.catalog.creatures[usize::from(ghost.archetype)].name == creature
        });
        named.map(|(id, _)| id).collect()
    }

    pub fn cleave(&mut self, player: Handle, target: GhostId) {
        let client = self.stage.client(player);
        let aim =
            client.view.ghost(target).unwrap().motion.unpack().position - client.motion.position;
        self.stage
            .send(player, ToServer::Cast { skill: self.catalog.skill("cleave").unwrap(), aim });
        self.stage.run(40);
    }

    pub fn kill_wolf(&mut self, player: Handle) {
        self.walk(player, [67.0, 50.0]);
        let wolf = self.seen(player, "wolf")[0];
        self.cleave(player, wolf);
        self.stage.run(SECOND);
    }

    pub fn form_party(&mut self, [host, guest]: [Handle; 2], [host_user, guest_user]: [&str; 2]) {
        self.ask(host, Request::Invite(guest_user.into()));
        assert!(self.notices(guest).contains(&Notice::Invited(host_user.into())));
        self.ask(guest, Request::Join(host_user.into()));
        assert_eq!(
            self.notices(host).pop(),
            Some(Notice::Party(vec![host_user.into(), guest_user.into()]))
        );
    }

    pub fn enter_crypt(&mut self, player: Handle) -> Handle {
        self.walk(player, PORTAL);
        let player = self.stage.follow_transfer(player).unwrap();
        self.stage.run(40);
        player
    }
}

pub fn gold(amount: u64) -> Goods {
    Goods::of("gold", amount)
}

/// A map for a third process, so that players can be apart without a party.
const FIELD: &str =
    r#"map = { name = "field", size = [100, 100], player = "knight", name_from = "name" }"#;
pub const MAPS: [&str; 3] = ["town", "crypt", "field"];

/// What can befall a process.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Deploy,
    Crash,
}

pub const FAULTS: [Fault; 2] = [Fault::Deploy, Fault::Crash];

impl Play {
    /// A process for each of [`MAPS`].
    pub fn realm(seed: u64) -> Self {
        let mut settings = Settings::default();
        settings.linger = Duration::ZERO;
        let maps = [TOWN, CRYPT, FIELD].map(|map| content(COMMON, map).unwrap());
        let catalog = maps[0].catalog(&settings);
        let mut stage = Stage::realm(seed);
        for map in maps {
            let builder = World::builder(map).rules(Game).settings(settings.clone());
            stage.start(builder, Vec::new()).unwrap();
        }
        stage.settle();
        Self { stage, catalog }
    }

    /// Logs in the user that is the name in lower case.
    pub fn enter(&mut self, name: &str, map: &str) -> Handle {
        let data = format!(r#"{{"name": "{name}"}}"#);
        let player = self.stage.login_with(&name.to_lowercase(), map, &data);
        self.rest();
        player
    }

    pub fn leave(&mut self, player: Handle) {
        self.stage.logout(player);
        self.rest();
    }

    /// Runs until all that is under way has had time to arrive.
    pub fn rest(&mut self) {
        self.stage.settle();
        self.stage.run(SECOND);
    }

    /// Gives the notices that a request brings its player.
    pub fn request(&mut self, player: Handle, request: Request) -> Vec<Notice> {
        let earlier = self.notices(player).len();
        self.send(player, request);
        self.rest();
        self.notices(player).split_off(earlier)
    }

    /// Starts a fault, and does not wait for its end.
    pub fn strike(&mut self, map: &str, fault: Fault) {
        match fault {
            Fault::Deploy => self.stage.deploy(map).unwrap(),
            Fault::Crash => {
                self.stage.crash(map);
                self.stage.restart(map).unwrap();
            }
        }
    }

    /// Replaces every process, so that whichever had a service has lost it.
    pub fn strike_all(&mut self, fault: Fault) {
        for map in MAPS {
            self.strike(map, fault);
        }
        self.recover();
    }

    /// Runs for longer than it takes to replace a dead process in all that it held.
    pub fn recover(&mut self) {
        self.stage.settle();
        self.stage.run(5 * SECOND);
    }

    /// Runs until ordinary progress has been written.
    pub fn await_saves(&mut self) {
        self.stage.run_for(Settings::default().save_interval + Duration::from_secs(1));
    }

    pub fn mail(&mut self, from: Handle, to: &str, goods: Goods) {
        self.send(from, Request::Mail { to: to.into(), text: "For you".into(), goods });
    }

    /// The first player founds the Wolves, and the others join.
    pub fn form_guild(&mut self, leader: Handle, others: &[(Handle, &str)]) {
        self.request(leader, Request::FoundGuild("Wolves".into()));
        for (member, name) in others {
            self.request(leader, Request::InviteToGuild((*name).into()));
            self.request(*member, Request::JoinGuild("Wolves".into()));
        }
    }

    /// The members and the bank, as the player last heard of them.
    pub fn guild(&mut self, player: Handle) -> (Vec<String>, Goods) {
        let roster = |notice| match notice {
            Notice::Guild { members, bank, .. } => Some((members, bank)),
            _ => None,
        };
        self.notices(player).into_iter().rev().find_map(roster).unwrap()
    }

    /// Ada in the town and Bob in the crypt, as a party.
    pub fn split_party(&mut self) -> [Handle; 2] {
        let ada = self.enter("Ada", "town");
        let bob = self.enter("Bob", "town");
        self.request(ada, Request::Invite("bob".into()));
        self.request(bob, Request::Join("ada".into()));
        self.walk_to_crypt(bob);
        [ada, bob]
    }

    pub fn walk_to_crypt(&mut self, player: Handle) {
        self.walk(player, [41.0, 50.0]);
        self.stage.send_move(player, Motion::at_rest(Vec3::new(39.9, 50.0, 0.0), 0.0));
        self.stage.run_until(|stage| stage.address_of(player).is_some_and(|it| it != "town"));
        self.rest();
    }
}

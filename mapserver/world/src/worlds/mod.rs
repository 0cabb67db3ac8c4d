//! All the worlds of one process: several maps, their instances, the services that they share, and
//! their store. `fangate-map` runs it, and [`Stage`](crate::sim::Stage) does for a studio's tests.

mod keeper;
mod map;
mod table;

use std::time::Duration;

use fangate_backend::Batch;
use fangate_map_messages::TICKS_PER_SECOND;
use serde::Serialize;

use self::keeper::{Keeper, Reach};
use self::map::Map;
use self::table::WorldTable;
use crate::content::Content;
use crate::scheduling::executor::Pool;
use crate::settings::SettingsError;
use crate::stats::Stats;
use crate::storage::{Outcome, Round};
use crate::world::World;
use crate::world::builder::{Plan, WorldBuilder};
use crate::world::post_office::{Directory, PostOffice};

/// Each method that [`World`] has too does the same for every world.
///
/// With a store, follow each [`tick`](Self::tick) with [`next_round`](Self::next_round), and give
/// each round's answer to [`conclude_round`](Self::conclude_round) between ticks.
pub struct Worlds {
    plan: Plan,
    maps: Vec<Map>,
    table: WorldTable,
    office: PostOffice,
    keeper: Option<Keeper>,
    /// The ticks, and what no world counts.
    own_stats: Stats,
    /// What the instances that have ended had counted.
    ended_stats: Stats,
    is_stopping: bool,
    pool: Pool,
}

/// One world, as an operator sees it.
#[derive(Serialize)]
pub struct InstanceReport {
    /// `name` or `name/instance`.
    pub address: String,
    /// Its characters.
    pub players: u32,
    /// Its other creatures.
    pub creatures: u32,
    /// How long an instance has had nobody in it.
    pub empty_s: Option<u64>,
}

/// One character, as an operator sees it.
#[derive(Serialize)]
pub struct PlayerReport {
    /// Its user.
    pub user: String,
    /// Its world's address.
    pub address: String,
    /// `playing` or `lingering`.
    pub state: &'static str,
    /// In whole metres.
    pub position: [i32; 3],
}

/// How far behind the store is.
#[derive(Clone, Copy, Debug, Default)]
pub struct StoreReport {
    /// Whether the last attempt failed, or this one is overdue.
    pub is_down: bool,
    /// The writes, commits and claims that wait.
    pub queue: usize,
    /// How long the oldest of them has.
    pub age: Duration,
    /// The writes and commits among them.
    pub unstored: usize,
}

impl WorldBuilder {
    /// Like [`build`](Self::build), for this map and `further` ones. This one is linked under `name`
    /// if that is given, and each other under its content's. `holder` is present exactly with a store,
    /// and must differ from that of every other process, past or present.
    #[doc(hidden)]
    pub fn build_all(
        self,
        name: Option<&str>,
        further: Vec<Content>,
        holder: Option<i64>,
    ) -> Result<Worlds, SettingsError> {
        let Self { content, plan } = self;
        let mut office = PostOffice::new(&plan.rules);
        let mut maps: Vec<Map> = Vec::new();
        for content in [content].into_iter().chain(further) {
            let name = name.filter(|_| maps.is_empty()).unwrap_or(content.name()).to_owned();
            if maps.iter().any(|map| map.name == name) {
                let expected = "a list of maps with different names".into();
                return Err(SettingsError {
                    setting: "further_maps",
                    value: format!("{name:?} twice"),
                    expected,
                });
            }
            let mut blueprint = plan.blueprint(content, &office)?;
            blueprint.has_store = holder.is_some();
            maps.push(Map::new(name, blueprint));
        }
        let mut worlds = Worlds {
            keeper: holder.map(|holder| Keeper::new(holder, &plan.settings, &mut office)),
            pool: plan.start_threads(),
            plan,
            maps,
            table: WorldTable::default(),
            office,
            own_stats: Stats::default(),
            ended_stats: Stats::default(),
            is_stopping: false,
        };
        for map in 0..worlds.maps.len() {
            if !worlds.maps[map].blueprint.content.map.is_instanced {
                let id = worlds.add_world(map, None);
                worlds.table.world(id).expect("it was just added").populate();
                worlds.maps[map].only = Some(id);
            }
        }
        Ok(worlds)
    }
}

/// Running.
impl Worlds {
    /// Runs a sixtieth of a second. Each map's [`commands`](Self::commands) must be flushed before the next.
    pub fn tick(&mut self) {
        self.own_stats.ticks += 1;
        self.table.tick(&self.pool);
        for map in &mut self.maps {
            map.commands.clear();
        }
        for entry in self.table.iter_mut() {
            self.maps[entry.map].commands.append(&mut entry.world.output.batch);
            self.office.collect(&mut entry.world.outgoing);
        }
        for map in &mut self.maps {
            map.commands.append(&mut map.refusals);
        }
        let now = self.own_stats.ticks;
        match &mut self.keeper {
            Some(keeper) => keeper
                .follow_tick(now, &mut Reach { table: &mut self.table, office: &mut self.office }),
            None => self.office.settle_without_store(&mut self.table),
        }
        self.close_empty_instances();
        self.office.run(now, &mut self.table);
        self.own_stats.absorb(&mut self.office.stats);
    }

    /// What the last tick has for the links of the map with this index.
    pub fn commands(&mut self, map: usize) -> &mut Batch {
        &mut self.maps[map].commands
    }

    /// Notes that time passed without ticks.
    pub fn lose_ticks(&mut self, ticks: u32) {
        if ticks == 0 {
            return;
        }
        self.own_stats.ticks_lost += u64::from(ticks);
        for map in &mut self.maps {
            map.succession.note_lost_ticks(ticks, self.own_stats.ticks);
        }
        for entry in self.table.iter_mut() {
            entry.world.lose_ticks(ticks);
        }
    }

    /// What to ask of the store now, if anything. There is one round at a time.
    pub fn next_round(&mut self) -> Option<Round> {
        self.keeper.as_mut()?.ledger.next_round(self.own_stats.ticks)
    }

    /// Takes the store's answer, or `None` after any failure, whether or not the round took effect.
    pub fn conclude_round(&mut self, outcome: Option<Outcome>) {
        let keeper = self.keeper.as_mut().expect("only worlds with a store have rounds");
        keeper.conclude(outcome, &mut Reach { table: &mut self.table, office: &mut self.office });
    }

    /// What an operator should know of single records, since the last call.
    pub fn take_problems(&mut self) -> Vec<String> {
        self.keeper.as_mut().map(|keeper| std::mem::take(&mut keeper.problems)).unwrap_or_default()
    }

    /// Whether the last attempt at a round failed, or this one is overdue.
    pub fn is_store_down(&self) -> bool {
        self.keeper.as_ref().is_some_and(|keeper| keeper.ledger.is_down(self.own_stats.ticks))
    }
}

/// Stopping.
impl Worlds {
    /// Closes the portals and refuses further transfers.
    pub fn begin_stop(&mut self) {
        self.is_stopping = true;
        for entry in self.table.iter_mut() {
            entry.world.begin_stop();
        }
    }

    /// Whether every transfer is decided. A store needs no word from the links about a successor.
    pub fn is_ready_to_stop(&self) -> bool {
        let is_ready = |world: &World| match self.keeper {
            Some(_) => !world.registry.has_undecided_transfers(),
            None => world.is_ready_to_stop(),
        };
        self.table.iter().all(|entry| is_ready(&entry.world))
    }

    /// Makes every character leave in the next tick, and then lets go of every record. Go on
    /// ticking until [`is_stored`](Self::is_stored), and give it no further event.
    pub fn dismiss_players(&mut self) {
        for entry in self.table.iter_mut() {
            entry.world.dismiss_players();
        }
        if let Some(keeper) = &mut self.keeper {
            keeper.is_ending = true;
        }
    }

    /// Whether it holds no record, and the store has all that it has written.
    pub fn is_stored(&self) -> bool {
        self.keeper.as_ref().is_none_or(Keeper::is_idle)
    }
}

/// Looking on.
impl Worlds {
    /// What each map is linked under, by its index.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.maps.iter().map(|map| &map.name[..])
    }

    /// The totals of all worlds, past and present.
    pub fn stats(&self) -> Stats {
        let mut total = self.own_stats;
        total.add(&self.ended_stats);
        for entry in self.table.iter() {
            total.add(entry.world.stats());
        }
        Stats { ticks: self.own_stats.ticks, ticks_lost: self.own_stats.ticks_lost, ..total }
    }

    /// What the rules have counted, by name.
    pub fn counts(&self) -> impl Iterator<Item = (&'static str, u64)> {
        self.office.counts.iter().map(|(name, count)| (*name, *count))
    }

    /// The characters of all worlds.
    pub fn players(&self) -> u32 {
        self.table.iter().map(|entry| entry.world.players()).sum()
    }

    /// Their other creatures.
    pub fn creatures(&self) -> u32 {
        self.table.iter().map(|entry| entry.world.creatures()).sum()
    }

    /// The instances that are open.
    pub fn instances(&self) -> usize {
        self.maps.iter().map(|map| map.instances.len()).sum()
    }

    /// The world at `name` or `name/instance`.
    pub fn world_at(&mut self, address: &str) -> Option<&mut World> {
        self.table.iter_mut().find(|entry| entry.address == address).map(|entry| &mut *entry.world)
    }

    /// Up to `limit` worlds, the fullest first.
    pub fn report_instances(&self, limit: usize) -> Vec<InstanceReport> {
        let mut entries: Vec<_> = self.table.iter().collect();
        entries.sort_by_key(|entry| (std::cmp::Reverse(entry.world.players()), &entry.address));
        let report = |entry: &table::Entry| InstanceReport {
            address: entry.address.clone(),
            players: entry.world.players(),
            creatures: entry.world.creatures(),
            empty_s: entry.empty_since.map(|since| self.time_since(since).as_secs()),
        };
        entries.into_iter().take(limit).map(report).collect()
    }

    /// Up to `limit` characters by user, in all worlds or in that at `address`.
    pub fn report_players(&self, address: Option<&str>, limit: usize) -> Vec<PlayerReport> {
        let entries =
            self.table.iter().filter(|entry| address.is_none_or(|it| it == entry.address));
        let mut found: Vec<_> = entries
            .flat_map(|entry| entry.world.registry.roll().map(move |it| (it, entry)))
            .collect();
        found.sort_unstable_by_key(|((user, ..), _)| *user);
        let report =
            |((user, id, is_playing), entry): ((&str, _, bool), &table::Entry)| PlayerReport {
                user: user.into(),
                address: entry.address.clone(),
                state: if is_playing { "playing" } else { "lingering" },
                position: entry
                    .world
                    .position(id)
                    .unwrap_or_default()
                    .round()
                    .as_ivec3()
                    .to_array(),
            };
        found.into_iter().take(limit).map(report).collect()
    }

    /// `None` without a store.
    pub fn report_store(&self) -> Option<StoreReport> {
        let ledger = &self.keeper.as_ref()?.ledger;
        let queue = ledger.backlog();
        let age = ledger.oldest().filter(|_| queue > 0).map(|since| self.time_since(since));
        Some(StoreReport {
            is_down: self.is_store_down(),
            queue,
            age: age.unwrap_or_default(),
            unstored: ledger.unstored(),
        })
    }

    fn time_since(&self, tick: u64) -> Duration {
        Duration::from_secs(self.own_stats.ticks - tick) / TICKS_PER_SECOND
    }

    /// Call it right after a tick.
    ///
    /// # Panics
    /// At the first invariant that is broken.
    pub fn check_invariants(&mut self) {
        for entry in self.table.iter() {
            entry.world.check_invariants();
        }
        if let Some(keeper) = &self.keeper {
            keeper.check_invariants(&mut self.table);
        }
    }
}

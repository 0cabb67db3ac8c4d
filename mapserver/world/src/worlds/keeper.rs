//! Which records this process holds, and for whom.
//!
//! Each record has one [`Tenancy`], from its claim until its last write is handed to the ledger. A
//! newer login for the same record waits in that tenancy, so two copies never live in one process. The
//! store's epochs see to it between processes.

mod commits;
mod writes;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fangate_backend::Handle;
use fangate_map_messages::TICKS_PER_SECOND;
use hashbrown::HashMap;

use self::commits::PendingCommit;
use super::table::WorldTable;
use crate::characters::stored::Notice;
use crate::content::ticks;
use crate::id::{CreatureId, WorldId};
use crate::mail::Address;
use crate::rules::service::RecordClosed;
use crate::settings::Settings;
use crate::storage::ledger::{Ledger, News};
use crate::storage::{Change, Contents, Key, Outcome, without_nul};
use crate::task::kinds::Parted;
use crate::world::post_office::{Directory, PostOffice};

/// A character waits this long at a portal for its state to be durable.
const PORTAL_TICKS: u64 = 5 * TICKS_PER_SECOND as u64;
/// Further problems are only counted until the server has taken these.
const MAX_PROBLEMS: usize = 64;

/// Where the tenants live.
pub(super) struct Reach<'a> {
    pub table: &'a mut WorldTable,
    pub office: &'a mut PostOffice,
}

enum Tenant {
    /// It waits for the claim, or is being sent to the map that has its character.
    Login(WorldId, Handle),
    Character(WorldId, CreatureId),
    /// It has left the world at this address, and waits for the outcome of its commit.
    Parted(Box<Parted>, String),
    Instance(WorldId),
    Service(&'static str),
    Record(Arc<str>),
}

struct Tenancy {
    tenant: Tenant,
    /// Present once the claim is granted.
    epoch: Option<i64>,
    /// It is a party to a pending commit. Its state lacks the stake, and must not be written.
    is_staked: bool,
    /// The record holds the state for a portal, which nothing may replace unless the character stays.
    is_leaving: bool,
    /// The tick of its next write.
    due: u64,
    /// The login that claims the record next.
    heir: Option<(WorldId, Handle)>,
}

/// A transfer that waits for its write.
struct Portal {
    world: WorldId,
    handle: Handle,
    to: String,
    state: Vec<u8>,
    sequence: i64,
    deadline: u64,
}

pub(super) struct Keeper {
    pub ledger: Ledger,
    pub problems: Vec<String>,
    /// The process is stopping, so every record is to be let go.
    pub is_ending: bool,
    now: u64,
    save_ticks: u64,
    tenancies: BTreeMap<Key, Tenancy>,
    /// The record of each tenant that is a character.
    characters: HashMap<(WorldId, CreatureId), Key>,
    /// The record of each tenant that is a login.
    logins: BTreeSet<Key>,
    /// Each tenancy that has an epoch, by its `due`.
    saves: BTreeSet<(u64, Key)>,
    portals: BTreeMap<Key, Portal>,
    commits: BTreeMap<String, PendingCommit>,
    /// The services that save themselves, until they are claimed.
    unclaimed_services: Vec<&'static str>,
    random: fastrand::Rng,
}

impl Keeper {
    pub fn new(holder: i64, settings: &Settings, office: &mut PostOffice) -> Self {
        Self {
            ledger: Ledger::new(holder, ticks(settings.claim_timeout).into()),
            problems: Vec::new(),
            is_ending: false,
            now: 0,
            save_ticks: ticks(settings.save_interval).into(),
            tenancies: BTreeMap::new(),
            characters: HashMap::new(),
            logins: BTreeSet::new(),
            saves: BTreeSet::new(),
            portals: BTreeMap::new(),
            commits: BTreeMap::new(),
            unclaimed_services: office.hold_saved_services(),
            random: fastrand::Rng::with_seed(holder as u64),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.tenancies.is_empty() && self.ledger.unstored() == 0
    }

    /// They are stored under the name of the process's first map.
    pub fn claim_services(&mut self, map: &str) {
        for name in std::mem::take(&mut self.unclaimed_services) {
            self.begin(Key::shared(&format!("service/{map}/{name}")), Tenant::Service(name));
        }
    }

    /// The instance is populated once its progress has come.
    pub fn claim_instance(&mut self, world: WorldId, address: &str) {
        self.begin(instance_key(address), Tenant::Instance(world));
    }

    pub fn forget_instance(&mut self, world: WorldId, address: &str) {
        let key = instance_key(address);
        if self
            .tenancies
            .get(&key)
            .is_some_and(|it| matches!(it.tenant, Tenant::Instance(id) if id == world))
        {
            self.end(&key, Some(Change::Delete));
        }
    }

    /// Right after each tick.
    pub fn follow_tick(&mut self, now: u64, reach: &mut Reach) {
        self.now = now;
        self.take_notices(reach);
        self.follow_records(reach);
        self.drop_lapsed_logins(reach);
        self.turn_back_late_portals(reach);
        for request in std::mem::take(&mut reach.office.vault.commits) {
            self.start_commit(request, reach);
        }
        self.write_due(reach);
        if self.is_ending {
            for key in Vec::from_iter(self.tenancies.keys().cloned()) {
                self.let_go(&key, reach);
            }
        }
    }

    pub fn conclude(&mut self, outcome: Option<Outcome>, reach: &mut Reach) {
        // What the worlds have heard since the tick comes first, so each tenant is up to date.
        self.take_notices(reach);
        for news in self.ledger.conclude(outcome, self.now, &mut reach.office.stats) {
            match news {
                News::Granted { key, epoch, contents } => {
                    self.move_in(&key, epoch, contents, reach)
                }
                News::Released(key, sequence) => self.open_portal(&key, sequence, reach),
                News::Settled { id, has_happened } => self.settle_commit(id, has_happened, reach),
                News::LetGo(key, epoch) => {
                    if self.tenancies.get(&key).is_some_and(|it| it.epoch == Some(epoch)) {
                        self.let_go(&key, reach);
                    }
                }
            }
        }
    }

    fn begin(&mut self, key: Key, tenant: Tenant) {
        if matches!(tenant, Tenant::Login(..)) {
            self.logins.insert(key.clone());
        }
        self.ledger.claim(key.clone(), self.now);
        let tenancy = Tenancy {
            tenant,
            epoch: None,
            is_staked: false,
            is_leaving: false,
            due: 0,
            heir: None,
        };
        // Instances whose names differ only by a NUL share a key, and the newer one gets it.
        if let Some(earlier) = self.tenancies.insert(key.clone(), tenancy) {
            assert!(matches!(earlier.tenant, Tenant::Instance(_)), "a record has two tenants");
            self.saves.remove(&(earlier.due, key));
        }
    }

    /// Releases a record with this last change, or with `None` leaves it as its last write has it.
    fn end(&mut self, key: &Key, change: Option<Change>) {
        let tenancy = self.tenancies.remove(key).expect("a tenancy ends once");
        assert!(!tenancy.is_staked, "a stake outlives its tenancy");
        self.logins.remove(key);
        self.portals.remove(key);
        self.saves.remove(&(tenancy.due, key.clone()));
        match (tenancy.epoch, change) {
            (None, _) => self.ledger.cancel_claim(key),
            (Some(epoch), Some(change)) => {
                self.ledger.write(key, epoch, change, true, self.now);
            }
            (Some(_), None) => {}
        }
        if let Some((world, handle)) = tenancy.heir {
            self.begin(key.clone(), Tenant::Login(world, handle));
        }
    }

    fn take_notices(&mut self, reach: &mut Reach) {
        let worlds = reach
            .table
            .iter()
            .map(|entry| &entry.world)
            .filter(|it| !it.registry.notices.is_empty());
        self.take_notices_of(&Vec::from_iter(worlds.map(|world| world.shared.env.world)), reach);
    }

    fn take_notices_of(&mut self, worlds: &[WorldId], reach: &mut Reach) {
        let mut notices = Vec::new();
        for &id in worlds {
            let Some(world) = reach.table.world(id) else { continue };
            notices.extend(world.registry.notices.drain(..).map(|notice| (id, notice)));
        }
        // A login that has been seated must be known as a character before anything can want its record.
        notices.sort_by_key(|(_, notice)| !matches!(notice, Notice::Seated(..)));
        for (world, notice) in notices {
            match notice {
                Notice::Claim(key, handle) => self.claim_character(key, world, handle, reach),
                Notice::Leaving { id, handle, to, state } => {
                    let portal = Portal {
                        world,
                        handle,
                        to,
                        state,
                        sequence: 0,
                        deadline: self.now + PORTAL_TICKS,
                    };
                    self.write_for_portal(id, portal, reach);
                }
                Notice::Stayed(id) => self.note_stayed(world, id),
                Notice::Parted(parted) => self.note_parted(world, parted, reach),
                Notice::Seated(key, id) => self.note_seated(key, world, id),
                Notice::Unreadable(key, cause) => {
                    self.report(&key, &format!("cannot be read: {cause}"))
                }
            }
        }
    }

    fn claim_character(&mut self, key: Key, world: WorldId, handle: Handle, reach: &mut Reach) {
        let Some(tenancy) = self.tenancies.get_mut(&key) else {
            return self.begin(key, Tenant::Login(world, handle));
        };
        if let Some((world, handle)) = tenancy.heir.replace((world, handle)) {
            turn_away(world, handle, reach);
        }
        self.let_go(&key, reach);
    }

    fn move_in(&mut self, key: &Key, epoch: i64, contents: Option<Contents>, reach: &mut Reach) {
        let tenancy = self.tenancies.get_mut(key).expect("a claim ends with its tenancy");
        tenancy.epoch = Some(epoch);
        let bytes = contents.as_ref().map(|contents| &contents.bytes[..]);
        match tenancy.tenant {
            Tenant::Login(world, handle) => {
                if let Some(entry) = reach.table.get(world) {
                    let world = &mut *entry.world;
                    world.registry.take_record(
                        handle,
                        contents,
                        &entry.address,
                        &mut world.dispatcher,
                    );
                }
                // The same answer may already say that the record is wanted.
                self.take_notices_of(&[world], reach);
            }
            Tenant::Instance(world) => {
                let world = reach.table.world(world).expect("a tenancy ends with its instance");
                world.set_progress(&bytes.unwrap_or_default().into());
                world.populate();
            }
            Tenant::Service(name) => reach.office.load(name, bytes, self.now),
            Tenant::Record(ref name) => {
                reach.office.open_record(name, bytes.unwrap_or_default().into())
            }
            Tenant::Character(..) | Tenant::Parted(..) => {
                unreachable!("a character has its record")
            }
        }
        // Those that come together must not all be written in one tick.
        let due = self.now + self.random.u64(1..=self.save_ticks);
        self.write_at(key, due);
    }

    fn note_seated(&mut self, key: Key, world: WorldId, id: CreatureId) {
        self.tenancies.get_mut(&key).expect("a login keeps its tenancy").tenant =
            Tenant::Character(world, id);
        self.logins.remove(&key);
        self.characters.insert((world, id), key);
    }

    fn note_parted(&mut self, world: WorldId, parted: Box<Parted>, reach: &mut Reach) {
        let key =
            self.characters.remove(&(world, parted.id)).expect("every character has a record");
        let address =
            reach.table.get(world).expect("a world outlives its characters").address.clone();
        self.tenancies.get_mut(&key).expect("it is a tenant").tenant =
            Tenant::Parted(parted, address);
        self.let_go(&key, reach);
    }

    /// Starts to end a tenancy. It may be called again until that is done.
    fn let_go(&mut self, key: &Key, reach: &mut Reach) {
        let Some(tenancy) = self.tenancies.get(key) else { return };
        match tenancy.tenant {
            Tenant::Login(world, handle) => {
                turn_away(world, handle, reach);
                self.end(key, Some(Change::Keep));
            }
            Tenant::Character(world, id) => evict(key, world, id, reach),
            Tenant::Record(ref name) if tenancy.is_staked => close_record(&name.clone(), reach),
            Tenant::Parted(..) if tenancy.is_staked => {}
            Tenant::Parted(..) if tenancy.is_leaving => self.end(key, None),
            Tenant::Record(ref name) => {
                let name = name.clone();
                close_record(&name, reach);
                self.write_last(key, reach);
                reach.office.vault.records.remove(&name);
            }
            Tenant::Parted(..) | Tenant::Instance(_) | Tenant::Service(_) => {
                self.write_last(key, reach)
            }
        }
    }

    fn follow_records(&mut self, reach: &mut Reach) {
        for name in std::mem::take(&mut reach.office.vault.changed) {
            let key = record_key(&name);
            let Some(record) = reach.office.vault.records.get(&name) else { continue };
            match (record.is_closing, self.tenancies.contains_key(&key)) {
                (false, false) => self.begin(key, Tenant::Record(name)),
                (false, true) => {}
                (true, true) => self.let_go(&key, reach),
                (true, false) => drop(reach.office.vault.records.remove(&name)),
            }
        }
    }

    /// Their clients have gone, were refused, or have moved to the map that has their characters.
    fn drop_lapsed_logins(&mut self, reach: &mut Reach) {
        let mut has_lapsed = |key: &&Key| match self.tenancies[*key].tenant {
            Tenant::Login(world, handle) => {
                reach.table.world(world).is_none_or(|it| !it.registry.is_waiting(handle))
            }
            _ => unreachable!("the set has only logins"),
        };
        let lapsed: Vec<_> = self.logins.iter().filter(|key| has_lapsed(key)).cloned().collect();
        for key in lapsed {
            self.end(&key, Some(Change::Keep));
        }
    }

    fn write_for_portal(&mut self, id: CreatureId, mut portal: Portal, reach: &mut Reach) {
        let key = self.characters[&(portal.world, id)].clone();
        let tenancy = self.tenancies.get_mut(&key).expect("it is a tenant");
        if tenancy.is_staked || self.ledger.is_down(self.now) {
            return turn_back(&portal, reach);
        }
        tenancy.is_leaving = true;
        let epoch = tenancy.epoch.expect("a character has its record");
        let contents = Contents { place: without_nul(&portal.to), bytes: portal.state.clone() };
        portal.sequence = self.ledger.write(&key, epoch, Change::Put(contents), true, self.now);
        self.portals.insert(key, portal);
    }

    fn open_portal(&mut self, key: &Key, sequence: i64, reach: &mut Reach) {
        if self.portals.get(key).is_some_and(|portal| portal.sequence == sequence)
            && let Some(Portal { world, handle, to, state, .. }) = self.portals.remove(key)
            && let Some(world) = reach.table.world(world)
        {
            world.registry.send_transfer(handle, &to, &state, &mut world.dispatcher);
        }
    }

    fn turn_back_late_portals(&mut self, reach: &mut Reach) {
        for (_, portal) in self.portals.extract_if(.., |_, portal| self.now >= portal.deadline) {
            turn_back(&portal, reach);
        }
    }

    /// The record says that the character is elsewhere and free, so it is written again at once.
    fn note_stayed(&mut self, world: WorldId, id: CreatureId) {
        let key = self.characters[&(world, id)].clone();
        self.portals.remove(&key);
        self.tenancies.get_mut(&key).expect("it is a tenant").is_leaving = false;
        self.write_at(&key, self.now);
    }

    fn report(&mut self, key: &Key, what: &str) {
        if self.problems.len() < MAX_PROBLEMS {
            self.problems.push(format!("the record {:?} of user {:?} {what}", key.name, key.user));
        }
    }

    pub fn check_invariants(&self, table: &mut WorldTable) {
        for entry in table.iter() {
            for (user, id, _) in entry.world.registry.roll() {
                let key = self.characters.get(&(entry.world.shared.env.world, id));
                assert!(
                    key.is_some_and(|key| *key.user == *user),
                    "{user:?} plays without a record"
                );
            }
        }
        for (key, tenancy) in &self.tenancies {
            assert_eq!(self.logins.contains(key), matches!(tenancy.tenant, Tenant::Login(..)));
            assert_eq!(self.saves.contains(&(tenancy.due, key.clone())), tenancy.epoch.is_some());
            assert!(
                !(tenancy.is_staked && tenancy.is_leaving),
                "a stake is going through a portal"
            );
            assert!(
                tenancy.is_staked || !matches!(tenancy.tenant, Tenant::Parted(..)),
                "it waits for nothing"
            );
        }
        let staked = self.tenancies.values().filter(|tenancy| tenancy.is_staked).count();
        assert_eq!(staked, self.commits.values().map(|commit| commit.keys.len()).sum::<usize>());
    }
}

fn instance_key(address: &str) -> Key {
    Key::shared(&format!("instance/{address}"))
}

fn record_key(name: &str) -> Key {
    Key::shared(&format!("record/{name}"))
}

fn turn_away(world: WorldId, handle: Handle, reach: &mut Reach) {
    if let Some(world) = reach.table.world(world) {
        world.registry.turn_away(handle, &mut world.dispatcher);
    }
}

fn turn_back(portal: &Portal, reach: &mut Reach) {
    if let Some(world) = reach.table.world(portal.world) {
        world.registry.note_transfer_failed(portal.handle, &mut world.dispatcher);
    }
}

fn evict(key: &Key, world: WorldId, id: CreatureId, reach: &mut Reach) {
    let world = reach.table.world(world).expect("a world outlives its characters");
    world.registry.evict(&key.user, id, &mut world.dispatcher);
}

/// Tells its service, unless that has closed it itself.
fn close_record(name: &str, reach: &mut Reach) {
    let record = reach.office.vault.records.get_mut(name).expect("a record outlives its tenancy");
    if !std::mem::replace(&mut record.is_closing, true) {
        let opener = Address::service(record.opener);
        reach.office.notify(opener, RecordClosed { name: name.into() });
    }
}

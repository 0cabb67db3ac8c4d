//! The calls with which a test drives its worlds and their clients.

mod processes;
mod reload;

use std::time::{Duration, SystemTime};

use fangate_backend::{Attachment, Bytes, Event, Handle, LinkId, Origin, Reason};
use fangate_map_messages::{Motion, TICKS_PER_SECOND, ToServer};
use fangate_map_records::MemoryStore;

use super::clients::Client;
use super::isolate;
use super::realm::Realm;
use super::single::SingleWorld;
use crate::call::{Call, CallError, Callee};
use crate::content::{Content, ticks};
use crate::instance::Instance;
use crate::settings::SettingsError;
use crate::stats::Stats;
use crate::world::World;
use crate::world::builder::WorldBuilder;

/// How long [`Stage::run_until`] waits. It is longer than a gateway waits for an absent map.
const MAX_WAIT: Duration = Duration::from_secs(60);
/// The first of January 2030, as the time since 1970.
const FIRST_DATE: Duration = Duration::from_secs(1_893_456_000);

/// Runs worlds on virtual time for model clients, which panic at the first message that breaks the
/// protocol.
///
/// | Made by | Processes | The store | Transfers |
/// |---|---|---|---|
/// | [`new`](Self::new), [`with_maps`](Self::with_maps) | one | answers within the tick | the test [follows](Self::follow_transfer) them |
/// | [`realm`](Self::realm) | any number, which can fail | answers in a later tick, and can fail | the gateway follows them |
///
/// A method that is meant for only one kind of stage panics on the other kind.
pub struct Stage {
    kind: Kind,
    /// The date that was last set, as the time since 1970.
    date_set: Duration,
    /// The tick in which it was set.
    date_set_at: u64,
}

enum Kind {
    Single(Box<SingleWorld>),
    Realm(Box<Realm>),
}

/// Setting up, and running.
impl Stage {
    /// Makes a stage that runs `world`, with a store in memory that answers within the tick.
    pub fn new(mut world: World) -> Self {
        isolate(&mut world);
        Self::of_world(world)
    }

    /// Runs the builder's map and `further` ones as one server does: with instances, and with
    /// services that all of them share.
    pub fn with_maps(first: WorldBuilder, further: Vec<Content>) -> Result<Self, SettingsError> {
        Ok(Self::of_world(first.build_all(None, further)?))
    }

    /// Makes a stage with a gateway and a store in memory, for the processes that the test will
    /// [`start`](Self::start).
    ///
    /// The gateway follows portals, sends a login on to its character's map, and reattaches its clients after a
    /// deploy or a crash. Through all of that a client keeps the handle that its login gave. The seed fixes
    /// the order in which the processes run, and what becomes of a request that fails.
    ///
    /// ```
    /// use fangate_map_world::sim::Stage;
    /// use fangate_map_world::{Content, World};
    ///
    /// let content = Content::default();
    /// let map = content.name().to_owned();
    /// let mut stage = Stage::realm(1);
    /// stage.start(World::builder(content), Vec::new())?;
    /// let ada = stage.login_at("ada", &map);
    /// stage.settle();
    ///
    /// stage.crash(&map);
    /// assert_eq!(stage.address_of(ada), None);
    /// stage.restart(&map)?;
    /// stage.settle();
    /// assert_eq!(stage.world_of(&map).players(), 1);
    /// # Ok::<(), fangate_map_world::sim::StartError>(())
    /// ```
    pub fn realm(seed: u64) -> Self {
        Self::of(Kind::Realm(Box::new(Realm::new(seed))))
    }

    fn of_world(world: World) -> Self {
        Self::of(Kind::Single(Box::new(SingleWorld::new(world))))
    }

    fn of(kind: Kind) -> Self {
        let mut stage = Self { kind, date_set: Duration::ZERO, date_set_at: 0 };
        stage.set_date(SystemTime::UNIX_EPOCH + FIRST_DATE);
        stage
    }

    /// Runs the worlds, and delivers what they send. After each tick it checks their invariants,
    /// at a cost in proportion to the creatures and their ghosts.
    pub fn run(&mut self, ticks: u32) {
        for _ in 0..ticks {
            let date = self.time_since_1970();
            match &mut self.kind {
                Kind::Single(single) => single.tick(),
                Kind::Realm(realm) => realm.tick(date),
            }
        }
    }

    /// Like [`run`](Self::run), for a length of virtual time.
    pub fn run_for(&mut self, time: Duration) {
        self.run(ticks(time));
    }

    /// Runs until the condition holds, which may be at once.
    ///
    /// # Panics
    /// If it does not hold within 60 s of virtual time.
    #[track_caller]
    pub fn run_until(&mut self, mut holds: impl FnMut(&mut Self) -> bool) {
        for _ in 0..ticks(MAX_WAIT) {
            if holds(self) {
                return;
            }
            self.run(1);
        }
        panic!("the condition did not hold within {MAX_WAIT:?} of virtual time");
    }

    /// The date that rules read. It starts at the first of January 2030, and advances with the ticks.
    pub fn date(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + self.time_since_1970()
    }

    /// Moves the date of every process, forward or back. Timers and leases count ticks, and do not notice.
    ///
    /// # Panics
    /// If it is before 1970.
    pub fn set_date(&mut self, date: SystemTime) {
        self.date_set = date.duration_since(SystemTime::UNIX_EPOCH).expect("it is after 1970");
        self.date_set_at = self.now();
        if let Kind::Single(single) = &mut self.kind {
            single.world.set_date(self.date_set);
        }
    }

    fn time_since_1970(&self) -> Duration {
        self.date_set + Duration::from_secs(self.now() - self.date_set_at) / TICKS_PER_SECOND
    }

    fn now(&self) -> u64 {
        match &self.kind {
            Kind::Single(single) => single.world.time(),
            Kind::Realm(realm) => realm.now,
        }
    }
}

/// Inspecting the worlds and the store.
impl Stage {
    /// The world, with all its maps. In a realm it is that of the oldest process.
    ///
    /// # Panics
    /// If no process is running.
    #[track_caller]
    pub fn world(&mut self) -> &mut World {
        self.worlds().into_iter().next().expect("no process is running")
    }

    /// The world of the newest process that runs this map.
    ///
    /// # Panics
    /// If none does.
    #[track_caller]
    pub fn world_of(&mut self, map: &str) -> &mut World {
        let found = self.worlds().into_iter().rfind(|world| world.names().any(|name| name == map));
        found.unwrap_or_else(|| panic!("no process runs {map:?}"))
    }

    /// The instance at `name` or `name/instance`, while there is one.
    pub fn world_at(&mut self, address: &str) -> Option<&mut Instance> {
        self.worlds().into_iter().rev().find_map(|world| world.instance_at(address))
    }

    fn worlds(&mut self) -> Vec<&mut World> {
        match &mut self.kind {
            Kind::Single(single) => vec![&mut single.world],
            Kind::Realm(realm) => realm.processes.values_mut().map(|it| &mut it.world).collect(),
        }
    }

    /// Returns the sum of the counters of all instances and services, in all processes, past and
    /// present.
    pub fn stats(&self) -> Stats {
        match &self.kind {
            Kind::Single(single) => single.world.stats(),
            Kind::Realm(realm) => realm.stats(),
        }
    }

    /// The store, with all that has been written to it.
    pub fn store(&mut self) -> &mut MemoryStore {
        match &mut self.kind {
            Kind::Single(single) => single.world.memory_store().expect("its store is in memory"),
            Kind::Realm(realm) => &mut realm.database.memory,
        }
    }

    /// Makes a call as `fangate ctl call` does, in the process that runs this map, and runs the
    /// stage until the call has an outcome.
    #[track_caller]
    pub fn call(
        &mut self,
        map: &str,
        callee: Callee,
        call: Call,
    ) -> Result<serde_json::Value, CallError> {
        let number = self.world_of(map).start_call(callee, call);
        loop {
            self.run(1);
            if let Some(outcome) = self.world_of(map).take_call_outcome(number) {
                return outcome;
            }
        }
    }

    /// Returns the problems with single records that the servers would have logged since the last
    /// call, such as a record that `load` refused.
    pub fn take_problems(&mut self) -> Vec<String> {
        match &mut self.kind {
            Kind::Single(single) => single.world.take_problems(),
            Kind::Realm(realm) => std::mem::take(&mut realm.problems),
        }
    }
}

/// Clients.
impl Stage {
    /// Logs a user in on the first map of [`world`](Self::world).
    pub fn login(&mut self, user: &str) -> Handle {
        let map = self.world().names().next().expect("a world has a map").to_owned();
        self.login_at(user, &map)
    }

    /// Logs a user in at `name` or `name/instance`. In a realm the client waits while that map is absent.
    ///
    /// # Panics
    /// If the stage has one world, and no map has that name.
    pub fn login_at(&mut self, user: &str, address: &str) -> Handle {
        self.login_with(user, address, "")
    }

    /// Like [`login_at`](Self::login_at), with a token that has this `data`.
    pub fn login_with(&mut self, user: &str, address: &str, data: &str) -> Handle {
        match &mut self.kind {
            Kind::Single(single) => {
                let mut attachment =
                    single.attachment_at(address, user).expect("a map has that name");
                attachment.data = data.into();
                single.attach(attachment)
            }
            Kind::Realm(realm) => realm.gateway.log_in(user, address, data),
        }
    }

    /// Disconnects a client in the ordinary way.
    pub fn logout(&mut self, handle: Handle) {
        match &mut self.kind {
            Kind::Single(single) => single.detach(handle, Reason::NORMAL, Origin::Gateway),
            Kind::Realm(realm) => realm.gateway.close(handle, Reason::NORMAL),
        }
    }

    /// Returns an attached client. In a realm, this can be any client that has logged in.
    ///
    /// # Panics
    /// If there is none with this handle.
    pub fn client(&mut self, handle: Handle) -> &mut Client {
        let client = match &mut self.kind {
            Kind::Single(single) => single.client(handle),
            Kind::Realm(realm) => realm.gateway.client(handle),
        };
        client.expect("the client is attached")
    }

    /// Sends one of the map server's messages.
    pub fn send(&mut self, from: Handle, message: ToServer) {
        let payload = &mut Vec::new();
        self.send_raw(from, message.encode(payload), payload);
    }

    /// Sends a message of any kind and payload. As on a gateway, the message is lost if the
    /// client's route is down.
    pub fn send_raw(&mut self, handle: Handle, kind: u32, payload: &[u8]) {
        match &mut self.kind {
            Kind::Single(single) => {
                let payload = Bytes::copy_from_slice(payload);
                single.tell(handle, Event::Message { handle, kind, payload });
            }
            Kind::Realm(realm) => realm.gateway.send(handle, kind, payload),
        }
    }

    /// Sends a move, with the client's epoch.
    pub fn send_move(&mut self, from: Handle, motion: Motion) {
        let client = self.client(from);
        client.motion = motion;
        let epoch = client.view.epoch();
        self.send(from, ToServer::Move { epoch, motion });
    }
}

/// Playing the gateway's part, on a stage of one world.
impl Stage {
    /// Completes the transfer that a world has asked for, as a gateway would, which takes a tick.
    /// Returns the client's new handle, or the reason why the client stays.
    ///
    /// # Panics
    /// If no transfer was asked for.
    #[track_caller]
    pub fn follow_transfer(&mut self, handle: Handle) -> Result<Handle, String> {
        self.single().follow_transfer(handle)
    }

    /// A handle on `link` that no client has had.
    #[track_caller]
    pub fn new_handle(&mut self, link: LinkId) -> Handle {
        self.single().new_handle(link)
    }

    /// Attaches a client under a handle from [`Self::new_handle`].
    #[track_caller]
    pub fn attach(&mut self, attachment: Attachment) -> Handle {
        self.single().attach(attachment)
    }

    /// Offers a transfer, runs a tick, and returns the world's answer.
    #[track_caller]
    pub fn offer(&mut self, offer: &Attachment) -> Result<(), String> {
        self.single().offer(offer)
    }

    /// Detaches a client from its world, for this reason.
    #[track_caller]
    pub fn detach(&mut self, handle: Handle, reason: Reason, origin: Origin) {
        self.single().detach(handle, reason, origin);
    }

    #[track_caller]
    fn single(&mut self) -> &mut SingleWorld {
        match &mut self.kind {
            Kind::Single(single) => single,
            Kind::Realm(_) => panic!(
                "the gateway of `Stage::realm` does this itself; use `login_with` and `logout`, or `Stage::with_maps`"
            ),
        }
    }
}

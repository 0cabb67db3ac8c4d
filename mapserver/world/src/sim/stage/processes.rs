//! The calls with which a test starts a realm's processes, and makes them and their store fail.

use std::time::Duration;

use fangate_backend::Handle;

use super::{Kind, Stage};
use crate::content::{Content, ticks};
use crate::sim::realm::{Program, Realm, Start, StartError};
use crate::sim::store::ModelDatabase;
use crate::world::builder::WorldBuilder;

const NOT_A_REALM: &str = "this stage has one world; make it with `Stage::realm`";

/// The processes of a [realm](Self::realm). A call names a process by any of its maps, and panics if none was
/// ever started with that map. During a deploy it concerns both the old process and the new.
impl Stage {
    /// Starts a process with the builder's map and `further` ones. The process takes a few ticks to
    /// claim the maps' names, and waits for as long as a living process has one of them.
    #[track_caller]
    pub fn start(&mut self, first: WorldBuilder, further: Vec<Content>) -> Result<(), StartError> {
        self.realm_mut().start(Program { first, further }, Start::Wait)
    }

    /// Starts again what was last started or deployed for this map. After a crash the new process waits for
    /// `claim_timeout`.
    #[track_caller]
    pub fn restart(&mut self, map: &str) -> Result<(), StartError> {
        let realm = self.realm_mut();
        realm.start(realm.program_of(map).clone(), Start::Wait)
    }

    /// Like [`deploy_with`](Self::deploy_with), with the same rules and content again.
    #[track_caller]
    pub fn deploy(&mut self, map: &str) -> Result<(), StartError> {
        let Program { first, further } = self.realm_mut().program_of(map).clone();
        self.deploy_with(first, further)
    }

    /// Does what `fangate ctl upgrade` does to the process that has the builder's map. The stage
    /// runs until that process has saved everything in play, checks that the successor can load all
    /// of it, and starts the successor. The handover takes place in the ticks that follow, so that
    /// a test can act in any of them.
    ///
    /// # Errors
    /// If the proof fails, the successor lacks a map, the store is down, or no process serves the map. Nothing
    /// has changed then.
    #[track_caller]
    pub fn deploy_with(
        &mut self,
        first: WorldBuilder,
        further: Vec<Content>,
    ) -> Result<(), StartError> {
        let map = first.content.name().to_owned();
        let program = Program { first, further };
        let realm = self.realm_mut();
        let is_serving = |holder: &_| realm.processes[holder].world.name_epochs().is_some();
        let Some(old) = realm.holders_of(&map).into_iter().find(is_serving) else {
            return Err(StartError::Refused(format!("no process serves {map:?}")));
        };
        let world = &mut realm.process(old).world;
        if let Some(missing) = world.names().find(|name| program.maps().all(|it| it != *name)) {
            return Err(StartError::Refused(format!(
                "the players of {missing:?} would have no map; renaming or removing a map takes a restart"
            )));
        }
        world.save_unsaved();
        let time = world.time();
        self.run_until(|stage| {
            let process = stage.realm_mut().processes.get(&old);
            process.is_none_or(|it| it.world.has_stored_up_to(time) || it.world.is_store_down())
        });
        let realm = self.realm_mut();
        if !realm.can_reach_store(old) {
            return Err(StartError::Refused("the store is down".into()));
        }
        realm.start(program, Start::TakeOver)
    }

    /// Tells the process to stop, as `SIGTERM` does. It logs its characters out and writes everything in the
    /// ticks that follow.
    #[track_caller]
    pub fn stop(&mut self, map: &str) {
        let realm = self.realm_mut();
        for holder in realm.holders_of(map) {
            realm.process(holder).world.begin_stop();
        }
    }

    /// Kills the process. What it has not written is lost, and a write that is on its way may yet take effect.
    #[track_caller]
    pub fn crash(&mut self, map: &str) {
        let realm = self.realm_mut();
        for holder in realm.holders_of(map) {
            realm.remove(holder);
        }
    }

    /// Keeps the process from running for this long. After `claim_timeout` others may take what it holds, and
    /// after 10 s the gateway drops its links.
    #[track_caller]
    pub fn freeze(&mut self, map: &str, time: Duration) {
        let realm = self.realm_mut();
        let until = realm.now + u64::from(ticks(time)) + 1;
        for holder in realm.holders_of(map) {
            realm.process(holder).frozen_until = until;
        }
    }

    /// Makes the process's requests to the store fail for this long, while those of others succeed.
    #[track_caller]
    pub fn cut_off_from_store(&mut self, map: &str, time: Duration) {
        let realm = self.realm_mut();
        let until = realm.now + u64::from(ticks(time));
        for holder in realm.holders_of(map) {
            realm.cut_off_until.insert(holder, until);
        }
    }

    /// Makes every request to the store fail for this long. The first ones take effect all the same, at once or
    /// late, as when a connection breaks before the answer.
    #[track_caller]
    pub fn take_store_down(&mut self, time: Duration) {
        let realm = self.realm_mut();
        realm.down_until = realm.now + u64::from(ticks(time));
    }

    /// Sets how long the store takes to answer. It takes at least a tick, which is the default.
    #[track_caller]
    pub fn set_store_latency(&mut self, latency: Duration) {
        self.realm_mut().latency = ticks(latency).max(1).into();
    }

    /// Whether no start, stop, deploy, fault or login is under way: each process serves its maps, and
    /// each client has been let in. Mail, commits and portals may still be on their way.
    #[track_caller]
    pub fn is_settled(&self) -> bool {
        self.realm_ref().is_settled()
    }

    /// Runs until the realm [is settled](Self::is_settled).
    ///
    /// # Panics
    /// If that takes over 60 s of virtual time, as when a client waits for a map that nobody restarts.
    #[track_caller]
    pub fn settle(&mut self) {
        self.run_until(|stage| stage.is_settled());
    }

    /// Whether any process runs this map.
    #[track_caller]
    pub fn is_running(&self, map: &str) -> bool {
        !self.realm_ref().holders_of(map).is_empty()
    }

    /// The map that has a client, as `name` or `name/instance`. `None` while its route is down, and after its
    /// session has ended.
    #[track_caller]
    pub fn address_of(&self, client: Handle) -> Option<&str> {
        self.realm_ref().gateway.address_of(client)
    }

    /// The store, with the faults that only Fangate's own tests need.
    #[doc(hidden)]
    #[track_caller]
    pub fn database(&mut self) -> &mut ModelDatabase {
        &mut self.realm_mut().database
    }

    #[track_caller]
    fn realm_ref(&self) -> &Realm {
        let Kind::Realm(realm) = &self.kind else { panic!("{NOT_A_REALM}") };
        realm
    }

    #[track_caller]
    fn realm_mut(&mut self) -> &mut Realm {
        let Kind::Realm(realm) = &mut self.kind else { panic!("{NOT_A_REALM}") };
        realm
    }
}

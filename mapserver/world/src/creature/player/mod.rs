//! A player: its client's coming and going, its scope, skills, speech and vitals.

mod footing;
mod held_blows;
mod latency;
mod mounting;
mod movement;
mod portal;

use std::sync::Arc;

use fangate_map_messages::{Event, Refusal, TICKS_PER_SECOND, ToClient, Vitals, Welcome};
use glam::{Vec2, Vec3};

use self::held_blows::HeldBlow;
use self::latency::Latency;
use self::movement::Movement;
use super::body::Body;
use super::script::shown_name;
use crate::id::CreatureId;
use crate::newcomer::{Carried, Newcomer, RestoredCharacter};
use crate::replication::observers::ObserverTask;
use crate::replication::outbox::client_clock;
use crate::replication::scope::{Scope, Viewpoint};
use crate::space::history::Rewind;
use crate::space::replica::RegionTask;
use crate::space::visibility::VisibilityChange;
use crate::task::context::Context;
use crate::task::kinds::{NewClient, PlayerTask, Reloaded};

const SPEECH_GAP_TICKS: u64 = TICKS_PER_SECOND as u64;
const SPEECH_BURST: u64 = 5;
/// Each switch is a logout and a login, which cost the store and the rules more than any other message.
const SWITCH_GAP_TICKS: u64 = TICKS_PER_SECOND as u64;
const CATALOG_PART_BYTES: usize = 16 << 10;
/// After a reload the clients get their catalogs over this many ticks, since a full map's are many megabytes.
const CATALOG_SPREAD_TICKS: u32 = TICKS_PER_SECOND / 2;

/// Which catalog a client has.
#[derive(Clone, Copy, PartialEq)]
enum KnownCatalog {
    None,
    Current,
    Outdated,
}

/// The vitals whose change a client must be told of at once.
#[derive(Default, PartialEq)]
struct ToldVitals {
    speed_limit: f32,
    ammo: u32,
}

pub(crate) struct Player {
    pub user: Arc<str>,
    /// The character's id among those of its user.
    pub character: Arc<str>,
    pub data: String,
    pub movement: Movement,
    pub latency: Latency,
    /// The blows that wait for its client to report their ticks, oldest first.
    pub(super) held_blows: Vec<HeldBlow>,
    /// The tick that is one `linger` after the player last lost health.
    pub in_combat_until: u64,
    /// The health that the player was saved with beyond its archetype's maximum. The player gets it
    /// back if the rules raise that maximum again in their first `enter`.
    pub surplus_health: u32,
    /// Whether the player was saved as a corpse and has come back alive, and the rules have not yet
    /// been told.
    pub awaits_respawn_hook: bool,
    scope: Scope,
    /// The serial number of the current scoping timer. Timers with an older one are ignored.
    scope_serial: u32,
    /// The tick of the client's welcome. Scoping starts a tick later, since other threads may emit
    /// the spawns, and those must follow the welcome.
    welcomed_at: u64,
    known_catalog: KnownCatalog,
    /// Whether the client has asked for each new catalog. An older client cannot read a second one.
    watches_catalog: bool,
    /// Whether the client has asked to be told of doors.
    watches_doors: bool,
    /// The tick at which the speech limit is fully recovered.
    speech_recovered_at: u64,
    /// What its client last heard.
    vitals_told: ToldVitals,
    /// The saved state of a returning character, which its first task takes and restores.
    restored: Option<Box<RestoredCharacter>>,
    /// The parts of the character's record that this map does not know, and writes back unchanged.
    carried: Option<Box<Carried>>,
}

impl Player {
    pub fn new(user: Arc<str>, newcomer: Newcomer, body: &mut Body) -> Self {
        let Newcomer { name, character, rules_state, restored, .. } = newcomer;
        body.ghost.name = shown_name(name.as_deref().unwrap_or(&user));
        body.rules_state = rules_state;
        if name.is_some() {
            body.script().is_named = true;
        }
        Self {
            user,
            character,
            data: String::new(),
            movement: Movement::default(),
            latency: Latency::default(),
            held_blows: Vec::new(),
            in_combat_until: 0,
            surplus_health: 0,
            awaits_respawn_hook: false,
            scope: Scope::default(),
            scope_serial: 0,
            welcomed_at: 0,
            known_catalog: KnownCatalog::None,
            watches_catalog: false,
            watches_doors: false,
            speech_recovered_at: 0,
            vitals_told: ToldVitals::default(),
            restored,
            carried: None,
        }
    }

    pub fn start(&mut self, body: &mut Body, cx: &mut Context) {
        if let Some(restored) = self.restored.take() {
            self.restore(*restored, body, cx);
            if cx.env.scope_settings.is_limited() {
                cx.out.region_tasks.push(RegionTask::AssumeBusy(body.id));
            }
        }
        self.movement.start(body, cx);
    }

    pub fn attach(&mut self, client: NewClient, body: &mut Body, cx: &mut Context) {
        body.client = Some(client.handle);
        let attach = VisibilityChange::Attach {
            client: client.handle,
            player: body.id,
            user: self.user.clone(),
        };
        cx.out.region_tasks.push(RegionTask::Visibility(attach));
        self.data = client.data;
        self.latency = Latency::default();
        self.scope_serial = body.next_serial();
        self.welcomed_at = cx.tick;
        self.known_catalog = KnownCatalog::None;
        self.watches_catalog = false;
        self.watches_doors = false;
        let welcome = Welcome::new(
            body.id.ghost_id(),
            client_clock(cx.tick),
            self.movement.epoch,
            body.motion.position,
            cx.content.name(),
        );
        body.tell(&ToClient::Welcome(welcome), cx);
        body.run_observer_task(ObserverTask::Observe(client.handle), cx);
        self.send_vitals(body, cx);
        cx.after(1, body.id, PlayerTask::Scope(self.scope_serial));
    }

    pub fn detach(&mut self, body: &mut Body, cx: &mut Context) {
        let Some(client) = body.client.take() else { return };
        cx.out.region_tasks.push(RegionTask::Visibility(VisibilityChange::Detach(client)));
        body.run_observer_task(ObserverTask::Forget(client), cx);
        self.scope.abandon(client, cx.scoping());
        self.latency = Latency::default();
        self.dismount(body, cx);
        self.thaw(body, cx);
        body.halt(cx);
    }

    fn viewpoint(&self, body: &Body, cx: &Context) -> Option<Viewpoint> {
        Some(Viewpoint {
            owner: body.id,
            client: body.client.filter(|_| cx.tick > self.welcomed_at)?,
            position: self.movement.camera().unwrap_or(body.motion.position),
            forward: Vec2::from_angle(body.motion.facing),
        })
    }

    pub fn run_scope(&mut self, serial: u32, body: &Body, cx: &mut Context) {
        let Some(viewpoint) = self.viewpoint(body, cx).filter(|_| serial == self.scope_serial)
        else {
            return;
        };
        self.scope.pass(&viewpoint, cx.scoping());
        if self.scope.horizon() != cx.replica.traffic().of(body.id).horizon {
            cx.out.region_tasks.push(RegionTask::Horizon(body.id, self.scope.horizon()));
        }
        let mut ticks = cx.env.scope_settings.pass_ticks;
        if cx.tick == self.welcomed_at + 1 {
            // Players who log in together must not keep scoping in the same tick.
            ticks = cx.local.random.u32(1..=ticks);
        }
        cx.after(ticks, body.id, PlayerTask::Scope(serial));
    }

    /// Brings the next pass forward if the report lowers the client's budget.
    pub fn note_lag(&mut self, bytes_per_second: u32, body: &mut Body, cx: &mut Context) {
        if self.scope.note_lag(bytes_per_second, cx.tick) {
            self.scope_serial = body.next_serial();
            self.run_scope(self.scope_serial, body, cx);
        }
    }

    pub fn accept_background(&mut self, body: &mut Body, cx: &mut Context) {
        if let Some(client) = body.client
            && self.scope.accept_background(client, cx.scoping())
        {
            body.observers.make_own_client_compact(client, body.id, cx.outbox());
        }
    }

    pub fn scope_early(&mut self, id: CreatureId, body: &Body, cx: &mut Context) {
        if let Some(viewpoint) = self.viewpoint(body, cx) {
            self.scope.spawn_early(id, &viewpoint, cx.scoping());
        }
    }

    pub fn cast(
        &mut self,
        skill: u16,
        aim: Vec3,
        rewind: Option<Rewind>,
        body: &mut Body,
        cx: &mut Context,
    ) -> Result<(), Refusal> {
        if self.movement.frozen || self.movement.camera().is_some() {
            return Err(Refusal::Busy);
        }
        let skills = match body.partner {
            Some(_) => &self.movement.active_archetype(body, cx.content).skills,
            None => body.skills(cx.content),
        };
        if !skills.contains(&skill) {
            return Err(Refusal::NoSuchSkill);
        }
        let ammo = body.ammo.checked_sub(cx.content.skill(skill).ammo).ok_or(Refusal::NoAmmo)?;
        body.start_rewound_cast(skill, aim, rewind, cx)?;
        body.ammo = ammo;
        self.update_vitals(body, cx);
        Ok(())
    }

    pub fn take_turn_to_speak(&mut self, tick: u64) -> Result<(), Refusal> {
        let speech_recovered_at = self.speech_recovered_at.max(tick) + SPEECH_GAP_TICKS;
        if speech_recovered_at > tick + SPEECH_BURST * SPEECH_GAP_TICKS {
            return Err(Refusal::TooSoon);
        }
        self.speech_recovered_at = speech_recovered_at;
        Ok(())
    }

    pub fn say(&mut self, text: &str, body: &mut Body, cx: &mut Context) -> Result<(), Refusal> {
        // The client may leave before it hears the line, and would then say it again on the next
        // map.
        if self.movement.frozen {
            return Err(Refusal::Busy);
        }
        self.take_turn_to_speak(cx.tick)?;
        body.emit(Event::Said(text), cx);
        Ok(())
    }

    /// Checks whether the client may switch characters now. The rules have their own say
    /// afterwards.
    pub fn check_switch(&self, tick: u64) -> Result<(), Refusal> {
        if self.movement.frozen {
            Err(Refusal::Busy)
        } else if tick < self.welcomed_at + SWITCH_GAP_TICKS {
            Err(Refusal::TooSoon)
        } else {
            Ok(())
        }
    }

    pub fn send_catalog(&mut self, body: &Body, cx: &mut Context) {
        if self.known_catalog == KnownCatalog::None {
            self.tell_catalog(body, cx);
        }
    }

    fn tell_catalog(&mut self, body: &Body, cx: &mut Context) {
        self.known_catalog = KnownCatalog::Current;
        let mut parts = cx.env.catalog.chunks(CATALOG_PART_BYTES);
        while let Some(part) = parts.next() {
            body.tell(&ToClient::catalog(parts.len() == 0, part), cx);
        }
    }

    pub fn watch_catalog(&mut self, body: &Body, cx: &mut Context) {
        self.watches_catalog = true;
        self.update_catalog(body, cx);
    }

    pub fn update_catalog(&mut self, body: &Body, cx: &mut Context) {
        if self.watches_catalog && self.known_catalog == KnownCatalog::Outdated {
            self.tell_catalog(body, cx);
            // A catalog has the doors as they start.
            self.send_doors(body, cx);
        }
    }

    pub fn adapt_to_reload(&mut self, reloaded: Reloaded, body: &Body, cx: &mut Context) {
        self.movement.update_limit(body, cx);
        self.send_vitals(body, cx);
        if reloaded.is_catalog_new && self.known_catalog == KnownCatalog::Current {
            self.known_catalog = KnownCatalog::Outdated;
            let ticks = cx.local.random.u32(1..=CATALOG_SPREAD_TICKS);
            cx.after(ticks, body.id, PlayerTask::CatalogChanged);
        }
    }

    pub fn watch_doors(&mut self, body: &Body, cx: &mut Context) {
        if !self.watches_doors {
            self.watches_doors = true;
            self.send_doors(body, cx);
        }
    }

    pub fn send_doors(&self, body: &Body, cx: &mut Context) {
        if self.watches_doors {
            body.tell(&ToClient::doors(cx.tick as u16, &cx.map.open_door_bits()), cx);
        }
    }

    pub fn update_vitals(&mut self, body: &Body, cx: &mut Context) {
        self.movement.update_limit(body, cx);
        let vitals = ToldVitals { speed_limit: self.movement.speed_limit, ammo: body.ammo };
        if self.vitals_told != vitals {
            self.send_vitals(body, cx);
        }
    }

    pub fn send_vitals(&mut self, body: &Body, cx: &mut Context) {
        let speed = self.movement.speed_limit;
        self.vitals_told = ToldVitals { speed_limit: speed, ammo: body.ammo };
        let vitals = Vitals::new(speed, body.ammo, body.cooldowns_left(cx.tick));
        body.tell(&ToClient::Vitals(vitals), cx);
    }

    pub fn teleport(&mut self, position: Vec3, body: &mut Body, cx: &mut Context) {
        if self.movement.frozen {
            return;
        }
        self.dismount(body, cx);
        self.movement.place(position, body, cx);
        self.latency.forget_reports();
        self.update_vitals(body, cx);
    }

    pub fn respawn(&mut self, body: &mut Body, cx: &mut Context) {
        let start = cx.map.start_point(&mut cx.local.random);
        body.ammo = body.archetype(cx.content).ammo;
        body.heal(u32::MAX, cx);
        body.change(cx, |condition| condition.dead = false);
        self.teleport(start, body, cx);
    }

    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    pub fn scope_mut(&mut self) -> &mut Scope {
        &mut self.scope
    }

    pub fn check_invariants(&self, body: &Body) {
        assert!(self.restored.is_none(), "{:?} was never restored", body.id);
        self.movement.check_invariants(body);
        self.check_held_blows(body);
        self.scope.check_invariants(body.id, body.client.is_some());
    }
}

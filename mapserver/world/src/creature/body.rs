//! What every creature has, and how changes to it reach observers and replicas.

use fangate_backend::Handle;
use fangate_map_messages::{
    BackgroundEntry, Condition, Event, Ghost, Look, Motion, Refusal, ToClient,
};
use glam::{Vec2, Vec3};

use super::dodge::Dodge;
use super::hiding::Hiding;
use super::script::Script;
use super::walk::ActiveRoute;
use crate::character_record::RulesState;
use crate::content::{Archetype, Content, Kind, Targets};
use crate::id::CreatureId;
use crate::replication::observers::{ObserverTask, Observers};
use crate::space::history::Rewind;
use crate::space::replica::{Entry, NO_ANIMATION, RegionTask};
use crate::space::search::Filter;
use crate::task::context::{Context, Environment};
use crate::task::kinds::CombatTask;

/// NPCs and devices take ten steps a second.
pub(super) const STEP_TICKS: u32 = 6;
pub(super) const STEP_SECONDS: f32 = 0.1;

pub(crate) struct Body {
    pub id: CreatureId,
    pub removed: bool,
    /// Whether the creature is a player in a vehicle or in a transfer, which nothing can hit.
    pub sheltered: bool,
    /// Whether [`Self::glide_to`] left the last step to the clients' extrapolation.
    skipped_step: bool,
    pub observers: Observers,
    pub(super) hiding: Option<Box<Hiding>>,
    /// What observers have been told.
    pub ghost: Ghost,
    pub motion: Motion,
    /// The attached client. Only a player has one, and only while its client is attached.
    pub client: Option<Handle>,
    /// See [`Condition::partner`].
    pub partner: Option<CreatureId>,
    pub ammo: u32,
    pub cast: Option<Cast>,
    /// The creature's last dash and invulnerability, or `None` if it has had neither in this life.
    pub dodge: Option<Box<Dodge>>,
    /// The animation of the last skill, and the low bits of the tick at which it began.
    pub animation: Option<(u8, u16)>,
    /// Skills, each with the tick at which it is ready.
    pub cooldowns: Vec<(u16, u64)>,
    pub statuses: Vec<ActiveStatus>,
    /// Another creature's statuses, which count toward this one's speed and the damage that it
    /// deals: those of a driver's vehicle, or those that a device's thrower had at the throw.
    pub borrowed_statuses: Box<[u16]>,
    /// Whom an NPC is fighting. Its skills treat that creature as an enemy, whatever its faction.
    pub foe: Option<CreatureId>,
    /// The route that an NPC last took, on a map with terrain.
    pub active_route: Option<Box<ActiveRoute>>,
    /// Whether the creature has a path search in a worker's queue. It may have only one at a time.
    pub awaits_path: bool,
    /// The last serial number given out. A timer carries one, so that a stale timer of an earlier
    /// cast or status can be ignored.
    last_serial: u32,
    /// The serial number of the current corpse's timer. The timer of an earlier death may still be
    /// running if the creature was revived.
    pub death_serial: u32,
    pub rules_state: RulesState,
    pub script: Option<Box<Script>>,
}

/// A skill in use.
#[derive(Clone, Copy)]
pub(crate) struct Cast {
    pub serial: u32,
    pub skill: u16,
    /// The index of its next targeting time.
    pub next_time: u16,
    pub aim: Vec3,
    /// The aim seen from above.
    pub forward: Vec2,
    /// The first creature that it has hit.
    pub struck: Option<CreatureId>,
    /// How far its player's screen was behind the map.
    pub rewind: Option<Rewind>,
}

/// A status that a creature has.
#[derive(Clone, Copy)]
pub(crate) struct ActiveStatus {
    pub serial: u32,
    pub status: u16,
    pub source: Option<CreatureId>,
    pub next_pulse: u64,
    pub end: u64,
}

impl Body {
    pub fn new(id: CreatureId, archetype: u16, motion: Motion, env: &Environment) -> Self {
        let Archetype { health, ammo, .. } = *env.content.archetype(archetype);
        Self {
            id,
            removed: false,
            sheltered: false,
            skipped_step: false,
            observers: Observers::new(env.channels.channel(id)),
            hiding: None,
            ghost: Ghost::new(archetype, motion.pack(), health),
            motion,
            client: None,
            partner: None,
            ammo,
            cast: None,
            dodge: None,
            animation: None,
            cooldowns: Vec::new(),
            statuses: Vec::new(),
            borrowed_statuses: Box::default(),
            foe: None,
            active_route: None,
            awaits_path: false,
            last_serial: 0,
            death_serial: 0,
            rules_state: None,
            script: None,
        }
    }

    #[inline]
    pub fn archetype<'c>(&self, content: &'c Content) -> &'c Archetype {
        content.archetype(self.ghost.archetype)
    }

    pub fn faction(&self) -> u8 {
        self.ghost.condition.faction
    }

    pub fn is_dead(&self) -> bool {
        self.ghost.condition.dead
    }

    pub fn is_targetable(&self) -> bool {
        self.ghost.health > 0 && !self.sheltered
    }

    pub fn next_serial(&mut self) -> u32 {
        self.last_serial = self.last_serial.wrapping_add(1);
        self.last_serial
    }

    /// Who gets the credit for what this creature does.
    pub fn credited(&self, content: &Content) -> CreatureId {
        let is_player = self.archetype(content).kind == Kind::Player;
        self.partner.filter(|_| !is_player).unwrap_or(self.id)
    }

    pub fn filter(&self, targets: Targets, content: &Content) -> Filter {
        let spared = match targets {
            Targets::Enemies => [Some(self.id), self.partner],
            Targets::All => [Some(self.id), self.partner.filter(|_| self.sheltered)],
            Targets::Allies => [None, None],
        };
        let foe = self.foe.filter(|_| targets == Targets::Enemies);
        Filter { factions: content.faction_mask(self.faction(), targets), foe, spared }
    }

    #[inline]
    pub fn entry(&self, content: &Content) -> Entry {
        let usable = matches!(self.archetype(content).kind, Kind::Vehicle | Kind::Camera);
        Entry {
            id: self.id,
            position: self.motion.position,
            facing: self.motion.facing,
            archetype: self.ghost.archetype,
            animation_start: self.animation.map_or(0, |(_, start)| start),
            animation: self.animation.map_or(NO_ANIMATION, |(animation, _)| animation),
            faction: self.faction(),
            speed: (self.motion.speed + 0.99) as u8,
            name_bytes: (self.ghost.name.len() + self.ghost.public.len()) as u8,
            idle: self.ghost.condition.idle,
            targetable: self.is_targetable(),
            vacant: usable && self.partner.is_none() && !self.is_dead(),
            hidden: self.is_hidden(),
        }
    }

    /// Describes the creature for a snapshot of the background.
    pub fn background_entry(&self, content: &Content) -> BackgroundEntry {
        let Ghost { archetype, health, ref condition, .. } = self.ghost;
        let Condition { faction, dead, idle, .. } = *condition;
        let look = Look { archetype, faction, dead, idle };
        BackgroundEntry::new(
            self.id.ghost_id(),
            look,
            &self.motion,
            health,
            self.max_health(content),
        )
    }

    #[inline]
    pub fn update_replicas(&self, cx: &mut Context) {
        cx.out.region_tasks.push(RegionTask::Put(self.entry(cx.content)));
    }

    /// Erases the creature's history from the replicas. Call this after a teleport, so that no
    /// rewound attack finds the creature where it was.
    pub fn forget_past(&self, cx: &mut Context) {
        self.update_replicas(cx);
        cx.out.region_tasks.push(RegionTask::ForgetPast(self.id));
    }

    #[inline]
    pub fn move_to(&mut self, motion: Motion, cx: &mut Context) {
        if motion != self.motion {
            self.motion = motion;
            self.update_replicas(cx);
            self.show_move(cx);
        }
    }

    /// Like [`Self::move_to`], but leaves every second step along a straight line to the clients,
    /// which extrapolate.
    #[inline]
    pub fn glide_to(&mut self, motion: Motion, cx: &mut Context) {
        let turned = (motion.heading - self.motion.heading).abs();
        let on_course = turned < 0.02 && motion.speed == self.motion.speed && motion.speed > 0.0;
        self.skipped_step = on_course && !self.skipped_step;
        if self.skipped_step {
            self.motion = motion;
            self.ghost.motion = motion.pack();
            self.update_replicas(cx);
        } else {
            self.move_to(motion, cx);
        }
    }

    pub fn halt(&mut self, cx: &mut Context) {
        self.move_to(Motion { speed: 0.0, ..self.motion }, cx);
    }

    /// Sends the creature's motion to its observers, unless it packs to the same bytes as what they
    /// have.
    #[inline]
    pub fn show_move(&mut self, cx: &mut Context) {
        let packed = self.motion.pack();
        if packed != self.ghost.motion {
            self.ghost.motion = packed;
            self.observers.publish_move(self.id, &self.ghost, self.client, cx.outbox());
        }
    }

    /// Edits the condition, and tells observers and replicas if that changed it.
    pub fn change(&mut self, cx: &mut Context, edit: impl FnOnce(&mut Condition)) {
        let mut condition = self.ghost.condition.clone();
        condition.partner = self.partner.map(CreatureId::ghost_id);
        edit(&mut condition);
        if condition != self.ghost.condition {
            if condition.faction != self.faction() {
                self.note_new_faction(cx);
            }
            self.ghost.condition.clone_from(&condition);
            self.update_hiding(cx);
            self.emit(Event::Changed(condition), cx);
            self.update_replicas(cx);
        }
    }

    /// Tells observers and replicas of a change of `partner`. Any other [`Self::change`] does too.
    pub fn show_partner(&mut self, cx: &mut Context) {
        self.change(cx, |_| {});
    }

    /// Ends the creature's cast, with the animation and the dodge that go with it. The cooldown
    /// stays.
    pub fn cancel_cast(&mut self, cx: &mut Context) {
        if self.cast.take().is_none() {
            return;
        }
        self.observers.publish_cancelled_cast(self.id, cx.outbox());
        self.hurry_player(cx);
        self.end_dodge(cx);
        if self.animation.take().is_some() {
            self.update_replicas(cx);
        }
    }

    /// Publishes an event to all observers, including the creature's own client. Only the
    /// creature's player gets it at once: for the others it may wait at the gateway.
    pub fn emit(&mut self, event: Event, cx: &mut Context) {
        if cx.replica.visibility().is_empty() {
            self.observers.publish_event(self.id, &mut self.ghost, event, cx.outbox());
        } else {
            self.publish_screened_event(event, cx);
        }
        self.hurry_player(cx);
    }

    /// Asks the gateway to send at once what waits for the creature's own client, or for the client
    /// of its user or owner.
    pub fn hurry_player(&self, cx: &mut Context) {
        let credited = self.credited(cx.content);
        if let Some(client) = self.client {
            cx.outbox().hurry(client);
        } else if credited != self.id {
            cx.post(credited, CombatTask::Concerned);
        }
    }

    /// Sends a message to the creature's own client, if it has one.
    pub fn tell(&self, message: &ToClient, cx: &mut Context) {
        if let Some(client) = self.client {
            cx.outbox().send(client, message);
        }
    }

    /// Sends a refusal to the creature's own client, if the `result` of its message of this `kind`
    /// is an error.
    pub fn answer(&self, kind: u32, result: Result<(), Refusal>, cx: &mut Context) {
        if let Err(reason) = result {
            self.tell(&ToClient::refused(kind, reason), cx);
        }
    }

    #[inline]
    pub fn run_observer_task(&mut self, task: ObserverTask, cx: &mut Context) {
        if self.hiding.is_none() && cx.replica.visibility().is_empty() {
            self.observers.run(task, self.id, &self.ghost, cx.outbox());
        } else {
            self.run_screened_task(task, cx);
        }
    }

    pub fn remove(&mut self, cx: &mut Context) {
        self.observers.close(self.id, cx.outbox());
        cx.out.region_tasks.push(RegionTask::Remove(self.id));
        self.removed = true;
    }

    pub fn check_invariants(&self, content: &Content) {
        let Self { id, ghost, .. } = self;
        let archetype = self.archetype(content);
        assert!(!self.removed, "{id:?} was removed, but is in its slot");
        assert!(self.motion.position.is_finite(), "{id:?} is nowhere");
        assert!(ghost.health <= self.max_health(content), "{id:?} has more than full health");
        assert!(self.ammo <= archetype.ammo, "{id:?} has more than full ammunition");
        let has_lost_all_health = ghost.health == 0 && archetype.health > 0;
        assert_eq!(self.is_dead(), has_lost_all_health, "{id:?} has {} health", ghost.health);
        if self.is_dead() {
            assert!(self.cast.is_none() && self.statuses.is_empty(), "the corpse {id:?} acts");
        }
        if let Some(script) = &self.script {
            script.check_invariants();
        }
        self.check_hiding(content);
        let partner = self.partner.map(CreatureId::ghost_id);
        assert_eq!(ghost.condition.partner, partner, "{id:?} shows the wrong partner");
        let statuses = self.statuses.iter().map(|active| &active.status);
        assert!(statuses.eq(&ghost.condition.statuses), "{id:?} shows the wrong statuses");
    }
}

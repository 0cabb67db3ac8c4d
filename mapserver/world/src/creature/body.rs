//! What every creature has, and how changes to it reach observers and replicas.

use fangate_backend::{Delivery, Handle, LazyChannel, Message};
use fangate_map_messages::{Condition, Event, Ghost, Motion, ToClient};

use super::cast::Cast;
use super::status::ActiveStatus;
use crate::character_record::RulesState;
use crate::content::{Archetype, Kind, Targets};
use crate::space::replica::{Entry, RegionTask};
use crate::space::search::Filter;
use crate::task::context::{Context, Shared};
use crate::{Broadcast, Content, CreatureId};

pub(crate) struct Body {
    pub id: CreatureId,
    pub removed: bool,
    /// A player in a vehicle or in a transfer, which nothing can hit.
    pub sheltered: bool,
    /// Observers were not told of its last step.
    skipped_step: bool,
    /// The current channel.
    pub observers: LazyChannel,
    /// What observers have been told.
    pub ghost: Ghost,
    pub motion: Motion,
    pub client: Option<Handle>,
    /// See [`Condition::partner`].
    pub partner: Option<CreatureId>,
    pub ammo: u32,
    pub cast: Option<Cast>,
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
    /// Tells a timer of the current cast or status from a stale one.
    last_serial: u32,
    pub rules_state: RulesState,
}

impl Body {
    pub fn new(id: CreatureId, archetype: u16, motion: Motion, shared: &Shared) -> Self {
        let Archetype { health, ammo, .. } = *shared.content.archetype(archetype);
        Self {
            id,
            removed: false,
            sheltered: false,
            skipped_step: false,
            observers: LazyChannel::new(shared.channels.channel(id)),
            ghost: Ghost::new(archetype, motion.pack(), health),
            motion,
            client: None,
            partner: None,
            ammo,
            cast: None,
            animation: None,
            cooldowns: Vec::new(),
            statuses: Vec::new(),
            borrowed_statuses: Box::default(),
            foe: None,
            last_serial: 0,
            rules_state: None,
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
            animation: self.animation.map(|(animation, _)| animation),
            faction: self.faction(),
            speed: (self.motion.speed + 0.99) as u8,
            name_bytes: self.ghost.name.len() as u8,
            idle: self.ghost.condition.idle,
            targetable: self.is_targetable(),
            vacant: usable && self.partner.is_none() && !self.is_dead(),
        }
    }

    #[inline]
    pub fn update_replicas(&self, cx: &mut Context) {
        cx.out.region_tasks.push(RegionTask::Put(self.entry(cx.content)));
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
            (self.motion, self.ghost.motion) = (motion, motion.pack());
            self.update_replicas(cx);
        } else {
            self.move_to(motion, cx);
        }
    }

    pub fn halt(&mut self, cx: &mut Context) {
        self.move_to(Motion { speed: 0.0, ..self.motion }, cx);
    }

    /// Tells observers where it is, unless that looks no different from what they know.
    #[inline]
    pub fn show_move(&mut self, cx: &mut Context) {
        let packed = self.motion.pack();
        if std::mem::replace(&mut self.ghost.motion, packed) != packed {
            let (kind, delivery) = self.encode_move(cx);
            self.broadcast(kind, delivery, self.client, cx);
        }
    }

    #[inline]
    fn encode_move(&self, cx: &mut Context) -> (u32, Delivery) {
        let id = self.id.ghost_id();
        let moved = ToClient::moved(id, cx.tick as u16, self.ghost.motion);
        (moved.encode(&mut cx.local.payload), Delivery::Latest(self.observers.number()))
    }

    /// Edits the condition, and tells observers and replicas if that changed it.
    pub fn change(&mut self, cx: &mut Context, edit: impl FnOnce(&mut Condition)) {
        let mut condition = self.ghost.condition.clone();
        condition.partner = self.partner.map(CreatureId::ghost_id);
        edit(&mut condition);
        if condition != self.ghost.condition {
            self.ghost.condition.clone_from(&condition);
            self.emit(Event::Changed(condition), cx);
            self.update_replicas(cx);
        }
    }

    pub fn emit(&mut self, event: Event, cx: &mut Context) {
        self.ghost.sequence = self.ghost.sequence.wrapping_add(1);
        let (id, sequence, tick) = (self.id.ghost_id(), self.ghost.sequence, cx.tick as u16);
        let kind = ToClient::event(id, sequence, tick, event).encode(&mut cx.local.payload);
        self.broadcast(kind, Delivery::Reliable, None, cx);
    }

    /// Sends the worker's payload to the observers. `except` must be one of them.
    #[inline]
    pub fn broadcast(
        &mut self,
        kind: u32,
        delivery: Delivery,
        except: Option<Handle>,
        cx: &mut Context,
    ) {
        let recipients = self.observers.len().saturating_sub(except.is_some().into());
        if recipients == 0 {
            return;
        }
        let (batch, message) = (&mut cx.out.batch, Message::new(kind, &cx.local.payload, delivery));
        let others = || self.observers.members().filter(|handle| Some(*handle) != except);
        match cx.shared.settings.broadcast {
            Broadcast::Unicast => others().for_each(|handle| batch.send(handle, message)),
            Broadcast::List => batch.multicast(others(), message),
            Broadcast::Eager | Broadcast::Lazy => self.observers.publish(batch, except, message),
        }
        cx.count_deliveries(recipients);
    }

    /// Sends to its own client, if it has one.
    pub fn tell(&self, message: &ToClient, cx: &mut Context) {
        self.client.into_iter().for_each(|client| cx.send(client, message));
    }

    #[inline]
    pub fn observe(&mut self, observer: Handle, cx: &mut Context) {
        self.note_change(cx);
        if self.observers.insert(observer) {
            let kind =
                self.ghost.encode_spawn(self.id.ghost_id(), cx.tick as u16, &mut cx.local.payload);
            cx.send_payload(observer, kind);
            cx.local.stats.spawns += 1;
        }
    }

    #[inline]
    pub fn refresh(&self, observer: Handle, cx: &mut Context) {
        let (kind, delivery) = self.encode_move(cx);
        cx.out.batch.send(observer, Message::new(kind, &cx.local.payload, delivery));
        cx.count_deliveries(1);
        cx.local.stats.refreshes += 1;
    }

    #[inline]
    pub fn forget(&mut self, observer: Handle, despawn: bool, cx: &mut Context) {
        self.note_change(cx);
        if self.observers.remove(observer) && despawn {
            cx.send(observer, &ToClient::Despawn(self.id.ghost_id()));
            cx.local.stats.despawns += 1;
        }
    }

    /// An eager channel reports all of a tick's changes together, at its end.
    #[inline]
    fn note_change(&self, cx: &mut Context) {
        if cx.shared.settings.broadcast == Broadcast::Eager && self.observers.is_synced() {
            cx.local.unsynced.push(self.id);
        }
    }

    pub fn remove(&mut self, cx: &mut Context) {
        let kind = ToClient::Despawn(self.id.ghost_id()).encode(&mut cx.local.payload);
        cx.local.stats.despawns += self.observers.len() as u64;
        self.broadcast(kind, Delivery::Reliable, None, cx);
        self.observers.close(&mut cx.out.batch);
        cx.out.region_tasks.push(RegionTask::Remove(self.id));
        self.removed = true;
    }
}

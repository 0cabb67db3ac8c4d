//! Hidden creatures: why one is hidden, how it is kept from the clients that may not see it, and
//! how other creatures avoid naming it.
//!
//! A creature acts on its own hiding at once. All others learn of it from the replica, in the next tick.

use std::sync::Arc;

use fangate_backend::Handle;
use fangate_map_messages::{Condition, Event, Ghost};
use smallvec::SmallVec;

use super::body::Body;
use super::device::offer_to_nearby_players;
use super::{Creature, Role};
use crate::content::{Concealment, Content, Kind};
use crate::id::CreatureId;
use crate::replication::hiding::Withheld;
use crate::replication::observers::ObserverTask;
use crate::space::replica::{RegionTask, Replica};
use crate::space::traffic::Rate;
use crate::space::visibility::{Individuals, Onlooker, Restriction, Visibility, VisibilityChange};
use crate::task::context::Context;
use crate::task::kinds::{CombatTask, HidingTask};

/// A creature has this once it has been hidden, or has had to leave out a hidden partner.
#[derive(Default)]
pub(crate) struct Hiding {
    by_rules: Option<(Concealment, Arc<Individuals>)>,
    /// The visibility of the vehicle that the creature drives, or is a part of.
    by_vehicle: Option<Arc<Visibility>>,
    /// The combination of those two with the creature's archetype and statuses. This is `None` if
    /// everybody may see the creature.
    visibility: Option<Arc<Visibility>>,
    /// The tick in which `visibility` last changed.
    changed_at: u64,
    withheld: Withheld,
    /// Its partner's visibility, as it was when an observer was first told that there is no partner.
    partner_left_out: Option<Arc<Visibility>>,
}

impl Creature {
    pub fn run_hiding_task(&mut self, task: HidingTask, cx: &mut Context) {
        let body = &mut self.body;
        match task {
            HidingTask::Replicated { was_hidden } => {
                body.review_observers(cx);
                if let (Role::Player(_) | Role::Mount(_), Some(partner)) =
                    (&self.role, body.partner)
                {
                    cx.post(partner, HidingTask::PartnerChanged);
                }
                if was_hidden {
                    offer_to_nearby_players(body, cx);
                }
            }
            HidingTask::Review => body.review_observers(cx),
            HidingTask::PartnerChanged => body.restore_partner(cx),
            HidingTask::FactionReplicated => {
                let Role::Player(player) = &self.role else { return };
                for ghost in player.scope().spawned().map(|(id, _)| id).chain([body.id]) {
                    cx.post(ghost, HidingTask::ObserverChanged);
                }
            }
            HidingTask::ObserverChanged => {
                body.review_observers(cx);
                body.restate_partner(cx);
            }
            HidingTask::Share => {
                if let Role::Mount(mount) = &self.role {
                    for &follower in mount.parts().iter().chain(&body.partner) {
                        body.share_hiding(follower, cx);
                    }
                }
            }
            HidingTask::Inherit { vehicle, visibility } => {
                if body.partner == Some(vehicle) {
                    body.inherit_hiding(visibility, cx);
                }
            }
            HidingTask::Concerned(other) => body.hurry_player_about(other, cx),
        }
    }

    pub fn onlooker(&self) -> Onlooker<'_> {
        Onlooker { user: self.player().map(|player| &*player.user), ..self.body.onlooker() }
    }
}

impl Body {
    /// The creature as an onlooker without a user. For a player, use [`Creature::onlooker`].
    #[inline]
    pub fn onlooker(&self) -> Onlooker<'static> {
        Onlooker { id: self.id, faction: self.faction(), user: None }
    }

    #[inline]
    pub fn visibility(&self) -> Option<&Arc<Visibility>> {
        self.hiding.as_ref()?.visibility.as_ref()
    }

    /// Whether anybody may not see the creature.
    #[inline]
    pub fn is_hidden(&self) -> bool {
        self.visibility().is_some()
    }

    /// Whether the creature is hidden in a way that the replicas do not yet know of.
    pub fn is_newly_hidden(&self, tick: u64) -> bool {
        self.hiding.as_ref().is_some_and(|it| it.visibility.is_some() && it.changed_at == tick)
    }

    /// Sets a new creature's visibility. Call this in its first task, before the replicas hear of
    /// it.
    pub(super) fn start_hiding(&mut self, cx: &mut Context) {
        if cx.replica.visibility().of(self.id).is_some() {
            // The replica's entry belongs to the slot's previous occupant.
            cx.out.region_tasks.push(RegionTask::Visibility(VisibilityChange::Set(self.id, None)));
        }
        self.update_hiding(cx);
    }

    pub(super) fn hiding_by_rules(&self) -> Option<&(Concealment, Arc<Individuals>)> {
        self.hiding.as_ref()?.by_rules.as_ref()
    }

    pub fn hide_by_rules(
        &mut self,
        rule: Option<(Concealment, Arc<Individuals>)>,
        cx: &mut Context,
    ) {
        self.hiding.get_or_insert_default().by_rules = rule;
        self.update_hiding(cx);
    }

    /// Hides a driver or a part from whoever may not see its vehicle.
    pub(super) fn inherit_hiding(&mut self, vehicle: Option<Arc<Visibility>>, cx: &mut Context) {
        if vehicle.is_some() || self.hiding.is_some() {
            self.hiding.get_or_insert_default().by_vehicle = vehicle;
            self.update_hiding(cx);
        }
    }

    /// Tells a vehicle's driver or part who may see the vehicle.
    pub(super) fn share_hiding(&self, follower: CreatureId, cx: &mut Context) {
        let visibility = self.visibility().cloned();
        cx.post(follower, HidingTask::Inherit { vehicle: self.id, visibility });
    }

    /// Has the client's ghosts reviewed in the next tick, since a new faction may change what the
    /// client may see.
    pub(super) fn note_new_faction(&self, cx: &mut Context) {
        if self.client.is_some() && !cx.replica.visibility().is_empty() {
            cx.after(1, self.id, HidingTask::FactionReplicated);
        }
    }

    /// Works out the creature's visibility again. Call this after a change of its statuses, faction
    /// or partner, and before observers hear of that change.
    #[inline]
    pub(super) fn update_hiding(&mut self, cx: &mut Context) {
        if !cx.content.has_concealments && self.hiding.is_none() {
            return;
        }
        let visibility = self.work_out_visibility(cx.content);
        if visibility.as_ref() != self.visibility().map(Arc::as_ref) {
            self.set_visibility(visibility.map(Arc::new), cx);
        }
    }

    fn work_out_visibility(&self, content: &Content) -> Option<Visibility> {
        let restrict = |concealment: &Concealment, individuals| Restriction {
            listed_may_see: concealment.listed_may_see,
            factions: concealment.listed_factions(self.faction(), content),
            individuals,
        };
        let archetype = self.archetype(content);
        let of_statuses = self.statuses.iter().map(|it| &content.status(it.status).concealment);
        let by_content = of_statuses.chain([&archetype.concealment]).flatten();
        let mut restrictions: SmallVec<_> =
            by_content.map(|it| restrict(it, Arc::default())).collect();
        let mut owner = self.partner.filter(|_| archetype.kind != Kind::Player);
        if let Some(hiding) = &self.hiding {
            let by_rules = hiding.by_rules.as_ref();
            restrictions
                .extend(by_rules.map(|(it, individuals)| restrict(it, individuals.clone())));
            if let Some(vehicle) = &hiding.by_vehicle {
                restrictions.extend(vehicle.restrictions.iter().cloned());
                owner = vehicle.owner;
            }
        }
        (!restrictions.is_empty()).then(|| Visibility { creature: self.id, owner, restrictions })
    }

    #[cold]
    fn set_visibility(&mut self, visibility: Option<Arc<Visibility>>, cx: &mut Context) {
        let was_hidden = self.is_hidden();
        let hiding = self.hiding.get_or_insert_default();
        hiding.visibility.clone_from(&visibility);
        hiding.changed_at = cx.tick;
        cx.out
            .region_tasks
            .push(RegionTask::Visibility(VisibilityChange::Set(self.id, visibility)));
        self.update_replicas(cx);
        self.review_observers(cx);
        cx.after(1, self.id, HidingTask::Replicated { was_hidden });
        if self.archetype(cx.content).kind == Kind::Vehicle {
            cx.post(self.id, HidingTask::Share);
        }
    }

    /// Despawns the creature for the observers that may no longer see it, and spawns it for those
    /// that may see it again.
    fn review_observers(&mut self, cx: &mut Context) {
        let Some(hiding) = &mut self.hiding else { return };
        let may_see = may_see(hiding.visibility.as_deref(), self.client, cx.replica);
        for task in hiding.withheld.review(&self.observers, may_see) {
            self.run_admitted_task(task, cx);
        }
    }

    /// Runs a scope's task in a world that has, or has just had, a hidden creature.
    pub(super) fn run_screened_task(&mut self, task: ObserverTask, cx: &mut Context) {
        if let Some(hiding) = &mut self.hiding {
            let may_see = may_see(hiding.visibility.as_deref(), self.client, cx.replica);
            if hiding.withheld.absorbs(&task, may_see) {
                if task.spawns_for().is_some() {
                    // The client may have changed its faction in this tick.
                    cx.after(1, self.id, HidingTask::Review);
                }
                return;
            }
        }
        self.run_admitted_task(task, cx);
    }

    /// Runs a task for a client that may see this creature, but perhaps not its partner.
    fn run_admitted_task(&mut self, task: ObserverTask, cx: &mut Context) {
        let replica = cx.replica;
        if let Some((observer, _)) = task.spawns_for()
            && let Some(partner) = self.hidden_partner(replica, cx.content)
            && !replica.admits(partner, observer)
        {
            let mut ghost: Ghost = self.ghost.clone();
            ghost.condition.partner = None;
            self.note_partner_left_out(partner);
            self.observers.run(task, self.id, &ghost, cx.outbox());
        } else {
            self.observers.run(task, self.id, &self.ghost, cx.outbox());
        }
    }

    /// Publishes an event, and leaves out a source or a partner for each observer that may not see it.
    pub(super) fn publish_screened_event(&mut self, event: Event, cx: &mut Context) {
        let replica = cx.replica;
        let screened = match &event {
            Event::Hurt { amount, health, source: Some(source), .. }
                if *source != self.id.ghost_id() =>
            {
                let source = replica.visibility().of_ghost(*source);
                source.map(|source| (source, Event::hurt(*amount, *health, None)))
            }
            Event::Changed(condition) => self.hidden_partner(replica, cx.content).map(|partner| {
                self.note_partner_left_out(partner);
                let mut condition: Condition = condition.clone();
                condition.partner = None;
                (partner, Event::Changed(condition))
            }),
            _ => None,
        };
        let Self { id, observers, ghost, .. } = self;
        match screened {
            Some((named, nameless)) => {
                let may_see = |client| replica.admits(named, client);
                observers.publish_event_apart(*id, ghost, [event, nameless], may_see, cx.outbox());
            }
            None => observers.publish_event(*id, ghost, event, cx.outbox()),
        }
    }

    /// Returns the visibility of the creature's partner, if that is hidden. A part has no hidden
    /// partner, since whoever sees a part also sees its vehicle.
    fn hidden_partner<'r>(
        &self,
        replica: &'r Replica,
        content: &Content,
    ) -> Option<&'r Arc<Visibility>> {
        let partner = replica.visibility().of(self.partner?)?;
        (self.archetype(content).kind != Kind::Part).then_some(partner)
    }

    fn note_partner_left_out(&mut self, partner: &Arc<Visibility>) {
        self.hiding.get_or_insert_default().partner_left_out.get_or_insert_with(|| partner.clone());
    }

    /// Tells observers of the creature's partner again, if it was left out and its visibility has
    /// changed since.
    #[inline]
    pub(super) fn restore_partner(&mut self, cx: &mut Context) {
        if let Some(then) = self.hiding.as_ref().and_then(|it| it.partner_left_out.as_ref())
            && !self
                .hidden_partner(cx.replica, cx.content)
                .is_some_and(|now| Arc::ptr_eq(now, then))
        {
            self.restate_partner(cx);
        }
    }

    fn restate_partner(&mut self, cx: &mut Context) {
        let left_out = self.hiding.as_mut().and_then(|it| it.partner_left_out.take());
        if left_out.is_some() && self.partner.is_some() {
            self.emit(Event::Changed(self.ghost.condition.clone()), cx);
        }
    }

    /// Like [`Self::hurry_player`], for news of another creature. This does nothing if the client
    /// may not see that creature, since an early packet would reveal it.
    #[inline]
    pub fn hurry_player_about(&self, other: CreatureId, cx: &mut Context) {
        let credited = self.credited(cx.content);
        match (cx.replica.visibility().of(other), self.client) {
            (None, _) => self.hurry_player(cx),
            (Some(other), Some(client)) if cx.replica.admits(other, client) => {
                self.hurry_player(cx)
            }
            (Some(_), None) if credited != self.id => {
                cx.post(credited, HidingTask::Concerned(other))
            }
            (Some(_), _) => {}
        }
    }

    /// Asks for this creature's news to be sent at once to the player of `other`, if that may see
    /// this creature.
    #[inline]
    pub fn concern(&self, other: CreatureId, cx: &mut Context) {
        if self.is_hidden() {
            cx.post(other, HidingTask::Concerned(self.id));
        } else {
            cx.post(other, CombatTask::Concerned);
        }
    }

    /// See [`Withheld`].
    pub fn withheld(&self) -> impl Iterator<Item = (Handle, Rate)> {
        self.hiding.iter().flat_map(|hiding| hiding.withheld.iter())
    }

    pub(super) fn check_hiding(&self, content: &Content) {
        let id = self.id;
        let due = self.work_out_visibility(content);
        assert_eq!(self.visibility().map(Arc::as_ref), due.as_ref(), "{id:?} is wrongly hidden");
        let is_withheld = self.withheld().next().is_some();
        assert!(self.is_hidden() || !is_withheld, "{id:?} keeps from a client that may see it");
    }
}

fn may_see(
    visibility: Option<&Visibility>,
    own_client: Option<Handle>,
    replica: &Replica,
) -> impl Fn(Handle) -> bool {
    move |client| {
        Some(client) == own_client || visibility.is_none_or(|it| replica.admits(it, client))
    }
}

//! All that can be asked of a creature, and all that a creature can ask of the world.

use std::sync::Arc;

use fangate_backend::Handle;
use fangate_map_messages::Motion;
use glam::{Vec2, Vec3};

use super::birth::Birth;
use super::blow::{DodgeableBlow, TickSpan};
use super::client_message::ClientMessage;
use crate::character_record::{RulesState, StoredCharacter};
use crate::commit::CommitRequest;
use crate::content::{Effects, Shot};
use crate::id::CreatureId;
use crate::lookups::request::LookupRequest;
use crate::mail::Mail;
use crate::presence::{Arrival, Departure};
use crate::realm_mail::MailEvent;
use crate::replication::observers::ObserverTask;
use crate::space::history::Rewind;
use crate::space::paths::FoundPath;
use crate::space::search::Filter;
use crate::space::visibility::Visibility;

/// A task, with the creature that it is for.
pub(crate) type Addressed = (CreatureId, Task);

pub(crate) enum Task {
    /// Fills an empty slot.
    Create(Box<Birth>),
    Remove,
    /// A teleport that a rule has asked for.
    Teleport(Vec3),
    /// The timer of a creature that acts by itself.
    Think,
    /// The timer of an NPC that was at peace when it set it. See [`Npc::roam`](crate::creature::npc::Npc::roam).
    Roam,
    Observer(ObserverTask),
    Combat(CombatTask),
    Player(PlayerTask),
    Mount(MountTask),
    Rule(RuleTask),
    Hiding(HidingTask),
    /// To a part: its vehicle has moved, or its driver has turned.
    Follow(VehicleState),
    /// To a spawner: one of its creatures is gone, or could not be made.
    SpawnGone,
    /// To an NPC: the search that it queued has ended.
    PathFound(Box<FoundPath>),
    Reloaded(Reloaded),
}

/// The content was reloaded before this tick.
#[derive(Clone, Copy)]
pub(crate) struct Reloaded {
    pub health_gained: u32,
    pub is_catalog_new: bool,
}

impl Task {
    /// When in its tick this timer runs.
    #[inline]
    pub fn timer_class(&self) -> TimerClass {
        match self {
            Self::Player(PlayerTask::Scope(_)) => TimerClass::Scoping,
            Self::Roam => TimerClass::Roaming,
            _ => TimerClass::AfterInputs,
        }
    }
}

/// Scoping and roaming come first in a tick, and so may run before the tick is due.
///
/// Such a task, and each that follows from it, may call no hook and change no character.
/// Of its tick it may read only the number, since the rest is not known yet.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TimerClass {
    Scoping,
    Roaming,
    AfterInputs,
}

/// The tasks that rules cause.
pub(crate) enum RuleTask {
    Mail(Mail),
    Call(std::sync::Arc<crate::call::CallTask>),
    /// One of the timers that the rules have set for this creature may be due.
    Alarm,
    Push(Vec3),
    CancelCast,
    RemoveStatus(u16),
    /// Revives the creature with this much health.
    Revive(u32),
    Remove,
    Transfer(Box<Destination>),
    /// A departure that has waited for the tick's last mail.
    Depart(Departure),
    /// The player's transfer did not happen, and the rules are to be told.
    TransferFailed,
}

/// The tasks that follow from a creature being hidden.
pub(crate) enum HidingTask {
    /// The replicas have learnt of the change in who may see this creature.
    Replicated { was_hidden: bool },
    /// Decides again which of this creature's observers may see it.
    Review,
    /// The replicas have learnt of a change in who may see this creature's vehicle, camera or user.
    PartnerChanged,
    /// To a player: the replicas have learnt of its new faction.
    FactionReplicated,
    /// One of this creature's observers has a new faction.
    ObserverChanged,
    /// To a vehicle: tell its driver and its parts who may see it.
    Share,
    /// To a driver or a part. `None` if everybody may see the vehicle.
    Inherit { vehicle: CreatureId, visibility: Option<Arc<Visibility>> },
    /// Like [`CombatTask::Concerned`], unless its player may not see this creature.
    Concerned(CreatureId),
}

/// Where a transfer leads.
pub(crate) struct Destination {
    pub to: String,
    pub arrive: Option<Vec2>,
}

/// What a vehicle's parts follow.
#[derive(Clone, Copy)]
pub(crate) struct VehicleState {
    pub position: Vec3,
    pub heading: f32,
    pub speed: f32,
    /// The direction that the vehicle's driver faces.
    pub aim: f32,
    pub idle: bool,
}

pub(crate) enum CombatTask {
    /// The update phase of somebody's targeting time.
    Hit(Hit),
    /// A hit that its victim may yet turn out to have dodged.
    Blow(Box<DodgeableBlow>),
    /// A blow has waited for its victim's report as long as it may.
    BlowDue,
    /// To a vehicle: its driver's skill makes it invulnerable.
    Invulnerable(TickSpan),
    /// The next step of an NPC's dash, in the cast with this serial number.
    Dash(u32),
    /// At the source of a skill's hit that has reached `victim`, so that the source's rules can change it.
    Shape {
        victim: CreatureId,
        hit: Hit,
    },
    /// The hit from `Shape`, back at its victim after the `attack` hook.
    Land {
        hit: Hit,
        /// Whether the hit was harmless before the `attack` hook changed it.
        was_harmless: bool,
    },
    /// The result of a hit, back at the attacker.
    Dealt {
        victim: CreatureId,
        archetype: u16,
        amount: u32,
        lethal: bool,
    },
    /// Another creature's event concerns this one, so the client of this one is sent to at once.
    Concerned,
    /// The next targeting time of the cast with this serial number.
    Strike(u32),
    Fly(Box<Flight>),
    /// The next pulse or the end of the status with this serial number.
    Status(u32),
    /// Ends the corpse that was left by the death with this serial number.
    Decay(u32),
}

#[derive(Clone, Copy)]
pub(crate) struct Hit {
    /// Who gets the credit, and whom an NPC strikes back at.
    pub source: Option<CreatureId>,
    pub cause: HitCause,
    /// The skill or the status that is the cause.
    pub cause_index: u16,
    pub origin: Vec3,
    pub effects: Effects,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum HitCause {
    Skill,
    /// A pulse of one of the victim's own statuses.
    Status,
    Rules,
}

/// A straight projectile on its way.
pub(crate) struct Flight {
    /// The shot, whose range is the distance that it has left to fly.
    pub shot: Shot,
    pub position: Vec3,
    pub direction: Vec3,
    pub hit: Hit,
    pub filter: Filter,
    pub through_terrain: bool,
    /// With a rewind, the shot keeps flying in the past that its shooter saw.
    pub rewind: Option<Rewind>,
    pub is_by_player: bool,
}

pub(crate) enum PlayerTask {
    Attach(Box<NewClient>),
    Detach,
    Depart(Departure),
    TransferFailed,
    /// The player is lingering, and its user wants to play another character.
    YieldToOtherCharacter,
    Away,
    /// The client is heard again, after an outage of this many seconds.
    Back(f32),
    /// The bytes a second that the client can be sent from now on, if its path or link lacks
    /// capacity.
    PathLimit(Option<u32>),
    /// The client is behind and has no `PathLimit` yet. Its path has carried this many bytes a
    /// second.
    Lagging(u32),
    /// A message from the client, not yet parsed.
    Message(ClientMessage),
    /// A scoping pass for the attachment with this serial number.
    Scope(u32),
    /// Something was just thrown nearby, which should not wait for the next pass.
    ScopeEarly(CreatureId),
    /// Tells others of moves that came too close together to pass on each.
    ShowMove,
    /// Stops a player whose reports have ceased while it was under way.
    CheckRun,
    Boarded {
        mount: CreatureId,
        archetype: u16,
        position: Vec3,
    },
    NotBoarded,
    /// A door of the player's instance has opened or closed.
    DoorsChanged,
    /// The content has been reloaded, and it is this client's turn to get the new catalog.
    CatalogChanged,
    Ejected(CreatureId),
    /// The statuses that the player's vehicle has from now on.
    VehicleStatuses {
        vehicle: CreatureId,
        statuses: Box<[u16]>,
    },
}

/// A client that takes control of a character.
pub(crate) struct NewClient {
    pub handle: Handle,
    pub arrival: Arrival,
    pub data: String,
}

/// For a vehicle or a camera.
pub(crate) enum MountTask {
    Board { user: CreatureId, faction: u8, from: Vec3 },
    Drive { user: CreatureId, motion: Motion },
    Dismount(CreatureId),
    PartCreated(CreatureId),
}

/// What a creature asks of its instance. These tasks run between ticks, on the thread that owns the
/// instance.
pub(crate) enum InstanceTask {
    Birth(Box<Birth>),
    Gone {
        id: CreatureId,
        is_player: bool,
    },
    Transfer {
        handle: Handle,
        to: String,
        character: Box<StoredCharacter>,
    },
    /// A message from this client could not be parsed.
    Malformed(Handle),
    /// A birth that the rules ask for, with the new creature's first mail.
    SpawnWithMail(Box<Birth>, Mail),
    /// Mail for a user, a service or another world.
    Mail(Mail),
    Count(&'static str, u64),
    Gauge(&'static str, f64),
    /// A hook of this user's character has panicked.
    Expel(CreatureId, Arc<str>),
    Departed(Box<Departed>),
    Commit(Box<CommitRequest>),
    RealmMail(Box<MailEvent>),
    Progress(Arc<[u8]>),
    OpenDoor(u8),
    CloseDoor(u8),
    Lookup(CreatureId, Box<LookupRequest>),
    /// This client goes back to its login.
    Switch(Handle),
    /// This user's character need not linger on.
    CutLingerShort(CreatureId, Arc<str>),
}

/// What is left of a character that has been removed.
pub(crate) struct Departed {
    pub id: CreatureId,
    pub departure: Departure,
    /// The character's record, without the rules' state.
    pub saved: StoredCharacter,
    /// The rules' state, or `None` if a panic may have left it half changed.
    pub state: Option<RulesState>,
}

macro_rules! nest {
    ($($inner:ty => $variant:ident,)*) => {$(
        impl From<$inner> for Task {
            #[inline]
            fn from(task: $inner) -> Self {
                Self::$variant(task)
            }
        }
    )*};
}

nest! {
    ObserverTask => Observer,
    CombatTask => Combat,
    PlayerTask => Player,
    MountTask => Mount,
    RuleTask => Rule,
    HidingTask => Hiding,
}

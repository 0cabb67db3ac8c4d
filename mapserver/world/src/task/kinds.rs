//! All that can be asked of a creature, and all that a creature can ask of the world.

use fangate_backend::{Bytes, Handle};
use fangate_map_messages::{Motion, Usage};
use glam::Vec3;

use crate::content::Effects;
use crate::creature::{Birth, Flight};
use crate::{Arrival, CreatureId, Departure};

pub(crate) enum Task {
    /// Fills an empty slot.
    Create(Box<Birth>),
    Remove,
    /// From its rules.
    Teleport(Vec3),
    /// The timer of whatever acts by itself.
    Think,
    /// From a scoping pass: spawn, then join.
    Observe(Handle),
    Refresh(Handle),
    /// Leave, then despawn if the client is still there to be told.
    Forget {
        observer: Handle,
        despawn: bool,
    },
    /// The end of a tick, for an eager channel.
    Sync,
    Combat(CombatTask),
    Player(PlayerTask),
    Mount(MountTask),
    /// To a part: its vehicle has moved, or its driver has turned.
    Follow {
        position: Vec3,
        heading: f32,
        speed: f32,
        aim: f32,
        idle: bool,
    },
    /// To a spawner: one of its brood is gone, or could not be made.
    SpawnGone,
}

pub(crate) enum CombatTask {
    /// The update phase of somebody's targeting time.
    Hit(Hit),
    /// The result of a hit, back at the attacker.
    Dealt {
        victim: CreatureId,
        archetype: u16,
        amount: u32,
        lethal: bool,
    },
    /// The next targeting time of the cast with this serial number.
    Strike(u32),
    Fly(Box<Flight>),
    /// The next pulse or the end of the status with this serial number.
    Status(u32),
    /// A corpse's time is up.
    Decay,
}

#[derive(Clone, Copy)]
pub(crate) struct Hit {
    /// Who gets the credit, and whom an NPC strikes back at.
    pub source: Option<CreatureId>,
    pub cause: HitCause,
    pub effects: Effects,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum HitCause {
    Skill,
    /// A pulse of one of the victim's own statuses.
    Status,
    Rules,
}

pub(crate) enum PlayerTask {
    Attach(Box<NewClient>),
    Detach,
    Depart(Departure),
    TransferFailed,
    Move {
        epoch: u8,
        motion: Motion,
    },
    Cast {
        skill: u16,
        aim: Vec3,
    },
    Say(Box<str>),
    Use(Usage),
    Ping(u32),
    GetCatalog,
    /// A message for the rules.
    Custom {
        kind: u32,
        payload: Box<Bytes>,
    },
    /// A scoping pass for the attachment with this serial number.
    Scope(u32),
    /// Something was just thrown nearby, which should not wait for the next pass.
    ScopeEarly(CreatureId),
    /// Tells others of moves that came too close together to pass on each.
    ShowMove,
    Boarded {
        mount: CreatureId,
        archetype: u16,
        position: Vec3,
    },
    NotBoarded,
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
    Alight(CreatureId),
    Fitted(CreatureId),
}

/// Handled between ticks, by the thread that owns the tables.
pub(crate) enum WorldTask {
    Birth(Box<Birth>),
    Gone {
        id: CreatureId,
        is_player: bool,
    },
    Transfer {
        handle: Handle,
        portal: usize,
        state: Vec<u8>,
    },
    /// The rules could not parse a message from this client.
    Malformed(Handle),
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
    CombatTask => Combat,
    PlayerTask => Player,
    MountTask => Mount,
}

//! What the map server tells a client.

use glam::Vec3;

use crate::codec::{DecodeError, Reader, Writer};
use crate::selection::{CharacterList, MAX_SELECTION_TEXT_BYTES, SelectionRefusal};
use crate::short::{SHORT_HURT, SHORT_MOVE};
use crate::{GhostId, MAX_SPEECH_BYTES, PackedMotion, Short, Snapshot};

/// The longest name of a player, a map or a catalog entry, in bytes.
pub const MAX_NAME_BYTES: usize = 32;
/// The most public data that a game's rules can give a creature, in bytes.
pub const MAX_PUBLIC_BYTES: usize = 200;
/// The most statuses that a creature has at once.
pub const MAX_STATUSES: usize = 8;

const WELCOME: u32 = 16;
const CATALOG: u32 = 17;
const SPAWN: u32 = 18;
const DESPAWN: u32 = 19;
const MOVED: u32 = 20;
const CORRECTED: u32 = 21;
const VITALS: u32 = 22;
const REFUSED: u32 = 23;
const PONG: u32 = 24;
const CHARACTERS: u32 = 26;
const SELECTION_REFUSED: u32 = 27;
pub(crate) const SNAPSHOT: u32 = 28;
const DEMOTED: u32 = 29;
const CAST_CANCELLED: u32 = 30;
const DOORS: u32 = 31;
const CASTING: u32 = 32;
const HURT: u32 = 33;
const HEALED: u32 = 34;
const CHANGED: u32 = 35;
const SAID: u32 = 36;
const SHOT: u32 = 37;
const NAMED: u32 = 38;
const PUBLIC: u32 = 39;
/// Every kind up to this one starts with the event header, so that a client which skips an event
/// from a newer server can still count it.
const LAST_EVENT: u32 = 60;

/// A message from the map server. A `tick` of 16 bits is the low half of the server's tick.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum ToClient<'a> {
    /// The first message from a map. The client forgets all its ghosts.
    Welcome(Welcome<'a>),
    /// A `part` of the JSON text of the [catalog](crate::catalog), which is whole after the `last`.
    #[non_exhaustive]
    Catalog { last: bool, part: &'a [u8] },
    /// The creature `id` came into view.
    #[non_exhaustive]
    Spawn { id: GhostId, tick: u16, ghost: Ghost },
    /// The creature left the view or the world.
    Despawn(GhostId),
    /// The creature `id` moved or turned, or its ghost is being refreshed.
    #[non_exhaustive]
    Moved { id: GhostId, tick: u16, motion: PackedMotion },
    /// The player is at `position`, and moves count again once they carry `epoch`.
    #[non_exhaustive]
    Corrected { epoch: u8, position: Vec3 },
    /// What only the player knows about itself.
    Vitals(Vitals),
    /// The client's message of this `kind` had no effect.
    #[non_exhaustive]
    Refused { kind: u32, reason: Refusal },
    /// Answers the ping with this `nonce`. The `tick` is like [`Welcome::tick`].
    #[non_exhaustive]
    Pong { nonce: u32, tick: u32 },
    /// Something happened to the creature `id`. Each event's `sequence` is one more than the last.
    #[non_exhaustive]
    Event { id: GhostId, sequence: u8, tick: u16, event: Event<'a> },
    /// The selection screen. It comes in place of a welcome, and again after each change.
    Characters(CharacterList),
    /// The client's message of this `kind` on the selection screen had no effect. `detail` says why in words.
    #[non_exhaustive]
    SelectionRefused { kind: u32, reason: SelectionRefusal, detail: &'a str },
    /// The state of all doors. Door `n` of the catalog is open if bit `n % 8` of byte `n / 8` is set.
    #[non_exhaustive]
    Doors { tick: u16, open: &'a [u8] },
    /// Creatures of the background. This and the variants below come only after
    /// [`AcceptBackground`](crate::ToServer::AcceptBackground).
    Snapshot(Snapshot<'a>),
    /// The creature `id` is no longer a ghost, but is still in view. The client keeps it in the
    /// background for `keep` ticks, within which a snapshot names it.
    #[non_exhaustive]
    Demoted { id: GhostId, keep: u8 },
    /// The skill that the creature `id` was using ended early, in `tick`.
    #[non_exhaustive]
    CastCancelled { id: GhostId, tick: u16 },
    /// A move or an event in a short form.
    Short(Short),
}

/// Where a client has arrived.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Welcome<'a> {
    /// The player's own creature, whose spawn follows.
    pub id: GhostId,
    /// The tick for the client's clock: the latest whose news no longer waits at the gateway.
    pub tick: u32,
    /// The epoch for the client's moves.
    pub epoch: u8,
    /// Where the player stands.
    pub position: Vec3,
    /// The map's name.
    pub map: &'a str,
}

/// All that a client knows of a creature.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Ghost {
    /// The sequence number of its last event.
    pub sequence: u8,
    /// The creature's index in the catalog's creatures.
    pub archetype: u16,
    /// Where it is.
    pub motion: PackedMotion,
    /// The creature's current health.
    pub health: u32,
    /// What changes seldom.
    pub condition: Condition,
    /// A player's name. Another creature's is empty unless the game's rules give it one.
    pub name: String,
    /// What the game's rules show of it, in their own format.
    pub public: Vec<u8>,
}

/// The part of a creature's state that changes seldom.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Condition {
    /// Whether the creature has died, and has not yet respawned or been removed.
    pub dead: bool,
    /// Whether the creature is a parked vehicle, a landed deployable or the like, which culling may
    /// leave out.
    pub idle: bool,
    /// The index of the creature's faction in the catalog's factions.
    pub faction: u8,
    /// A player's vehicle or camera, their user, a part's vehicle, or the owner of a deployable
    /// or projectile.
    pub partner: Option<GhostId>,
    /// Places among the catalog's statuses.
    pub statuses: Vec<u16>,
    /// The creature's maximum health, if the rules have set one that differs from the catalog's.
    pub max_health: Option<u32>,
}

/// What only a player knows about itself.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Vitals {
    /// The speed that it may move at now, in metres a second.
    pub speed: f32,
    /// Ammunition left.
    pub ammo: u32,
    /// Each skill that is cooling down, with the ticks left.
    pub cooldowns: Vec<(u16, u32)>,
}

/// Something that happened to a creature, told to all who see it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Event<'a> {
    /// The creature started `skill` along the unit vector `aim`.
    #[non_exhaustive]
    Casting { skill: u16, aim: Vec3 },
    /// The creature lost `amount` of health to `source`, which the client may not know, and has
    /// `health` left.
    #[non_exhaustive]
    Hurt { amount: u32, health: u32, source: Option<GhostId> },
    /// The creature gained `amount` of health, and now has `health`.
    #[non_exhaustive]
    Healed { amount: u32, health: u32 },
    /// The creature's condition changed.
    Changed(Condition),
    /// The creature said this text.
    Said(&'a str),
    /// The creature's `skill` fired a straight projectile, which flies at most `range` metres.
    #[non_exhaustive]
    Shot { skill: u16, origin: Vec3, velocity: Vec3, range: f32 },
    /// The creature has a new name.
    Named(&'a str),
    /// The creature has new [public data](Ghost::public).
    Public(&'a [u8]),
    /// An event of this kind, from a newer server.
    Unknown(u32),
}

/// Why a client's message had no effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refusal {
    /// A reason of the game's rules that fits none below, or one from a newer server.
    Other = 0,
    /// The message could not be parsed, or its kind is unknown.
    Malformed = 1,
    /// The player, or its vehicle, has no such skill.
    NoSuchSkill = 2,
    /// The skill is cooling down, or the player speaks too often.
    TooSoon = 3,
    /// The player is dead, using a skill, a vehicle or a camera, or in a transfer. The bundled game
    /// also gives this for the shout of a hidden player.
    Busy = 4,
    /// The skill needs more ammunition.
    NoAmmo = 5,
    /// There is nothing free to use within reach, or nothing to leave.
    NothingThere = 6,
    /// The map behind the portal refused or did not answer.
    PortalClosed = 7,
}

impl Refusal {
    fn from_byte(byte: u8) -> Self {
        use Refusal::*;
        let known = [Malformed, NoSuchSkill, TooSoon, Busy, NoAmmo, NothingThere, PortalClosed];
        known.into_iter().find(|reason| *reason as u8 == byte).unwrap_or(Other)
    }
}

impl<'a> ToClient<'a> {
    constructors! {
        catalog = Catalog { last: bool, part: &'a [u8] }
        spawn = Spawn { id: GhostId, tick: u16, ghost: Ghost }
        moved = Moved { id: GhostId, tick: u16, motion: PackedMotion }
        corrected = Corrected { epoch: u8, position: Vec3 }
        refused = Refused { kind: u32, reason: Refusal }
        selection_refused = SelectionRefused { kind: u32, reason: SelectionRefusal, detail: &'a str }
        doors = Doors { tick: u16, open: &'a [u8] }
        demoted = Demoted { id: GhostId, keep: u8 }
        cast_cancelled = CastCancelled { id: GhostId, tick: u16 }
        pong = Pong { nonce: u32, tick: u32 }
        event = Event { id: GhostId, sequence: u8, tick: u16, event: Event<'a> }
    }

    /// Replaces the contents of `payload` with this message, and returns its kind.
    #[inline]
    pub fn encode(&self, payload: &mut Vec<u8>) -> u32 {
        let out = &mut Writer::new(payload);
        let (kind, _) = match self {
            Self::Welcome(welcome) => {
                out.varint(welcome.id).u32(welcome.tick).u8(welcome.epoch);
                (WELCOME, out.vec3(welcome.position).text(welcome.map))
            }
            Self::Catalog { last, part } => (CATALOG, out.u8(u8::from(*last)).bytes(part)),
            Self::Spawn { id, tick, ghost } => return ghost.encode_spawn(*id, *tick, payload),
            Self::Despawn(id) => (DESPAWN, out.varint(*id)),
            Self::Moved { id, tick, motion } => (MOVED, out.varint(*id).u16(*tick).array(motion.0)),
            Self::Corrected { epoch, position } => (CORRECTED, out.u8(*epoch).vec3(*position)),
            Self::Vitals(vitals) => (VITALS, vitals.write(out)),
            Self::Refused { kind, reason } => (REFUSED, out.varint(*kind).u8(*reason as u8)),
            Self::Pong { nonce, tick } => (PONG, out.u32(*nonce).u32(*tick)),
            Self::Doors { tick, open } => (DOORS, out.u16(*tick).bytes(open)),
            Self::Snapshot(snapshot) => (SNAPSHOT, snapshot.write(out)),
            Self::Demoted { id, keep } => (DEMOTED, out.varint(*id).u8(*keep)),
            Self::CastCancelled { id, tick } => (CAST_CANCELLED, out.varint(*id).u16(*tick)),
            Self::Short(short) => return short.write(out),
            Self::Characters(list) => (CHARACTERS, list.write(out)),
            Self::SelectionRefused { kind, reason, detail } => {
                (SELECTION_REFUSED, out.varint(*kind).u8(*reason as u8).text(detail))
            }
            Self::Event { id, sequence, tick, event } => {
                return event.write(out.varint(*id).u8(*sequence).u16(*tick));
            }
        };
        kind
    }

    /// Parses a message. Bytes after the last known field are ignored.
    #[inline]
    pub fn decode(kind: u32, payload: &'a [u8]) -> Result<Self, DecodeError> {
        let input = &mut Reader::new(payload);
        Ok(match kind {
            MOVED => Self::Moved {
                id: input.varint()?,
                tick: input.u16()?,
                motion: PackedMotion(input.array()?),
            },
            WELCOME => Self::Welcome(Welcome::read(input)?),
            CATALOG => Self::Catalog { last: input.u8()? != 0, part: input.bytes()? },
            SPAWN => {
                Self::Spawn { id: input.varint()?, tick: input.u16()?, ghost: Ghost::read(input)? }
            }
            DESPAWN => Self::Despawn(input.varint()?),
            CORRECTED => Self::Corrected { epoch: input.u8()?, position: input.vec3()? },
            VITALS => Self::Vitals(Vitals::read(input)?),
            REFUSED => {
                Self::Refused { kind: input.varint()?, reason: Refusal::from_byte(input.u8()?) }
            }
            PONG => Self::Pong { nonce: input.u32()?, tick: input.u32()? },
            DOORS => Self::Doors { tick: input.u16()?, open: input.bytes()? },
            SNAPSHOT => Self::Snapshot(Snapshot::read(input)?),
            DEMOTED => Self::Demoted { id: input.varint()?, keep: input.u8()? },
            CAST_CANCELLED => Self::CastCancelled { id: input.varint()?, tick: input.u16()? },
            SHORT_MOVE..=SHORT_HURT => Self::Short(Short::read(kind, input)?),
            CHARACTERS => Self::Characters(CharacterList::read(input)?),
            SELECTION_REFUSED => Self::SelectionRefused {
                kind: input.varint()?,
                reason: SelectionRefusal::from_byte(input.u8()?),
                detail: input.text(MAX_SELECTION_TEXT_BYTES)?,
            },
            CASTING..=LAST_EVENT => Self::Event {
                id: input.varint()?,
                sequence: input.u8()?,
                tick: input.u16()?,
                event: Event::read(kind, input)?,
            },
            _ => return Err(DecodeError::UnknownKind(kind)),
        })
    }
}

impl<'a> Welcome<'a> {
    /// A welcome with these fields.
    pub const fn new(id: GhostId, tick: u32, epoch: u8, position: Vec3, map: &'a str) -> Self {
        Self { id, tick, epoch, position, map }
    }

    fn read(input: &mut Reader<'a>) -> Result<Self, DecodeError> {
        Ok(Self {
            id: input.varint()?,
            tick: input.u32()?,
            epoch: input.u8()?,
            position: input.vec3()?,
            map: input.text(MAX_NAME_BYTES)?,
        })
    }
}

impl Ghost {
    /// A living, nameless ghost of faction 0, before its first event.
    pub fn new(archetype: u16, motion: PackedMotion, health: u32) -> Self {
        Self { archetype, motion, health, ..Self::default() }
    }

    /// Encodes [`ToClient::Spawn`] without a copy of the ghost. Only for the map server.
    #[doc(hidden)]
    #[inline]
    pub fn encode_spawn(&self, id: GhostId, tick: u16, payload: &mut Vec<u8>) -> u32 {
        let out = &mut Writer::new(payload);
        out.varint(id).u16(tick).u8(self.sequence).varint(self.archetype);
        out.array(self.motion.0).varint(self.health);
        self.condition.write(out).text(&self.name);
        if !self.public.is_empty() || self.condition.max_health.is_some() {
            self.condition.write_max_health(out.bytes(&self.public));
        }
        SPAWN
    }

    fn read(input: &mut Reader) -> Result<Self, DecodeError> {
        let mut ghost = Self {
            sequence: input.u8()?,
            archetype: input.index()?,
            motion: PackedMotion(input.array()?),
            health: input.varint()?,
            condition: Condition::read(input)?,
            name: input.text(MAX_NAME_BYTES)?.to_owned(),
            // The field is left out when it is empty.
            public: input.bytes().unwrap_or_default().to_vec(),
        };
        ghost.condition.read_max_health(input);
        Ok(ghost)
    }
}

impl Condition {
    fn write<'w, 'p>(&self, out: &'w mut Writer<'p>) -> &'w mut Writer<'p> {
        out.u8(u8::from(self.dead) | u8::from(self.idle) << 1).u8(self.faction);
        out.varint(self.partner.unwrap_or(0)).u8(self.statuses.len() as u8);
        self.statuses.iter().fold(out, |out, status| out.varint(*status))
    }

    fn read(input: &mut Reader) -> Result<Self, DecodeError> {
        let flags = input.u8()?;
        Ok(Self {
            dead: flags & 1 != 0,
            idle: flags & 2 != 0,
            faction: input.u8()?,
            partner: read_optional_id(input)?,
            statuses: (0..input.u8()?).map(|_| input.index()).collect::<Result<_, _>>()?,
            max_health: None,
        })
    }

    /// This field comes last in its message, where a client that does not know it ignores it.
    fn write_max_health<'w, 'p>(&self, out: &'w mut Writer<'p>) -> &'w mut Writer<'p> {
        match self.max_health {
            Some(health) => out.varint(health),
            None => out,
        }
    }

    fn read_max_health(&mut self, input: &mut Reader) {
        self.max_health = input.varint().ok().filter(|health| *health > 0);
    }
}

impl Vitals {
    /// Vitals with these fields.
    pub const fn new(speed: f32, ammo: u32, cooldowns: Vec<(u16, u32)>) -> Self {
        Self { speed, ammo, cooldowns }
    }

    fn write<'w, 'p>(&self, out: &'w mut Writer<'p>) -> &'w mut Writer<'p> {
        out.f32(self.speed).varint(self.ammo).varint(self.cooldowns.len() as u32);
        self.cooldowns.iter().fold(out, |out, (skill, ticks)| out.varint(*skill).varint(*ticks))
    }

    fn read(input: &mut Reader) -> Result<Self, DecodeError> {
        let speed = input.f32()?;
        let ammo = input.varint()?;
        let cooldowns = (0..input.varint()?).map(|_| Ok((input.index()?, input.varint()?)));
        Ok(Self { speed, ammo, cooldowns: cooldowns.collect::<Result<_, _>>()? })
    }
}

impl<'a> Event<'a> {
    constructors! {
        casting = Casting { skill: u16, aim: Vec3 }
        hurt = Hurt { amount: u32, health: u32, source: Option<GhostId> }
        healed = Healed { amount: u32, health: u32 }
        shot = Shot { skill: u16, origin: Vec3, velocity: Vec3, range: f32 }
    }

    fn write(&self, out: &mut Writer) -> u32 {
        let (kind, _) = match self {
            Self::Casting { skill, aim } => (CASTING, out.varint(*skill).vec3(*aim)),
            Self::Hurt { amount, health, source } => {
                (HURT, out.varint(*amount).varint(*health).varint(source.unwrap_or(0)))
            }
            Self::Healed { amount, health } => (HEALED, out.varint(*amount).varint(*health)),
            Self::Changed(condition) => (CHANGED, condition.write_max_health(condition.write(out))),
            Self::Said(text) => (SAID, out.text(text)),
            Self::Shot { skill, origin, velocity, range } => {
                (SHOT, out.varint(*skill).vec3(*origin).vec3(*velocity).f32(*range))
            }
            Self::Named(name) => (NAMED, out.text(name)),
            Self::Public(data) => (PUBLIC, out.bytes(data)),
            Self::Unknown(kind) => (*kind, out),
        };
        kind
    }

    fn read(kind: u32, input: &mut Reader<'a>) -> Result<Self, DecodeError> {
        Ok(match kind {
            CASTING => Self::Casting { skill: input.index()?, aim: input.vec3()? },
            HURT => Self::Hurt {
                amount: input.varint()?,
                health: input.varint()?,
                source: read_optional_id(input)?,
            },
            HEALED => Self::Healed { amount: input.varint()?, health: input.varint()? },
            CHANGED => {
                let mut condition = Condition::read(input)?;
                condition.read_max_health(input);
                Self::Changed(condition)
            }
            SAID => Self::Said(input.text(MAX_SPEECH_BYTES)?),
            SHOT => Self::Shot {
                skill: input.index()?,
                origin: input.vec3()?,
                velocity: input.vec3()?,
                range: input.f32()?,
            },
            NAMED => Self::Named(input.text(MAX_NAME_BYTES)?),
            PUBLIC => Self::Public(input.bytes()?),
            _ => Self::Unknown(kind),
        })
    }
}

fn read_optional_id(input: &mut Reader) -> Result<Option<GhostId>, DecodeError> {
    input.varint().map(|id| (id != 0).then_some(id))
}

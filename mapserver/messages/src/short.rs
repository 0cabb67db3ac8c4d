//! Short forms of the three messages that make up most of a fight.
//!
//! A short form leaves out what the client is sure to know: the high bits of a tick and of a
//! position, and the health before a wound. A gateway may drop any move for a later one, so a short
//! move never counts from the move before it. It is near, in space and time, to an *anchor*: an
//! ordinary move that was sent reliably. Whatever a client last heard is near that anchor too.

use std::f32::consts::TAU;

use glam::{Vec2, Vec3};

use crate::codec::{DecodeError, Reader, Writer};
use crate::{Event, Ghost, GhostId, PackedMotion, ToClient};

pub(crate) const SHORT_MOVE: u32 = 61;
pub(crate) const SHORT_CASTING: u32 = 62;
pub(crate) const SHORT_HURT: u32 = 63;

/// The bits of x and of y in a short move, which repeat every 64 m.
const LOW_BITS: u32 = 12;
const LOW_MASK: u32 = (1 << LOW_BITS) - 1;
/// 14 m. Two positions this near to one anchor are less than half of those 64 m apart, with 4 m to
/// spare for a spawn that is a little ahead of the creature's last move.
const ANCHOR_REACH_STEPS: u32 = 14 * 64;
const AIM_STEPS_PER_RADIAN: f32 = 65_536.0 / TAU;

/// A message that needs the client's ghost to be understood. [`View::expand`](crate::View::expand)
/// gives its ordinary form. Each `tick` is the low byte of the server's.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Short {
    /// [`ToClient::Moved`], of whose `motion` only the low 12 bits of x and y are known.
    #[non_exhaustive]
    Move { id: GhostId, tick: u8, motion: PackedMotion },
    /// [`Event::Casting`], with the aim as a `yaw` and a `pitch` in 1/65,536 of a turn.
    #[non_exhaustive]
    Casting { id: GhostId, sequence: u8, tick: u8, skill: u16, yaw: u16, pitch: i16 },
    /// [`Event::Hurt`], after which the creature has `amount` less health than before.
    #[non_exhaustive]
    Hurt { id: GhostId, sequence: u8, tick: u8, amount: u32, source: Option<GhostId> },
}

/// The ticks of the last messages that a client has had about one ghost. Its spawn sets both.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LastTicks {
    pub moved: u16,
    pub event: u16,
}

impl Short {
    /// The creature that it is about.
    #[inline]
    pub fn id(&self) -> GhostId {
        let (Self::Move { id, .. } | Self::Casting { id, .. } | Self::Hurt { id, .. }) = *self;
        id
    }

    #[inline]
    pub(crate) fn expand(self, ghost: &Ghost, last: LastTicks) -> ToClient<'static> {
        let widen = |low: u8, last: u16| last.wrapping_add(low.wrapping_sub(last as u8).into());
        match self {
            Self::Move { id, tick, motion } => {
                let (low, known) = (motion.xy_steps(), ghost.motion.xy_steps());
                let nearest = [0, 1].map(|axis| nearest_with_low_bits(low[axis], known[axis]));
                ToClient::moved(id, widen(tick, last.moved), motion.with_xy_steps(nearest))
            }
            Self::Casting { id, sequence, tick, skill, yaw, pitch } => {
                let (up, level) = (f32::from(pitch) / AIM_STEPS_PER_RADIAN).sin_cos();
                let direction = Vec2::from_angle(f32::from(yaw) / AIM_STEPS_PER_RADIAN);
                let casting = Event::casting(skill, (direction * level).extend(up));
                ToClient::event(id, sequence, widen(tick, last.event), casting)
            }
            Self::Hurt { id, sequence, tick, amount, source } => {
                let hurt = Event::hurt(amount, ghost.health.saturating_sub(amount), source);
                ToClient::event(id, sequence, widen(tick, last.event), hurt)
            }
        }
    }

    #[inline]
    pub(crate) fn write(&self, out: &mut Writer) -> u32 {
        match *self {
            Self::Move { id, tick, motion } => {
                let [x, y] = motion.xy_steps().map(|steps| steps & LOW_MASK);
                let [a, b, c, _] = (x | y << LOW_BITS).to_le_bytes();
                let [.., z_low, z_high, heading, speed, facing] = motion.0;
                out.varint(id).array([tick, a, b, c, heading, speed]);
                if [z_low, z_high] != [0, 0] {
                    out.array([facing, z_low, z_high]);
                } else if facing != heading {
                    out.u8(facing);
                }
                SHORT_MOVE
            }
            Self::Casting { id, sequence, tick, skill, yaw, pitch } => {
                out.varint(id).u8(sequence).u8(tick).varint(skill).u16(yaw);
                if pitch != 0 {
                    out.u16(pitch.cast_unsigned());
                }
                SHORT_CASTING
            }
            Self::Hurt { id, sequence, tick, amount, source } => {
                out.varint(id).u8(sequence).u8(tick).varint(amount).varint(source.unwrap_or(0));
                SHORT_HURT
            }
        }
    }

    #[inline]
    pub(crate) fn read(kind: u32, input: &mut Reader) -> Result<Self, DecodeError> {
        let id = input.varint()?;
        if kind == SHORT_MOVE {
            let [tick, a, b, c, heading, speed] = input.array()?;
            let facing = input.u8().unwrap_or(heading);
            let [z_low, z_high] = input.array().unwrap_or_default();
            let xy = u32::from_le_bytes([a, b, c, 0]);
            let motion = PackedMotion([0, 0, 0, 0, 0, z_low, z_high, heading, speed, facing]);
            let motion = motion.with_xy_steps([xy & LOW_MASK, xy >> LOW_BITS]);
            return Ok(Self::Move { id, tick, motion });
        }
        let [sequence, tick] = input.array()?;
        Ok(if kind == SHORT_CASTING {
            let (skill, yaw) = (input.index()?, input.u16()?);
            let pitch = input.u16().unwrap_or(0).cast_signed();
            Self::Casting { id, sequence, tick, skill, yaw, pitch }
        } else {
            let (amount, source) = (input.varint()?, input.varint()?);
            Self::Hurt { id, sequence, tick, amount, source: (source != 0).then_some(source) }
        })
    }
}

#[inline]
fn nearest_with_low_bits(low: u32, known: u32) -> u32 {
    let half = 1 << (LOW_BITS - 1);
    let ahead = low.wrapping_sub(known).wrapping_add(half) & LOW_MASK;
    (known + ahead).wrapping_sub(half)
}

/// Encodes the moves and events of one creature, in a short form where every observer can expand it.
///
/// Give it every move and event that those observers get. After any that it has missed, replace it
/// with the default, which is always safe. An observer must begin with a spawn, or with an
/// ordinary move of the present that is sent reliably.
#[derive(Clone, Copy, Debug, Default)]
pub struct CompactEncoder {
    anchor: Option<Anchor>,
    last_event_tick: Option<u32>,
    health: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
struct Anchor {
    xy_steps: [u32; 2],
    tick: u32,
}

/// How to send what a [`CompactEncoder`] has written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoded {
    /// The message's kind.
    pub kind: u32,
    /// Send it reliably. Only a short move may be replaced by a later move.
    pub must_arrive: bool,
}

impl CompactEncoder {
    /// Replaces the contents of `payload` with `message`, which was made in `tick`.
    #[inline]
    pub fn encode(&mut self, message: &ToClient, tick: u32, payload: &mut Vec<u8>) -> Encoded {
        let short = match message {
            ToClient::Moved { id, motion, .. } => self.shorten_move(*id, tick, *motion),
            ToClient::Event { id, sequence, event, .. } => {
                self.shorten_event(*id, *sequence, tick, event)
            }
            _ => None,
        };
        let kind = match short {
            Some(short) => short.write(&mut Writer::new(payload)),
            None => message.encode(payload),
        };
        Encoded { kind, must_arrive: kind != SHORT_MOVE }
    }

    #[inline]
    fn shorten_move(&mut self, id: GhostId, tick: u32, motion: PackedMotion) -> Option<Short> {
        let [x, y] = motion.xy_steps();
        let is_near = |anchor: Anchor| {
            let [anchor_x, anchor_y] = anchor.xy_steps;
            let steps = x.abs_diff(anchor_x).max(y.abs_diff(anchor_y));
            steps <= ANCHOR_REACH_STEPS && fits_a_byte(anchor.tick, tick)
        };
        if self.anchor.is_some_and(is_near) {
            return Some(Short::Move { id, tick: tick as u8, motion });
        }
        self.anchor = Some(Anchor { xy_steps: [x, y], tick });
        None
    }

    #[inline]
    fn shorten_event(
        &mut self,
        id: GhostId,
        sequence: u8,
        tick: u32,
        event: &Event,
    ) -> Option<Short> {
        let health_before = self.health;
        if let Event::Hurt { health, .. } | Event::Healed { health, .. } = event {
            self.health = Some(*health);
        }
        self.last_event_tick.replace(tick).filter(|last| fits_a_byte(*last, tick))?;
        let tick = tick as u8;
        match *event {
            Event::Casting { skill, aim } => {
                let (yaw, pitch) = angles_of(aim);
                Some(Short::Casting { id, sequence, tick, skill, yaw, pitch })
            }
            Event::Hurt { amount, health, source } => {
                let follows = health_before?.checked_sub(amount) == Some(health);
                follows.then_some(Short::Hurt { id, sequence, tick, amount, source })
            }
            _ => None,
        }
    }
}

#[inline]
fn fits_a_byte(earlier_tick: u32, tick: u32) -> bool {
    tick.wrapping_sub(earlier_tick) <= u8::MAX.into()
}

fn angles_of(aim: Vec3) -> (u16, i16) {
    let steps = |radians: f32| (radians * AIM_STEPS_PER_RADIAN).round() as i32;
    let level = aim.truncate();
    (steps(level.to_angle()) as u16, steps(aim.z.atan2(level.length())) as i16)
}

//! A hit, as the rules may change it.

use super::actor::UnknownName;
use crate::content::{Content, Effects};

/// As in content, a knock-back is at most this many metres.
const MAX_KNOCKBACK: f32 = 100.0;

/// What becomes of a hit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// The hit goes ahead, with any changes that the hook made to the [`Impact`].
    Land,
    /// The hit does nothing at all: no damage, healing, status or knock-back. No NPC is provoked,
    /// no client is told, and no further hook runs for it.
    Drop,
}

/// What a hit will do to its victim. [`Actor::blow`](crate::Actor::blow) says where it comes from.
pub struct Impact<'a> {
    /// The health that the hit takes. This already includes the attacker's `damage_dealt` factor,
    /// but not yet the victim's `damage_taken`.
    pub damage: u32,
    /// The health that the hit gives.
    pub heal: u32,
    /// How many metres the hit pushes the victim away, from 0 to 100.
    pub knockback: f32,
    status: Option<u16>,
    ammo: u16,
    content: &'a Content,
}

impl<'a> Impact<'a> {
    pub(crate) fn new(effects: Effects, content: &'a Content) -> Self {
        let Effects { damage, heal, ammo, knockback_cm, status } = effects;
        Self { damage, heal, knockback: f32::from(knockback_cm) / 100.0, status, ammo, content }
    }

    pub(crate) fn effects(&self) -> Effects {
        let Self { damage, heal, ammo, status, .. } = *self;
        // A knock-back that is not a number becomes 0 in the cast.
        let knockback_cm = (self.knockback.clamp(0.0, MAX_KNOCKBACK) * 100.0).round() as u16;
        Effects { damage, heal, ammo, knockback_cm, status }
    }

    /// Returns the name of the status that the hit gives, if any.
    pub fn status(&self) -> Option<&'a str> {
        self.status.map(|status| &*self.content.status(status).name)
    }

    /// Makes the hit give the named status, in place of any other.
    pub fn set_status(&mut self, name: &str) -> Result<(), UnknownName> {
        let status = self.content.status_named(name);
        self.status = Some(status.ok_or_else(|| UnknownName::new("status", name))?);
        Ok(())
    }

    /// Makes the hit give no status.
    pub fn clear_status(&mut self) {
        self.status = None;
    }

    /// Whether the hit takes health, knocks back, or gives a status that has a drawback.
    pub fn is_harmful(&self) -> bool {
        self.content.harms(&self.effects())
    }
}

impl std::fmt::Debug for Impact<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_struct("Impact")
            .field("damage", &self.damage)
            .field("heal", &self.heal)
            .field("knockback", &self.knockback)
            .field("status", &self.status())
            .finish_non_exhaustive()
    }
}

//! The state that a character takes through a portal. It holds names, not numbers, because the
//! two maps may have different content, and ticks left, because their clocks differ.

use fangate_map_messages::codec::{DecodeError, Reader, Writer};
use fangate_map_messages::{MAX_NAME_BYTES, MAX_STATUSES};
use glam::Vec2;

use crate::creature::Body;
use crate::rules::RulesState;
use crate::task::context::{Context, Shared};

/// A later version may add fields at the end without changing this.
const VERSION: u8 = 1;
/// The most bytes that the rules may add.
pub(crate) const MAX_RULES_BYTES: usize = 24 << 10;

/// A character on its way in, less whatever this map does not know.
pub(crate) struct RestoredCharacter {
    pub arrive: Option<Vec2>,
    pub faction: Option<u8>,
    pub health: u32,
    pub ammo: u32,
    /// Ticks until it has waited off what it said, or portals would lift the limit on speech.
    pub speech_recovery_ticks: u32,
    pub cooldowns: Vec<(u16, u32)>,
    pub statuses: Vec<(u16, u32)>,
    pub rules_state: RulesState,
}

impl RestoredCharacter {
    /// `None` if the rules' state is too large.
    pub fn save(
        body: &Body,
        speech_recovery_ticks: u32,
        arrive: Option<Vec2>,
        cx: &Context,
    ) -> Option<Vec<u8>> {
        let rules_state = cx.shared.rules.save(&body.rules_state);
        let (content, mut state) = (cx.content, Vec::new());
        let out = &mut Writer::new(&mut state);
        out.u8(VERSION).u8(arrive.is_some().into()).vec3(arrive.unwrap_or_default().extend(0.0));
        out.text(&content.factions[usize::from(body.faction())].name);
        out.varint(body.ghost.health).varint(body.ammo).varint(speech_recovery_ticks);
        write_timed(out, &body.cooldowns_left(cx.tick), |skill| &content.skill(skill).name);
        write_timed(out, &body.statuses_left(cx.tick), |status| &content.status(status).name);
        out.bytes(&rules_state);
        (rules_state.len() <= MAX_RULES_BYTES).then_some(state)
    }

    pub fn load(state: &[u8], shared: &Shared) -> Result<Self, DecodeError> {
        let (content, input) = (&shared.content, &mut Reader::new(state));
        if input.u8()? != VERSION {
            return Err(DecodeError::BadField("version"));
        }
        let player = content.archetype(content.map.player);
        let (has_point, point) = (input.u8()? != 0, input.vec3()?);
        let mut restored = Self {
            arrive: has_point.then_some(point.truncate()),
            faction: content.faction_named(input.text(MAX_NAME_BYTES)?),
            health: input.varint()?.max(1).min(player.health),
            ammo: input.varint()?.min(player.ammo),
            speech_recovery_ticks: input.varint()?,
            cooldowns: read_timed(input, |name| {
                content.skills.iter().position(|it| it.name == name)
            })?,
            statuses: read_timed(input, |name| {
                content.statuses.iter().position(|it| it.name == name)
            })?,
            rules_state: shared.rules.load(input.bytes()?).ok_or(DecodeError::BadField("rules"))?,
        };
        restored.statuses.truncate(MAX_STATUSES);
        Ok(restored)
    }
}

fn write_timed<'a>(out: &mut Writer, timed: &[(u16, u32)], name: impl Fn(u16) -> &'a str) {
    out.varint(timed.len() as u32);
    timed.iter().fold(out, |out, (index, ticks)| out.text(name(*index)).varint(*ticks));
}

fn read_timed(
    input: &mut Reader,
    find: impl Fn(&str) -> Option<usize>,
) -> Result<Vec<(u16, u32)>, DecodeError> {
    let mut timed = Vec::new();
    for _ in 0..input.varint()? {
        let (name, ticks) = (input.text(MAX_NAME_BYTES)?, input.varint()?);
        timed.extend(find(name).map(|index| (index as u16, ticks)));
    }
    timed.sort();
    timed.dedup_by_key(|(index, _)| *index);
    Ok(timed)
}

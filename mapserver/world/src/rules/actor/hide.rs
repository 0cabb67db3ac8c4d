//! How a rule hides its creature.

use std::sync::Arc;

use super::{Actor, Sighting, UnknownName};
use crate::content::{Concealment, Content};
use crate::id::CreatureId;
use crate::rule_limits::MAX_VIEWERS;
use crate::space::visibility::Individuals;

/// Somebody whom a creature is shown to, or hidden from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Viewer<'a> {
    /// A player or any other creature, for as long as it stays in this world.
    Creature(CreatureId),
    /// Whichever character this user plays, now or after a later login.
    User(&'a str),
    /// The members of the faction with this name.
    Faction(&'a str),
    /// The hidden creature's own faction at any moment, unless that attacks itself.
    Allies,
    /// The factions that the hidden creature's own attacks at any moment, and those that attack it.
    Enemies,
}

/// Why a list of viewers was refused. The creature is then hidden from everybody, so that a mistake gives
/// nothing away.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum HidingError {
    /// The content has no such faction.
    #[error(transparent)]
    UnknownFaction(#[from] UnknownName),
    /// The list has more than 256 creatures and users.
    #[error("a list of viewers can have at most {MAX_VIEWERS} creatures and users; use a faction")]
    TooMany,
}

/// Whether a list names the only viewers that see a creature, or the only ones that do not.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ViewerList {
    Allow,
    Deny,
}

impl Actor<'_, '_> {
    /// Hides this creature from everybody except `viewers`, at once.
    ///
    /// If you call this in [`spawn`](crate::Rules::spawn), while handling the creature's first
    /// mail, or in a player's [`enter`](crate::Rules::enter), no other client ever learns of the
    /// creature.
    ///
    /// The call replaces any earlier call of this method or of [`hide_from`](Self::hide_from), and
    /// holds until the creature leaves this world. The list is not saved, except for an NPC that
    /// survives a deploy. A creature always sees itself, and what it uses or has thrown.
    pub fn show_only_to<'v>(
        &mut self,
        viewers: impl IntoIterator<Item = Viewer<'v>>,
    ) -> Result<(), HidingError> {
        self.hide(ViewerList::Allow, viewers)
    }

    /// Like [`show_only_to`](Self::show_only_to), but hides this creature from `viewers` and shows
    /// it to everybody else.
    pub fn hide_from<'v>(
        &mut self,
        viewers: impl IntoIterator<Item = Viewer<'v>>,
    ) -> Result<(), HidingError> {
        self.hide(ViewerList::Deny, viewers)
    }

    /// Undoes [`show_only_to`](Self::show_only_to) or [`hide_from`](Self::hide_from). The creature stays
    /// hidden as far as its content, a status or its vehicle hides it.
    pub fn reveal(&mut self) {
        self.creature.body.hide_by_rules(None, self.cx);
    }

    /// Whether this creature is hidden from anybody, for any reason.
    pub fn is_hidden(&self) -> bool {
        self.creature.body.is_hidden()
    }

    /// Returns `false` if `other` is hidden from this creature. Distance and terrain are ignored.
    pub fn can_see(&self, other: &Sighting) -> bool {
        let visibility = other.is_hidden.then(|| self.cx.replica.visibility().of(other.id));
        visibility.flatten().is_none_or(|it| it.admits(self.creature.onlooker()))
    }

    /// Returns `false` if this creature is hidden from `other`. Distance and terrain are ignored.
    pub fn is_seen_by(&self, other: &Sighting) -> bool {
        let Some(visibility) = self.creature.body.visibility() else { return true };
        self.cx.replica.onlooker(other.id).is_some_and(|other| visibility.admits(other))
    }

    fn hide<'v>(
        &mut self,
        list: ViewerList,
        viewers: impl IntoIterator<Item = Viewer<'v>>,
    ) -> Result<(), HidingError> {
        let listed_may_see = list == ViewerList::Allow;
        let (rule, result) = match resolve(viewers, self.cx.content) {
            Ok((listed, individuals)) => {
                ((Concealment { listed_may_see, ..listed }, Arc::new(individuals)), Ok(()))
            }
            Err(error) => {
                let from_all = Concealment { listed_may_see: true, ..Concealment::default() };
                ((from_all, Arc::default()), Err(error))
            }
        };
        // To hide from nobody must not keep the creature out of the background.
        let hides = rule.0 != Concealment::default() || *rule.1 != Individuals::default();
        self.creature.body.hide_by_rules(hides.then_some(rule), self.cx);
        result
    }
}

fn resolve<'v>(
    viewers: impl IntoIterator<Item = Viewer<'v>>,
    content: &Content,
) -> Result<(Concealment, Individuals), HidingError> {
    let mut listed = Concealment::default();
    let mut individuals = Individuals::default();
    for viewer in viewers {
        match viewer {
            Viewer::Creature(id) => individuals.creatures.push(id),
            Viewer::User(user) => individuals.users.push(user.into()),
            Viewer::Faction(name) => {
                let faction = content.faction_named(name);
                listed.factions |= 1 << faction.ok_or_else(|| UnknownName::new("faction", name))?;
            }
            Viewer::Allies => listed.allies = true,
            Viewer::Enemies => listed.enemies = true,
        }
        if individuals.creatures.len() + individuals.users.len() > MAX_VIEWERS {
            return Err(HidingError::TooMany);
        }
    }
    Ok((listed, individuals))
}

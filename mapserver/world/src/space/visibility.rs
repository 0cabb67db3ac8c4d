//! Who may see a hidden creature. Every replica has this for all hidden creatures, so any task can
//! tell whether a client may hear of one.

use std::sync::Arc;

use fangate_backend::Handle;
use fangate_map_messages::GhostId;
use hashbrown::HashMap;
use smallvec::SmallVec;

use crate::id::CreatureId;

/// A creature that looks at others.
#[derive(Clone, Copy)]
pub(crate) struct Onlooker<'a> {
    pub id: CreatureId,
    pub faction: u8,
    /// The onlooker's user, if it is a player.
    pub user: Option<&'a str>,
}

/// One reason for which a creature is hidden: a set of onlookers who alone see it, or who do not.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Restriction {
    pub listed_may_see: bool,
    /// A bit for each faction.
    pub factions: u64,
    pub individuals: Arc<Individuals>,
}

/// The onlookers that a restriction lists whatever their faction.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Individuals {
    pub creatures: Vec<CreatureId>,
    pub users: Vec<Box<str>>,
}

impl Restriction {
    fn admits(&self, onlooker: Onlooker) -> bool {
        let Individuals { creatures, users } = &*self.individuals;
        let is_listed = self.factions >> onlooker.faction & 1 == 1
            || creatures.contains(&onlooker.id)
            || onlooker.user.is_some_and(|user| users.iter().any(|listed| **listed == *user));
        is_listed == self.listed_may_see
    }
}

/// Who may see one hidden creature.
#[derive(Debug, PartialEq)]
pub(crate) struct Visibility {
    /// The hidden creature, which always sees itself.
    pub creature: CreatureId,
    /// Whoever uses or owns it, who always sees it too.
    pub owner: Option<CreatureId>,
    /// Any other onlooker must pass all of these. There is at least one.
    pub restrictions: SmallVec<[Restriction; 1]>,
}

impl Visibility {
    pub fn admits(&self, onlooker: Onlooker) -> bool {
        onlooker.id == self.creature
            || Some(onlooker.id) == self.owner
            || self.restrictions.iter().all(|restriction| restriction.admits(onlooker))
    }
}

/// A change to every replica's [`VisibilityTable`].
#[derive(Clone, Debug)]
pub(crate) enum VisibilityChange {
    /// `None` if everybody may see the creature.
    Set(CreatureId, Option<Arc<Visibility>>),
    Attach {
        client: Handle,
        player: CreatureId,
        user: Arc<str>,
    },
    Detach(Handle),
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct VisibilityTable {
    /// Each hidden creature's visibility, by its ghost id, which is the number of its slot. An
    /// entry stays until the slot's next occupant is born, because a poison or a grenade can name a
    /// creature that has gone.
    hidden: HashMap<GhostId, Arc<Visibility>>,
    /// The player of each client.
    clients: HashMap<Handle, CreatureId>,
    /// The client of each player.
    clients_by_player: HashMap<CreatureId, Handle>,
    /// The user of each player.
    users: HashMap<CreatureId, Arc<str>>,
}

impl VisibilityTable {
    pub fn apply(&mut self, change: &VisibilityChange) {
        match change {
            VisibilityChange::Set(id, Some(visibility)) => {
                self.hidden.insert(id.ghost_id(), visibility.clone());
            }
            VisibilityChange::Set(id, None) => {
                self.hidden.remove(&id.ghost_id());
            }
            VisibilityChange::Attach { client, player, user } => {
                self.clients.insert(*client, *player);
                self.clients_by_player.insert(*player, *client);
                self.users.insert(*player, user.clone());
            }
            VisibilityChange::Detach(client) => {
                if let Some(player) = self.clients.remove(client) {
                    self.clients_by_player.remove(&player);
                }
            }
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.hidden.is_empty()
    }

    /// `None` if everybody may see the creature.
    #[inline]
    pub fn of(&self, id: CreatureId) -> Option<&Arc<Visibility>> {
        self.of_ghost(id.ghost_id())
    }

    #[inline]
    pub fn of_ghost(&self, id: GhostId) -> Option<&Arc<Visibility>> {
        if self.is_empty() { None } else { self.hidden.get(&id) }
    }

    /// Returns a player's client, or `None` if the creature is no player or its client has gone.
    #[inline]
    pub fn client_of(&self, player: CreatureId) -> Option<Handle> {
        self.clients_by_player.get(&player).copied()
    }

    pub(super) fn player_of(&self, client: Handle) -> Option<CreatureId> {
        self.clients.get(&client).copied()
    }

    pub fn user_of(&self, player: CreatureId) -> Option<&str> {
        self.users.get(&player).map(|user| &**user)
    }

    /// Forgets the user of a creature that has left the map.
    pub(super) fn forget_user(&mut self, id: CreatureId) {
        self.users.remove(&id);
    }
}

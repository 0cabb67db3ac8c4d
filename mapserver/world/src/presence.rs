//! How a character comes to a map, and how it leaves.

/// How a client came to control a character.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Arrival {
    /// The character is new.
    Login,
    /// The character was already here, and keeps its state.
    Takeover,
    /// The character came through a portal, with the state that [`Rules::load`](crate::Rules::load) returned.
    Transfer,
    /// The character comes from the store, and stands where it stood.
    Restored,
}

/// Why a character leaves the map.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Departure {
    /// The character's client went and none took it over in time, or the server is stopping. This
    /// process still owned the character, and the store gets what `leave` makes of it.
    Logout,
    /// The character is now on another map.
    Transfer,
    /// The character has not logged out: it passes to another process or another login, or this process
    /// cannot be sure that it still owns it. The store gets it unless a newer copy exists.
    Discarded,
}

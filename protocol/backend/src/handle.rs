//! Identifiers of links and of the clients on them.

use std::fmt;

/// Identifies one link to one gateway, from its start to its end. A redial gets a new id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkId(u32);

impl LinkId {
    /// The id with this number, for simulations and foreign interfaces.
    pub const fn new(number: u32) -> Self {
        Self(number)
    }

    /// Returns the id as a number.
    pub const fn number(self) -> u32 {
        self.0
    }
}

/// Identifies one attachment of one client to this backend.
///
/// A handle is never reused for another client, so a command for a client that has gone is
/// harmless. Handles sort by link first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Handle {
    link: LinkId,
    number: u64,
}

impl Handle {
    /// The handle with these parts, for simulations and foreign interfaces. A gateway's numbers
    /// are above 0.
    pub const fn new(link: LinkId, number: u64) -> Self {
        Self { link, number }
    }

    /// The link that the client is behind.
    pub const fn link(self) -> LinkId {
        self.link
    }

    /// The gateway's number for this attachment on that link.
    pub const fn number(self) -> u64 {
        self.number
    }
}

impl fmt::Display for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.link.0, self.number)
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Handle({self})")
    }
}

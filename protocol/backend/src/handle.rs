//! Names for links and for the clients on them.

use std::fmt;

/// One link to one gateway, from its start to its end. A redial makes a new one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkId(u32);

impl LinkId {
    /// The id with this number, for simulations and foreign interfaces.
    pub const fn new(number: u32) -> Self {
        Self(number)
    }

    /// Its number.
    pub const fn number(self) -> u32 {
        self.0
    }
}

/// One attachment of one client.
///
/// It never comes to mean another client, so a command for one that has gone is harmless.
/// Handles sort by link first.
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

    /// The gateway's number for it on that link.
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

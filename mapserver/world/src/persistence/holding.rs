//! One record that this process holds or has claimed, and whom it is for.

use std::sync::Arc;

use fangate_backend::Handle;
use fangate_map_records::Contents;

use super::jobs::Job;
use crate::address::ServiceId;
use crate::characters::LoginSource;
use crate::id::{CreatureId, InstanceId};
use crate::task::kinds::Departed;

pub(super) struct Holding {
    pub owner: Owner,
    pub ownership: Ownership,
    /// The tick of its next write, if one is planned.
    pub next_save: Option<u64>,
    /// Whether this process has put contents into the record.
    pub has_been_saved: bool,
    /// A newer login, which claims the record as soon as this holding has ended.
    pub next_login: Option<Box<Login>>,
}

impl Holding {
    pub fn new(owner: Owner) -> Self {
        Self {
            owner,
            ownership: Ownership::Claiming,
            next_save: None,
            has_been_saved: false,
            next_login: None,
        }
    }
}

/// Whom a record is held for.
pub(super) enum Owner {
    /// A client that has no creature yet.
    Login(Box<Login>),
    Character(InstanceId, CreatureId),
    /// A character that has left its instance, and waits for the outcome of its commit.
    Departed(Box<Departed>, Place),
    Instance(InstanceId),
    Service(&'static str),
    RealmService(ServiceId),
    /// The notes of the process's NPCs and services go through this record, which has no contents.
    ProcessMailbox,
    /// A record that a service or a commit has opened.
    Record(Arc<str>),
    MapName,
    /// One change to a record that nobody plays. Such a holding ends as soon as its claim is granted.
    Job(Box<Job>),
    /// A character or an instance that an earlier process left behind, and that nobody has come back to.
    Abandoned {
        /// The record's epoch when it was found.
        epoch: i64,
        /// Whether a process still held it then.
        was_held: bool,
        /// For a character, the instance in which it is to log out.
        instance: Option<InstanceId>,
    },
}

/// How far the process owns a record. Each state but the first has the epoch of the claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ownership {
    /// The claim has not been granted.
    Claiming,
    Held(i64),
    /// The record is a party to a pending commit. Its state lacks the stake, and must not be written.
    Staked(i64),
    /// The record was written for a portal. Nothing may replace those contents unless the character
    /// stays.
    Leaving(i64),
}

impl Ownership {
    pub fn epoch(self) -> Option<i64> {
        match self {
            Self::Claiming => None,
            Self::Held(epoch) | Self::Staked(epoch) | Self::Leaving(epoch) => Some(epoch),
        }
    }

    pub fn is_staked(self) -> bool {
        matches!(self, Self::Staked(_))
    }
}

/// Where a character is.
#[derive(Clone)]
pub(super) struct Place {
    pub address: String,
    /// See [`Entry::run`](crate::instance::table::Entry::run).
    pub run: u32,
}

/// A client that waits for its character.
pub(super) struct Login {
    pub instance: InstanceId,
    pub handle: Handle,
    pub source: LoginSource,
    /// What the record holds, once the claim is granted.
    pub stored: Option<Contents>,
    pub redirect: Redirect,
    /// Whether the client may still be sent to a map on which its character is in play, instead of
    /// claiming the record.
    pub may_rejoin: bool,
}

/// How far a login has got with going to the map that has its character.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Redirect {
    NotTried,
    /// The gateway has been asked. A failure after the tick `until` admits the character here.
    Asked {
        until: u64,
    },
    /// The map was absent, stopping or full, and is tried again at the tick `retry_at`.
    Failed {
        until: u64,
        retry_at: u64,
    },
    GivenUp,
}

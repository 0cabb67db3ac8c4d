//! Whom mail is for, and how that is written into a service's state or into the store.

use std::borrow::Cow;
use std::fmt;
use std::num::NonZeroU32;
use std::sync::Arc;

use fangate_map_records::{Holder, Key};
use serde::{Deserialize, Serialize};

use crate::id::{CreatureId, InstanceId};

const SERVICE_PREFIX: &str = "realm/";

/// Where mail goes. A [`CreatureId`] converts into one, which means the sender's own world.
///
/// An address can be saved and sent, so a service can keep the address of a seller. The exception
/// is [a creature's own address](crate::Actor::address), which means nothing to another process.
/// Once saved and read back, such an address reaches nobody.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "SavedAddress", into = "SavedAddress")]
pub struct Address(pub(crate) Recipient);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Recipient {
    /// The world is `None` until a creature posts to it.
    Creature(Option<InstanceId>, CreatureId),
    User(Arc<str>),
    Character(Key),
    Service(ServiceId),
    /// A sender that has no record of its own, as other processes reach it.
    InProcess(Arc<ProcessAddress>),
}

/// Names one running service.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ServiceId {
    pub name: Cow<'static, str>,
    /// The key, if the service is keyed.
    pub key: Option<Arc<str>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct ProcessAddress {
    /// The map after which the process's mailbox is named.
    pub map: String,
    /// Games' records hold this field under its stored name.
    #[serde(rename = "resident")]
    pub recipient: LocalRecipient,
}

/// Who is meant within a process.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum LocalRecipient {
    /// The holder tells this creature apart from one that has the same numbers in a later process.
    Creature {
        holder: Holder,
        slot: u32,
        serial: u64,
        id: NonZeroU32,
    },
    Service(String),
}

impl Address {
    /// The address of the character that a user has in play. [`post`](crate::Actor::post) looks for
    /// that character in this process, and [`tell`](crate::Actor::tell) in the whole realm. If the
    /// user has none in play, a [letter](crate::Actor::send_letter) goes to the character with the
    /// lowest id.
    pub fn user(user: &str) -> Self {
        Self(Recipient::User(user.into()))
    }

    /// One of a user's characters, by the id that it was [admitted](crate::Admission::character) under.
    pub fn character(user: &str, character: &str) -> Self {
        Self(Recipient::Character(Key { user: user.into(), name: character.into() }))
    }

    /// The [`Service`](crate::Service) that was added under this name.
    pub fn service(name: &'static str) -> Self {
        ServiceId::named(name).address()
    }

    /// The address of the [keyed service](crate::Services::add_keyed) that has this key. Keys are
    /// compared byte by byte, and have at most 200 bytes.
    pub fn service_for(name: &'static str, key: &str) -> Self {
        ServiceId { name: name.into(), key: Some(key.into()) }.address()
    }

    /// The user, if it is the address of a user or of a character.
    pub fn as_user(&self) -> Option<&str> {
        match &self.0 {
            Recipient::User(user) | Recipient::Character(Key { user, .. }) => Some(user),
            _ => None,
        }
    }

    /// The character's id, if it is the address of a character.
    pub fn as_character(&self) -> Option<&str> {
        if let Recipient::Character(key) = &self.0 { Some(&key.name) } else { None }
    }

    /// The name and the key, if it is the address of a service. One that is not keyed has an empty key.
    pub fn as_service(&self) -> Option<(&str, &str)> {
        match &self.0 {
            Recipient::Service(id) => Some((&id.name, id.key.as_deref().unwrap_or_default())),
            Recipient::InProcess(address) => match &address.recipient {
                LocalRecipient::Service(name) => Some((name, "")),
                LocalRecipient::Creature { .. } => None,
            },
            _ => None,
        }
    }

    pub(crate) fn creature(world: InstanceId, id: CreatureId) -> Self {
        Self(Recipient::Creature(Some(world), id))
    }

    /// The record of a character, or the one that a service has if it is the realm's.
    pub(crate) fn record_key(&self) -> Option<Key> {
        match &self.0 {
            Recipient::Character(key) => Some(key.clone()),
            Recipient::Service(id) => Some(id.record_key()),
            _ => None,
        }
    }

    /// The character, or the service of the realm, that has this record.
    pub(crate) fn of_record(key: &Key) -> Option<Self> {
        if key.is_character() {
            return Some(Self(Recipient::Character(key.clone())));
        }
        ServiceId::of_record(key).map(|id| id.address())
    }
}

impl From<CreatureId> for Address {
    fn from(id: CreatureId) -> Self {
        Self(Recipient::Creature(None, id))
    }
}

impl From<&Address> for Address {
    fn from(address: &Address) -> Self {
        address.clone()
    }
}

impl ServiceId {
    pub fn named(name: &'static str) -> Self {
        Self { name: name.into(), key: None }
    }

    pub fn address(&self) -> Address {
        Address(Recipient::Service(self.clone()))
    }

    /// The record that it has if it is the realm's. The name of such a service has no slash.
    pub fn record_key(&self) -> Key {
        match &self.key {
            Some(key) => Key::shared(&format!("{SERVICE_PREFIX}{}/{key}", self.name)),
            None => Key::shared(&format!("{SERVICE_PREFIX}{}", self.name)),
        }
    }

    pub fn of_record(key: &Key) -> Option<Self> {
        let path = key.name.strip_prefix(SERVICE_PREFIX).filter(|_| !key.is_character())?;
        Some(match path.split_once('/') {
            Some((name, key)) => Self { name: name.to_owned().into(), key: Some(key.into()) },
            None => Self { name: path.to_owned().into(), key: None },
        })
    }
}

impl fmt::Display for ServiceId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.key {
            Some(key) => write!(formatter, "the service {:?} for {key:?}", self.name),
            None => write!(formatter, "the service {:?}", self.name),
        }
    }
}

/// The stored form of an address. Games' records hold it, so variants may only be added, at the end.
#[derive(Serialize, Deserialize)]
enum SavedAddress {
    Nobody,
    User(String),
    Character(String, String),
    Service(String, Option<String>),
    InProcess(ProcessAddress),
}

impl From<Address> for SavedAddress {
    fn from(address: Address) -> Self {
        match address.0 {
            Recipient::Creature(..) => Self::Nobody,
            Recipient::User(user) => Self::User(user.to_string()),
            Recipient::Character(key) => {
                Self::Character(key.user.to_string(), key.name.to_string())
            }
            Recipient::Service(id) => {
                Self::Service(id.name.into(), id.key.as_deref().map(Into::into))
            }
            Recipient::InProcess(address) => Self::InProcess(Arc::unwrap_or_clone(address)),
        }
    }
}

impl From<SavedAddress> for Address {
    fn from(saved: SavedAddress) -> Self {
        match saved {
            // No user has an empty name.
            SavedAddress::Nobody => Self::user(""),
            SavedAddress::User(user) => Self::user(&user),
            SavedAddress::Character(user, character) => Self::character(&user, &character),
            SavedAddress::Service(name, key) => {
                ServiceId { name: name.into(), key: key.map(Into::into) }.address()
            }
            SavedAddress::InProcess(address) => Self(Recipient::InProcess(Arc::new(address))),
        }
    }
}

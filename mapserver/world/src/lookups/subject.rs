//! What a lookup is about.

use fangate_map_records::Key;
use serde::{Deserialize, Serialize};

use super::LookupError;
use crate::address::Address;
use crate::persistence::{record_key, record_name};
use crate::realm_mail::can_store;
use crate::rule_limits::{MAX_KEY_BYTES, MAX_USER_BYTES};

/// A character, a record or a realm's service, whether or not it exists. Rules can keep one in their state.
///
/// The [`Address`] of a character or of a realm's service converts into a subject. Any other
/// address converts too, but every lookup refuses the result.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Subject(Kind);

/// Games' records hold it, so variants may only be added.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
enum Kind {
    Address(Address),
    Record(String),
}

impl Subject {
    /// One of a user's characters, by its [id](crate::Actor::character).
    pub fn character(user: &str, id: &str) -> Self {
        Address::character(user, id).into()
    }

    /// A record that commits and [services](crate::ServiceContext::open_record) know by this name.
    pub fn record(name: &str) -> Self {
        Self(Kind::Record(name.into()))
    }

    /// A service of the realm.
    pub fn service(name: &'static str) -> Self {
        Address::service(name).into()
    }

    /// One of a [keyed service](crate::Services::add_keyed).
    pub fn service_for(name: &'static str, key: &str) -> Self {
        Address::service_for(name, key).into()
    }

    /// Returns the address at which the subject gets mail, or `None` for a record.
    pub fn address(&self) -> Option<Address> {
        self.as_address().cloned()
    }

    /// The user and the id, if it is a character.
    pub fn as_character(&self) -> Option<(&str, &str)> {
        let address = self.as_address()?;
        address.as_user().zip(address.as_character())
    }

    /// The name, if it is a record.
    pub fn as_record(&self) -> Option<&str> {
        if let Kind::Record(name) = &self.0 { Some(name) } else { None }
    }

    /// The name and the key, if it is a service.
    pub fn as_service(&self) -> Option<(&str, &str)> {
        self.as_address()?.as_service()
    }

    fn as_address(&self) -> Option<&Address> {
        if let Kind::Address(address) = &self.0 { Some(address) } else { None }
    }

    /// Its key in the store.
    pub(crate) fn key(&self) -> Result<Key, LookupError> {
        let fits = |text: &str| can_store(text, MAX_KEY_BYTES);
        let key = match &self.0 {
            Kind::Record(name) => fits(name).then(|| record_key(name)),
            Kind::Address(address) => address.record_key().filter(|_| {
                self.as_character().is_some_and(|(user, id)| is_user(user) && fits(id))
                    || self.as_service().is_some_and(|(name, key)| fits(name) && fits(key))
            }),
        };
        key.ok_or(LookupError::BadSubject)
    }

    /// Only subjects are given names and scores, so every key that the store returns with a name or
    /// a score belongs to a subject.
    pub(crate) fn of_key(key: &Key) -> Self {
        match Address::of_record(key) {
            Some(address) => address.into(),
            None => Self::record(record_name(key)),
        }
    }
}

impl From<Address> for Subject {
    fn from(address: Address) -> Self {
        Self(Kind::Address(address))
    }
}

impl From<&Address> for Subject {
    fn from(address: &Address) -> Self {
        address.clone().into()
    }
}

impl From<&Subject> for Subject {
    fn from(subject: &Subject) -> Self {
        subject.clone()
    }
}

pub(super) fn is_user(user: &str) -> bool {
    !user.is_empty() && can_store(user, MAX_USER_BYTES)
}

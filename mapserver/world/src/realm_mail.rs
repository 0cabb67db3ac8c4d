//! Notes and letters: mail that is serialised, so that it can pass through the store to any process.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use fangate_map_messages::Refusal;
use fangate_map_records::{Addressee, Key, MailId, MailKind, ReturnCause, StoredMail, Verdict};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::address::{Address, Recipient, ServiceId};
use crate::id::{CreatureId, InstanceId};
use crate::mail::{Mail, MailClass};
use crate::rule_limits::{MAX_KEY_BYTES, MAX_PORTABLE_BYTES, MAX_USER_BYTES};
use crate::rules::saving::{from_message_pack, to_message_pack};
use crate::stats::Stats;

/// The bytes that each mail counts for in addition to its value, against the limit on unconfirmed mail.
const OVERHEAD_BYTES: usize = 256;

/// A value that can be [told](crate::Actor::tell) or [sent as a letter](crate::Actor::send_letter), and
/// that the recipient [reads](Mail::read).
///
/// The value travels as MessagePack with the fields' names, in at most 32 KiB. A letter can outlive the
/// rules that sent it, so give a field that you add `#[serde(default)]`.
///
/// ```
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Gold(u32);
///
/// impl fangate_map_world::Portable for Gold {
///     const KIND: &str = "gold";
/// }
/// ```
pub trait Portable: Serialize + DeserializeOwned {
    /// A name of at most 200 bytes that tells this type apart from the game's others. The name is
    /// stored, so it must stay the same when the type is renamed or moved.
    const KIND: &'static str;
}

/// Why a note or a letter was not sent. Nothing has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SendError {
    /// The value takes more than 32 KiB, or its kind more than 200 bytes.
    #[error("the value is over 32 KiB, or its kind over 200 bytes; send it in parts")]
    TooLarge,
    /// The sender is at its limit of mail for this tick, or of mail that the store has yet to confirm:
    /// 1 MiB for a creature and 16 MiB for a service, in which each mail counts 256 bytes more.
    #[error("too much of the sender's mail waits for the store; try again later")]
    Backlog,
    /// The character's state has been saved for a portal, so a letter could not be part of it.
    #[error(
        "a character that is in a transfer cannot send a letter; try again once it has arrived"
    )]
    InTransfer,
    /// Only a character or a service of the realm has a record that a letter can be written with.
    #[error(
        "only a character or a realm's service can send a letter; tell one of those to send it"
    )]
    NoRecord,
    /// The rules have no such service, a name is too long or holds a NUL, or a letter is for somebody
    /// who has no record.
    #[error("nobody can get this mail at that address; check the service's name, key and scope")]
    BadAddress,
}

impl From<SendError> for Refusal {
    fn from(error: SendError) -> Self {
        match error {
            SendError::Backlog => Self::TooSoon,
            SendError::InTransfer => Self::Busy,
            SendError::TooLarge | SendError::NoRecord | SendError::BadAddress => Self::Other,
        }
    }
}

/// What a note or a letter holds.
#[derive(Serialize, Deserialize)]
pub(crate) enum Payload {
    Value {
        kind: Cow<'static, str>,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    /// A game message that a player's creature passes on to its client.
    ForClient {
        kind: u32,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
}

impl Payload {
    pub fn of<T: Portable>(value: &T) -> Self {
        Self::Value { kind: T::KIND.into(), bytes: to_message_pack(value) }
    }

    pub fn read<T: Portable>(&self) -> Option<T> {
        match self {
            Self::Value { kind, bytes } if kind == T::KIND => from_message_pack(bytes).ok(),
            _ => None,
        }
    }

    /// The bytes that the payload counts for against its sender's [`Backlog`].
    fn cost(&self) -> Result<usize, SendError> {
        let (Self::Value { bytes, .. } | Self::ForClient { bytes, .. }) = self;
        let has_long_kind = matches!(self, Self::Value { kind, .. } if kind.len() > MAX_KEY_BYTES);
        if has_long_kind || bytes.len() > MAX_PORTABLE_BYTES {
            return Err(SendError::TooLarge);
        }
        Ok(bytes.len() + OVERHEAD_BYTES)
    }
}

/// The bytes of one sender's mail that the store has yet to confirm.
#[derive(Default)]
pub(crate) struct Backlog(Option<Arc<AtomicUsize>>);

/// One mail's part of a [`Backlog`], which it gives back when it is dropped.
pub(crate) struct Charge {
    total: Arc<AtomicUsize>,
    bytes: usize,
}

impl Backlog {
    pub fn bytes(&self) -> usize {
        self.0.as_ref().map_or(0, |total| total.load(Ordering::Relaxed))
    }

    pub fn charge(&mut self, payload: &Payload, limit: usize) -> Result<Charge, SendError> {
        let bytes = payload.cost()?;
        if self.bytes() + bytes > limit {
            return Err(SendError::Backlog);
        }
        let total = self.0.get_or_insert_default().clone();
        total.fetch_add(bytes, Ordering::Relaxed);
        Ok(Charge { total, bytes })
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.total.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

/// Where a service runs, and how many of it there are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ServiceKind {
    Process,
    Realm,
    Keyed,
}

/// The services that the rules have added.
#[derive(Default)]
pub(crate) struct Directory(pub BTreeMap<&'static str, ServiceKind>);

/// A note or a letter that has a route, and room in its sender's [`Backlog`].
pub(crate) enum Routed {
    /// The recipient can only be in this process.
    Local(Mail),
    Store(Dispatch),
}

/// How mail gets to an address.
enum Route {
    /// The recipient can only be in this process.
    Local,
    Store(Addressee),
}

impl Directory {
    /// Finds the route of a note or a letter, and charges it to a sender's backlog of at most `limit` bytes.
    pub fn route_and_charge(
        &self,
        mail: Addressed,
        kind: MailKind,
        backlog: &mut Backlog,
        limit: usize,
        stats: &mut Stats,
    ) -> Result<Routed, SendError> {
        let route = self.route(&mail.to, kind)?;
        let charge =
            backlog.charge(&mail.payload, limit).inspect_err(|_| stats.mail_refused += 1)?;
        Ok(match route {
            Route::Local => Routed::Local(mail.into_mail()),
            Route::Store(addressee) => Routed::Store(Dispatch { mail, addressee, kind, charge }),
        })
    }

    /// The name of a service that runs here, as the rules gave it.
    pub fn listed_name(&self, id: &ServiceId) -> &'static str {
        self.0.get_key_value(&*id.name).expect("a service that runs is listed").0
    }

    /// Returns `None` if the rules have no such service.
    pub fn kind_of(&self, id: &ServiceId) -> Option<ServiceKind> {
        let kind = *self.0.get(&*id.name)?;
        ((kind == ServiceKind::Keyed) == id.key.is_some()).then_some(kind)
    }

    /// Like [`Self::kind_of`], with an error that tells an operator which services there are.
    pub fn find(&self, id: &ServiceId) -> Result<ServiceKind, String> {
        self.kind_of(id).ok_or_else(|| {
            let listed = self.0.iter().map(|(name, kind)| match kind {
                ServiceKind::Keyed => format!("{name} (with --key)"),
                ServiceKind::Process | ServiceKind::Realm => (*name).to_owned(),
            });
            format!("the rules do not have {id}; they have [{}]", Vec::from_iter(listed).join(", "))
        })
    }

    pub fn is_realm_service(&self, id: &ServiceId) -> bool {
        self.kind_of(id).is_some_and(|kind| kind != ServiceKind::Process)
    }

    /// Mail for a character passes through the store even if the character is here. Otherwise it could
    /// overtake earlier mail that followed the character from another process.
    fn route(&self, to: &Address, kind: MailKind) -> Result<Route, SendError> {
        let is_letter = kind == MailKind::Letter;
        let is_user = |user: &str| !user.is_empty() && can_store(user, MAX_USER_BYTES);
        let addressee = match &to.0 {
            Recipient::User(user) if is_user(user) => Addressee::User(user.clone()),
            Recipient::Character(key)
                if is_user(&key.user) && can_store(&key.name, MAX_KEY_BYTES) =>
            {
                Addressee::Record(key.clone())
            }
            Recipient::Creature(..) if !is_letter => return Ok(Route::Local),
            Recipient::InProcess(address)
                if !is_letter && can_store(&address.map, MAX_USER_BYTES) =>
            {
                Addressee::Record(process_mailbox_key(&address.map))
            }
            Recipient::Service(id) if kind != MailKind::OneWay => match self.kind_of(id) {
                Some(ServiceKind::Process) if !is_letter => return Ok(Route::Local),
                Some(ServiceKind::Realm | ServiceKind::Keyed)
                    if can_store(id.key.as_deref().unwrap_or_default(), MAX_KEY_BYTES) =>
                {
                    Addressee::Record(to.record_key().expect("it is a service"))
                }
                _ => return Err(SendError::BadAddress),
            },
            _ => return Err(SendError::BadAddress),
        };
        Ok(Route::Store(addressee))
    }
}

/// Whether text is short enough and has no NUL, which PostgreSQL cannot store in text.
pub(crate) fn can_store(text: &str, max_bytes: usize) -> bool {
    text.len() <= max_bytes && !text.contains('\0')
}

/// The record through which a process's NPCs and services send and get notes.
pub(crate) fn process_mailbox_key(map: &str) -> Key {
    Key::shared(&format!("mailbox/{map}"))
}

/// A note or a letter with its addresses, as the store keeps it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Addressed {
    pub from: Address,
    pub to: Address,
    pub payload: Payload,
}

/// The bytes of stored mail are this in the postcard format, so a later format is a further variant.
#[derive(Serialize, Deserialize)]
enum StoredFormat {
    First(Addressed),
}

impl Addressed {
    pub fn encode(self) -> Arc<[u8]> {
        let bytes = postcard::to_allocvec(&StoredFormat::First(self));
        bytes.expect("addresses and bytes can be serialised").into()
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let StoredFormat::First(addressed) = postcard::from_bytes(bytes).ok()?;
        Some(addressed)
    }

    pub fn into_mail(self) -> Mail {
        let class = match self.payload {
            Payload::Value { .. } => MailClass::Post,
            Payload::ForClient { .. } => MailClass::ForClient,
        };
        let user = self.from.as_user().map(Arc::from);
        let mut mail = Mail::new(class, self.from, self.to, self.payload);
        mail.0.user = user;
        mail
    }
}

/// The bytes of stored mail, with `stand_in` wherever `user` is its sender or its recipient. Returns
/// `None` if that user is neither.
pub fn readdress_mail(bytes: &[u8], user: &str, stand_in: &str) -> Option<Arc<[u8]>> {
    let mut mail = Addressed::decode(bytes)?;
    let mut is_changed = false;
    for address in [&mut mail.from, &mut mail.to] {
        if address.as_user() == Some(user) {
            *address = Address::character(stand_in, "");
            is_changed = true;
        }
    }
    is_changed.then(|| mail.encode())
}

/// A note or a letter on its way to the store.
pub(crate) struct Dispatch {
    pub mail: Addressed,
    pub addressee: Addressee,
    pub kind: MailKind,
    pub charge: Charge,
}

/// What creatures and services have done with mail that concerns the store.
pub(crate) enum MailEvent {
    SentByCreature(InstanceId, CreatureId, Dispatch),
    SentByService(ServiceId, Dispatch),
    Read(Arc<Ticket>, Reading),
}

/// Identifies mail that has come from the store. The mail stays in the store until a receipt made from
/// this ticket is written.
#[derive(Debug)]
pub(crate) struct Ticket {
    pub mailbox: Key,
    pub id: MailId,
    pub kind: MailKind,
    pub returned: Option<ReturnCause>,
    /// Whether the rules have got its value.
    pub was_read: AtomicBool,
}

/// What a hook has made of mail from the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reading {
    Accepted,
    /// The hook gave it back, or panicked.
    Refused,
    /// No hook ran, since the recipient is gone or in a transfer.
    NotThere,
}

impl Ticket {
    pub fn of(mail: &StoredMail) -> Self {
        Self {
            mailbox: mail.mailbox.clone(),
            id: mail.id,
            kind: mail.kind,
            returned: mail.returned,
            was_read: AtomicBool::new(false),
        }
    }

    /// A letter counts as taken only if the hook read its value. That way, rules that lack a branch
    /// for some kind of letter lose no goods.
    pub fn verdict(&self, reading: Reading) -> Verdict {
        let is_letter = self.kind == MailKind::Letter;
        let has_value = !is_letter || self.was_read.load(Ordering::Relaxed);
        match self.returned {
            _ if reading == Reading::Accepted && has_value => Verdict::Taken,
            None => Verdict::Refused,
            Some(_) if is_letter => Verdict::SetAside,
            Some(_) => Verdict::Taken,
        }
    }
}

#[cfg(test)]
mod tests {
    use fangate_map_records::MAX_MAIL_BYTES;

    use super::*;

    #[test]
    fn readdressing_replaces_only_that_user() {
        let payload = Payload::ForClient { kind: 1, bytes: Vec::new() };
        let mail = Addressed {
            from: Address::character("ann", "mage"),
            to: Address::user("anna"),
            payload,
        };
        let bytes = readdress_mail(&mail.encode(), "ann", "nobody").unwrap();
        let Addressed { from, to, .. } = Addressed::decode(&bytes).unwrap();
        assert_eq!([from, to], [Address::character("nobody", ""), Address::user("anna")]);
    }

    #[test]
    fn no_stored_bytes_cause_a_panic() {
        bolero::check!().for_each(|bytes: &[u8]| {
            drop(Addressed::decode(bytes).map(Addressed::into_mail));
        });
    }

    #[test]
    fn the_largest_mail_fits_the_store() {
        let address = Address::character(&"u".repeat(MAX_USER_BYTES), &"c".repeat(MAX_KEY_BYTES));
        let kind = "k".repeat(MAX_KEY_BYTES).into();
        let payload = Payload::Value { kind, bytes: vec![0; MAX_PORTABLE_BYTES] };
        let mail = Addressed { from: address.clone(), to: address, payload };
        assert!(mail.encode().len() <= MAX_MAIL_BYTES);
    }

    #[test]
    fn the_stored_format_stays_as_it_is() {
        let from = Address::character("u", "c");
        let payload = Payload::Value { kind: "k".into(), bytes: vec![7] };
        let mail = Addressed { from, to: Address::service_for("s", "1"), payload };
        assert_eq!(*mail.encode(), *b"\0\x02\x01u\x01c\x03\x01s\x01\x011\0\x01k\x01\x07");
    }
}

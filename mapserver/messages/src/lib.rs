//! The messages that a game client and the Fangate map server exchange, and the [`View`] that a
//! client builds from them. `docs/reference/game-messages.md` gives the byte layouts.
//!
//! This crate only turns values into bytes and back. It does no I/O, reads no clock, and no input
//! makes it panic.
//!
//! # Compatibility
//!
//! What the server sends may gain fields, so match it with `..` and make it with a constructor such
//! as [`ToClient::moved`]. A [`ToServer`] variant or a [`catalog::Volume`] never gains one: a new
//! variant comes instead.
//!
//! Two other crates show on purpose: [`Vec3`] is that of glam 0.34, and the [`catalog`] implements
//! the traits of serde 1.

/// Other crates cannot write out a variant that may gain fields.
macro_rules! constructors {
    ($($name:ident = $variant:ident { $($field:ident: $type:ty),* })*) => {$(
        #[doc = concat!("Makes [`Self::", stringify!($variant), "`].")]
        #[inline]
        pub const fn $name($($field: $type),*) -> Self {
            Self::$variant { $($field),* }
        }
    )*};
}

mod background;
pub mod bundled;
pub mod catalog;
pub mod codec;
mod moment;
mod motion;
mod selection;
mod short;
mod snapshot;
mod to_client;
mod to_server;
pub mod typed;
mod view;

pub use background::Figure;
pub use codec::DecodeError;
pub use glam::Vec3;
pub use moment::Moment;
pub use motion::{MAX_COORDINATE, MAX_HEIGHT, MAX_SPEED, Motion, PackedMotion};
pub use selection::{
    CharacterList, CharacterSummary, MAX_CHARACTER_ID_BYTES, MAX_OPTIONS_BYTES,
    MAX_SELECTION_TEXT_BYTES, SelectionRefusal,
};
pub use short::{CompactEncoder, Encoded, Short};
pub use snapshot::{BackgroundEntry, Look, MAX_SNAPSHOT_ENTRIES, Snapshot};
pub use to_client::{
    Condition, Event, Ghost, MAX_NAME_BYTES, MAX_PUBLIC_BYTES, MAX_STATUSES, Refusal, ToClient,
    Vitals, Welcome,
};
pub use to_server::{MAX_SPEECH_BYTES, ToServer, Usage};
pub use view::{View, Violation};

/// Server ticks in a second.
pub const TICKS_PER_SECOND: u32 = 60;

/// How long this many server ticks take.
#[inline]
pub fn time_of(ticks: u32) -> std::time::Duration {
    std::time::Duration::from_nanos(u64::from(ticks) * 1_000_000_000 / u64::from(TICKS_PER_SECOND))
}

/// Message kinds below this one belong to the map server, the rest to the game's rules.
pub const FIRST_GAME_KIND: u32 = 64;

/// Names a creature in messages. It is never 0, and may name a new creature after a despawn.
pub type GhostId = u32;

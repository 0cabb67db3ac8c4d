//! Why a connection, a link, an attachment or a transfer ended.

use std::fmt;

/// A typed cause. Its range says whether to retry, so that old peers act well on new reasons.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Reason(u16);

macro_rules! reasons {
    ($($constant:ident = $code:literal, $name:literal, $meaning:literal;)*) => {
        impl Reason {
            $(#[doc = $meaning] pub const $constant: Self = Self($code);)*

            /// Every reason that Fangate defines.
            pub const ALL: &[Self] = &[$(Self::$constant),*];

            /// A short fixed name, fit for a metric label.
            pub const fn name(self) -> &'static str {
                match self.0 {
                    $($code => $name,)*
                    _ if self.is_custom() => "custom",
                    _ => "unknown",
                }
            }

            /// One sentence on what happened.
            pub const fn meaning(self) -> &'static str {
                match self.0 {
                    $($code => $meaning,)*
                    _ if self.is_custom() => "A reason that the game defines.",
                    _ => "A reason from a later version of Fangate.",
                }
            }
        }
    };
}

// The docs and the other SDKs have copies of this table, which `tests/reasons.rs` generates.
reasons! {
    NORMAL = 1, "normal", "The peer chose to leave.";
    PROTOCOL_ERROR = 2, "protocol_error", "The bytes were not the Fangate protocol.";
    UNSUPPORTED_VERSION = 3, "unsupported_version", "The gateway does not speak this protocol version.";
    UNKNOWN_KEY = 4, "unknown_key", "The gateway does not have the key that the peer used.";
    HANDSHAKE_FAILED = 5, "handshake_failed", "The handshake message did not authenticate.";
    BAD_TOKEN = 6, "bad_token", "The token is malformed, wrongly signed or not meant for this gateway.";
    FRAME_TOO_LARGE = 7, "frame_too_large", "A frame was longer than the limit.";
    KICKED = 8, "kicked", "A backend or an operator removed the client.";
    REPLACED = 9, "replaced", "A newer login of this user, or a takeover of this name, took its place.";
    NAME_NOT_ALLOWED = 10, "name_not_allowed", "The link key may not use this backend name.";
    TOO_MANY_CHANNELS = 11, "too_many_channels", "A join would have put the client over its channel limit.";
    TRANSFERRED = 12, "transferred", "The route moved to another backend.";
    TRANSFER_REFUSED = 13, "transfer_refused", "The target refused the transfer.";
    CONNECTION_LOST = 100, "connection_lost", "The connection ended without a close frame.";
    BAD_RECORD = 101, "bad_record", "A record was altered, replayed or reordered.";
    HANDSHAKE_TIMEOUT = 102, "handshake_timeout", "The login was not finished in time.";
    IDLE_TIMEOUT = 103, "idle_timeout", "Nothing arrived in time, not even a heartbeat.";
    TOO_SLOW = 104, "too_slow", "The peer read too slowly and its backlog filled.";
    RATE_LIMITED = 105, "rate_limited", "The peer sent or connected too often.";
    TOKEN_EXPIRED = 106, "token_expired", "The token has expired or is not valid yet; fetch a fresh one.";
    GATEWAY_FULL = 107, "gateway_full", "The gateway is at its limit of clients, links or handshakes.";
    TOO_MANY_CONNECTIONS = 108, "too_many_connections", "This address is at its limit of connections.";
    OUT_OF_MEMORY = 109, "out_of_memory", "The gateway's memory budget ran out, and this client held the most.";
    GOING_AWAY = 110, "going_away", "The peer is draining or stopping.";
    RESTARTING = 111, "restarting", "The gateway is changing to a new binary.";
    NAME_IN_USE = 112, "name_in_use", "Another link has this backend name.";
    LINK_LOST = 113, "link_lost", "The link between gateway and backend ended.";
    STALLED = 114, "stalled", "The backend did not read this client's messages in time.";
    BACKEND_ABSENT = 115, "backend_absent", "No backend of that name is linked.";
    TRANSFER_TIMEOUT = 116, "transfer_timeout", "The target did not answer the transfer in time.";
    TRANSFER_IN_PROGRESS = 117, "transfer_in_progress", "An earlier transfer of this route is not decided yet.";
    SESSION_UNKNOWN = 118, "session_unknown", "The session has ended or is on another gateway, or its ticket is out of date.";
    BAD_POSITION = 119, "bad_position", "The session cannot go on from the position that the client gave.";
}

impl Reason {
    /// The reason with this wire code.
    pub const fn from_code(code: u16) -> Self {
        Self(code)
    }

    /// The wire code.
    pub const fn code(self) -> u16 {
        self.0
    }

    /// One of the game's own reasons. `None` unless `number` is below 1,000.
    pub const fn custom(number: u16, retry: bool) -> Option<Self> {
        match (number < 1000, retry) {
            (false, _) => None,
            (true, false) => Some(Self(1000 + number)),
            (true, true) => Some(Self(2000 + number)),
        }
    }

    /// Whether the game defined this reason.
    pub const fn is_custom(self) -> bool {
        matches!(self.0, 1000..=2999)
    }

    /// Whether connecting again, later and with a fresh token, may succeed.
    pub const fn should_retry(self) -> bool {
        matches!(self.0, 100..=199 | 2000..=2999)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name(), self.0)
    }
}

impl fmt::Debug for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

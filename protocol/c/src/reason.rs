//! Reasons as C constants.

use fangate_client::Reason;

/// The reasons that Fangate defines, as the protocol's document explains them. A game's own are
/// 1000 to 1999, or 2000 to 2999 if the client should retry.
#[repr(u16)]
#[allow(dead_code, reason = "it exists for the header")]
pub enum FangateReason {
    Normal = 1,
    ProtocolError = 2,
    UnsupportedVersion = 3,
    UnknownKey = 4,
    HandshakeFailed = 5,
    BadToken = 6,
    FrameTooLarge = 7,
    Kicked = 8,
    Replaced = 9,
    NameNotAllowed = 10,
    TooManyChannels = 11,
    Transferred = 12,
    TransferRefused = 13,
    ConnectionLost = 100,
    BadRecord = 101,
    HandshakeTimeout = 102,
    IdleTimeout = 103,
    TooSlow = 104,
    RateLimited = 105,
    TokenExpired = 106,
    GatewayFull = 107,
    TooManyConnections = 108,
    OutOfMemory = 109,
    GoingAway = 110,
    Restarting = 111,
    NameInUse = 112,
    LinkLost = 113,
    Stalled = 114,
    BackendAbsent = 115,
    TransferTimeout = 116,
    TransferInProgress = 117,
    SessionUnknown = 118,
    BadPosition = 119,
}

/// Whether connecting again, later and with a fresh token, may succeed.
#[unsafe(no_mangle)]
pub extern "C" fn fangate_reason_should_retry(reason: u16) -> bool {
    Reason::from_code(reason).should_retry()
}

#[test]
fn the_header_has_every_reason() {
    for reason in Reason::ALL {
        let line = format!("FANGATE_REASON_{} = {},", reason.name().to_uppercase(), reason.code());
        assert!(include_str!("../include/fangate.h").contains(&line), "the header lacks {line}");
    }
}

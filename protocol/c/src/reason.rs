//! Reasons as C constants, which `protocol/wire/tests/reasons.rs` generates.

use fangate_client::Reason;

/// The reasons that Fangate defines. A game's own are 1000 to 1999, or 2000 to 2999 if the client
/// should retry.
#[repr(u16)]
#[allow(dead_code, reason = "it exists for the header")]
pub enum FangateReason {
    /// The peer chose to leave.
    Normal = 1,
    /// The bytes were not the Fangate protocol.
    ProtocolError = 2,
    /// The gateway does not speak this protocol version.
    UnsupportedVersion = 3,
    /// The gateway does not have the key that the peer used.
    UnknownKey = 4,
    /// The handshake message did not authenticate.
    HandshakeFailed = 5,
    /// The token is malformed, wrongly signed or not meant for this gateway.
    BadToken = 6,
    /// A frame was longer than the limit.
    FrameTooLarge = 7,
    /// A backend or an operator removed the client.
    Kicked = 8,
    /// A newer login of this user, or a takeover of this name, took its place.
    Replaced = 9,
    /// The link key may not use this backend name.
    NameNotAllowed = 10,
    /// A join would have put the client over its channel limit.
    TooManyChannels = 11,
    /// The route moved to another backend.
    Transferred = 12,
    /// The target refused the transfer.
    TransferRefused = 13,
    /// The connection ended without a close frame.
    ConnectionLost = 100,
    /// A record was altered, replayed or reordered.
    BadRecord = 101,
    /// The login was not finished in time.
    HandshakeTimeout = 102,
    /// Nothing arrived in time, not even a heartbeat.
    IdleTimeout = 103,
    /// The peer read too slowly and its backlog filled.
    TooSlow = 104,
    /// The peer sent or connected too often.
    RateLimited = 105,
    /// The token has expired or is not valid yet; fetch a fresh one.
    TokenExpired = 106,
    /// The gateway is at its limit of clients, links or handshakes.
    GatewayFull = 107,
    /// This address is at its limit of connections.
    TooManyConnections = 108,
    /// The gateway's memory budget ran out, and this client held the most.
    OutOfMemory = 109,
    /// The peer is draining or stopping.
    GoingAway = 110,
    /// The gateway is changing to a new binary.
    Restarting = 111,
    /// Another link has this backend name.
    NameInUse = 112,
    /// The link between gateway and backend ended.
    LinkLost = 113,
    /// The backend did not read this client's messages in time.
    Stalled = 114,
    /// No backend of that name is linked.
    BackendAbsent = 115,
    /// The target did not answer the transfer in time.
    TransferTimeout = 116,
    /// An earlier transfer of this route is not decided yet.
    TransferInProgress = 117,
    /// The session has ended or is on another gateway, or its ticket is out of date.
    SessionUnknown = 118,
    /// The session cannot go on from the position that the client gave.
    BadPosition = 119,
}

/// Whether connecting again, later and with a fresh token, may succeed.
#[unsafe(no_mangle)]
pub extern "C" fn fangate_reason_should_retry(reason: u16) -> bool {
    Reason::from_code(reason).should_retry()
}

//! The bits of `capabilities`. `Hello` offers them, and `Welcome` holds those that both ends have.

/// Records change to AES-256-GCM.
pub const AES: u64 = 1;
/// A client's session outlives its connection.
pub const RESUME: u64 = 2;
/// A client's session has a datagram lane beside its connection.
pub const LANE: u64 = 4;
/// A backend is told when a client is away, and when it is back.
pub const AWAY: u64 = 8;
/// A login is never led to this backend because an earlier one was transferred there.
pub const NO_ROUTE_MEMORY: u64 = 16;
/// The lane's datagrams are sealed with AES-256-GCM. It is agreed only with [`AES`] and [`LANE`].
pub const LANE_AES: u64 = 32;
/// A backend's messages may say how long they can wait, and it may send `Hurry`.
pub const WAIT: u64 = 64;
/// A lane's datagram may say that its sender is short of CPU. It is agreed only with [`LANE`].
pub const LANE_BUSY: u64 = 128;
/// A backend may watch the members of named channels.
pub const PRESENCE: u64 = 256;
/// A backend may keep last values in named channels.
pub const LAST_VALUES: u64 = 512;
/// A backend is told when a client falls behind, and may send `Probe`.
pub const LAG: u64 = 1024;

/// The bits that only a backend may have.
pub const FOR_BACKENDS: u64 = AWAY | NO_ROUTE_MEMORY | WAIT | PRESENCE | LAST_VALUES | LAG;

/// With either of these bits a session has [streams](crate::session).
pub const STREAMS: u64 = RESUME | LANE;

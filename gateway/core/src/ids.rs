//! The ids that several nodes use.

/// Names a connection within one node. The node picks it, and may use it again once the connection
/// is closed or released.
pub type ConnectionId = u32;
/// Names a link for the life of the gateway.
pub type LinkId = u32;
/// Names a connection for the life of the gateway.
pub type Serial = u64;

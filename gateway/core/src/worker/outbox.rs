//! Everything between a message for a session and the send that carries it.

pub(super) mod backlog;
pub(super) mod pacer;
pub(super) mod queues;
pub(super) mod store;

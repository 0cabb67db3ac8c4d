//! A reason for a close or a failure, with its details.

use fangate_wire::session::StreamError;
use fangate_wire::{InboundError, Reason};

/// Why a peer is closed or a transfer has failed, with words for its developer.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DetailedReason {
    /// The typed cause.
    pub reason: Reason,
    /// What exactly was wrong. It must hold no secret.
    pub detail: String,
}

impl DetailedReason {
    /// A reason with details.
    pub fn new(reason: Reason, detail: impl Into<String>) -> Self {
        Self { reason, detail: detail.into() }
    }
}

impl From<Reason> for DetailedReason {
    fn from(reason: Reason) -> Self {
        Self::new(reason, "")
    }
}

impl From<InboundError> for DetailedReason {
    fn from(error: InboundError) -> Self {
        Self::new(error.reason(), error.to_string())
    }
}

impl From<fangate_wire::DecodeError> for DetailedReason {
    fn from(error: fangate_wire::DecodeError) -> Self {
        InboundError::from(error).into()
    }
}

impl From<StreamError> for DetailedReason {
    fn from(error: StreamError) -> Self {
        Self::new(Reason::PROTOCOL_ERROR, error.to_string())
    }
}

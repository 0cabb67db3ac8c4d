//! What the lobby hands to a worker or to the hub together with a socket.

use std::net::SocketAddr;
use std::sync::Arc;

use fangate_wire::link::Claim;

use crate::connection::Connection;
use crate::ids::Serial;
use crate::peer::AddressLimit;
use crate::ticket::Ticket;
use crate::{Capabilities, Identity};

/// A client on its way from the lobby to a worker.
#[derive(Debug)]
pub struct ClientAdmission {
    pub(crate) connection: Connection,
    pub(crate) capabilities: Capabilities,
    pub(crate) serial: Serial,
    pub(crate) address: SocketAddr,
    /// The flow-control window that the client's `Hello` grants the gateway, if it has streams.
    pub(crate) window: u32,
    pub(crate) purpose: Purpose,
}

/// Whether a client starts a session or resumes one.
#[derive(Debug)]
pub(crate) enum Purpose {
    LogIn(Identity),
    /// Continue a session from `position` of the gateway's stream.
    Resume {
        ticket: Ticket,
        position: u64,
        address_limit: AddressLimit,
    },
}

/// A backend on its way from the lobby to the hub.
#[derive(Debug)]
pub struct LinkAdmission {
    pub(crate) connection: Connection,
    pub(crate) capabilities: Capabilities,
    pub(crate) request: NameRequest,
}

/// The name that a backend's `Hello` asks for, and on what grounds if another link has it.
#[derive(Debug)]
pub(crate) struct NameRequest {
    pub(crate) name: Arc<str>,
    pub(crate) takeover: bool,
    pub(crate) claim: Option<Claim>,
}

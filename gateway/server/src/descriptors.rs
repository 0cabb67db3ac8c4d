//! How the process's descriptors are shared between clients and everything else.

use fangate_gateway_core::SocketBudget;
use fangate_service::{connections_per_port, descriptor_limit};

use crate::GatewaySettings;

/// The standard streams, signals, Unix listeners, NATS, a file being read, a successor's channel.
const FIXED: usize = 24;
/// A driver, a waker, and the scheduler's statistics.
const PER_THREAD: usize = 3;
/// The gateway's and the lobby's.
const PER_LISTENER: usize = 2;
/// The gateway's, the worker's and its driver's, and perhaps one for AF_XDP.
const PER_LANE_SOCKET: usize = 4;

/// How many descriptors clients may not use, under this limit.
pub(crate) fn reserve(settings: &GatewaySettings, limit: usize) -> usize {
    let threads = settings.worker_count() + 2;
    let listeners =
        settings.listen.len() + settings.websocket_listen.len() + settings.backend_listen.len();
    // Scrapers, `fangate ctl` and refusals each take up to a quarter of this, and links the rest.
    let connections = (limit / 8).clamp(16, 768);
    let lane_sockets =
        if settings.lane { settings.listen.len() * settings.worker_count() } else { 0 };
    FIXED
        + PER_THREAD * threads
        + PER_LISTENER * listeners
        + PER_LANE_SOCKET * lane_sockets
        + connections
}

/// The limit under which `max_clients` clients fit.
pub(crate) fn needed(settings: &GatewaySettings) -> usize {
    settings.max_clients + reserve(settings, usize::MAX).max(1024)
}

/// What this process's limit leaves for clients.
pub(crate) fn socket_budget(settings: &GatewaySettings) -> SocketBudget {
    let limit = descriptor_limit();
    let clients = limit.saturating_sub(reserve(settings, limit)).max(1);
    SocketBudget { clients, refusals: connections_per_port(limit) }
}

/// Logs it if the budget, and not `max_clients`, is what limits the clients.
pub(crate) fn warn_if_short(settings: &GatewaySettings, budget: SocketBudget) {
    if budget.clients < settings.max_clients {
        tracing::warn!(
            "the limit of {} descriptors leaves room for {} clients, and max_clients is {}; \
             further ones get gateway_full. Raise `ulimit -n` or LimitNOFILE= to {}",
            descriptor_limit(),
            budget.clients,
            settings.max_clients,
            needed(settings),
        );
    }
}

//! The limit on descriptors, and how many of them a server sets aside for monitoring and control.

use rustix::process::{Resource, getrlimit};

/// How many descriptors this process may have open.
pub fn descriptor_limit() -> usize {
    let limit = getrlimit(Resource::Nofile).current;
    limit.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX)
}

/// How many connections the metrics port holds under this limit, and the control socket likewise.
pub fn connections_per_port(descriptor_limit: usize) -> usize {
    (descriptor_limit / 32).clamp(4, 128)
}

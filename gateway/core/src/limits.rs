//! The sizes, rates and deadlines that the logic obeys.

use std::num::NonZeroU32;
use std::time::Duration;

use fangate_wire::Terms;
use ipnet::IpNet;

use crate::Capabilities;
use crate::rate::Rate;
use crate::time::millis;

/// How much of a rate may be used at once, so that a connection that hiccups is not closed.
const BURST: Duration = Duration::from_secs(5);

/// How many acknowledgements and probes a client may send each second, however few its messages.
const CONTROL_PER_SECOND: f64 = 2000.0;

/// Each field is the gateway setting of the same name, and is explained there.
#[derive(Debug, Clone)]
#[expect(missing_docs)]
pub struct Limits {
    pub workers: usize,
    pub flush_interval: Duration,
    pub max_flush_interval: Duration,

    pub max_clients: usize,
    pub max_links: usize,
    pub max_handshakes: usize,
    pub max_connections_per_address: usize,
    pub max_connection_rate_per_address: usize,
    pub unlimited_addresses: Vec<IpNet>,
    pub proxy_protocol_from: Vec<IpNet>,
    pub websocket_origins: Vec<String>,
    pub websocket_behind_proxy: bool,
    pub max_message_rate: usize,
    pub max_byte_rate: usize,
    pub max_frame_bytes: usize,
    pub max_link_frame_bytes: usize,
    pub max_channels_per_client: usize,
    pub max_name_bytes: usize,
    pub reattach_rate: usize,

    pub resume_window: Duration,
    pub max_session_age: Duration,
    pub resume_advertise: Option<String>,
    pub websocket_resume_advertise: Option<String>,
    pub lane: bool,
    pub lane_advertise: Option<String>,

    pub client_backlog_bytes: usize,
    pub unacknowledged_bytes: usize,
    pub route_backlog_bytes: usize,
    pub inbox_bytes: usize,
    pub link_window_bytes: usize,
    pub link_backlog_bytes: usize,
    pub memory_budget: usize,

    pub heartbeat_interval: Duration,
    pub handshake_timeout: Duration,
    pub idle_timeout: Duration,
    pub link_timeout: Duration,
    pub stall_timeout: Duration,
    pub transfer_timeout: Duration,
    pub close_timeout: Duration,
    pub route_memory: Duration,
    pub route_fallback: Duration,
    pub route_fallback_in_play: Duration,
    pub drain_timeout: Duration,
    pub retry_delay: Duration,
    /// `None` without NATS.
    pub nats_timeout: Option<Duration>,
    /// Not a setting: how many records one AES key seals. `None` keeps new peers on ChaCha.
    pub aes_records_per_key: Option<NonZeroU32>,
}

impl Limits {
    /// How often deadlines are checked, and so how late one can be.
    pub(crate) fn sweep_period(&self) -> Duration {
        (self.link_heartbeat_interval() / 4)
            .clamp(Duration::from_millis(5), Duration::from_millis(250))
    }

    pub(crate) fn link_heartbeat_interval(&self) -> Duration {
        self.heartbeat_interval.min(self.link_timeout / 4)
    }

    pub(crate) fn client_terms(&self, capabilities: Capabilities) -> Terms {
        terms(capabilities, self.heartbeat_interval, self.idle_timeout, self.max_frame_bytes)
    }

    pub(crate) fn link_terms(&self, capabilities: Capabilities) -> Terms {
        terms(
            capabilities,
            self.link_heartbeat_interval(),
            self.link_timeout,
            self.max_link_frame_bytes,
        )
    }

    pub(crate) fn message_rate(&self) -> Rate {
        Rate::new(self.max_message_rate as f64, BURST)
    }

    /// For acknowledgements, probes and datagrams. A lane may send each message twice.
    pub(crate) fn control_rate(&self) -> Rate {
        Rate::new(CONTROL_PER_SECOND + 2.0 * self.max_message_rate as f64, BURST)
    }

    pub(crate) fn byte_rate(&self) -> Rate {
        Rate::new(self.max_byte_rate as f64, BURST)
    }

    pub(crate) fn connection_rate(&self) -> Rate {
        Rate::new(self.max_connection_rate_per_address as f64, BURST)
    }

    pub(crate) fn worker_reattach_rate(&self) -> Rate {
        Rate::new(self.reattach_rate as f64 / self.workers as f64, Duration::from_millis(100))
    }
}

#[cfg(test)]
impl Limits {
    /// Far from any that a test reaches.
    pub(crate) fn for_tests(workers: usize) -> Self {
        let count = 1000;
        let bytes = 1 << 20;
        let time = Duration::from_secs(60);
        macro_rules! limits {
        ($($value:expr => $($field:ident)*;)*) => { Limits { workers, $($($field: $value,)*)* } };
    }
        limits! {
            None => nats_timeout aes_records_per_key resume_advertise websocket_resume_advertise
                lane_advertise;
            false => lane websocket_behind_proxy;
            Duration::ZERO => flush_interval max_flush_interval resume_window;
            Vec::new() => unlimited_addresses proxy_protocol_from websocket_origins;
            count => max_clients max_links max_handshakes max_connections_per_address
                max_connection_rate_per_address max_message_rate max_channels_per_client
                max_name_bytes reattach_rate;
            bytes => max_byte_rate max_frame_bytes max_link_frame_bytes client_backlog_bytes
                route_backlog_bytes inbox_bytes link_window_bytes link_backlog_bytes memory_budget
                unacknowledged_bytes;
            time => heartbeat_interval handshake_timeout idle_timeout link_timeout stall_timeout
                transfer_timeout close_timeout route_memory route_fallback drain_timeout retry_delay
                max_session_age route_fallback_in_play;
        }
    }
}

fn terms(
    capabilities: Capabilities,
    heartbeat: Duration,
    idle_timeout: Duration,
    max_frame_bytes: usize,
) -> Terms {
    Terms {
        capabilities: capabilities.0,
        heartbeat_ms: millis(heartbeat),
        idle_timeout_ms: millis(idle_timeout),
        max_frame_bytes: max_frame_bytes as u32,
    }
}

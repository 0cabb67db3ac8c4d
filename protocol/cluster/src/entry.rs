//! What a gateway announces.

use std::time::Duration;

use fangate_wire::PublicKey;
use serde::{Deserialize, Serialize};

/// How often a gateway writes its entry.
pub const ANNOUNCE_PERIOD: Duration = Duration::from_secs(1);
/// How long an entry lasts if it is not written again.
pub const ENTRY_LIFE: Duration = Duration::from_secs(5);

/// What one gateway announces about itself. Serde reads and writes the form that NATS stores.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Gateway {
    /// Where backends connect, as `host:port`. It is also the gateway's name in the cluster.
    pub link_address: String,
    /// Where native clients connect, each as `host:port`.
    pub addresses: Vec<String>,
    /// Where browsers connect.
    pub websocket_urls: Vec<String>,
    /// The gateway's public key, which native clients need to connect.
    #[serde(with = "key_text")]
    pub public_key: PublicKey,
    /// Whether the gateway takes new clients.
    pub state: State,
    /// How many clients are logged in.
    pub clients: u64,
    /// How many clients the gateway allows.
    pub max_clients: u64,
    /// The share of the last second that its busiest worker was busy, from 0 to 1.
    pub cpu: f32,
    /// The names of the backends that are linked.
    pub backends: Vec<String>,
    /// The name of the gateway's host.
    pub host: String,
    /// The gateway's process id on that host.
    pub pid: u32,
    /// When the gateway started, in milliseconds since 1970. Any earlier login there has ended. A
    /// live upgrade does not count as a start, though it may shift this time by a millisecond or
    /// so.
    pub started_ms: u64,
    /// The version of Fangate that the gateway runs.
    pub version: String,
}

/// Whether a gateway takes new clients.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum State {
    /// The gateway takes new clients.
    Ready,
    /// The gateway is about to stop.
    Draining,
    /// No backend is linked.
    NoBackends,
    /// The gateway has reached `max_clients`.
    Full,
    /// The gateway has no usable key from an identity provider.
    NoKeys,
    /// A state from a later version.
    #[serde(other)]
    Unknown,
}

impl Gateway {
    /// A ready gateway with every other field empty, for tests and simulations.
    pub fn new(link_address: impl Into<String>, public_key: PublicKey) -> Self {
        Self {
            link_address: link_address.into(),
            addresses: Vec::new(),
            websocket_urls: Vec::new(),
            public_key,
            state: State::Ready,
            clients: 0,
            max_clients: 0,
            cpu: 0.0,
            backends: Vec::new(),
            host: String::new(),
            pid: 0,
            started_ms: 0,
            version: String::new(),
        }
    }

    /// Parses an entry. Returns `None` if it is malformed, is stored under another gateway's key,
    /// or would send backends to a Unix socket.
    pub(crate) fn decode(key: &str, value: &[u8]) -> Option<Self> {
        serde_json::from_slice(value).ok().filter(|Self { link_address, .. }| {
            is_host_and_port(link_address) && crate::escape(link_address) == key
        })
    }
}

/// Whether `text` is a host name or an IP address, then a colon and a port that can be dialled.
pub fn is_host_and_port(text: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    match text.parse::<std::net::SocketAddr>() {
        Ok(address) => address.port() > 0 && !address.ip().is_unspecified(),
        Err(_) => text.split_once(':').is_some_and(|(host, port)| {
            (1..=253).contains(&host.len())
                && host != "unix"
                && host.bytes().all(is_plain)
                && port.parse::<std::num::NonZeroU16>().is_ok()
        }),
    }
}

mod key_text {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    use super::PublicKey;

    pub fn serialize<S: Serializer>(key: &PublicKey, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(key)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(source: D) -> Result<PublicKey, D::Error> {
        String::deserialize(source)?.parse().map_err(D::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Programs in other languages are written from the manual, so its sample must be the format.
    #[test]
    fn the_entry_in_the_manual_is_read_and_written_whole() {
        let page = include_str!("../../../docs/backend/nats.md");
        let (_, section) = page.split_once("# Gateways\n").unwrap();
        let sample = section.split("```json").nth(1).unwrap().split("```").next().unwrap();
        let gateway = Gateway::decode("10=2E0=2E0=2E1=3A7401", sample.as_bytes()).unwrap();
        let written = serde_json::to_string(&gateway).unwrap();
        let as_value = |text| serde_json::from_str::<serde_json::Value>(text).unwrap();
        assert_eq!(as_value(&written), as_value(sample));

        let later = written.replace(r#""ready""#, r#""resting","mood":1"#);
        let later = Gateway::decode("10=2E0=2E0=2E1=3A7401", later.as_bytes()).unwrap();
        assert_eq!(later.state, State::Unknown);
        assert_eq!(Gateway::decode("another", sample.as_bytes()), None);
    }

    #[test]
    fn only_an_address_that_can_be_dialled_over_tcp_is_taken() {
        for good in ["10.0.0.1:7401", "[::1]:7401", "gw-1.example.com:7401"] {
            assert!(is_host_and_port(good), "{good}");
        }
        for bad in ["unix:7401", "unix:/a:1", "0.0.0.0:7401", "[::]:1", "a:0", "a", ":1", "a b:1"] {
            assert!(!is_host_and_port(bad), "{bad}");
        }
    }
}

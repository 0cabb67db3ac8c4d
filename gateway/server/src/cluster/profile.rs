//! What the settings say about the cluster.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use fangate_cluster::internal::is_host_and_port;
use fangate_cluster::{Gateway, Nats};
use fangate_config::read_key;
use fangate_wire::{PublicKey, SecretKey};

use crate::clock::wall_time;
use crate::{GatewaySettings, Ready};

/// The cluster's settings that a reload may change.
#[derive(Debug, Clone)]
pub(crate) struct Profile {
    pub(super) nats: Nats,
    pub(super) public_key: PublicKey,
    /// The number of each bucket's replicas. With `None` it depends on the size of the NATS
    /// cluster.
    pub(super) replicas: Option<usize>,
    pub(super) bucket_bytes: usize,
    pub(super) timeout: Duration,
    pub(super) route_memory: Duration,
    pub(super) backlog_bytes: usize,
    pub(super) max_payload_bytes: usize,
    pub(super) max_clients: usize,
}

impl Profile {
    /// Returns `None` if `nats_url` is not set.
    pub(crate) fn load(settings: &GatewaySettings) -> Result<Option<Self>> {
        let Some(nats) = fangate_service::nats_settings!(settings).load()? else { return Ok(None) };
        check_addresses(settings)?;
        ensure!(
            settings.nats_timeout < settings.handshake_timeout,
            "`nats_timeout` ({:?}) must be below `handshake_timeout` ({:?}), or a slow NATS would fail logins",
            settings.nats_timeout,
            settings.handshake_timeout
        );
        let first_key = settings.secret_keys.first().context("`secret_keys` is not set")?;
        Ok(Some(Self {
            nats,
            public_key: read_key::<SecretKey>(first_key)?.public(),
            replicas: Some(settings.nats_replicas).filter(|&count| count > 0),
            bucket_bytes: settings.nats_bucket_bytes.0,
            timeout: settings.nats_timeout,
            route_memory: settings.route_memory,
            backlog_bytes: settings.nats_backlog_bytes.0,
            max_payload_bytes: settings.max_link_frame_bytes.0,
            max_clients: settings.max_clients,
        }))
    }

    /// Returns the gateway's entry in the directory, with the fields that never change while the
    /// process runs.
    pub(crate) fn identity(
        &self,
        settings: &GatewaySettings,
        ready: &Ready,
        uptime: Duration,
    ) -> Gateway {
        let or_bound = |given: &[String], bound: &[SocketAddr], scheme: &str| match given {
            [] => bound.iter().map(|address| format!("{scheme}{address}")).collect(),
            given => given.to_vec(),
        };
        let links = or_bound(settings.backend_advertise.as_slice(), &ready.backend_listen, "");
        let scheme = if settings.tls_certificate.is_some() { "wss://" } else { "ws://" };
        let mut identity = Gateway::new(&links[0], self.public_key);
        identity.addresses = or_bound(&settings.advertise, &ready.listen, "");
        identity.websocket_urls =
            or_bound(&settings.websocket_advertise, &ready.websocket_listen, scheme);
        identity.host = rustix::system::uname().nodename().to_string_lossy().into();
        identity.pid = ready.pid;
        identity.version = ready.version.clone();
        identity.started_ms = wall_time().saturating_sub(uptime).as_millis() as u64;
        identity
    }
}

fn check_addresses(settings: &GatewaySettings) -> Result<()> {
    let GatewaySettings { advertise, backend_advertise, websocket_advertise, .. } = settings;
    let backend_advertise = backend_advertise.as_slice();
    ensure!(
        !settings.backend_listen.is_empty(),
        "`nats_url` needs `backend_listen`, since backends dial what they find over TCP"
    );
    for (name, given, listener, bound) in [
        ("advertise", &advertise[..], "listen", &settings.listen[..]),
        ("backend_advertise", backend_advertise, "backend_listen", &settings.backend_listen[..1]),
        (
            "websocket_advertise",
            websocket_advertise,
            "websocket_listen",
            &settings.websocket_listen,
        ),
    ] {
        if let ([], Some(any)) = (given, bound.iter().find(|it| it.ip().is_unspecified())) {
            bail!("`{listener}` has {any}, which nobody can dial; with `nats_url`, set `{name}`");
        }
        let (is_good, form): (fn(&str) -> bool, _) = match name {
            "websocket_advertise" => (is_websocket_url, "a URL such as wss://gw1.example.com:7443"),
            _ => (is_host_and_port, "an address to dial, as `host:port`"),
        };
        if let Some(bad) = given.iter().find(|text| !is_good(text)) {
            bail!("`{name}` has {bad:?}; expected {form}");
        }
    }
    Ok(())
}

fn is_websocket_url(text: &str) -> bool {
    matches!(text.split_once("://"), Some(("ws" | "wss", rest)) if !rest.is_empty())
}

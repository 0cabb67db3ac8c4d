//! Every gateway setting, with its help text, its default, its range and what it takes to change it.
//!
//! A setting takes a restart if connected peers were told its value when they came, or, for
//! `workers`, because a handle names its worker by remainder. It takes an upgrade if it shapes
//! sockets, the names that they go by, threads, or the limits that running counts were made under.

use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{bail, ensure};
use fangate_config::{ControlSocket, LogFormat, LogLevel, Size, StateFolder, settings, text_value};
use fangate_gateway_core::{AwsLc, Limits};
use fangate_wire::record::{Cipher, RECORDS_PER_KEY};
use ipnet::IpNet;

use crate::token::{DefaultRoute, JwksSource, RequiredClaims};
use crate::{LinkKeyFile, TokenKeyFile, origins};

/// Every client is sent the advertised addresses.
const MAX_ADDRESS_BYTES: usize = 255;

/// Which driver serves the sockets.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Io {
    /// io_uring where the host allows it, and epoll with a warning elsewhere.
    Auto,
    /// io_uring, or fail.
    Uring,
    /// epoll.
    Epoll,
}

impl std::fmt::Display for Io {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        serde::Serialize::serialize(self, f)
    }
}

impl std::str::FromStr for Io {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        [Self::Auto, Self::Uring, Self::Epoll]
            .into_iter()
            .find(|io| io.to_string() == text)
            .ok_or(())
    }
}

text_value!(Io, "auto|uring|epoll", "auto, uring or epoll");

settings! {
    /// What `fangate gateway` can be told.
    pub struct GatewaySettings {
        ["Listeners"]
        /// Where native clients connect. `[::]:7400` serves IPv6 and IPv4.
        listen: Vec<SocketAddr> = "127.0.0.1:7400", by Upgrade;
        /// Where browsers connect. Without a certificate it is cleartext, which is allowed on loopback.
        websocket_listen: Vec<SocketAddr> = "", by Upgrade;
        /// Where backends connect over TCP.
        backend_listen: Vec<SocketAddr> = "127.0.0.1:7401", by Upgrade;
        /// A Unix socket where backends may connect without a key. Its mode is 0660.
        backend_socket: Option<PathBuf> = "", by Upgrade;
        /// Where `/metrics`, `/healthz` and `/readyz` are served, without authentication. Empty turns it off.
        metrics_listen: Option<SocketAddr> = "127.0.0.1:7402", by Upgrade;
        /// The Unix socket for `fangate ctl`. Its mode is 0600. The default is beside the settings file and named after it. Empty turns it off.
        control_socket: ControlSocket = "FILE.sock", by Upgrade;

        ["Keys and state"]
        /// Files with the gateway's secret keys. Clients may use any of their public keys.
        secret_keys: Vec<PathBuf> = "", by Reload;
        /// Files with the keys that backends use: each a path, or `{ file, backends }` to limit its names.
        link_keys: Vec<LinkKeyFile> = "", by Reload;
        /// The folder in which the gateway keeps bans and fetched keys. It is created when it is needed. Under systemd the default is the unit's state folder.
        state_folder: Option<PathBuf> as StateFolder = "state", by Upgrade;

        ["Keys for tokens"]
        /// Files with the keys that verify tokens: each a path to an HS256 secret, or `{ file, algorithm, kid }` with any rules of its own for claims.
        token_keys: Vec<TokenKeyFile> = "", by Reload;
        /// Identity providers' key sets: each a file or an `https` URL, or a table with `file` or `url` and rules of its own for claims. Each needs an `issuer`.
        token_jwks: Vec<JwksSource> = "", by Reload;
        /// How often the key sets of `token_jwks` are read again. A token with an unknown `kid` makes the gateway read them sooner.
        token_jwks_refresh: Duration = "10m", between "100ms" and "24h", by Reload;
        /// How long a set's keys are trusted while it cannot be read. It counts as at least twice `token_jwks_refresh`.
        token_jwks_max_age: Duration = "24h", between "1s" and "720h", by Reload;
        /// PEM certificates to trust for the URLs of `token_jwks`, in place of the system's.
        token_jwks_ca: Option<PathBuf> = "", by Reload;

        ["Claims in tokens"]
        /// What a token's `iss` must be. Without this setting, `iss` is not checked.
        issuer: Option<String> = "", by Reload;
        /// What a token's `aud` must hold.
        audience: String = "fangate", by Reload;
        /// The claim that holds the audience, for a provider that uses `azp` or `client_id`.
        audience_claim: String = "aud", by Reload;
        /// Further claims that a token must have, such as `{ email_verified = true }`.
        required_claims: RequiredClaims = "", by Reload;
        /// The claim that holds the routes: a name, or a path such as `/app_metadata/routes`. Without it, that is `routes` for `token_keys` and none for `token_jwks`.
        routes_claim: Option<String> = "", by Reload;
        /// The claim that holds a client's first channels, as a name or a path. Without it, that is `channels` for `token_keys` and none for `token_jwks`.
        channels_claim: Option<String> = "", by Reload;
        /// The claim that holds the data for backends, as a name or a path. Without it, that is `data` for `token_keys` and none for `token_jwks`.
        data_claim: Option<String> = "", by Reload;
        /// Routes that every token has unless it names them itself, each as `name=address`.
        default_routes: Vec<DefaultRoute> = "", by Reload;
        /// Named channels that every client starts in.
        default_channels: Vec<String> = "", by Reload;
        /// How far the login service's clock may differ when `exp` and `nbf` are checked.
        token_leeway: Duration = "30s", between "0s" and "1h", by Reload;

        ["Browsers"]
        /// The PEM certificate chain for WebSockets.
        tls_certificate: Option<PathBuf> = "", by Reload;
        /// The PEM private key of `tls_certificate`.
        tls_key: Option<PathBuf> = "", by Reload;
        /// The origins whose pages may connect, such as `https://play.example.com`, or `*`. An empty list allows loopback origins.
        websocket_origins: Vec<String> = "", by Reload;
        /// Allows cleartext WebSockets beyond loopback, for when a proxy in front ends TLS. A proxy on this host must send `X-Forwarded-For`, or its browsers share the limits of one address.
        websocket_behind_proxy: bool = "false", by Reload;

        ["Several gateways"]
        /// Every server of a NATS cluster with JetStream, as `nats://host:port` or `tls://host:port`. With an empty list the gateway runs without NATS.
        nats_url: Vec<String> = "", by Upgrade;
        /// The prefix of every subject and bucket. Give each game that shares a NATS its own.
        nats_cluster: String = "fangate", by Upgrade;
        /// A NATS `.creds` file, or a file with a user's NKey seed, `user:password` or a token.
        nats_credentials: Option<PathBuf> = "", by Reload;
        /// PEM certificates to trust for NATS in place of the system's. It turns TLS on.
        nats_ca: Option<PathBuf> = "", by Reload;
        /// A PEM certificate chain to show NATS. It turns TLS on.
        nats_certificate: Option<PathBuf> = "", by Reload;
        /// The PEM private key of `nats_certificate`.
        nats_key: Option<PathBuf> = "", by Reload;
        /// How many NATS servers hold each bucket that this gateway creates. `0` is three as soon as NATS has that many servers, and otherwise one.
        nats_replicas: usize = "0", between "0" and "5", by Reload;
        /// The size of the bucket of users, if this gateway creates it in a NATS account that requires one.
        nats_bucket_bytes: Size = "64MiB", between "1MiB" and "16GiB", by Reload;
        /// How long a login or a transfer waits for NATS before it goes ahead unrecorded. It must be below `handshake_timeout`.
        nats_timeout: Duration = "1s", between "10ms" and "1m", by Reload;
        /// Commands from subjects that may wait for the workers. More are dropped and counted.
        nats_backlog_bytes: Size = "64MiB", between "1KiB" and "16GiB", by Reload;

        ["Announced addresses"]
        /// The addresses that are announced for native clients to dial, as `host:port`. The default is `listen`, which then may not be `0.0.0.0` or `[::]`.
        advertise: Vec<String> = "", by Upgrade;
        /// The URLs that are announced for browsers. The default is `websocket_listen`, which then may not be `0.0.0.0` or `[::]`.
        websocket_advertise: Vec<String> = "", by Upgrade;
        /// The address that is announced for backends, which is also this gateway's name in the cluster. The default is the first `backend_listen`, which then may not be `0.0.0.0` or `[::]`.
        backend_advertise: Option<String> = "", by Upgrade;

        ["Resume"]
        /// How long a session waits for its client after its connection is lost. 0 ends it with its connection.
        resume_window: Duration = "30s", between "0s" and "1h", by Reload;
        /// How long after its login a session can still be resumed.
        max_session_age: Duration = "24h", between "1s" and "720h", by Reload;
        /// Where native clients resume, as `host:port`, if `listen` is behind a balancer. By default they use the address that they dialled.
        resume_advertise: Option<String> = "", by Reload;
        /// Where browsers resume, as a URL, if `websocket_listen` is behind a balancer. By default they use the URL that they dialled.
        websocket_resume_advertise: Option<String> = "", by Reload;

        ["The UDP lane"]
        /// Offers native clients a datagram lane, by UDP on the addresses and ports of `listen`.
        lane: bool = "true", by Upgrade;
        /// Where clients send datagrams, as `host:port`, if the gateway is behind NAT or a balancer. By default they use the address that they dialled.
        lane_advertise: Option<String> = "", by Reload;
        /// The network interface through which the lane sends by AF_XDP, past the host's firewall. It needs `CAP_NET_RAW`.
        xdp_interface: Option<String> = "", by Upgrade;

        ["Threads and sending"]
        /// The socket driver. `auto` falls back from io_uring to epoll with a warning.
        io: Io = "auto", by Upgrade;
        /// Threads that serve clients. 0 is one for each core that the process may use.
        workers: usize = "0", between "0" and "256", by Restart;
        /// Threads for handshakes and token checks. 0 is one for every two cores.
        login_threads: usize = "0", between "0" and "256", by Upgrade;
        /// Each io_uring worker's 4 KiB receive buffers, rounded up to a power of two.
        receive_buffers: usize = "256", between "1" and "32768", by Upgrade;
        /// The least time between two sends to a busy client. Raise it to send fewer packets.
        flush_interval: Duration = "0s", between "0s" and "1s", by Reload;
        /// How far `flush_interval` stretches while a busy worker shares its core.
        max_flush_interval: Duration = "50ms", between "100us" and "1s", by Reload;

        ["The log"]
        /// `off`, `error`, `warn`, `info` or `debug`.
        log_level: LogLevel = "info", by Reload;
        /// `text`, or `json` for one object a line.
        log_format: LogFormat = "text", by Upgrade;

        ["Limits on peers"]
        /// Clients that may be logged in. Further logins get `gateway_full`.
        max_clients: usize = "100000", between "1" and "10000000", by Reload;
        /// Backends that may be linked. Further ones get `gateway_full`.
        max_links: usize = "1024", between "1" and "65536", by Reload;
        /// Client connections that may be logging in. Further ones get `gateway_full`.
        max_handshakes: usize = "16384", between "1" and "1000000", by Reload;
        /// Connections from one IPv4 address or IPv6 /64. Further ones get `too_many_connections`.
        max_connections_per_address: usize = "1024", between "1" and "10000000", by Reload;
        /// New connections a second from one address, with a burst of five seconds' worth. Further ones get `rate_limited`.
        max_connection_rate_per_address: usize = "200", between "1" and "10000000", by Reload;
        /// Address ranges that are exempt from `max_connections_per_address` and `max_connection_rate_per_address`.
        unlimited_addresses: Vec<IpNet> = "127.0.0.0/8,::1/128", by Upgrade;
        /// Address ranges of load balancers. Their connections must start with a PROXY header, of version 1 or 2.
        proxy_protocol_from: Vec<IpNet> = "", by Reload;
        /// Frames a second from one client, with a burst of five seconds' worth. More closes it as `rate_limited`.
        max_message_rate: usize = "1000", between "1" and "100000000", by Reload;
        /// Bytes a second from one client, with a burst of five seconds' worth. More closes it as `rate_limited`.
        max_byte_rate: Size = "1MiB", between "1KiB" and "16GiB", by Reload;
        /// The longest frame from a client. A longer one closes it as `frame_too_large`.
        max_frame_bytes: Size = "128KiB", between "256" and "15MiB", by Restart;
        /// The longest frame from a backend. A longer one closes its link as `frame_too_large`.
        max_link_frame_bytes: Size = "1MiB", between "64KiB" and "15MiB", by Restart;
        /// Channels that one client may be in. A further join closes it as `too_many_channels`.
        max_channels_per_client: usize = "16384", between "1" and "10000000", by Reload;
        /// The longest channel name or route name. A user's name may be 5 bytes less.
        max_name_bytes: usize = "255", between "16" and "255", by Restart;
        /// Clients a second that are reattached when a backend returns. It decides the pause of a deploy.
        reattach_rate: usize = "10000", between "1" and "10000000", by Reload;

        ["Queues and memory"]
        /// What may wait for one slow client. More sheds droppable messages, then closes it as `too_slow`.
        client_backlog_bytes: Size = "2MiB", between "64KiB" and "1GiB", by Reload;
        /// What is kept for one client that can resume or has a lane, until it acknowledges. More waits in its backlog.
        unacknowledged_bytes: Size = "256KiB", between "4KiB" and "1GiB", by Reload;
        /// What one client may have waiting for one backend. More pauses that client.
        route_backlog_bytes: Size = "64KiB", between "256" and "1GiB", by Reload;
        /// What one worker may hold of one link's commands. More pauses that link.
        inbox_bytes: Size = "8MiB", between "4KiB" and "1GiB", by Reload;
        /// Client messages that one worker may have on their way to one backend. More wait in route backlogs.
        link_window_bytes: Size = "1MiB", between "1KiB" and "1GiB", by Upgrade;
        /// All that may wait for one backend, `Attached` and `Detached` included. More closes its link as `too_slow`.
        link_backlog_bytes: Size = "256MiB", between "64KiB" and "64GiB", by Reload;
        /// All clients' backlogs and buffers together. More closes those that hold most as `out_of_memory`.
        memory_budget: Size = "1GiB", between "1MiB" and "1024GiB", by Reload;

        ["Timeouts"]
        /// How often each end of a quiet connection shows that it is alive.
        heartbeat_interval: Duration = "10s", between "20ms" and "1h", by Restart;
        /// How long a connection has to log in.
        handshake_timeout: Duration = "10s", between "20ms" and "10m", by Reload;
        /// How long a client may be silent.
        idle_timeout: Duration = "30s", between "40ms" and "24h", by Restart;
        /// How long a backend may be silent. Links send heartbeats at least four times in it.
        link_timeout: Duration = "10s", between "80ms" and "1h", by Restart;
        /// How long a client stays paused for one backend before that route goes down as `stalled`.
        stall_timeout: Duration = "5s", between "20ms" and "1h", by Reload;
        /// How long the target of a transfer has to answer.
        transfer_timeout: Duration = "5s", between "20ms" and "10m", by Reload;
        /// How long a closed peer has to read what is left, and its reason.
        close_timeout: Duration = "5s", between "20ms" and "10m", by Reload;

        ["Absent backends"]
        /// How long a login with the same token is led to the backend that its user was last transferred to.
        route_memory: Duration = "2m", between "0s" and "24h", by Reload;
        /// How long a login waits for the backend that `route_memory` names, if that is absent, before the route leads where the token says. With `0s` every route waits for ever, in play too.
        route_fallback: Duration = "10s", between "0s" and "24h", by Reload;
        /// How long a route that was up waits for the absent backend that it was transferred to, before it leads where the token says. Allow for a crash and a restart.
        route_fallback_in_play: Duration = "30s", between "100ms" and "24h", by Reload;

        ["Stopping and upgrading"]
        /// How long clients have to leave when the gateway stops.
        drain_timeout: Duration = "5s", between "0s" and "24h", by Reload;
        /// How long clients are asked to wait before they reconnect when the gateway stops.
        retry_delay: Duration = "1s", between "0s" and "1h", by Reload;
        /// How long a new binary has to get ready in a live upgrade. The old one serves meanwhile.
        upgrade_timeout: Duration = "10s", between "100ms" and "1m", by Reload;
        /// How long a live upgrade may hold traffic up before it is rolled back.
        max_upgrade_pause: Duration = "2s", between "10ms" and "1m", by Reload;
    }
}

pub(crate) fn cores() -> usize {
    // Counted once. A running process can lose or gain cores, and its number of workers cannot change.
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

impl GatewaySettings {
    pub(crate) fn worker_count(&self) -> usize {
        if self.workers == 0 { cores() } else { self.workers }
    }

    /// What the logic needs of the settings. It fails if they contradict each other.
    pub fn limits(&self) -> anyhow::Result<Limits> {
        let workers = self.worker_count();
        self.check(workers)?;
        let nats_timeout = (!self.nats_url.is_empty()).then_some(self.nats_timeout);
        let websocket_origins = origins::spellings(&self.websocket_origins);
        let aes_records_per_key = AwsLc::offers_aes().then_some(RECORDS_PER_KEY);
        macro_rules! limits {
            ($($same:ident)*; $($size:ident)*) => {
                Limits { workers, nats_timeout, aes_records_per_key, websocket_origins, $($same: self.$same.clone(),)* $($size: self.$size.0,)* }
            };
        }
        Ok(limits! {
            flush_interval max_flush_interval max_clients max_links max_handshakes
            max_connections_per_address max_connection_rate_per_address unlimited_addresses
            proxy_protocol_from max_message_rate max_channels_per_client max_name_bytes reattach_rate
            heartbeat_interval handshake_timeout idle_timeout link_timeout stall_timeout
            transfer_timeout close_timeout route_memory route_fallback route_fallback_in_play
            drain_timeout retry_delay
            resume_window max_session_age resume_advertise websocket_resume_advertise lane lane_advertise
            websocket_behind_proxy;
            max_byte_rate max_frame_bytes max_link_frame_bytes client_backlog_bytes
            route_backlog_bytes inbox_bytes link_window_bytes link_backlog_bytes memory_budget
            unacknowledged_bytes
        })
    }

    fn check_sessions(&self) -> anyhow::Result<()> {
        let is_host_and_port = |address: &&String| {
            address.rsplit_once(':').is_some_and(|(host, port)| {
                (1..=MAX_ADDRESS_BYTES).contains(&host.len())
                    && !host.contains(['/', ' '])
                    && port.parse::<NonZeroU16>().is_ok()
            })
        };
        for (name, address) in
            [("resume_advertise", &self.resume_advertise), ("lane_advertise", &self.lane_advertise)]
        {
            if let Some(address) = address.as_ref().filter(|address| !is_host_and_port(address)) {
                bail!("`{name}` is {address:?}; write `host:port`, as in gw1.example.com:7400");
            }
        }
        if let Some(url) = &self.websocket_resume_advertise {
            ensure!(
                (url.starts_with("wss://") || url.starts_with("ws://"))
                    && url.len() <= MAX_ADDRESS_BYTES,
                "`websocket_resume_advertise` is {url:?}; write a URL of up to {MAX_ADDRESS_BYTES} bytes, as in wss://gw1.example.com:7443"
            );
        }
        ensure!(
            self.lane || self.xdp_interface.is_none(),
            "`xdp_interface` is set, but only the lane sends through it; remove `lane = false`"
        );
        Ok(())
    }

    fn check(&self, workers: usize) -> anyhow::Result<()> {
        self.check_sessions()?;
        ensure!(
            !self.listen.is_empty() || !self.websocket_listen.is_empty(),
            "`listen` and `websocket_listen` are both empty, so no client could connect"
        );
        let may_be_cleartext =
            |address: &&SocketAddr| address.ip().is_loopback() || self.websocket_behind_proxy;
        if let (Some(exposed), None) = (
            self.websocket_listen.iter().find(|address| !may_be_cleartext(address)),
            &self.tls_certificate,
        ) {
            bail!(
                "`websocket_listen` has {exposed}, which would be cleartext; set `tls_certificate` and `tls_key`, or `websocket_behind_proxy`"
            );
        }
        if let Some(origin) =
            self.websocket_origins.iter().find(|origin| *origin != "*" && !origin.contains("://"))
        {
            bail!(
                "`websocket_origins` has {origin:?}, which lacks a scheme, as in https://play.example.com"
            );
        }
        ensure!(
            !self.backend_listen.is_empty() || self.backend_socket.is_some(),
            "`backend_listen` and `backend_socket` are both empty, so no backend could connect"
        );
        ensure!(
            self.flush_interval <= self.max_flush_interval,
            "`flush_interval` ({:?}) is above `max_flush_interval` ({:?})",
            self.flush_interval,
            self.max_flush_interval
        );
        ensure!(
            self.heartbeat_interval * 2 <= self.idle_timeout,
            "`idle_timeout` ({:?}) must be at least twice `heartbeat_interval` ({:?})",
            self.idle_timeout,
            self.heartbeat_interval
        );
        ensure!(
            self.max_link_frame_bytes < self.client_backlog_bytes,
            "`client_backlog_bytes` ({}) must be above `max_link_frame_bytes` ({}), or one message could close a client",
            self.client_backlog_bytes.0,
            self.max_link_frame_bytes.0
        );
        ensure!(
            self.link_window_bytes.0 * workers * 2 <= self.link_backlog_bytes.0,
            "`link_backlog_bytes` ({}) must be at least twice `link_window_bytes` ({}) for each of {workers} workers",
            self.link_backlog_bytes.0,
            self.link_window_bytes.0
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use fangate_config::Settings;

    use super::*;

    /// The keys that name a site's own files and addresses.
    const OF_ONE_SITE: [&str; 7] = [
        "listen",
        "control_socket",
        "secret_keys",
        "link_keys",
        "state_folder",
        "token_keys",
        "max_clients",
    ];

    fn keys_that_differ_from_the_defaults(text: &str) -> Vec<&'static str> {
        let read = |text| GatewaySettings::from_toml(text, "gateway.toml".as_ref()).unwrap();
        read(text).differences(&read(""))
    }

    #[test]
    fn init_writes_only_the_sites_keys() {
        let changed = keys_that_differ_from_the_defaults(&crate::starter::config_text(None));
        assert_eq!(changed, ["secret_keys", "link_keys", "token_keys"]);
    }

    #[test]
    fn the_package_writes_only_what_belongs_to_its_host() {
        let text = include_str!("../../../systemd/etc/gateway.toml");
        assert_eq!(keys_that_differ_from_the_defaults(text), OF_ONE_SITE);
    }

    #[test]
    fn the_manual_lists_every_setting() {
        let page = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference/gateway-settings.md");
        fangate_config::assert_documented::<GatewaySettings>(page.as_ref());
    }
}

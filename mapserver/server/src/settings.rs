//! Every map server setting, with its default, its bounds and its help text.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use fangate_backend::cluster::Nats;
use fangate_backend::{Backend, Builder};
use fangate_config::{LogFormat, LogLevel, Options, Size, read_key, read_text, settings};
use fangate_map_store::Access;
use fangate_map_world::{Content, Rules, Settings, World, WorldBuilder};

use crate::values::{
    BroadcastMode, ContentFile, CullingMode, GatewayAddress, StoreLocation, WorkAheadMode,
};

settings! {
    /// What `fangate map` can be told.
    pub(crate) struct MapSettings {
        /// Every gateway's backend listener, as `host:port` or `unix:PATH`. None is `127.0.0.1:7401`, unless `nats_url` is set.
        gateways: Vec<GatewayAddress> = "";
        /// The file with the key that the gateways share with backends. Only Unix sockets do without.
        link_key: Option<PathBuf> = "";
        /// The name that tokens and portals route to. Without it, the map's name in the content.
        name: Option<String> = "";
        /// Whether to replace a backend that is linked under this name, or wait for it to go.
        takeover: bool = "false";
        /// The content files. `builtin:bestiary`, `builtin:oman` and `builtin:basra` are in the binary.
        content: Vec<ContentFile> = "builtin:bestiary,builtin:oman";
        /// One file for each further map of this process. It is read with those of `content` that come before the first map's.
        further_maps: Vec<ContentFile> = "";
        /// Threads that run the world. 0 is one for each core that the process may use.
        workers: usize = "0", between "0" and "256";
        /// Whether to try io_uring for the links. Where the host refuses it, they use epoll.
        io_uring: bool = "true";
        /// Commands that may wait for one gateway. Beyond it that link is dropped and dialled again.
        max_command_bytes: Size = "16MiB", between "64KiB" and "4GiB";
        /// `off`, `error`, `warn`, `info` or `debug`.
        log_level: LogLevel = "info";
        /// `text`, or `json` for one object a line.
        log_format: LogFormat = "text";
        /// Where `/metrics`, `/healthz` and `/readyz` are served, without authentication. Empty turns it off.
        metrics_listen: Option<SocketAddr> = "127.0.0.1:7403";
        /// The Unix socket for `fangate ctl`. Its mode is 0600.
        control_socket: Option<PathBuf> = "";
        /// How often the population, the slowest tick and the counters are logged.
        status_interval: Duration = "1m", between "100ms" and "24h";

        /// Every server of a NATS cluster, as `nats://host:port` or `tls://host:port`. The map dials each gateway announced there.
        nats_url: Vec<String> = "";
        /// The gateways' `nats_cluster`.
        nats_cluster: String = "fangate";
        /// A NATS `.creds` file, or a file with a user's NKey seed, `user:password` or a token.
        nats_credentials: Option<PathBuf> = "";
        /// PEM certificates to trust for NATS in place of the system's. It turns TLS on.
        nats_ca: Option<PathBuf> = "";
        /// A PEM certificate chain to show NATS. It turns TLS on.
        nats_certificate: Option<PathBuf> = "";
        /// Its PEM private key.
        nats_key: Option<PathBuf> = "";

        /// Where characters are kept: the path of a SQLite file, or `postgres://USER@HOST/DATABASE`. Without it nothing is stored.
        store: Option<StoreLocation> = "";
        /// A file with the password for PostgreSQL.
        store_password: Option<PathBuf> = "";
        /// PEM certificates to trust for PostgreSQL in place of the system's.
        store_ca: Option<PathBuf> = "";
        /// Maps share characters if they have the same store and realm.
        realm: String = "default";
        /// The time between two writes of a character, which is what a crash can cost.
        save_interval: Duration = "10s", between "100ms" and "1h";
        /// How long a login waits for another process to let its character go, before it takes it.
        claim_timeout: Duration = "3s", between "100ms" and "1m";
        /// How long a login waits for the map on which its character is stored, before it is admitted here.
        absent_map_wait: Duration = "5s", between "0s" and "1h";

        /// The most instances of one map. Clients who would open another are turned away.
        max_instances: usize = "10000", between "1" and "1000000";
        /// How long an instance stays after its last character has left.
        instance_linger: Duration = "30s", between "0s" and "24h";
        /// Characters, lingering ones included. Further logins are kicked and transfers refused.
        max_players: usize = "20000", between "1" and "500000";
        /// Creatures that are not players. Further ones are not made, and spawners try again later.
        max_creatures: usize = "500000", between "0" and "1500000";
        /// How long a character stays after its client has gone. A new login takes it over.
        linger: Duration = "10s", between "0s" and "1h";
        /// How much unused movement a player can save up, which is how late its moves may come.
        move_burst: Duration = "3s", between "200ms" and "1m";
        /// How much faster than its limit a player may seem, as a fraction.
        speed_tolerance: f32 = "0.05", between "0" and "10";

        /// A creature comes into view within this many metres.
        view_range: f32 = "80", between "1" and "5000";
        /// It stays in view for this many metres more.
        view_hysteresis: f32 = "8", between "0" and "1000";
        /// The time between scoping passes for one player.
        scope_interval: Duration = "500ms", between "16ms" and "10s";
        /// Payload bytes of spawns and refreshes for one player in a second.
        scope_budget: Size = "32KiB", between "1" and "64MiB";
        /// Bytes a second for one client. Beyond it far ghosts get fewer moves, and then are dropped. 0 is no budget; any other is at least 1KiB.
        client_budget: Size = "0", between "0" and "64MiB";
        /// The most ghosts of one client, besides its own. 0 is no limit.
        max_ghosts: usize = "0", between "0" and "100000";
        /// How many of a player's nearest ghosts keep the full rate, whatever the budget.
        near_ghosts: usize = "48", between "0" and "1000";
        /// The time between refreshes of a ghost of the highest priority. `0s` is every ghost in every pass.
        refresh_interval: Duration = "1m", between "0s" and "1h";
        /// How a creature's messages reach its observers: `unicast`, `list`, `eager` or `lazy`.
        broadcast: BroadcastMode = "lazy";
        /// What is left out for idle objects: `off`, `backface`, `throttle` or `zones`.
        culling: CullingMode = "throttle";
        /// `zones` culls nothing within this many metres.
        near_range: f32 = "50", between "0" and "5000";
        /// Degrees from the facing, to either side, that `backface` and `zones` count as in front.
        front_angle: f32 = "90", between "0" and "180";
        /// Degrees from the facing beyond which `zones` culls. It may not be below `front_angle`.
        behind_angle: f32 = "165", between "0" and "180";
        /// How long `zones` keeps an object after it falls behind that.
        cull_linger: Duration = "1s", between "0s" and "1m";
        /// When poses are computed: `off` (when needed), `ahead` or `parallel_loop`.
        work_ahead: WorkAheadMode = "off";
    }
}

impl MapSettings {
    pub fn load(options: &Options<Self>) -> Result<Self> {
        let mut settings = options.load()?;
        if settings.gateways.is_empty() && settings.nats_url.is_empty() {
            settings.gateways.push(GatewayAddress::default());
        }
        Ok(settings)
    }

    /// The first map's, and that of each further one.
    pub fn read_content(&self, rules: &impl Rules) -> Result<(Content, Vec<Content>)> {
        ensure!(!self.content.is_empty(), "`content` is empty; name at least one file");
        let sources: Vec<_> = self.content.iter().map(ContentFile::load).collect::<Result<_>>()?;
        let first = Content::parse_for(rules, &sources)?;
        let mut further = Vec::new();
        for file in &self.further_maps {
            let common = sources.iter().take_while(|source| !source.has_map()).cloned();
            let sources: Vec<_> = common.chain([file.load()?]).collect();
            further.push(Content::parse_for(rules, &sources)?);
        }
        Ok((first, further))
    }

    pub fn store_access(&self) -> Result<Option<Access>> {
        let Some(StoreLocation(location)) = self.store.clone() else { return Ok(None) };
        let password = self.store_password.as_deref().map(read_text).transpose()?;
        Ok(Some(Access {
            location,
            realm: self.realm.clone(),
            password: password.map(|text| text.trim_end_matches(['\r', '\n']).to_owned()),
            authorities: self.store_ca.as_deref().map(read_text).transpose()?,
        }))
    }

    pub fn links(&self, name: &str) -> Result<Builder> {
        let plain = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
        ensure!(
            name.len() <= 64 && name.chars().all(plain),
            "`name` is {name:?}; use 1 to 64 ASCII letters, digits, `-`, `_` or `.`"
        );
        ensure!(
            self.link_key.is_some() || self.nats_url.is_empty(),
            "`nats_url` needs `link_key`; `fangate init` writes one"
        );
        let links = Backend::builder(name).gateways(&self.gateways);
        let links = links.io_uring(self.io_uring).away_events(true);
        let links = links.max_command_bytes(self.max_command_bytes.0).drop_slow_links(true);
        match (&self.link_key, self.gateways.iter().find(|gateway| !gateway.is_local())) {
            (Some(path), _) => Ok(links.key(read_key(path)?)),
            (None, None) => Ok(links),
            (None, Some(remote)) => {
                bail!(
                    "the gateway {remote} is on TCP, which needs `link_key`; `fangate init` writes one"
                )
            }
        }
    }

    pub fn nats(&self) -> Result<Option<Nats>> {
        fangate_service::nats_settings!(self).load()
    }

    pub fn worker_count(&self) -> usize {
        let cores = std::thread::available_parallelism().map_or(1, usize::from).min(256);
        if self.workers == 0 { cores } else { self.workers }
    }

    pub fn world(&self, content: Content) -> WorldBuilder {
        let seed = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ());
        let world = World::builder(content).settings(self.world_settings()).seed(seed);
        world.workers(self.worker_count()).stopwatch(crate::stopwatch)
    }

    fn world_settings(&self) -> Settings {
        let mut world = Settings::default();
        world.max_players = self.max_players as u32;
        world.max_creatures = self.max_creatures as u32;
        world.linger = self.linger;
        world.max_instances = self.max_instances as u32;
        world.instance_linger = self.instance_linger;
        world.save_interval = self.save_interval;
        world.claim_timeout = self.claim_timeout;
        world.absent_map_wait = self.absent_map_wait;
        world.move_burst = self.move_burst;
        world.speed_tolerance = self.speed_tolerance;
        world.view_range = self.view_range;
        world.view_hysteresis = self.view_hysteresis;
        world.scope_interval = self.scope_interval;
        world.refresh_interval = self.refresh_interval;
        world.scope_budget = self.scope_budget.0 as u32;
        world.client_budget = Some(self.client_budget.0 as u32).filter(|bytes| *bytes > 0);
        world.max_ghosts = Some(self.max_ghosts as u32).filter(|ghosts| *ghosts > 0);
        world.near_ghosts = self.near_ghosts as u32;
        world.broadcast = self.broadcast.0;
        world.culling = self.culling.0;
        world.front_angle = self.front_angle;
        world.behind_angle = self.behind_angle;
        world.near_range = self.near_range;
        world.cull_linger = self.cull_linger;
        world.work_ahead = self.work_ahead.0;
        world
    }
}

#[cfg(test)]
mod tests {
    use fangate_config::Settings as _;

    use super::*;

    #[test]
    fn the_defaults_are_those_of_the_world_and_the_starter_file_adds_a_budget() {
        let read = |text| MapSettings::from_toml(text, "map.toml".as_ref()).unwrap();
        let mut expected = Settings::default();
        assert_eq!(read("").world_settings(), expected);
        expected.client_budget = Some(64 << 10);
        expected.max_ghosts = Some(512);
        assert_eq!(read(crate::STARTER_CONFIG).world_settings(), expected);
    }

    #[test]
    fn the_manual_lists_every_setting() {
        let table = MapSettings::to_markdown();
        assert!(include_str!("../../../docs/map-server.md").contains(&table), "it needs:\n{table}");
    }
}

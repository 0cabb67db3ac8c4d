//! The map server's settings, each with its help text, its default, its range and what it takes to
//! change it. The world declares its own in the same way.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use fangate_backend::{Backend, Builder};
use fangate_config::{
    ControlSocket, LogFormat, LogLevel, Options, Size, read_key, read_text, settings,
};
use fangate_map_store::Access;
use fangate_map_world::{Content, Rules, Settings, Source, World, WorldBuilder};

use crate::discovery::{self, Nats};
use crate::values::{ContentFile, GatewayAddress, StoreLocation, StoreNotation};

settings! {
    /// What `fangate map` can be told.
    pub(crate) struct MapSettings {
        ["The map and its links"]
        /// Every gateway's backend listener, as `host:port` or `unix:PATH`. With an empty list the map dials `127.0.0.1:7401`, unless `nats_url` is set.
        gateways: Vec<GatewayAddress> = "", by Reload;
        /// The file with the key that the gateways share with backends. Only links over Unix sockets need no key.
        link_key: Option<PathBuf> = "", by Reload;
        /// The name that tokens and portals route to. Without it, the map's name in the content.
        name: Option<String> = "", by Restart;
        /// Whether to have the process that runs this map hand it over, or to wait for that process to go.
        takeover: bool = "false", by Upgrade;
        /// The content files. `builtin:bestiary`, `builtin:oman` and `builtin:basra` are in the binary.
        content: Vec<ContentFile> = "builtin:bestiary,builtin:oman", by Upgrade;
        /// One file for each further map of this process. It is read with those of `content` that come before the first map's.
        further_maps: Vec<ContentFile> = "", by Upgrade;
        /// Threads that run the world. 0 is one for each core that the process may use.
        workers: usize = "0", between "0" and "256", by Upgrade;
        /// Whether to try io_uring for the links. Where the host refuses it, they use epoll.
        io_uring: bool = "true", by Upgrade;
        /// The bytes of commands that may wait for one gateway. A link that falls further behind is dropped and dialled again.
        max_command_bytes: Size = "16MiB", between "64KiB" and "4GiB", by Upgrade;

        ["Monitoring and control"]
        /// `off`, `error`, `warn`, `info` or `debug`.
        log_level: LogLevel = "info", by Reload;
        /// `text`, or `json` for one object a line.
        log_format: LogFormat = "text", by Upgrade;
        /// Where `/metrics`, `/healthz` and `/readyz` are served, without authentication. Empty turns it off.
        metrics_listen: Option<SocketAddr> = "127.0.0.1:7403", by Upgrade;
        /// The Unix socket for `fangate ctl`. Its mode is 0600. The default is beside the settings file and named after it. Empty turns it off.
        control_socket: ControlSocket = "FILE.sock", by Upgrade;
        /// How often the population, the slowest tick and the counters are logged.
        status_interval: Duration = "1m", between "100ms" and "24h", by Reload;

        ["Finding gateways through NATS"]
        /// Every server of a NATS cluster, as `nats://host:port` or `tls://host:port`. The map dials each gateway announced there. Turning NATS on or off takes an upgrade.
        nats_url: Vec<String> = "", by Reload;
        /// The gateways' `nats_cluster`.
        nats_cluster: String = "fangate", by Upgrade;
        /// A NATS `.creds` file, or a file with a user's NKey seed, `user:password` or a token.
        nats_credentials: Option<PathBuf> = "", by Reload;
        /// PEM certificates to trust for NATS in place of the system's. It turns TLS on.
        nats_ca: Option<PathBuf> = "", by Reload;
        /// A PEM certificate chain to show NATS. It turns TLS on.
        nats_certificate: Option<PathBuf> = "", by Reload;
        /// The PEM private key of `nats_certificate`.
        nats_key: Option<PathBuf> = "", by Reload;

        ["The store"]
        /// Where characters are kept: the path of a SQLite file, or `postgres://USER@HOST/DATABASE`. Under systemd the default is `characters.db` in the unit's state folder.
        store: StoreLocation as StoreNotation = "store.db", by Restart;
        /// A file with the password for PostgreSQL.
        store_password: Option<PathBuf> = "", by Reload;
        /// PEM certificates to trust for PostgreSQL in place of the system's.
        store_ca: Option<PathBuf> = "", by Reload;
        /// Maps share characters if they have the same store and realm.
        realm: String = "default", by Restart;
    }
    includes {
        /// Those of the world, which declares them itself.
        world_settings: Settings;
    }
    tables {
        game;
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

    /// Reads the first map's content, and that of each further map.
    pub fn read_content(&self, rules: &(impl Rules + ?Sized)) -> Result<(Content, Vec<Content>)> {
        self.read_content_by(rules, ContentFile::load)
    }

    /// Like [`Self::read_content`], with `load` to read each file.
    pub fn read_content_by(
        &self,
        rules: &(impl Rules + ?Sized),
        load: impl Fn(&ContentFile) -> Result<Source>,
    ) -> Result<(Content, Vec<Content>)> {
        ensure!(!self.content.is_empty(), "`content` is empty; name at least one file");
        let sources: Vec<_> = self.content.iter().map(&load).collect::<Result<_>>()?;
        let first = Content::parse_for(rules, &sources)?;
        let mut further = Vec::new();
        for file in &self.further_maps {
            let common = sources.iter().take_while(|source| !source.has_map()).cloned();
            let sources: Vec<_> = common.chain([load(file)?]).collect();
            further.push(Content::parse_for(rules, &sources)?);
        }
        Ok((first, further))
    }

    pub fn store_access(&self) -> Result<Access> {
        let StoreLocation(location) = self.store.clone();
        let password = self.store_password.as_deref().map(read_text).transpose()?;
        let access = Access {
            location,
            realm: self.realm.clone(),
            password: password.map(|text| text.trim_end_matches(['\r', '\n']).to_owned()),
            authorities: self.store_ca.as_deref().map(read_text).transpose()?,
        };
        access.check()?;
        Ok(access)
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
        let links =
            links.io_uring(self.io_uring).away_events(true).lag_events(true).remember_routes(false);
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
        discovery::load(self)
    }

    pub fn worker_count(&self) -> usize {
        let cores = std::thread::available_parallelism().map_or(1, usize::from).min(256);
        if self.workers == 0 { cores } else { self.workers }
    }

    pub fn world(&self, content: Content) -> WorldBuilder {
        let seed = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ());
        let world = World::builder(content).settings(self.world_settings.clone()).seed(seed);
        world.workers(self.worker_count()).stopwatch(crate::stopwatch)
    }
}

#[cfg(test)]
mod tests {
    use fangate_config::Settings as _;

    use super::*;

    fn keys_that_differ_from_the_defaults(text: &str) -> Vec<&'static str> {
        let read = |text| MapSettings::from_toml(text, "map.toml".as_ref()).unwrap();
        read(text).differences(&read(""))
    }

    #[test]
    fn init_writes_only_the_sites_key() {
        assert_eq!(keys_that_differ_from_the_defaults(crate::STARTER_CONFIG), ["link_key"]);
    }

    #[test]
    fn the_package_writes_only_what_belongs_to_its_host() {
        let text = include_str!("../../../systemd/etc/maps/basra.toml");
        let changed = keys_that_differ_from_the_defaults(text);
        assert_eq!(changed, ["link_key", "content", "metrics_listen", "store"]);
    }

    #[test]
    fn the_manual_lists_every_setting() {
        let page = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference/map-settings.md");
        fangate_config::assert_documented::<MapSettings>(page.as_ref());
    }
}

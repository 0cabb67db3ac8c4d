//! A gateway and map servers on loopback, with throw-away keys.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use fangate_gateway::{Claims, Ready, Starter};
use tempfile::TempDir;

use crate::pool::Bot;
use crate::process::Process;

/// The route on which game messages travel.
pub(super) const ROUTE: &str = "world";
const ANY_PORT: &str = "127.0.0.1:0";
const TOKEN_LIFETIME: Duration = Duration::from_secs(3600);

/// Servers that stop, and keys that are deleted, when this is dropped.
pub struct Site {
    /// The map servers, in the order in which they were started.
    pub maps: Vec<Process>,
    /// The gateway.
    pub gateway: Process,
    /// What the gateway runs on and where it listens.
    pub ready: Ready,
    /// The gateway's keys.
    pub keys: Starter,
    folder: TempDir,
}

impl Site {
    /// Starts a gateway on free ports, with these further flags.
    pub fn start(flags: &[&str]) -> Result<Self> {
        let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
        let keys = Starter::write(folder.path(), None)?;
        let ports = ["--listen", ANY_PORT, "--backend-listen", ANY_PORT, "--metrics-listen", ""];
        let arguments = command("gateway", &keys.config, ports.iter().chain(flags));
        let mut gateway = Process::start_fangate("the gateway", arguments, &[])?;
        let ready = serde_json::from_value(gateway.wait_until_ready()?)?;
        Ok(Self { maps: Vec::new(), gateway, ready, keys, folder })
    }

    /// Where further files may go.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Starts a map server with the built-in bestiary and `map`, and waits until it is linked.
    pub fn add_map(&mut self, map: &str, flags: &[&str]) -> Result<()> {
        let config = self.folder().join(format!("map-{}.toml", self.maps.len()));
        let gateway = self.ready.backend_listen[0];
        let text = format!(
            "gateways = [\"{gateway}\"]\nlink_key = \"link.key\"\ncontent = [\"builtin:bestiary\", {map:?}]\n"
        );
        std::fs::write(&config, text)
            .with_context(|| format!("cannot write {}", config.display()))?;
        let mut process =
            Process::start_fangate("the map server", command("map", &config, flags), &[])?;
        process.wait_until_ready()?;
        self.maps.push(process);
        Ok(())
    }

    /// A token that leads `user` to the map of this name.
    pub fn token(&self, user: &str, map: &str) -> Result<String> {
        self.keys.minter.mint(&Claims::new(user, [(ROUTE, map)]), TOKEN_LIFETIME)
    }

    pub(super) fn bot(&self, user: &str, map: &str) -> Result<(SocketAddr, Bot)> {
        let bot = Bot::new(&self.keys.public_key, &self.token(user, map)?, Instant::now());
        Ok((self.ready.listen[0], bot.map_err(|closed| anyhow!("{user} cannot log in: {closed}"))?))
    }

    /// Fails if a server has exited.
    pub fn check_alive(&mut self) -> Result<()> {
        self.maps.iter_mut().chain([&mut self.gateway]).try_for_each(Process::check_alive)
    }
}

fn command<'a>(
    name: &str,
    config: &Path,
    flags: impl IntoIterator<Item = &'a &'a str>,
) -> Vec<OsString> {
    let start = [name.into(), "--config".into(), config.into()];
    start.into_iter().chain(flags.into_iter().map(OsString::from)).collect()
}

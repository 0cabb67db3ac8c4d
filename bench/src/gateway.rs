//! The gateway that a scenario loads: one that it starts, or the operator's.

use std::io::Write;
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fangate_client::Features;
use fangate_config::read_key;
use fangate_gateway::{Claims, GatewaySettings, Io, Minter, Ready, Settings, Starter};
use fangate_service::control::{self, Request};
use fangate_wire::{LinkKey, PublicKey, SecretKey};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use tempfile::TempDir;

use crate::pool::Bot;
use crate::process::Process;

const TOKEN_LIFETIME: Duration = Duration::from_secs(3600);

/// What bots and backends need to get into a gateway.
#[derive(Clone)]
pub struct Access {
    /// Where clients connect.
    pub address: SocketAddr,
    /// Where backends connect, as the backend SDK writes it.
    pub link_address: String,
    /// What clients connect with.
    pub public_key: PublicKey,
    /// What backends connect with.
    pub link_key: LinkKey,
    /// What the user names of a swarm's bots start with.
    pub(crate) bot_prefix: String,
    minter: Minter,
}

impl Access {
    /// A token for `claims`, good for an hour.
    pub fn token(&self, claims: &Claims) -> Result<String> {
        self.minter.mint(claims, TOKEN_LIFETIME)
    }

    /// A client that is about to log in with `claims`.
    pub fn bot(&self, claims: &Claims) -> Result<Bot> {
        self.bot_with_token(&self.token(claims)?)
    }

    /// Creates a bot that offers a resume and a lane, as a real client does.
    pub(crate) fn bot_with_token(&self, token: &str) -> Result<Bot> {
        let features = Features::default().resume(true).lane(true);
        Ok(Bot::with_features(&self.public_key, token, features, Instant::now())?)
    }
}

/// A gateway process on loopback, with throw-away keys and default settings.
pub struct Gateway {
    /// The gateway's process.
    pub process: Process,
    /// The addresses and keys that clients and backends need.
    pub access: Access,
    /// Where browsers connect, if a flag asked for that.
    pub websocket_address: Option<SocketAddr>,
    /// The socket driver that the gateway runs on.
    pub io: Io,
    metrics_address: Option<SocketAddr>,
    keys: Starter,
    folder: Arc<TempDir>,
}

/// A process that took over. It is not a child of this one, so it is ended through a pidfd.
pub(crate) struct Successor(OwnedFd);

impl Drop for Successor {
    fn drop(&mut self) {
        let _ = pidfd_send_signal(&self.0, Signal::KILL);
    }
}

impl Gateway {
    /// Starts a gateway with these further `flags`, on `cores` or, if that is empty, on this
    /// thread's.
    pub fn start(flags: &[&str], cores: &[usize]) -> Result<Self> {
        Self::start_in(Self::new_folder()?, flags, cores)
    }

    pub(crate) fn new_folder() -> Result<TempDir> {
        TempDir::with_prefix("fangate-").context("cannot make a temporary folder")
    }

    /// Starts a gateway in a folder that may have further files for it.
    pub(crate) fn start_in(folder: TempDir, flags: &[&str], cores: &[usize]) -> Result<Self> {
        Self::launch(Starter::write(folder.path(), None)?, folder.into(), flags, cores)
    }

    /// Starts another gateway with the same keys, and no control socket.
    pub fn sibling(&self, flags: &[&str]) -> Result<Self> {
        let flags = [flags, &["--control-socket="]].concat();
        Self::launch(self.keys.clone(), self.folder.clone(), &flags, &[])
    }

    fn launch(
        keys: Starter,
        folder: Arc<TempDir>,
        flags: &[&str],
        cores: &[usize],
    ) -> Result<Self> {
        let Starter { config, public_key, link_key, minter } = keys.clone();
        let config = format!("--config={}", config.display());
        let mut ports = vec!["--backend-listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0"];
        if !flags.iter().any(|flag| flag.starts_with("--listen=")) {
            ports.push("--listen=127.0.0.1:0");
        }
        let arguments = [&["gateway", &config], &ports[..], flags].concat();
        let mut process = Process::start_fangate("the gateway", arguments, cores)?;
        let ready: Ready = serde_json::from_value(process.wait_until_ready()?)?;
        let address = ready.listen[0];
        let link_address = ready.backend_listen[0].to_string();
        let bot_prefix = "bot".to_owned();
        let access = Access { address, link_address, public_key, link_key, bot_prefix, minter };
        Ok(Self {
            process,
            access,
            websocket_address: ready.websocket_listen.first().copied(),
            io: ready.io,
            metrics_address: ready.metrics_listen,
            keys,
            folder,
        })
    }

    /// Upgrades the gateway to a new process. Returns the pause in milliseconds, and that process.
    pub(crate) fn upgrade(&self) -> Result<(u64, Successor)> {
        let request = Request::Upgrade { keys: None, binary: None };
        let outcome = control::call(&self.folder().join("gateway.sock"), &request)?;
        let pid = outcome["pid"].as_i64().and_then(|pid| Pid::from_raw(pid as i32));
        let successor =
            pidfd_open(pid.context("the gateway named no successor")?, PidfdFlags::empty())?;
        Ok((outcome["pause_ms"].as_u64().unwrap_or(0), Successor(successor)))
    }

    /// Reads the counter or gauge of this name from the gateway's `/metrics`.
    pub(crate) fn metric(&self, name: &str) -> Result<u64> {
        let mut stream = TcpStream::connect(self.metrics_address.context("it has no metrics")?)?;
        stream.write_all(b"GET /metrics HTTP/1.1\r\n\r\n")?;
        let page = std::io::read_to_string(stream)?;
        let value = page.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        Ok(value.with_context(|| format!("the gateway has no metric {name}"))?.parse()?)
    }

    /// The folder with the gateway's keys, named as `fangate init` names them.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }
}

/// The flags that aim a scenario at a gateway that is already running.
#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "A gateway that is already running")]
pub struct Target {
    /// Load the gateway whose clients connect here, and start none
    #[arg(long, value_name = "HOST:PORT", requires = "config")]
    target: Option<String>,
    /// That gateway's settings file, or a copy, for its keys. Use test keys
    #[arg(long, value_name = "FILE", requires = "target")]
    config: Option<PathBuf>,
    /// Where its backends connect [default: the target's host, at the port in the file]
    #[arg(long, value_name = "HOST:PORT", requires = "target")]
    target_link: Option<String>,
}

impl Target {
    /// Returns the target's addresses and keys, if one was given.
    pub fn access(&self) -> Result<Option<Access>> {
        let Some((target, config)) = self.target.as_ref().zip(self.config.as_ref()) else {
            return Ok(None);
        };
        let address = target.to_socket_addrs().map(|mut addresses| addresses.next());
        let unknown = || format!("--target {target:?} is no HOST:PORT that can be found");
        let address = address.with_context(unknown)?.with_context(unknown)?;
        let settings = GatewaySettings::from_file(config)?;
        let missing = |setting| format!("{} has no `{setting}`", config.display());
        let link_address = match &self.target_link {
            Some(link_address) => link_address.clone(),
            None => {
                let listener =
                    settings.backend_listen.first().with_context(|| missing("backend_listen"))?;
                SocketAddr::new(address.ip(), listener.port()).to_string()
            }
        };
        let secret_key = settings.secret_keys.first().with_context(|| missing("secret_keys"))?;
        let link_key = settings.link_keys.first().with_context(|| missing("link_keys"))?;
        Ok(Some(Access {
            address,
            link_address,
            public_key: read_key::<SecretKey>(secret_key)?.public(),
            link_key: read_key(&link_key.file)?,
            // A fixed name would log out a real user, or the bot of another load generator.
            bot_prefix: format!("bot-{:08x}-", fastrand::u32(..)),
            minter: Minter::new(&settings)?,
        }))
    }
}

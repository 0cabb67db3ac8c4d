//! `fangate ctl`.

mod call;
mod package;
mod show;

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use fangate_config::{control_socket_in, credentials};
use fangate_map::world::printable;
use fangate_service::control::{self, Keys, NoAnswer, Request};
use fangate_service::socket_owner;

#[derive(clap::Args)]
pub struct Ctl {
    /// The server's control socket [default: that in --config, or /run/fangate/gateway.sock]
    #[arg(long, global = true, value_name = "PATH", env = "FANGATE_CONTROL_SOCKET")]
    socket: Option<PathBuf>,
    /// The server's TOML file, which names its control socket
    #[arg(long, global = true, value_name = "FILE", env = "FANGATE_CONFIG")]
    config: Option<PathBuf>,
    /// Which map, where several were started with the same control socket [default: the first]
    #[arg(long, global = true, value_name = "NAME", value_parser = map_name)]
    map: Option<String>,
    /// Print JSON in place of a table
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    subcommand: Subcommand,
}

#[derive(clap::Subcommand)]
enum Subcommand {
    /// Show the state of a gateway or a map server
    Status,
    /// List the gateways that are announced in NATS
    Cluster,
    /// List clients, the slowest first
    Clients {
        /// Only this user
        user: Option<String>,
        #[command(flatten)]
        rows: Rows,
    },
    /// Watch the channels for a second and list them, the busiest first
    Channels(Rows),
    /// List a map server's maps and instances, the fullest first
    Instances(Rows),
    /// Show where a map server's time goes: by hook, message, service and instance
    Profile(Rows),
    /// List a map server's characters
    Players {
        /// Only those in this map or instance, such as `crypt/7`
        address: Option<String>,
        #[command(flatten)]
        rows: Rows,
    },
    /// Call a hook of a map server's rules or of a service, and add that to the audit
    Call(call::Call),
    /// Close a user's client on this gateway as `kicked`
    Kick {
        user: String,
        /// Words for the client, of up to 255 bytes
        #[arg(long, value_name = "TEXT", default_value = "")]
        detail: String,
    },
    /// Kick a user and refuse its logins, on every gateway of the cluster
    Ban {
        user: String,
        /// For how long, such as 7d [default: until `unban`]
        #[arg(long = "for", value_name = "TIME", value_parser = fangate_config::parse_duration)]
        length: Option<Duration>,
        /// Words for the client, of up to 200 bytes
        #[arg(long, value_name = "TEXT", default_value = "")]
        detail: String,
        /// Replace a ban that would last longer. Without this, that ban stays and the command fails
        #[arg(long)]
        shorten: bool,
    },
    /// Lift a ban
    Unban { user: String },
    /// List the bans in force, the newest first
    Bans(Rows),
    /// Send a reliable message to a named channel, or to `user/<name>`, on this gateway
    Publish {
        channel: String,
        #[command(flatten)]
        message: Message,
    },
    /// List a named channel's members on this gateway, by name
    Members {
        channel: String,
        /// Start behind this user, for the next page
        #[arg(long, value_name = "USER", default_value = "", allow_hyphen_values = true)]
        after: String,
        #[command(flatten)]
        rows: Rows,
    },
    /// Publish a message and keep it for those who join the channel later, on every gateway of the cluster
    Keep {
        channel: String,
        /// A later value with this key replaces it
        key: String,
        #[command(flatten)]
        message: Message,
        /// For how long, such as 1h, and at most 30d
        #[arg(long = "for", value_name = "TIME", value_parser = fangate_config::parse_duration)]
        lifetime: Duration,
    },
    /// Drop a value that a channel keeps, on every gateway of the cluster
    Forget { channel: String, key: String },
    /// Turn new clients away, ask the others to leave, and stop after `drain_timeout`
    Drain {
        /// Return only once the gateway has exited
        #[arg(long)]
        wait: bool,
    },
    /// Read settings, keys, certificates and a map's content again. If anything is wrong, nothing changes
    Reload(Lending),
    /// Hand a gateway's clients, or a map's characters, to a new process. If it fails, the old one goes on
    Upgrade {
        /// The new binary [default: the path that the server was started by]
        #[arg(long, value_name = "FILE")]
        binary: Option<PathBuf>,
        #[command(flatten)]
        lending: Lending,
    },
}

#[derive(clap::Args)]
struct Rows {
    /// The most rows to show
    #[arg(long, value_name = "N", default_value = "20")]
    limit: usize,
}

#[derive(clap::Args)]
struct Message {
    /// The game's number for this kind of message
    kind: u32,
    /// The bytes to send
    #[arg(required_unless_present = "file")]
    payload: Option<OsString>,
    /// Take the bytes from a file
    #[arg(long, value_name = "FILE", conflicts_with = "payload")]
    file: Option<PathBuf>,
}

impl Message {
    fn into_payload(self) -> Result<Vec<u8>> {
        match self.file {
            Some(file) => {
                std::fs::read(&file).with_context(|| format!("cannot read {}", file.display()))
            }
            None => Ok(self.payload.unwrap_or_default().into_vec()),
        }
    }
}

#[derive(clap::Args)]
struct Lending {
    /// A key file, or a folder of them, that the server may not read itself; it can be repeated [default: for a packaged server, those that its unit loads]
    #[arg(long, value_name = "PATH")]
    keys: Vec<PathBuf>,
}

impl Lending {
    fn read(&self, socket: &Path) -> Result<Keys> {
        // Only root can read the package's keys. For anybody else the server keeps those that it has.
        let lends_packaged_keys =
            self.keys.is_empty() && Path::new(credentials::PACKAGE_FOLDER).read_dir().is_ok();
        let sources: Vec<&Path> = if lends_packaged_keys {
            package::keys_of(socket).iter().map(Path::new).filter(|path| path.exists()).collect()
        } else {
            self.keys.iter().map(PathBuf::as_path).collect()
        };
        let mut lent: Keys = None;
        for source in sources {
            lent.get_or_insert_default().extend(credentials::gather(source)?);
            for warning in credentials::link_warnings(source) {
                eprintln!("warning: {warning}");
            }
        }
        Ok(lent)
    }
}

impl Subcommand {
    fn into_request(self, socket: &Path) -> Result<Request> {
        Ok(match self {
            Self::Status => Request::Status,
            Self::Cluster => Request::Cluster,
            Self::Clients { user, rows } => Request::Clients { limit: rows.limit, user },
            Self::Channels(rows) => Request::Channels { limit: rows.limit },
            Self::Instances(rows) => Request::Instances { limit: rows.limit },
            Self::Profile(rows) => Request::Profile { limit: rows.limit },
            Self::Players { address, rows } => Request::Players { limit: rows.limit, address },
            Self::Call(call) => Request::Call(call.into_order()?),
            Self::Kick { user, detail } => Request::Kick { user, detail },
            Self::Ban { user, length, detail, shorten } => Request::Ban {
                user,
                seconds: length.map(|it| it.as_secs().max(1)),
                detail,
                shorten,
            },
            Self::Unban { user } => Request::Unban { user },
            Self::Bans(rows) => Request::Bans { limit: rows.limit },
            Self::Publish { channel, message } => {
                Request::Publish { channel, kind: message.kind, payload: message.into_payload()? }
            }
            Self::Members { channel, after, rows } => {
                Request::Members { channel, after, limit: rows.limit }
            }
            Self::Keep { channel, key, message, lifetime } => Request::Keep {
                channel,
                key,
                kind: message.kind,
                payload: message.into_payload()?,
                lifetime_ms: lifetime.as_millis().try_into().unwrap_or(u64::MAX),
            },
            Self::Forget { channel, key } => Request::Forget { channel, key },
            Self::Drain { .. } => Request::Drain,
            Self::Reload(lending) => {
                Request::Reload { keys: lending.read(socket)?, return_refusal: false }
            }
            Self::Upgrade { binary, lending } => Request::Upgrade {
                keys: lending.read(socket)?,
                binary: binary.map(std::path::absolute).transpose()?,
            },
        })
    }
}

fn map_name(text: &str) -> Result<String, &'static str> {
    if text.is_empty() || text.contains('/') {
        return Err("expected a map's name, such as basra, without an instance");
    }
    Ok(text.to_owned())
}

impl Ctl {
    pub fn run(self) -> Result<()> {
        let socket = match (self.socket, self.config) {
            (Some(socket), _) => socket,
            (None, Some(config)) => match package::map_socket(&std::path::absolute(&config)?) {
                Some(socket) if socket.exists() => socket,
                _ => control_socket_in(&config)?,
            },
            (None, None) => package::GATEWAY_SOCKET.into(),
        };
        let owner = socket_owner::owner_of(&socket).map(|owner| owner.name);
        let socket = match &self.map {
            Some(name) if owner.as_ref() != Some(name) => {
                socket_owner::socket_beside(&socket, name)
            }
            _ => socket,
        };
        let waits = matches!(self.subcommand, Subcommand::Drain { wait: true });
        let request = self.subcommand.into_request(&socket)?;
        let answer = control::call(&socket, &request).map_err(|error| {
            match (error.downcast_ref(), owner, &request) {
                (Some(NoAnswer::Unreachable { .. }), Some(owner), _) if self.map.is_none() => {
                    anyhow!("{error} It is the socket of the map {owner}; --map NAME reaches another")
                }
                (Some(NoAnswer::Ended | NoAnswer::Silent(_)), _, Request::Call(order)) => anyhow!(
                    "{error}. Do not call again yet. Once the map answers again, look in `store history` \
                     for the call's id, {}: it has taken effect only if it is there",
                    order.id
                ),
                _ => error,
            }
        })?;
        let text = if self.json {
            printable(&format!("{answer}\n"))
        } else {
            show::answer(&request, &answer)
        };
        print(&text)?;
        let is_map_upgrade =
            matches!(request, Request::Upgrade { .. }) && answer.get("characters").is_some();
        if is_map_upgrade {
            control::await_successor(&socket, &answer);
        }
        if waits { control::await_exit(&answer) } else { Ok(()) }
    }
}

/// A reader that has seen enough, as `head` does, is no error.
pub fn print(text: &str) -> Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

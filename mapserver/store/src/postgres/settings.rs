//! What a URL asks of a connection, checked before any is made.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, SslMode, SslNegotiation};

use crate::url::Parameters;

const DEFAULT_PORT: u16 = 5432;
pub(super) const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_CONNECT_TIMEOUT: Duration = Duration::from_secs(60);

/// One of the servers that a URL lists.
pub(super) enum Server {
    /// `name` is what the certificate must show, and `address` is what is dialled.
    Tcp {
        name: String,
        address: String,
        port: u16,
    },
    Unix(PathBuf),
}

impl std::fmt::Display for Server {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Tcp { address, port, .. } => {
                write!(out, "{} port {port}", address.escape_debug())
            }
            Self::Unix(path) => write!(out, "{path:?}"),
        }
    }
}

pub(super) struct Settings {
    pub servers: Vec<Server>,
    /// How long each server gets to accept a connection and show that it is the primary.
    pub connect_timeout: Duration,
    /// The role, the database and how to protect the connection.
    pub login: Config,
}

impl Settings {
    pub fn new(parameters: &Parameters, password: Option<&str>) -> Result<Self> {
        let mut login = Config::new();
        if let Some(user) = parameters.get("user") {
            login.user(user);
        }
        if let Some(password) = password.or(parameters.get("password")) {
            login.password(password);
        }
        if let Some(database) = parameters.get("dbname") {
            login.dbname(database);
        }
        if let Some(options) = parameters.get("options") {
            login.options(options);
        }
        let name = parameters.get("application_name");
        let name = name.or(parameters.get("fallback_application_name"));
        login.application_name(name.unwrap_or("fangate"));

        let ssl_modes = [
            ("verify-full", SslMode::Require),
            ("verify-ca", SslMode::Require),
            ("require", SslMode::Require),
            ("prefer", SslMode::Prefer),
            ("allow", SslMode::Prefer),
            ("disable", SslMode::Disable),
        ];
        login.ssl_mode(choose(parameters, "sslmode", &ssl_modes)?);
        let bindings = [
            ("prefer", ChannelBinding::Prefer),
            ("require", ChannelBinding::Require),
            ("disable", ChannelBinding::Disable),
        ];
        login.channel_binding(choose(parameters, "channel_binding", &bindings)?);
        let negotiations =
            [("postgres", SslNegotiation::Postgres), ("direct", SslNegotiation::Direct)];
        login.ssl_negotiation(choose(parameters, "sslnegotiation", &negotiations)?);

        choose(parameters, "ssl", &[("true", ())])?;
        choose(parameters, "gssencmode", &[("disable", ()), ("prefer", ())])?;
        // A map writes, so it takes only a primary under each of these.
        let attributes = [("read-write", ()), ("primary", ()), ("any", ())];
        choose(parameters, "target_session_attrs", &attributes)?;

        Ok(Self {
            servers: servers(parameters)?,
            connect_timeout: connect_timeout(parameters)?,
            login,
        })
    }
}

/// The meaning of a parameter's value. The first choice is the default.
pub(super) fn choose<T: Copy>(
    parameters: &Parameters,
    name: &str,
    choices: &[(&str, T)],
) -> Result<T> {
    let value = parameters.get(name).unwrap_or(choices[0].0);
    let Some((_, meaning)) = choices.iter().find(|(word, _)| *word == value) else {
        let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
        bail!("the URL's parameter `{name}` is {value:?}, and can be {}", words.join(", "));
    };
    Ok(*meaning)
}

fn connect_timeout(parameters: &Parameters) -> Result<Duration> {
    let Some(text) = parameters.get("connect_timeout") else { return Ok(DEFAULT_CONNECT_TIMEOUT) };
    let seconds: i64 = text.parse().ok().with_context(|| {
        format!("the URL's parameter `connect_timeout` is {text:?}, and must be whole seconds")
    })?;
    // For libpq, 0 or less means for ever. Other maps wait for this one to reconnect, so it needs a bound.
    if seconds <= 0 {
        return Ok(DEFAULT_CONNECT_TIMEOUT);
    }
    Ok(Duration::from_secs(seconds.unsigned_abs()).min(MAX_CONNECT_TIMEOUT))
}

fn servers(parameters: &Parameters) -> Result<Vec<Server>> {
    let hosts = parameters.list("host");
    let addresses = parameters.list("hostaddr");
    let ports = parameters.list("port");
    let count = hosts.len().max(addresses.len());
    ensure!(count > 0, "the URL names no `host`; for a Unix socket, add ?host=/run/postgresql");
    ensure!(
        hosts.is_empty() || addresses.is_empty() || hosts.len() == addresses.len(),
        "the URL's parameter `hostaddr` must have one address for each host"
    );
    ensure!(
        ports.len() <= 1 || ports.len() == count,
        "the URL's parameter `port` must have one port, or one for each host"
    );

    let mut servers = Vec::new();
    for index in 0..count {
        let port = match ports.get(index).or(ports.first()) {
            None | Some(&"") => DEFAULT_PORT,
            Some(port) => port.parse().ok().with_context(|| {
                format!("the URL's parameter `port` is {port:?}, and must be a port's number")
            })?,
        };
        let host = hosts.get(index).filter(|host| !host.is_empty());
        let address = addresses.get(index).filter(|address| !address.is_empty()).or(host);
        let address = *address.context("one of the URL's hosts is empty")?;
        servers.push(if address.starts_with('/') {
            Server::Unix(PathBuf::from(address).join(format!(".s.PGSQL.{port}")))
        } else {
            let name = (*host.unwrap_or(&address)).to_owned();
            Server::Tcp { name, address: address.to_owned(), port }
        });
    }
    Ok(servers)
}

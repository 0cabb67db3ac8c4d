//! Finds the gateway, and a token for each bot.
//!
//! `fangate token` does the minting. It obeys all of a gateway's settings for tokens, and a game
//! does not have to build the code that reads and signs them.

use std::collections::BTreeMap;
use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use fangate_client::PublicKey;
use fangate_config::{read_key, read_text};
use serde::{Deserialize, Serialize};

use super::Bot;
use crate::project::{FANGATE, GATEWAY_SETTINGS};

/// How long a minted token lasts beyond the ramp.
const TOKEN_LIFETIME: Duration = Duration::from_secs(3600);

/// What a bot logs in with.
#[derive(Clone)]
pub enum Token {
    /// A token with these claims, signed with a key from the gateway's settings.
    Mint(Claims),
    /// A finished token, as from your login service.
    Given(String),
}

/// What a minted token says.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Claims {
    /// The user.
    pub sub: String,
    /// Where each route leads: `map` or `map/instance`.
    pub routes: BTreeMap<String, String>,
    /// Named channels that the client starts in.
    pub channels: Option<Vec<String>>,
    /// What the rules are told about the user.
    pub data: Option<serde_json::Value>,
}

impl Claims {
    /// Claims with one route, which leads to `map`.
    pub fn new(user: impl Into<String>, route: &str, map: &str) -> Self {
        let routes = BTreeMap::from([(route.into(), map.into())]);
        Self { sub: user.into(), routes, channels: None, data: None }
    }

    /// The same claims, with this `data`.
    #[must_use]
    pub fn with_data(self, data: serde_json::Value) -> Self {
        Self { data: Some(data), ..self }
    }
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "The gateway")]
pub(super) struct GatewayFlags {
    /// The gateway's settings, or a copy, for its address and keys. Use test keys [default: those of `fangate dev`]
    #[arg(long, value_name = "FILE")]
    gateway_config: Option<PathBuf>,
    /// Where its clients connect [default: `listen` in its settings]
    #[arg(long, value_name = "HOST:PORT")]
    target: Option<String>,
    /// Its public key, such as gateway.pub [default: from its settings]
    #[arg(long, value_name = "FILE")]
    public_key: Option<PathBuf>,
    /// A file with a token on each line, in place of the bots' own
    #[arg(long, value_name = "FILE")]
    tokens: Option<PathBuf>,
    /// A PEM private key to mint with, when the gateway has only public ones
    #[arg(long, value_name = "FILE", conflicts_with = "tokens")]
    signing_key: Option<PathBuf>,
    /// The `fangate` program, which mints [default: that of `fangate dev`, or the one on the PATH]
    #[arg(long, value_name = "FILE", env = "FANGATE")]
    fangate: Option<PathBuf>,
}

/// All that the bots need to log in.
pub(super) struct Access {
    pub address: SocketAddr,
    pub public_key: PublicKey,
    /// One for each bot.
    pub tokens: Vec<String>,
}

/// What `fangate token --for-bots` prints.
#[derive(Default, Deserialize)]
struct Minted {
    listen: Option<SocketAddr>,
    public_key: Option<String>,
    tokens: Vec<String>,
}

impl GatewayFlags {
    /// The last bot logs in after `ramp`.
    pub fn access(&self, bots: &[impl Bot], ramp: Duration) -> Result<Access> {
        let wanted = match &self.tokens {
            Some(file) => read_tokens(file, bots.len())?,
            None => {
                let own = bots.iter().map(|bot| bot.token().map_err(|error| anyhow!(error)));
                own.collect::<Result<_>>().context("a bot could not get its token")?
            }
        };
        let claims = Vec::from_iter(wanted.iter().filter_map(|token| match token {
            Token::Mint(claims) => Some(claims),
            Token::Given(_) => None,
        }));
        let minted = if claims.is_empty() && self.target.is_some() && self.public_key.is_some() {
            Minted::default()
        } else {
            self.mint(&claims, ramp + TOKEN_LIFETIME)?
        };
        let address = self.address(minted.listen)?;
        let public_key = match &self.public_key {
            Some(file) => read_key(file)?,
            None => minted
                .public_key
                .context("the gateway has no `secret_keys`; give --public-key")?
                .parse()?,
        };
        let mut minted_tokens = minted.tokens.into_iter();
        let tokens = wanted.into_iter().map(|token| match token {
            Token::Mint(_) => minted_tokens.next().context("`fangate token` gave too few tokens"),
            Token::Given(text) => Ok(text.trim().to_owned()),
        });
        Ok(Access { address, public_key, tokens: tokens.collect::<Result<_>>()? })
    }

    fn address(&self, listen: Option<SocketAddr>) -> Result<SocketAddr> {
        if let Some(target) = &self.target {
            let found = target.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
            return found
                .with_context(|| format!("--target {target:?} is no HOST:PORT that can be found"));
        }
        let listen = listen.filter(|listen| listen.port() != 0);
        let mut address = listen.context("the gateway's `listen` names no port; give --target")?;
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        Ok(address)
    }

    fn mint(&self, claims: &[&Claims], lifetime: Duration) -> Result<Minted> {
        let config = self.gateway_config.as_deref().unwrap_or(GATEWAY_SETTINGS.as_ref());
        ensure!(
            self.gateway_config.is_some() || config.exists(),
            "there is no {GATEWAY_SETTINGS}; start `fangate dev` in this folder, or give --gateway-config, \
             or give --tokens, --target and --public-key"
        );
        let program = match &self.fangate {
            Some(program) => program,
            None if Path::new(FANGATE).exists() => Path::new(FANGATE),
            None => Path::new("fangate"),
        };
        let mut command = Command::new(program);
        command.args(["token", "--for-bots", "--config"]).arg(config);
        command.arg(format!("--lifetime={}s", lifetime.as_secs()));
        if let Some(file) = &self.signing_key {
            command.arg("--signing-key").arg(file);
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().with_context(|| {
            format!(
                "cannot run {}, which mints the tokens; name it with --fangate",
                program.display()
            )
        })?;
        // `fangate token` reads all its input before it writes, so this cannot deadlock. If it ends
        // early, its own message says why.
        let _ = child.stdin.take().expect("it is piped").write_all(&serde_json::to_vec(claims)?);
        let output = child.wait_with_output()?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "`fangate token` failed: {}", complaint.trim());
        // The parser's error could quote a token.
        let minted = serde_json::from_slice(&output.stdout).ok();
        minted.with_context(|| format!("{} does not answer as `fangate` does", program.display()))
    }
}

fn read_tokens(file: &Path, count: usize) -> Result<Vec<Token>> {
    let text = read_text(file)?;
    let lines = text.lines().filter(|line| !line.trim().is_empty());
    let tokens = Vec::from_iter(lines.take(count).map(|line| Token::Given(line.into())));
    ensure!(
        tokens.len() == count,
        "{count} bots need a token each, and {} has {}; add some, or lower --clients",
        file.display(),
        tokens.len()
    );
    Ok(tokens)
}

//! Fresh keys and a first `gateway.toml`.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use fangate_config::{Settings, write_new};
use fangate_wire::{LinkKey, PublicKey, SecretKey};

use crate::{GatewaySettings, Minter};

const SECRET_MODE: u32 = 0o600;
const PUBLIC_MODE: u32 = 0o644;

/// A new random HS256 secret.
pub fn new_token_secret() -> anyhow::Result<String> {
    Ok(LinkKey::generate()?.to_text().replace("-link-", "-token-"))
}

/// A folder with a gateway's keys and settings.
#[derive(Clone)]
pub struct Starter {
    /// The path of `gateway.toml`.
    pub config: PathBuf,
    /// What clients connect with.
    pub public_key: PublicKey,
    /// What backends connect with.
    pub link_key: LinkKey,
    /// Signs tokens that this gateway accepts.
    pub minter: Minter,
}

impl Starter {
    /// Writes the files into `folder`, which is created if need be. If any of them exists, nothing
    /// is written. Clients connect on loopback unless there is a `public_address`.
    pub fn write(folder: &Path, public_address: Option<IpAddr>) -> anyhow::Result<Self> {
        let secret_key = SecretKey::generate()?;
        let link_key = LinkKey::generate()?;
        let files = [
            ("gateway.key", secret_key.to_text() + "\n", SECRET_MODE),
            ("gateway.pub", secret_key.public().to_text() + "\n", PUBLIC_MODE),
            ("link.key", link_key.to_text() + "\n", SECRET_MODE),
            ("token.key", new_token_secret()? + "\n", SECRET_MODE),
            ("gateway.toml", config_text(public_address), PUBLIC_MODE),
        ];
        for (name, ..) in &files {
            let path = folder.join(name);
            ensure!(
                path.symlink_metadata().is_err(),
                "{} exists, and is never overwritten",
                path.display()
            );
        }
        std::fs::create_dir_all(folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
        for (name, text, mode) in &files {
            write_new(&folder.join(name), text, *mode)?;
        }
        let config = folder.join("gateway.toml");
        let minter = Minter::new(&GatewaySettings::from_file(&config)?)?;
        Ok(Self { config, public_key: secret_key.public(), link_key, minter })
    }
}

pub(crate) fn config_text(public_address: Option<IpAddr>) -> String {
    // A cloud host's public address is often on no interface, so listen on all of them.
    let (interface, reach): (IpAddr, _) = match public_address {
        None => (Ipv4Addr::LOCALHOST.into(), "Use \"[::]:7400\" to serve other hosts.".into()),
        Some(address) => (
            if address.is_ipv4() {
                Ipv4Addr::UNSPECIFIED.into()
            } else {
                Ipv6Addr::UNSPECIFIED.into()
            },
            format!("They reach this host at {}.", SocketAddr::new(address, 7400)),
        ),
    };
    let listen = SocketAddr::new(interface, 7400);
    let advertise = match public_address {
        Some(address) => format!("advertise = [\"{}\"]", SocketAddr::new(address, 7400)),
        None => "# advertise = [\"gw1.example.com:7400\"]".into(),
    };
    format!(
        r#"# The Fangate gateway. Paths are relative to this file.
# `fangate gateway --help` lists every setting; each is also a flag and a FANGATE_* variable.

# Where clients connect, by TCP and UDP. {reach}
listen = "{listen}"

# Where browsers connect. Beyond loopback this needs a certificate and the game's origin.
# websocket_listen = "[::]:7443"
# websocket_origins = ["https://play.example.com"]
# tls_certificate = "fullchain.pem"
# tls_key = "privkey.pem"

# Where backends connect. Keep this on loopback or on a private network.
# backend_listen = "10.0.0.1:7401"

# Ship gateway.pub with the game. To rotate, list the new key beside the old one.
secret_keys = ["gateway.key"]

# Backends share this key. To limit one: {{ file = "chat.key", backends = ["chat"] }}
link_keys = ["link.key"]

# The login service signs tokens with this HS256 secret.
# For a public key: {{ file = "login.pem", algorithm = "EdDSA", kid = "one" }}
token_keys = ["token.key"]

# For several gateways. Players and backends are told these addresses.
# nats_url = ["nats://127.0.0.1:4222"]
{advertise}
# backend_advertise = "10.0.0.1:7401"
"#
    )
}

//! The gateway of `fangate dev`, and its keys, which last from one run to the next.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use fangate_config::read_key;
use fangate_gateway::{GatewaySettings, Minter, Ready, Settings, Starter};
use fangate_map::project::{GATEWAY_SETTINGS, STATE};
use fangate_wire::PublicKey;

use super::processes::{Group, Process};

const KEY_FILES: [&str; 4] = ["gateway.key", "gateway.pub", "link.key", "token.key"];
/// The gateway warns if its default is more than the host has descriptors for.
const ROOM_FOR_CLIENTS: u64 = 10_000;

/// Where players connect.
#[derive(Clone, Copy)]
pub struct Entrances {
    pub native: SocketAddr,
    pub websocket: SocketAddr,
}

pub struct Gateway {
    pub process: Process,
    pub entrances: Entrances,
    pub link_address: SocketAddr,
    pub public_key: PublicKey,
    pub minter: Minter,
}

impl Gateway {
    /// `port` is that of native clients.
    pub fn start(group: &Group, port: u16, bots: u16) -> Result<Self> {
        let folder = Path::new(STATE);
        let file = Path::new(GATEWAY_SETTINGS);
        if !KEY_FILES.iter().all(|name| folder.join(name).exists()) {
            for name in KEY_FILES {
                let _ = std::fs::remove_file(folder.join(name));
            }
            let _ = std::fs::remove_file(file);
            Starter::write(folder, None)?;
        }
        let any_port = SocketAddr::from(([127, 0, 0, 1], 0));
        let entrances = Entrances { native: (any_port.ip(), port).into(), websocket: any_port };
        write_settings(file, entrances, any_port, bots)?;

        let mut command = Command::new(std::env::current_exe()?);
        command.arg("gateway").arg("--config").arg(file);
        // The shell's variables may be meant for the game or for another site, and would override the file.
        for setting in GatewaySettings::table() {
            if !matches!(setting.name, "io" | "log_level") {
                command.env_remove(format!("FANGATE_{}", setting.name.to_uppercase()));
            }
        }
        let (process, ready) = group.start_server(command).context("the gateway did not start")?;
        let ready: Ready = serde_json::from_value(ready)?;
        let entrances = Entrances { native: ready.listen[0], websocket: ready.websocket_listen[0] };
        let link_address = ready.backend_listen[0];
        // The game's `bots` command finds the gateway through this file.
        write_settings(file, entrances, link_address, bots)?;
        let minter = Minter::new(&GatewaySettings::from_file(file)?)?;
        let public_key = read_key(&folder.join("gateway.pub"))?;
        Ok(Self { process, entrances, link_address, public_key, minter })
    }
}

fn write_settings(file: &Path, entrances: Entrances, links: SocketAddr, bots: u16) -> Result<()> {
    let Entrances { native, websocket } = entrances;
    let descriptors = fangate_service::descriptor_limit() as u64;
    let max_clients = (descriptors / 2).min(ROOM_FOR_CLIENTS + u64::from(bots));
    let text = format!(
        r#"# `fangate dev` writes this file again at each start.
listen = "{native}"
websocket_listen = "{websocket}"
backend_listen = "{links}"
metrics_listen = "127.0.0.1:0"
secret_keys = ["gateway.key"]
link_keys = ["link.key"]
token_keys = ["token.key"]
max_clients = {max_clients}
drain_timeout = "0s"
log_level = "warn"
"#
    );
    std::fs::write(file, text).with_context(|| format!("cannot write {}", file.display()))
}

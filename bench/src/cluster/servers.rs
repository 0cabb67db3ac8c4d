//! NATS, three gateways and two maps, each a process on loopback.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fangate_backend::cluster::{Directory, Nats};
use fangate_service::control::{self, Request};
use tempfile::TempDir;

use super::travellers::{MAPS, content};
use crate::gateway::Gateway;
use crate::host::find_program;
use crate::process::Process;
use crate::site::Site;

const GATEWAYS: usize = 3;
const START_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Servers {
    pub(super) site: Site,
    /// The gateways that are alive.
    pub(super) gateways: Vec<Gateway>,
    /// The directory of gateways, as a login service would follow it.
    pub(super) directory: Directory,
    nats: Option<(Process, TempDir)>,
    nats_port: u16,
}

impl Servers {
    pub(super) fn start() -> Result<Self> {
        // The port is chosen here, because NATS must come back on the same one after a restart.
        let nats_port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        let nats = start_nats(nats_port)?;
        let url = format!("nats://127.0.0.1:{nats_port}");
        let flag = format!("--nats-url={url}");
        let mut gateways = vec![Gateway::start(&[&flag], &[])?];
        while gateways.len() < GATEWAYS {
            gateways.push(gateways[0].sibling(&[&flag])?);
        }
        let mut site = Site::at(gateways[0].access.clone())?;
        for (name, other) in MAPS.into_iter().zip(MAPS.into_iter().rev()) {
            let file = site.folder().join(format!("{name}.toml"));
            std::fs::write(&file, content(name, other))?;
            let socket = format!("--control-socket={}", file.with_extension("sock").display());
            // With a long `linger`, a duplicate of a character stays in the world until it is
            // counted.
            let flags = [&flag[..], "--gateways=", "--linger=1h", &socket];
            site.add_map(&file.to_string_lossy(), &flags)?;
        }
        let directory = Directory::open(Nats::new([url])?)?;
        let began = Instant::now();
        while directory.choose(&MAPS).len() < GATEWAYS {
            ensure!(began.elapsed() < START_TIMEOUT, "the maps did not find every gateway");
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(Self { site, gateways, directory, nats: Some(nats), nats_port })
    }

    /// Where a login service would send a client: its choice, or after failures the next ones.
    pub(super) fn choose(&self, failures: usize) -> Result<SocketAddr> {
        let choices = self.directory.choose(&MAPS);
        let gateway =
            choices.get(failures % choices.len().max(1)).context("no gateway is ready")?;
        Ok(gateway.addresses.first().context("a gateway announces no address")?.parse()?)
    }

    pub(super) fn kill_nats(&mut self) {
        self.nats = None;
    }

    /// Restarts NATS with nothing stored, and returns a new directory on it.
    pub(super) fn restart_nats(&mut self) -> Result<Directory> {
        self.nats = Some(start_nats(self.nats_port)?);
        Ok(Directory::open(Nats::new([format!("nats://127.0.0.1:{}", self.nats_port)])?)?)
    }

    /// The characters on both maps, lingering ones included.
    pub(super) fn characters(&self) -> Result<u64> {
        let count = |name| {
            let socket = self.site.folder().join(format!("{name}.sock"));
            control::call(&socket, &Request::Status)?["players"].as_u64().context("no `players`")
        };
        MAPS.into_iter().map(count).sum()
    }

    pub(super) fn check_alive(&mut self) -> Result<()> {
        for gateway in &mut self.gateways {
            gateway.process.check_alive()?;
        }
        self.site.check_alive()
    }
}

fn start_nats(port: u16) -> Result<(Process, TempDir)> {
    let program = find_program("nats-server")
        .context("`nats-server` is not installed; on Debian, `apt install nats-server`")?;
    let store = TempDir::with_prefix("fangate-")?;
    let port = port.to_string();
    let arguments = ["-js", "-a", "127.0.0.1", "-p", &port, "-sd"].map(Path::new);
    let arguments = arguments.into_iter().chain([store.path()]);
    let mut process = Process::start("nats-server", program, arguments, &[])?;
    process.wait_for_line(|line| line.contains("Server is ready").then_some(()))?;
    Ok((process, store))
}

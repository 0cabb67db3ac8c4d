//! Private networks for the scenarios that need more than loopback. They use `ip` and `unshare`.

use std::fs::File;
use std::net::Ipv4Addr;
use std::os::fd::AsFd;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use crate::host::{self, find_program};

/// Runs `ip` with `arguments`, which are split at spaces, in this thread's network namespace.
pub(crate) fn ip(arguments: &str) -> Result<()> {
    run_ip(arguments.split(' '))
}

fn run_ip<'a>(arguments: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let mut command = Command::new(find_program("ip").context("install `ip` (iproute2)")?);
    let output = command.args(arguments).output()?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed: {}", complaint.trim());
    Ok(())
}

/// A network namespace with a name, which it has until this is dropped. It needs root.
pub(crate) struct Namespace {
    pub(crate) name: String,
}

impl Namespace {
    pub(crate) fn new(role: &str) -> Result<Self> {
        let name = format!("fangate-{}-{role}", std::process::id());
        ip(&format!("netns add {name}"))
            .context("cannot make a network namespace; run this as root")?;
        let namespace = Self { name };
        namespace.ip("link set lo up")?;
        Ok(namespace)
    }

    pub(crate) fn ip(&self, arguments: &str) -> Result<()> {
        ip(&format!("-n {} {arguments}", self.name))
    }

    /// Makes `core` do the kernel's work for all that arrives on an interface with one queue.
    pub(crate) fn steer(&self, interface: &str, core: usize) -> Result<()> {
        let mask = format!("{:x}{}", 1_u32 << (core % 32), ",00000000".repeat(core / 32));
        let script = format!("echo {mask} > /sys/class/net/{interface}/queues/rx-0/rps_cpus");
        run_ip(["netns", "exec", &self.name, "sh", "-c", &script])
    }

    /// Moves this thread into the namespace, with the sockets, threads and processes that it makes
    /// later.
    pub(crate) fn enter(&self) -> Result<()> {
        let file = File::open(format!("/run/netns/{}", self.name))?;
        Ok(move_into_link_name_space(file.as_fd(), Some(LinkNameSpaceType::Network))?)
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        let _ = ip(&format!("netns delete {}", self.name));
    }
}

/// Two namespaces that a veth pair joins. Each end is called `wire`.
pub(crate) struct Cable {
    pub(crate) server: Namespace,
    pub(crate) clients: Namespace,
}

impl Cable {
    pub(crate) const SERVER_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);

    /// `server_core` does the kernel's work for what reaches the server, and this thread's core for
    /// what reaches the clients.
    pub(crate) fn lay(server_core: usize) -> Result<Self> {
        let server = Namespace::new("server")?;
        let clients = Namespace::new("clients")?;
        let wire = "wire numtxqueues 1 numrxqueues 1";
        server.ip(&format!("link add {wire} type veth peer name {wire} netns {}", clients.name))?;
        server.ip(&format!("address add {}/24 dev wire", Self::SERVER_ADDRESS))?;
        clients.ip("address add 198.18.0.2/24 dev wire")?;
        for (end, core) in [(&server, server_core), (&clients, host::cores()[0])] {
            end.ip("link set wire up")?;
            end.steer("wire", core)?;
        }
        Ok(Self { server, clients })
    }
}

//! The gateway, with a backend that is a program of its own, so that any SDK can be measured.
//! `docs/operations/bench.md` says what that program must do.

use std::ffi::OsString;
use std::io::{ErrorKind, Write};
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result};
use fangate_gateway::Claims;

use super::system::System;
use crate::gateway::Gateway;
use crate::pool::Bot;
use crate::process::Process;
use crate::workload::{Payload, Topology};

/// The backend's name, and the name of the route to it.
pub(crate) const BACKEND: &str = "bench";

pub(crate) struct Outside {
    backend: Process,
    gateway: Gateway,
    /// The backend's standard input. Writing to it never waits.
    input: UnixStream,
    /// The payloads since the last flush.
    tick: Vec<u8>,
    /// Lines that `input` has not taken yet.
    unsent: Vec<u8>,
    clients: u32,
}

impl Outside {
    /// Runs `command` on this thread's cores, as the backend of `gateway`. An empty command stands
    /// for the program on the Rust SDK.
    pub(crate) fn start(
        gateway: Gateway,
        command: &[OsString],
        topology: Topology,
    ) -> Result<Self> {
        let mut command = match command {
            [] => vec![std::env::current_exe()?.into(), "bench".into(), "backend".into()],
            given => given.to_vec(),
        };
        command.push(gateway.access.link_address.as_str().into());
        command.push(gateway.folder().join("link.key").into());
        let counts = [topology.clients, topology.channels, topology.channels_per_client];
        command.extend(counts.map(|count| count.to_string().into()));

        let (input, theirs) = UnixStream::pair()?;
        input.set_nonblocking(true)?;
        let theirs = OwnedFd::from(theirs).into();
        let mut backend =
            Process::start_with_input("the backend", &command[0], &command[1..], &[], theirs)?;
        backend.wait_for_line(|line| (line == "linked").then_some(()))?;
        Ok(Self { backend, gateway, input, tick: Vec::new(), unsent: Vec::new(), clients: 0 })
    }

    pub(crate) fn backend(&mut self) -> &mut Process {
        &mut self.backend
    }
}

impl System for Outside {
    type Client = Bot;

    fn address(&self) -> SocketAddr {
        self.gateway.access.address
    }

    fn process(&self) -> Option<&Process> {
        Some(&self.gateway.process)
    }

    fn client(&mut self, channels: Vec<u32>) -> Result<Bot> {
        self.clients += 1;
        let user = format!("client-{}", self.clients);
        let address = format!("{BACKEND}/{}", channels.first().unwrap_or(&0));
        self.gateway.access.bot(&Claims::new(&user, [(BACKEND, &*address)]))
    }

    fn has_every_client(&self) -> bool {
        self.backend.log().lines().any(|line| line == "attached")
    }

    fn publish(&mut self, _channel: u32, payload: &Payload) {
        self.tick.extend_from_slice(payload);
    }

    fn flush(&mut self) -> Result<bool> {
        self.backend.check_alive()?;
        if !self.tick.is_empty() {
            writeln!(self.unsent, "{}", hex::encode(&self.tick))?;
            self.tick.clear();
        }
        if self.unsent.is_empty() {
            return Ok(false);
        }
        let written = match self.input.write(&self.unsent) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
            result => result.context("cannot write to the backend's standard input")?,
        };
        self.unsent.drain(..written);
        Ok(!self.unsent.is_empty())
    }
}

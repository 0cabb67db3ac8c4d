//! The bench's side of the floor: Fangate clients, and a publisher on a plain socket.

use std::io::{ErrorKind, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Instant;

use anyhow::{Context, Result};
use fangate_wire::PublicKey;

use super::floor_server::Ready;
use super::system::System;
use crate::pool::Bot;
use crate::process::Process;
use crate::workload::{Payload, Topology};

pub(crate) struct Floor {
    process: Option<Process>,
    address: SocketAddr,
    key: PublicKey,
    publisher: TcpStream,
    unsent: Vec<u8>,
}

impl Floor {
    pub(crate) fn start(topology: Topology, cores: &[usize]) -> Result<Self> {
        let arguments = ["bench", "floor", &topology.channels.to_string()];
        let mut process = Process::start_fangate("the floor", arguments, cores)?;
        Self::connect(serde_json::from_value(process.wait_until_ready()?)?, Some(process))
    }

    #[cfg(test)]
    pub(crate) fn in_this_process(topology: Topology) -> Self {
        let (sender, ready) = std::sync::mpsc::channel();
        let server = super::FloorServer { channels: topology.channels };
        std::thread::spawn(move || server.serve(|ready| sender.send(ready).unwrap()));
        Self::connect(ready.recv().unwrap(), None).unwrap()
    }

    fn connect(ready: Ready, process: Option<Process>) -> Result<Self> {
        let publisher = TcpStream::connect(ready.publisher)?;
        publisher.set_nodelay(true)?;
        publisher.set_nonblocking(true)?;
        Ok(Self {
            process,
            address: ready.clients,
            key: ready.key.parse()?,
            publisher,
            unsent: Vec::new(),
        })
    }
}

impl System for Floor {
    type Client = Bot;

    fn address(&self) -> SocketAddr {
        self.address
    }

    fn process(&self) -> Option<&Process> {
        self.process.as_ref()
    }

    /// In place of a token, the client names its run of channels.
    fn client(&mut self, channels: Vec<u32>) -> Result<Bot> {
        Ok(Bot::new(&self.key, &format!("{} {}", channels[0], channels.len()), Instant::now())?)
    }

    fn publish(&mut self, channel: u32, payload: &Payload) {
        self.unsent.extend_from_slice(&channel.to_le_bytes());
        self.unsent.extend_from_slice(payload);
    }

    fn flush(&mut self) -> Result<bool> {
        if !self.unsent.is_empty() {
            match self.publisher.write(&self.unsent) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                written => drop(self.unsent.drain(..written.context("the floor has gone")?)),
            }
        }
        Ok(!self.unsent.is_empty())
    }
}

//! What the peers have in common: a process with a throw-away certificate, and clients over TLS.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rustls::ClientConfig;
use tempfile::TempDir;

use super::system::System;
use super::tls::{self, Inside, Tls};
use crate::host::find_program;
use crate::load::Ramp;
use crate::pool::{Heard, Pool, Protocol};
use crate::process::Process;
use crate::workload::Payload;

/// How to start a peer's server, and how to subscribe and publish there.
pub(crate) trait Dialect: Inside + Sized {
    const PROGRAM: &str;
    /// What the server's log says once it listens.
    const READY: &str;

    /// The server's arguments. `folder` has `cert.pem` and `key.pem`, and may be written to.
    fn configure(folder: &Path, address: SocketAddr) -> Result<Vec<String>>;

    /// Writes what subscribes to `channels`. Without any, the connection is the publisher.
    fn open(channels: &[u32], out: &mut Vec<u8>) -> Self;

    /// Writes one tick's messages.
    fn publish(messages: &[(u32, Payload)], out: &mut Vec<u8>);
}

pub(crate) struct Peer<D: Dialect> {
    pub(crate) process: Process,
    pub(crate) address: SocketAddr,
    config: Arc<ClientConfig>,
    publisher: Pool<Tls<D>>,
    messages: Vec<(u32, Payload)>,
    _folder: TempDir,
}

impl<D: Dialect> Peer<D> {
    pub(crate) fn start(cores: &[usize]) -> Result<Self> {
        Self::start_at(Ipv4Addr::LOCALHOST.into(), cores)
    }

    pub(crate) fn start_at(host: IpAddr, cores: &[usize]) -> Result<Self> {
        Self::start_with(host, cores, &[])
    }

    pub(crate) fn start_with(host: IpAddr, cores: &[usize], further: &[&str]) -> Result<Self> {
        let folder = TempDir::with_prefix("fangate-").context("cannot make a temporary folder")?;
        let config = tls::make_certificate(folder.path())?;
        // Not every peer can pick a port and tell it.
        let address = TcpListener::bind((host, 0))?.local_addr()?;
        let program =
            find_program(D::PROGRAM).with_context(|| format!("{} has gone", D::PROGRAM))?;
        let mut arguments = D::configure(folder.path(), address)?;
        arguments.extend(further.iter().map(ToString::to_string));
        let mut process = Process::start(D::PROGRAM, program, arguments, cores)?;
        process.wait_for_line(|line| line.contains(D::READY).then_some(()))?;
        let mut publisher = Pool::new(&[])?;
        let mut ramp = Ramp::new(1, None);
        ramp.next_due();
        publisher.connect(address, Tls::new(config.clone(), |out| D::open(&[], out))?)?;
        while !ramp.is_done() {
            publisher.turn(Instant::now() + Duration::from_millis(10), &mut ramp)?;
            ramp.check().context("the publisher cannot connect")?;
        }
        Ok(Self { process, address, config, publisher, messages: Vec::new(), _folder: folder })
    }

    /// `open` writes what the client says first.
    pub(crate) fn open_client(&self, open: impl FnOnce(&mut Vec<u8>) -> D) -> Result<Tls<D>> {
        Tls::new(self.config.clone(), open)
    }

    /// Appends to the publisher's output.
    pub(crate) fn write(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        self.publisher.with(0, |tls| write(tls.plain_output()));
    }

    /// Serves the publisher without waiting, and passes its messages to `hear`. Returns true if it
    /// has more to send.
    pub(crate) fn exchange(&mut self, mut hear: impl FnMut(&[u8])) -> Result<bool> {
        let mut closed = None;
        self.publisher.turn(Instant::now(), &mut |_, _, heard: Heard<'_>| match heard {
            Heard::Message { payload, .. } => hear(payload),
            Heard::Closed(why) => closed = Some(why),
            Heard::Ready | Heard::Other(_) => {}
        })?;
        if let Some(why) = closed {
            self.process.check_alive()?;
            bail!("{} closed its publisher: {why}", D::PROGRAM);
        }
        Ok(self.publisher.with(0, |tls| !tls.output().is_empty()))
    }
}

impl<D: Dialect> System for Peer<D> {
    type Client = Tls<D>;

    fn address(&self) -> SocketAddr {
        self.address
    }

    fn process(&self) -> Option<&Process> {
        Some(&self.process)
    }

    fn client(&mut self, channels: Vec<u32>) -> Result<Tls<D>> {
        self.open_client(|out| D::open(&channels, out))
    }

    fn publish(&mut self, channel: u32, payload: &Payload) {
        self.messages.push((channel, *payload));
    }

    fn flush(&mut self) -> Result<bool> {
        if !self.messages.is_empty() {
            self.publisher.with(0, |tls| D::publish(&self.messages, tls.plain_output()));
            self.messages.clear();
        }
        self.exchange(|_| {})
    }
}

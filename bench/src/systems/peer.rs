//! What the peers have in common: a process with a throw-away certificate, and clients over TLS.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rustls::ClientConfig;
use tempfile::TempDir;

use super::System;
use super::tls::{self, Inside, Tls};
use crate::fanout::workload::Payload;
use crate::load::Ramp;
use crate::pool::{Heard, Pool, Protocol};
use crate::process::Process;

/// How to start a peer's server, and how to subscribe and publish there.
pub(crate) trait Dialect: Inside + Sized {
    const PROGRAM: &str;
    /// What its log says once it listens.
    const READY: &str;

    /// The server's arguments. `folder` has `cert.pem` and `key.pem`, and may be written to.
    fn configure(folder: &Path, port: u16) -> Result<Vec<String>>;

    /// Writes what subscribes to `channels`. Without any, the connection is the publisher.
    fn open(channels: &[u32], out: &mut Vec<u8>) -> Self;

    /// Writes one tick's messages.
    fn publish(messages: &[(u32, Payload)], out: &mut Vec<u8>);
}

pub(crate) struct Peer<D: Dialect> {
    process: Process,
    address: SocketAddr,
    config: Arc<ClientConfig>,
    publisher: Pool<Tls<D>>,
    messages: Vec<(u32, Payload)>,
    _folder: TempDir,
}

impl<D: Dialect> Peer<D> {
    pub(crate) fn start(cores: &[usize]) -> Result<Self> {
        let folder = TempDir::with_prefix("fangate-").context("cannot make a temporary folder")?;
        let config = tls::make_certificate(folder.path())?;
        // Not every peer can pick a port and tell it.
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let program =
            find_program(D::PROGRAM).with_context(|| format!("{} has gone", D::PROGRAM))?;
        let mut process = Process::start(
            D::PROGRAM,
            program,
            D::configure(folder.path(), address.port())?,
            cores,
        )?;
        process.wait_for_line(|line| line.contains(D::READY).then_some(()))?;
        let (mut publisher, mut ramp) = (Pool::new(&[])?, Ramp::new(1, None));
        ramp.next_due();
        publisher.connect(address, Tls::new(config.clone(), |out| D::open(&[], out))?)?;
        while !ramp.is_done() {
            publisher.turn(Instant::now() + Duration::from_millis(10), &mut ramp)?;
            ramp.check().context("the publisher cannot connect")?;
        }
        Ok(Self { process, address, config, publisher, messages: Vec::new(), _folder: folder })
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
        Tls::new(self.config.clone(), |out| D::open(&channels, out))
    }

    fn publish(&mut self, channel: u32, payload: &Payload) {
        self.messages.push((channel, *payload));
    }

    fn flush(&mut self) -> Result<bool> {
        if !self.messages.is_empty() {
            self.publisher.with(0, |tls| D::publish(&self.messages, tls.plain_output()));
            self.messages.clear();
        }
        let mut closed = None;
        self.publisher.turn(Instant::now(), &mut |_, _, heard: Heard<'_>| {
            if let Heard::Closed(why) = heard {
                closed = Some(why);
            }
        })?;
        if let Some(why) = closed {
            self.process.check_alive()?;
            bail!("{} closed its publisher: {why}", D::PROGRAM);
        }
        Ok(self.publisher.with(0, |tls| !tls.output().is_empty()))
    }
}

/// Looks on the `PATH`, then where Debian keeps servers and where `npm install` puts programs.
pub(crate) fn find_program(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders =
        std::env::split_paths(&path).chain(["/usr/sbin", "node_modules/.bin"].map(PathBuf::from));
    folders.map(|folder| folder.join(name)).find(|program| program.is_file())
}

/// The line at the front of `bytes` without its CRLF, and what follows it.
#[inline]
pub(super) fn split_line(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let end = bytes.iter().position(|&byte| byte == b'\n')?;
    Some((&bytes[..end.saturating_sub(1)], &bytes[end + 1..]))
}

/// The decimal number that `line` ends in.
#[inline]
pub(super) fn last_number(line: &[u8]) -> usize {
    let digits = line.iter().rev().take_while(|byte| byte.is_ascii_digit()).take(9);
    digits
        .fold((0, 1), |(sum, place), digit| (sum + place * usize::from(digit - b'0'), place * 10))
        .0
}

/// Ends a connection over something that the server should not have said.
#[cold]
pub(super) fn unexpected(said: &[u8], sink: &mut impl FnMut(Heard<'_>)) -> Option<usize> {
    sink(Heard::Closed(format!(
        "the server said \"{}\"",
        said[..said.len().min(200)].escape_ascii()
    )));
    None
}

//! The ports that a developer may choose: the page's, and that of native clients.

use std::io;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};

use anyhow::{Context, Result};

use super::say;

const DEFAULT_PORT: u16 = 7410;
/// A TCP port that the kernel picks may be in use for UDP.
const TRIES_FOR_ANY_PORT: usize = 10;

pub struct Ports {
    pub page: TcpListener,
    pub native: NativePort,
}

/// A native client sends its datagrams to the port that it has dialled.
pub struct NativePort {
    pub tcp: TcpListener,
    pub udp: UdpSocket,
}

impl Ports {
    pub fn bind(port: Option<u16>) -> Result<Self> {
        match port {
            Some(port) => Self::bind_at(port),
            None => Self::bind_at(DEFAULT_PORT).or_else(|_| {
                say(format!("Port {DEFAULT_PORT} or the next is in use, so others are taken."));
                Self::bind_at(0)
            }),
        }
    }

    fn bind_at(port: u16) -> Result<Self> {
        let page = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).with_context(|| {
            format!("cannot serve the page on port {port}; choose another --port")
        })?;
        let next = if port == 0 { 0 } else { port + 1 };
        let mut native = NativePort::bind(next);
        for _ in 1..TRIES_FOR_ANY_PORT {
            native = native.or_else(|_| NativePort::bind(next));
        }
        let native = native.with_context(|| {
            format!("cannot serve native clients on port {next}; choose another --port")
        })?;
        Ok(Self { page, native })
    }
}

impl NativePort {
    fn bind(port: u16) -> io::Result<Self> {
        let tcp = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        Ok(Self { udp: UdpSocket::bind(tcp.local_addr()?)?, tcp })
    }

    /// Frees the port for another process, and returns its number.
    pub fn release(self) -> io::Result<u16> {
        Ok(self.tcp.local_addr()?.port())
    }
}

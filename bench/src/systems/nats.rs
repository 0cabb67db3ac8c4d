//! Core NATS: a short subject for each channel, no acknowledgements and no JetStream.

use std::io::Write;
use std::net::SocketAddr;
use std::path::Path;

use anyhow::Result;

use super::peer::Dialect;
use super::reply::{last_number, split_line, unexpected};
use super::tls::Inside;
use crate::pool::Heard;
use crate::workload::{PAYLOAD_BYTES, Payload};

const CONNECT: &str =
    r#"CONNECT {"verbose":false,"pedantic":false,"tls_required":true,"echo":false}"#;

pub(crate) struct Nats;

impl Inside for Nats {
    const GREETS_IN_THE_CLEAR: bool = true;

    #[inline]
    fn read(
        &mut self,
        bytes: &[u8],
        out: &mut Vec<u8>,
        sink: &mut impl FnMut(Heard<'_>),
    ) -> Option<usize> {
        let (line, mut rest) = split_line(bytes)?;
        match line {
            [b'M', b'S', b'G', ..] => {
                let length = last_number(line);
                let payload = rest.split_off(..length + 2)?;
                sink(Heard::Message { kind: 0, payload: &payload[..length] });
            }
            b"PING" => out.extend_from_slice(b"PONG\r\n"),
            b"PONG" => sink(Heard::Ready),
            [b'I', b'N', b'F', b'O', ..] => {}
            _ => return unexpected(line, sink),
        }
        Some(bytes.len() - rest.len())
    }
}

impl Dialect for Nats {
    const PROGRAM: &str = "nats-server";
    const READY: &str = "Server is ready";

    fn configure(folder: &Path, address: SocketAddr) -> Result<Vec<String>> {
        let host = address.ip();
        let port = address.port();
        let [config, certificate, key] =
            ["nats.conf", "cert.pem", "key.pem"].map(|name| folder.join(name));
        let settings = format!(
            "listen: \"{host}:{port}\"\nmax_connections: 1000000\n\
             tls {{ cert_file: {certificate:?}, key_file: {key:?}, timeout: 30 }}\n"
        );
        std::fs::write(&config, settings)?;
        Ok(vec!["--config".into(), config.display().to_string()])
    }

    fn open(channels: &[u32], out: &mut Vec<u8>) -> Self {
        let subscriptions =
            channels.iter().enumerate().map(|(id, channel)| format!("SUB {channel} {id}\r\n"));
        out.extend(format!("{CONNECT}\r\n{}PING\r\n", subscriptions.collect::<String>()).bytes());
        Self
    }

    fn publish(messages: &[(u32, Payload)], out: &mut Vec<u8>) {
        for (channel, payload) in messages {
            write!(out, "PUB {channel} {PAYLOAD_BYTES}\r\n").expect("a vector takes everything");
            out.extend_from_slice(payload);
            out.extend_from_slice(b"\r\n");
        }
    }
}

//! Core NATS: a short subject for each channel, no acknowledgements and no JetStream.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::Write;
use std::net::SocketAddr;
use std::path::Path;

use anyhow::Result;

use super::peer::Dialect;
use super::relay::{INPUT_CHANNEL, Relay, Subscriber, Subscription};
use super::reply::{last_number, split_line, unexpected};
use super::tls::Inside;
use crate::pool::Heard;
use crate::workload::Payload;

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
            publish(channel, payload, out);
        }
    }
}

/// A subscription has the number of its channel.
impl Relay for Nats {
    const SUBSCRIBER: Subscriber = Subscriber::Client;

    fn open_player(channels: &[u32], out: &mut Vec<u8>) -> Self {
        let subscriptions = channels.iter().map(|channel| format!("SUB {channel} {channel}\r\n"));
        out.extend(format!("{CONNECT}\r\n{}PING\r\n", subscriptions.collect::<String>()).bytes());
        Self
    }

    fn listen_to_inputs(out: &mut Vec<u8>) {
        out.extend(format!("SUB {INPUT_CHANNEL} 0\r\n").bytes());
    }

    fn send_input(player: u32, payload: &[u8], out: &mut Vec<u8>) {
        publish(INPUT_CHANNEL, &[&player.to_le_bytes(), payload].concat(), out);
    }

    fn subscribe(changes: &[Subscription], out: &mut Vec<u8>) {
        for Subscription { channel, is_wanted, .. } in changes {
            let line = if *is_wanted {
                format!("SUB {channel} {channel}\r\n")
            } else {
                format!("UNSUB {channel}\r\n")
            };
            out.extend(line.bytes());
        }
    }

    fn publish_joined(messages: &BTreeMap<u32, Vec<u8>>, out: &mut Vec<u8>) {
        for (channel, payload) in messages {
            publish(channel, payload, out);
        }
    }
}

fn publish(subject: impl Display, payload: &[u8], out: &mut Vec<u8>) {
    write!(out, "PUB {subject} {}\r\n", payload.len()).expect("a vector takes everything");
    out.extend_from_slice(payload);
    out.extend_from_slice(b"\r\n");
}

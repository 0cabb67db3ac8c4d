//! Redis pub/sub: pipelined publishes with their replies turned off, and no persistence.

use std::collections::BTreeMap;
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

pub(crate) struct Redis {
    unconfirmed: usize,
}

impl Inside for Redis {
    #[inline]
    fn read(
        &mut self,
        bytes: &[u8],
        _: &mut Vec<u8>,
        sink: &mut impl FnMut(Heard<'_>),
    ) -> Option<usize> {
        let (line, mut rest) = split_line(bytes)?;
        match line {
            b"*3" | b">3" => {
                let what = take_string(&mut rest)?;
                let _channel = take_string(&mut rest)?;
                if what == b"message" {
                    sink(Heard::Message { kind: 0, payload: take_string(&mut rest)? });
                } else {
                    rest = split_line(rest)?.1;
                    if self.unconfirmed == 1 {
                        sink(Heard::Ready);
                    }
                    self.unconfirmed = self.unconfirmed.saturating_sub(1);
                }
            }
            b"+PONG" => sink(Heard::Ready),
            _ => return unexpected(line, sink),
        }
        Some(bytes.len() - rest.len())
    }
}

impl Dialect for Redis {
    const PROGRAM: &str = "redis-server";
    const READY: &str = "Ready to accept connections";

    fn configure(folder: &Path, address: SocketAddr) -> Result<Vec<String>> {
        let host = address.ip();
        let port = address.port();
        let config = folder.join("redis.conf");
        let settings = format!(
            "dir {folder:?}\nbind {host}\nport 0\ntls-port {port}\n\
             tls-cert-file cert.pem\ntls-key-file key.pem\ntls-auth-clients no\n\
             save \"\"\nappendonly no\nprotected-mode no\ntcp-backlog 4096\nmaxclients 100000\n"
        );
        std::fs::write(&config, settings)?;
        Ok(vec![config.display().to_string()])
    }

    fn open(channels: &[u32], out: &mut Vec<u8>) -> Self {
        if channels.is_empty() {
            command(&[b"PING"], out);
            command(&[b"CLIENT", b"REPLY", b"OFF"], out);
        }
        for channel in channels {
            command(&[b"SUBSCRIBE", channel.to_string().as_bytes()], out);
        }
        Self { unconfirmed: channels.len() }
    }

    fn publish(messages: &[(u32, Payload)], out: &mut Vec<u8>) {
        for (channel, payload) in messages {
            command(&[b"PUBLISH", channel.to_string().as_bytes(), payload], out);
        }
    }
}

/// Version 3 of the protocol lets a client that has subscribed publish too.
impl Relay for Redis {
    const SUBSCRIBER: Subscriber = Subscriber::Client;

    fn open_player(channels: &[u32], out: &mut Vec<u8>) -> Self {
        command(&[b"CLIENT", b"REPLY", b"OFF"], out);
        command(&[b"HELLO", b"3"], out);
        Self::open(channels, out)
    }

    fn listen_to_inputs(out: &mut Vec<u8>) {
        command(&[b"HELLO", b"3"], out);
        command(&[b"SUBSCRIBE", INPUT_CHANNEL.as_bytes()], out);
    }

    fn send_input(player: u32, payload: &[u8], out: &mut Vec<u8>) {
        let input = [&player.to_le_bytes(), payload].concat();
        command(&[b"PUBLISH", INPUT_CHANNEL.as_bytes(), &input], out);
    }

    fn subscribe(changes: &[Subscription], out: &mut Vec<u8>) {
        for change in changes {
            let verb: &[u8] = if change.is_wanted { b"SUBSCRIBE" } else { b"UNSUBSCRIBE" };
            command(&[verb, change.channel.to_string().as_bytes()], out);
        }
    }

    fn publish_joined(messages: &BTreeMap<u32, Vec<u8>>, out: &mut Vec<u8>) {
        for (channel, payload) in messages {
            command(&[b"PUBLISH", channel.to_string().as_bytes(), payload], out);
        }
    }
}

fn command(words: &[&[u8]], out: &mut Vec<u8>) {
    write!(out, "*{}\r\n", words.len()).expect("a vector takes everything");
    for word in words {
        write!(out, "${}\r\n", word.len()).expect("a vector takes everything");
        out.extend_from_slice(word);
        out.extend_from_slice(b"\r\n");
    }
}

#[inline]
fn take_string<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (line, rest) = split_line(bytes)?;
    *bytes = rest;
    let length = last_number(line);
    Some(&bytes.split_off(..length + 2)?[..length])
}

//! A gateway for one client. It counts the streams by itself, so that it shares no mistake with a client.

use std::collections::VecDeque;
use std::net::SocketAddr;

use anyhow::{Context, ensure};
use fangate_wire::client::{FromClient, Route, ToClient};
use fangate_wire::session::{Ack, SessionTerms};
use fangate_wire::{Close, Reason, Terms, capability};

use crate::listener::{Connection, Port};

const WINDOW_BYTES: u32 = 64 << 10;
const MAX_FRAME_BYTES: u32 = 1024;

/// How a `Hello` is answered.
#[derive(Clone, Copy)]
pub enum Answer {
    Welcome,
    Close(Reason),
    Ignore,
}

pub struct Gateway {
    pub answer_to_logins: Answer,
    pub answer_to_resumes: Answer,
    pub offers_resume: bool,
    pub resume_window_ms: u32,
    pub resume_address: String,
    pub idle_timeout_ms: u32,
    /// If not, its acknowledgements on this connection stay where they were.
    pub acknowledges: bool,
    pub logins: usize,
    pub fallback_logins: usize,
    pub resumes: usize,
    /// The kind of each message that has come, and `goodbye` for the client's `Close`.
    pub received: VecDeque<String>,
    /// The connections that wait for their `Hello`, or are ignored.
    other_connections: Vec<Connection>,
    connection: Option<Connection>,
    streams: Streams,
}

#[derive(Default)]
struct Streams {
    is_resumable: bool,
    /// The session's ticket, which changes with each connection.
    ticket: u8,
    outgoing: Vec<u8>,
    received: u64,
    acknowledged: u64,
    /// Where the connection's next stream frame starts.
    cursor: u64,
}

impl Gateway {
    pub fn new() -> Self {
        Self {
            answer_to_logins: Answer::Welcome,
            answer_to_resumes: Answer::Welcome,
            offers_resume: true,
            resume_window_ms: 30_000,
            resume_address: String::new(),
            idle_timeout_ms: 60_000,
            acknowledges: true,
            logins: 0,
            fallback_logins: 0,
            resumes: 0,
            received: VecDeque::new(),
            other_connections: Vec::new(),
            connection: None,
            streams: Streams::default(),
        }
    }

    pub fn add_connection(&mut self, connection: Connection) {
        self.other_connections.push(connection);
    }

    pub fn cut(&mut self) {
        self.connection = None;
    }

    pub fn fall_silent(&mut self) {
        self.other_connections.extend(self.connection.take());
    }

    pub fn close(&mut self, reason: Reason) {
        self.write(&encode(&ToClient::Close(Close::new(reason, ""))));
        self.cut();
    }

    /// Sends a frame of the session's stream.
    pub fn send(&mut self, frame: &ToClient<'_>) {
        let bytes = encode(frame);
        self.streams.outgoing.extend(&bytes);
        self.write(&bytes);
    }

    pub fn repeat_stream_from(&mut self, position: u64) {
        let mut bytes = encode(&ToClient::Seek(position));
        bytes.extend(&self.streams.outgoing[position as usize..]);
        self.write(&bytes);
    }

    pub fn write(&mut self, bytes: &[u8]) {
        if let Some(connection) = &mut self.connection {
            connection.write(bytes);
        }
    }

    pub fn take_frame(&mut self, peer: SocketAddr, frame: &[u8]) -> anyhow::Result<()> {
        let is_current = self.connection.as_ref().is_some_and(|it| it.peer == peer);
        match FromClient::decode(frame)? {
            FromClient::Hello { .. } => self.take_login(peer, false)?,
            FromClient::SessionHello { capabilities, request, .. } if request.ticket.is_empty() => {
                self.take_login(peer, capabilities & capability::RESUME != 0)?;
            }
            FromClient::SessionHello { request, .. } => {
                // The ticket before the newest stays good, in case an answer was lost.
                ensure!(self.streams.ticket - request.ticket[0] <= 1, "the ticket is out of date");
                self.take_resume(peer, request.position)?;
            }
            _ if !is_current => {}
            FromClient::Heartbeat => self.write(&encode(&ToClient::Heartbeat)),
            FromClient::Ack(ack) if ack.is_probe => self.acknowledge(),
            FromClient::Seek(position) => {
                ensure!(position <= self.streams.received, "the client's seek leaves a gap");
                self.streams.cursor = position;
            }
            FromClient::Message { kind, .. } => {
                if self.streams.cursor == self.streams.received {
                    self.received.push_back(kind.to_string());
                }
                // Every message of a scenario is short enough for a length of one byte.
                self.streams.cursor += 1 + frame.len() as u64;
                self.streams.received = self.streams.received.max(self.streams.cursor);
                self.acknowledge();
            }
            FromClient::Close(_) => {
                self.received.push_back("goodbye".into());
                self.cut();
            }
            _ => {}
        }
        Ok(())
    }

    fn acknowledge(&mut self) {
        if !self.streams.is_resumable {
            return;
        }
        if self.acknowledges {
            self.streams.acknowledged = self.streams.received;
        }
        let position = self.streams.acknowledged;
        let ack = Ack { position, window: WINDOW_BYTES, is_probe: false, stamp: 0, echo: 0 };
        self.write(&encode(&ToClient::Ack(ack)));
    }

    fn take_login(&mut self, peer: SocketAddr, wants_resume: bool) -> anyhow::Result<()> {
        let connection = self.take_connection(peer)?;
        match connection.port {
            Port::Fallback => self.fallback_logins += 1,
            Port::Login | Port::Resume => self.logins += 1,
        }
        let is_resumable = wants_resume && self.offers_resume;
        self.streams = Streams { is_resumable, ..Streams::default() };
        self.answer(connection, self.answer_to_logins);
        Ok(())
    }

    fn take_resume(&mut self, peer: SocketAddr, position: u64) -> anyhow::Result<()> {
        let connection = self.take_connection(peer)?;
        ensure!(connection.port != Port::Fallback, "the client resumed at another gateway");
        self.resumes += 1;
        self.acknowledges = true;
        self.answer(connection, self.answer_to_resumes);
        self.repeat_stream_from(position);
        Ok(())
    }

    fn take_connection(&mut self, peer: SocketAddr) -> anyhow::Result<Connection> {
        let index = self.other_connections.iter().rposition(|it| it.peer == peer);
        Ok(self.other_connections.remove(index.context("the client greeted twice")?))
    }

    fn answer(&mut self, connection: Connection, answer: Answer) {
        self.connection = Some(connection);
        match answer {
            Answer::Welcome => self.welcome(),
            Answer::Close(reason) => self.close(reason),
            Answer::Ignore => self.fall_silent(),
        }
    }

    fn welcome(&mut self) {
        let terms = Terms {
            capabilities: if self.streams.is_resumable { capability::RESUME } else { 0 },
            heartbeat_ms: self.idle_timeout_ms / 3,
            idle_timeout_ms: self.idle_timeout_ms,
            max_frame_bytes: MAX_FRAME_BYTES,
        };
        let routes = vec![Route { name: "world", up: true }];
        let mut bytes = encode(&ToClient::Welcome { terms, user: "ada", routes });
        if self.streams.is_resumable {
            self.streams.ticket += 1;
            self.streams.cursor = 0;
            let terms = SessionTerms {
                position: self.streams.received,
                window: WINDOW_BYTES,
                ticket: &[self.streams.ticket],
                resume_window_ms: self.resume_window_ms,
                resume_address: &self.resume_address,
                lane_id: &[],
                lane_address: "",
            };
            ToClient::Session(terms).encode(&mut bytes);
        }
        self.write(&bytes);
    }
}

fn encode(frame: &ToClient<'_>) -> Vec<u8> {
    let mut bytes = Vec::new();
    frame.encode(&mut bytes);
    bytes
}

//! Blocking peers straight on the wire format. Unlike the SDKs they do nothing unasked, so a story
//! can stop reading, fall silent or send anything.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::ops::{Deref, DerefMut};
use std::time::Instant;

use fangate_gateway_core::AwsLc;
use fangate_wire::client::{FromClient, ToClient};
use fangate_wire::handshake::{Initiator, Reply};
use fangate_wire::link::{Cause, Channel, FromBackend, Message, ToBackend};
use fangate_wire::record::{CipherState, RECORDS_PER_KEY};
use fangate_wire::{Inbound, LinkKey, MAX_FRAME_BYTES, PublicKey, Reason, capability};

use super::PATIENCE;
use super::client::AnyClient;

/// A connection that has finished its handshake.
pub struct Peer {
    pub stream: TcpStream,
    pub heartbeats: usize,
    pub inbound: Inbound<AwsLc>,
    pub cipher: CipherState,
}

impl Peer {
    pub fn dial(address: SocketAddr) -> TcpStream {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        stream
    }

    /// The gateway's answer to an opening. A connection that just ends counts as lost.
    pub fn read_reply(mut stream: &TcpStream) -> Reply {
        let mut bytes = Vec::new();
        loop {
            let mut byte = [0];
            match (Reply::decode(&bytes), &mut byte) {
                (Some(reply), _) => return reply,
                (None, byte) => match stream.read_exact(byte) {
                    Ok(()) => bytes.push(byte[0]),
                    Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => {
                        panic!("no reply")
                    }
                    Err(_) => return Reply::Refused(Reason::CONNECTION_LOST),
                },
            }
        }
    }

    pub fn handshake(
        mut stream: TcpStream,
        (initiator, opening): (Initiator, Vec<u8>),
    ) -> Result<Self, Reason> {
        stream.write_all(&opening).map_err(|_| Reason::CONNECTION_LOST)?;
        let session = match Self::read_reply(&stream) {
            Reply::Accepted(message) => initiator.finish(&message)?,
            Reply::Refused(reason) => return Err(reason),
        };
        Ok(Self {
            stream,
            heartbeats: 0,
            inbound: Inbound::new(Some(session.receive), MAX_FRAME_BYTES),
            cipher: session.send,
        })
    }

    pub fn seal(&mut self, frames: &[u8]) -> Vec<u8> {
        let mut records = Vec::new();
        self.cipher.seal::<AwsLc>(frames, &mut records);
        records
    }

    pub fn try_write(&mut self, frames: &[u8]) -> std::io::Result<()> {
        let records = self.seal(frames);
        self.stream.write_all(&records)
    }

    /// The next frame that is no heartbeat, or `None` at the end of the stream.
    #[track_caller]
    pub fn next_frame(&mut self) -> Option<Vec<u8>> {
        // Each heartbeat starts the socket's own timeout anew.
        let deadline = Instant::now() + PATIENCE;
        loop {
            assert!(Instant::now() < deadline, "nothing but heartbeats arrived");
            match self.next_any_frame()? {
                frame if frame == [0] => self.heartbeats += 1,
                frame => return Some(frame),
            }
        }
    }

    /// Counts the heartbeats that have arrived. Nothing else may have.
    pub fn take_heartbeats(&mut self) {
        let mut bytes = [0; 1024];
        if let Ok((count, _)) =
            rustix::net::recv(&self.stream, &mut bytes[..], rustix::net::RecvFlags::DONTWAIT)
        {
            self.inbound.push(&bytes[..count]);
        }
        while let Some(frame) = self.inbound.next_frame().unwrap() {
            assert_eq!(frame, [0]);
            self.heartbeats += 1;
        }
    }

    #[track_caller]
    pub fn next_any_frame(&mut self) -> Option<Vec<u8>> {
        loop {
            if let Some(frame) = self.inbound.next_frame().unwrap() {
                return Some(frame.to_vec());
            }
            let mut bytes = [0; 16 << 10];
            match self.stream.read(&mut bytes) {
                Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => {
                    panic!("nothing arrived")
                }
                Err(error) if error.kind() == std::io::ErrorKind::Interrupted => {}
                Ok(0) | Err(_) => return None,
                Ok(count) => self.inbound.push(&bytes[..count]),
            }
        }
    }
}

/// What a client receives.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Got {
    Welcome(Vec<(String, bool)>),
    Message(u32, Vec<u8>),
    RouteUp(u8),
    RouteDown(u8, Reason),
    Transferred(u8),
    GoAway,
    Close(Reason, String),
    End,
}

/// A client that offers no capability, as one written from the protocol's first pages would.
pub struct BareClient {
    peer: Peer,
    /// Each route's name, and whether it was up at login.
    pub routes: Vec<(String, bool)>,
}

impl BareClient {
    pub fn log_in(address: SocketAddr, key: &PublicKey, token: &str) -> Result<Self, Reason> {
        Self::log_in_on(Peer::dial(address), key, token)
    }

    pub fn log_in_on(stream: TcpStream, key: &PublicKey, token: &str) -> Result<Self, Reason> {
        let mut client = Self::handshake(stream, key)?;
        let _ = client.try_write(&Self::hello(token));
        match client.next() {
            Got::Welcome(routes) => Ok(Self { routes, ..client }),
            Got::Close(reason, _) => Err(reason),
            Got::End => Err(Reason::CONNECTION_LOST),
            other => panic!("expected a welcome, got {other:?}"),
        }
    }

    pub fn handshake(stream: TcpStream, key: &PublicKey) -> Result<Self, Reason> {
        Ok(Self { peer: Peer::handshake(stream, Initiator::client(key)?)?, routes: Vec::new() })
    }

    pub fn hello(token: &str) -> Vec<u8> {
        let mut frame = Vec::new();
        FromClient::Hello { capabilities: 0, token }.encode(&mut frame);
        frame
    }

    pub fn frame(route: u8, kind: u32, payload: &[u8]) -> Vec<u8> {
        let mut frame = Vec::new();
        FromClient::Message { route, kind, payload }.encode(&mut frame);
        frame
    }

    pub fn send(&mut self, route: u8, kind: u32, payload: &[u8]) {
        self.try_write(&Self::frame(route, kind, payload)).unwrap();
    }

    #[track_caller]
    pub fn next(&mut self) -> Got {
        let Some(frame) = self.next_frame() else { return Got::End };
        match ToClient::decode(&frame).unwrap() {
            ToClient::Welcome { routes, .. } => {
                Got::Welcome(routes.iter().map(|route| (route.name.into(), route.up)).collect())
            }
            ToClient::Message { kind, payload } => Got::Message(kind, payload.into()),
            ToClient::RouteUp { route } => Got::RouteUp(route),
            ToClient::RouteDown { route, reason } => Got::RouteDown(route, reason),
            ToClient::Transferred { route } => Got::Transferred(route),
            ToClient::GoAway(_) => Got::GoAway,
            ToClient::Close(close) => Got::Close(close.reason, close.detail.into()),
            other => panic!("unexpected {other:?}"),
        }
    }
}

/// What a backend receives.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Heard {
    Welcome,
    Attached {
        handle: u64,
        user: String,
        cause: Cause,
        instance: String,
        address: SocketAddr,
        data: String,
        state: Vec<u8>,
    },
    Message(u64, u32, Vec<u8>),
    Detached(u64, Reason),
    Offered(u64, Vec<u8>),
    Cancelled(u64),
    TransferFailed(u64, Reason, String),
    GoAway,
    Close(Reason, String),
    End,
}

pub struct Backend {
    peer: Peer,
    pub name: String,
}

impl Backend {
    pub fn link(
        address: SocketAddr,
        key: &LinkKey,
        name: &str,
        takeover: bool,
    ) -> Result<Self, Reason> {
        let mut backend = Self {
            peer: Peer::handshake(Peer::dial(address), Initiator::link(key)?)?,
            name: name.into(),
        };
        backend.inbound.expect_aes();
        let capabilities = capability::AES;
        backend.command(&[FromBackend::Hello { capabilities, takeover, name, claim: None }]);
        match backend.next() {
            Heard::Welcome => Ok(backend),
            Heard::Close(reason, _) => Err(reason),
            other => panic!("expected a welcome, heard {other:?}"),
        }
    }

    /// Sends the commands in one write.
    pub fn command(&mut self, commands: &[FromBackend<'_>]) {
        let mut frames = Vec::new();
        commands.iter().for_each(|command| command.encode(&mut frames));
        self.try_write(&frames).unwrap();
    }

    pub fn send(&mut self, handle: u64, kind: u32, payload: &[u8]) {
        self.command(&[FromBackend::Send { handle, message: Message::reliable(kind, payload) }]);
    }

    pub fn join(&mut self, name: &str, handles: &[u64]) {
        self.command(&[FromBackend::Join {
            channel: Channel::Named(name),
            handles: handles.into(),
        }]);
    }

    pub fn publish(&mut self, name: &str, message: Message<'_>) {
        self.command(&[FromBackend::Publish {
            channel: Channel::Named(name),
            except: None,
            message,
        }]);
    }

    #[track_caller]
    pub fn next(&mut self) -> Heard {
        let Some(frame) = self.next_frame() else { return Heard::End };
        match ToBackend::decode(&frame).unwrap() {
            ToBackend::Welcome { terms, .. } => {
                if terms.capabilities & capability::AES != 0 {
                    self.cipher.agree_on_aes(RECORDS_PER_KEY);
                }
                Heard::Welcome
            }
            ToBackend::Attached(client) => Heard::Attached {
                handle: client.handle,
                user: client.user.into(),
                cause: client.cause,
                instance: client.instance.into(),
                address: client.address,
                data: client.data.into(),
                state: client.state.into(),
            },
            ToBackend::Message { handle, kind, payload } => {
                Heard::Message(handle, kind, payload.into())
            }
            ToBackend::Detached { handle, reason } => Heard::Detached(handle, reason),
            ToBackend::TransferOffered(offer) => Heard::Offered(offer.handle, offer.state.into()),
            ToBackend::TransferCancelled { handle } => Heard::Cancelled(handle),
            ToBackend::TransferFailed { handle, reason, detail } => {
                Heard::TransferFailed(handle, reason, detail.into())
            }
            ToBackend::GoAway(_) => Heard::GoAway,
            ToBackend::Close(close) => Heard::Close(close.reason, close.detail.into()),
            other => panic!("unexpected {other:?}"),
        }
    }

    /// The handle of the next frame, which must be an attachment with this cause.
    #[track_caller]
    pub fn expect_attached(&mut self, expected: Cause) -> u64 {
        match self.next() {
            Heard::Attached { handle, cause, .. } if cause == expected => handle,
            other => panic!("expected an attachment by {expected:?}, heard {other:?}"),
        }
    }

    /// Shows that messages still pass both ways, and that nothing else was on its way.
    #[track_caller]
    pub fn round_trip(&mut self, client: &mut impl AnyClient, route: u8, handle: u64) {
        client.send(route, 99, b"ping");
        assert_eq!(self.next(), Heard::Message(handle, 99, b"ping".into()));
        self.send(handle, 99, b"pong");
        assert_eq!(client.next(), Got::Message(99, b"pong".into()));
    }
}

macro_rules! is_a_peer {
    ($($role:ty),*) => {$(
        impl Deref for $role {
            type Target = Peer;

            fn deref(&self) -> &Peer {
                &self.peer
            }
        }

        impl DerefMut for $role {
            fn deref_mut(&mut self) -> &mut Peer {
                &mut self.peer
            }
        }
    )*};
}

is_a_peer!(BareClient, Backend);

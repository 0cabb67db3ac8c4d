//! A gateway's port: it turns dials away as a scenario says, or unwraps Noise or a WebSocket into frames.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc::Sender;
use std::sync::{Arc, LazyLock};
use std::thread;

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use fangate_wire::handshake::{Initiator, MESSAGE_BYTES, ResponderKey};
use fangate_wire::record::{CipherState, Portable};
use fangate_wire::{Inbound, MAX_FRAME_BYTES, PublicKey, SecretKey};
use sha1::{Digest, Sha1};
use socket2::SockRef;
use tungstenite::protocol::Role;
use tungstenite::{Message, WebSocket};

use crate::steps::Input;

pub static KEYS: LazyLock<(PublicKey, ResponderKey)> = LazyLock::new(|| {
    let key = SecretKey::generate().unwrap();
    (key.public(), ResponderKey::Client(key))
});

#[derive(Clone, Copy, PartialEq)]
pub enum Transport {
    Noise,
    WebSocket,
}

/// What becomes of a dial.
#[derive(Clone, Copy, PartialEq)]
pub enum Dials {
    Served,
    /// Nothing listens.
    Refused,
    /// A dial is accepted and closed, as by a proxy without a server.
    Dropped,
    /// A dial is accepted and never answered.
    Unanswered,
    /// A dial gets a web page's redirection.
    Intercepted,
}

/// Which of a scenario's ports a connection came to.
#[derive(Clone, Copy, PartialEq)]
pub enum Port {
    Login = 1,
    /// The same gateway, by the address that it may name for resumes.
    Resume = 2,
    /// Another gateway.
    Fallback = 3,
}

pub struct Listener {
    pub address: SocketAddr,
    port: Port,
    transport: Transport,
    inputs: Sender<Input>,
    /// `None` while dials are refused.
    socket: Option<Arc<TcpListener>>,
}

impl Listener {
    /// Each has a loopback address of its own, since Firefox makes one dial at a time to an address.
    pub fn new(
        scenario: u8,
        port: Port,
        transport: Transport,
        inputs: Sender<Input>,
    ) -> io::Result<Self> {
        let address = SocketAddr::from((Ipv4Addr::new(127, 1, scenario, port as u8), 0));
        let mut listener = Self { address, port, transport, inputs, socket: None };
        listener.set_dials(Dials::Served)?;
        Ok(listener)
    }

    /// The address as a client is given it.
    pub fn name(&self) -> String {
        match self.transport {
            Transport::Noise => self.address.to_string(),
            Transport::WebSocket => format!("ws://{}", self.address),
        }
    }

    pub fn set_dials(&mut self, dials: Dials) -> io::Result<()> {
        if let Some(socket) = self.socket.take() {
            // This ends the listening, and wakes the thread that accepts.
            SockRef::from(&*socket).shutdown(Shutdown::Both)?;
        }
        if dials == Dials::Refused {
            return Ok(());
        }
        let socket = Arc::new(TcpListener::bind(self.address)?);
        self.address = socket.local_addr()?;
        self.socket = Some(socket.clone());
        let Self { port, transport, .. } = *self;
        let inputs = self.inputs.clone();
        thread::spawn(move || {
            while let Ok((stream, _)) = socket.accept() {
                let inputs = inputs.clone();
                // A client may abandon a connection at any point, which is no failure.
                thread::spawn(move || drop(answer(stream, dials, port, transport, &inputs)));
            }
        });
        Ok(())
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.set_dials(Dials::Refused).unwrap();
    }
}

fn answer(
    mut stream: TcpStream,
    dials: Dials,
    port: Port,
    transport: Transport,
    inputs: &Sender<Input>,
) -> anyhow::Result<()> {
    match dials {
        Dials::Served => return serve(stream, port, transport, inputs),
        Dials::Refused | Dials::Dropped => return Ok(()),
        Dials::Unanswered => {}
        Dials::Intercepted => {
            stream.write_all(b"HTTP/1.1 511 Network Authentication Required\r\n\r\n")?;
            stream.shutdown(Shutdown::Write)?;
        }
    }
    io::copy(&mut stream, &mut io::sink())?;
    Ok(())
}

/// The sending half of a connection.
pub struct Connection {
    /// The client's address, which tells connections apart.
    pub peer: SocketAddr,
    pub port: Port,
    stream: TcpStream,
    wrapping: Wrapping,
}

enum Wrapping {
    Noise(Box<CipherState>),
    WebSocket(Box<WebSocket<TcpStream>>),
}

impl Connection {
    /// What is written to a connection that has failed is lost, as in any network.
    pub fn write(&mut self, frames: &[u8]) {
        match &mut self.wrapping {
            Wrapping::Noise(cipher) => {
                let mut sealed = Vec::new();
                cipher.seal::<Portable>(frames, &mut sealed);
                let _ = self.stream.write_all(&sealed);
            }
            Wrapping::WebSocket(socket) => drop(socket.send(Message::binary(frames.to_vec()))),
        }
    }
}

/// Ends the stream behind what was written. Its thread reads on, so that no reset overtakes that.
impl Drop for Connection {
    fn drop(&mut self) {
        let _ = self.stream.shutdown(Shutdown::Write);
    }
}

fn serve(
    mut stream: TcpStream,
    port: Port,
    transport: Transport,
    inputs: &Sender<Input>,
) -> anyhow::Result<()> {
    stream.set_nodelay(true)?;
    let peer = stream.peer_addr()?;
    let writer = stream.try_clone()?;
    let tell = |input| inputs.send(input).ok().context("the scenario has ended");
    let opened =
        |wrapping| tell(Input::Opened(Connection { peer, port, stream: writer, wrapping }));
    let pass_on = |inbound: &mut Inbound, bytes: &[u8]| {
        inbound.push(bytes);
        while let Some(frame) = inbound.next_frame()? {
            tell(Input::Frame(peer, frame.to_vec()))?;
        }
        anyhow::Ok(())
    };
    if transport == Transport::Noise {
        let (public_key, key) = &*KEYS;
        // Every opening is as long as this one.
        let mut opening = Initiator::client(public_key).unwrap().1;
        stream.read_exact(&mut opening)?;
        let message = opening.last_chunk::<MESSAGE_BYTES>().unwrap();
        let (reply, ciphers) = key.respond(key.preamble(), message).unwrap();
        stream.write_all(&reply)?;
        opened(Wrapping::Noise(ciphers.send.into()))?;
        let mut inbound = Inbound::new(Some(ciphers.receive), MAX_FRAME_BYTES);
        let mut buffer = [0; 4096];
        while let count @ 1.. = stream.read(&mut buffer)? {
            pass_on(&mut inbound, &buffer[..count])?;
        }
    } else {
        let sender = WebSocket::from_raw_socket(stream.try_clone()?, Role::Server, None);
        upgrade(&stream)?;
        let mut socket = WebSocket::from_raw_socket(stream, Role::Server, None);
        opened(Wrapping::WebSocket(sender.into()))?;
        let mut inbound = Inbound::new(None, MAX_FRAME_BYTES);
        while let Message::Binary(bytes) = socket.read()? {
            pass_on(&mut inbound, &bytes)?;
        }
    }
    Ok(())
}

/// A WebSocket's opening handshake (RFC 6455, section 4.2). A client sends nothing behind its request.
fn upgrade(mut stream: &TcpStream) -> anyhow::Result<()> {
    let lines = BufReader::new(stream).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let mut fields = head.iter().filter_map(|line| line.split_once(": "));
    let key = fields.find(|(name, _)| name.eq_ignore_ascii_case("Sec-WebSocket-Key"));
    let (_, key) = key.context("the request has no key")?;
    let digest = Sha1::digest(format!("{key}258EAFA5-E914-47DA-95CA-C5AB0DC85B11"));
    let response = format!(
        "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\
         Sec-WebSocket-Protocol: fangate.v1\r\nSec-WebSocket-Accept: {}\r\n\r\n",
        BASE64_STANDARD.encode(digest)
    );
    Ok(stream.write_all(response.as_bytes())?)
}

//! The gateway, with a backend on the public SDK that gives the recorded commands as they are.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, bail};
use fangate_backend::{Attachment, Backend, Batch, Channel, Event, FlushError, Handle, Message};
use fangate_gateway::Claims;

use super::recording::{Command, Input, Recording};
use super::replay::{INPUT_HEADER_BYTES, Server};
use super::tally::Framing;
use crate::gateway::Gateway;
use crate::pool::{Pool, Protocol};
use crate::process::Process;

const BACKEND: &str = "players";
const ROUTE: &str = "world";
const LINK_TIMEOUT: Duration = Duration::from_secs(10);

/// Makes a client from its token.
pub(super) type MakeClient<C> = Box<dyn Fn(&str) -> Result<C>>;

pub(super) struct GatewayServer<'a, C> {
    pub(super) gateway: Gateway,
    address: SocketAddr,
    make_client: MakeClient<C>,
    recording: &'a Recording,
    backend: Backend,
    batch: Batch,
    /// Each player's handle, once the player is attached.
    handles: Vec<Option<Handle>>,
    attached: usize,
    input_bytes: usize,
}

impl<'a, C> GatewayServer<'a, C> {
    /// `address` is where the clients connect.
    pub(super) fn link(
        gateway: Gateway,
        address: SocketAddr,
        make_client: MakeClient<C>,
        recording: &'a Recording,
    ) -> Result<Self> {
        let builder = Backend::builder(BACKEND).gateways([&gateway.access.link_address]);
        let backend = builder.key(gateway.access.link_key.clone()).start()?;
        backend.wait_for_links(1, LINK_TIMEOUT)?;
        Ok(Self {
            gateway,
            address,
            make_client,
            recording,
            backend,
            batch: Batch::new(),
            handles: vec![None; recording.players()],
            attached: 0,
            input_bytes: 0,
        })
    }

    fn attach(&mut self, client: &Attachment) -> Result<()> {
        self.handles[client.user.parse::<usize>()?] = Some(client.handle);
        self.attached += 1;
        if self.attached == self.handles.len() {
            for (channel, players) in (0..).zip(&self.recording.first_members) {
                self.batch.join(private(channel), handles_of(players, &self.handles));
            }
        }
        Ok(())
    }
}

impl<C: Protocol> Server for GatewayServer<'_, C> {
    type Client = C;
    const FRAMING: Framing = Framing::Exact;

    fn address(&self) -> SocketAddr {
        self.address
    }

    fn process(&self) -> &Process {
        &self.gateway.process
    }

    fn client(&mut self, player: u32) -> Result<C> {
        let claims = Claims::new(&player.to_string(), [(ROUTE, BACKEND)]);
        (self.make_client)(&self.gateway.access.token(&claims)?)
    }

    fn is_ready(&self) -> bool {
        self.attached == self.handles.len()
    }

    fn send_input(client: &mut C, input: &Input) {
        let bot = client.bot().expect("a gateway's client is a bot");
        // An input that cannot be sent is counted as lost.
        let _ = bot.send(ROUTE, input.kind, &vec![0; input.bytes]);
    }

    fn play(&mut self, tick: usize, _: &mut Pool<C>) {
        let Self { recording, batch, handles, .. } = self;
        let handle = |player: u32| handles[player as usize].expect("every player is attached");
        let mut payload = Vec::new();
        for command in &recording.ticks[tick].commands {
            match *command {
                Command::Send { player, message } => {
                    batch.send(handle(player), message_of(recording, message, &mut payload));
                }
                Command::Publish { channel, except, message } => {
                    let message = message_of(recording, message, &mut payload);
                    batch.publish(private(channel), except.map(handle), message);
                }
                Command::Hurry { player, .. } => batch.hurry([handle(player)]),
                Command::Join { channel, ref players } => {
                    batch.join(private(channel), handles_of(players, handles));
                }
                Command::Leave { channel, ref players } => {
                    batch.leave(private(channel), handles_of(players, handles));
                }
                Command::Close { channel, .. } => batch.close_channel(private(channel)),
            }
        }
    }

    fn exchange(&mut self) -> Result<bool> {
        while let Some(event) = self.backend.poll() {
            match event {
                Event::Attached(client) => self.attach(&client)?,
                Event::Message { payload, .. } => {
                    self.input_bytes += INPUT_HEADER_BYTES + payload.len();
                }
                Event::LinkDown { link: Some(_), reason, detail, .. } => {
                    self.gateway.process.check_alive()?;
                    bail!("the backend's link ended with {reason}: {detail:?}");
                }
                _ => {}
            }
        }
        match self.backend.try_flush(&mut self.batch) {
            Err(FlushError::Full) => Ok(true),
            flushed => Ok(flushed.map(|()| false)?),
        }
    }

    fn input_bytes(&self) -> usize {
        self.input_bytes
    }
}

fn private(channel: u32) -> Channel<'static> {
    Channel::Private(channel.into())
}

fn handles_of(players: &[u32], handles: &[Option<Handle>]) -> impl Iterator<Item = Handle> {
    players.iter().filter_map(|&player| handles[player as usize])
}

/// Returns the recorded message with this number. Its payload is written into `payload`.
fn message_of<'a>(recording: &Recording, number: u32, payload: &'a mut Vec<u8>) -> Message<'a> {
    let recorded = recording.messages[number as usize];
    payload.clear();
    recording.write_payload(number, payload);
    let wait = Duration::from_millis(recorded.wait_ms.into());
    Message::new(recorded.kind, payload, recorded.delivery).may_wait(wait)
}

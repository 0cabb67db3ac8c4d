//! The gateway, with a publisher on the public backend SDK over an encrypted TCP link.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, bail};
use fangate_backend::{Attachment, Backend, Batch, Event, FlushError, LazyChannel, Message};
use fangate_gateway::{Claims, Io};

use super::system::System;
use crate::gateway::{Access, Gateway};
use crate::pool::Bot;
use crate::process::Process;
use crate::workload::{Payload, Topology};

const LINK_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Fangate {
    gateway: Option<Gateway>,
    access: Access,
    /// The backend's name, which is also the prefix of each user's name. It is random, and the
    /// channels are private, so a run meets neither a target's real users nor another run.
    name: String,
    backend: Backend,
    batch: Batch,
    channels: Vec<LazyChannel>,
    /// Each client's channels, until it is attached.
    subscriptions: Vec<Vec<u32>>,
    attached: usize,
}

impl Fangate {
    pub(crate) fn start(flags: &[&str], cores: &[usize], topology: Topology) -> Result<Self> {
        let gateway = Gateway::start(flags, cores)?;
        if flags.is_empty() && gateway.io == Io::Epoll {
            eprintln!("This host refuses io_uring, so `fangate` is on epoll too.");
        }
        Self::link(gateway.access.clone(), Some(gateway), topology)
    }

    pub(crate) fn link(
        access: Access,
        gateway: Option<Gateway>,
        topology: Topology,
    ) -> Result<Self> {
        let name = format!("bench-{:08x}", fastrand::u32(..));
        let builder = Backend::builder(&name).gateways([&access.link_address]);
        let backend = builder.key(access.link_key.clone()).start()?;
        backend.wait_for_links(1, LINK_TIMEOUT)?;
        let channels = (0..topology.channels.into()).map(LazyChannel::new).collect();
        let batch = Batch::new();
        let subscriptions = Vec::new();
        Ok(Self { gateway, access, name, backend, batch, channels, subscriptions, attached: 0 })
    }

    pub(crate) fn gateway(&self) -> Option<&Gateway> {
        self.gateway.as_ref()
    }

    pub(crate) fn access(&self) -> &Access {
        &self.access
    }

    /// Makes numbered clients that attach to the publisher and join no channel.
    pub(crate) fn outsiders(&self) -> impl Fn(u32) -> Result<Bot> + use<> {
        let access = self.access.clone();
        let name = self.name.clone();
        move |number| {
            access.bot(&Claims::new(&format!("{name}-outsider{number}"), [("bench", &*name)]))
        }
    }

    /// The token of the next client, which is to be in `channels`.
    pub(super) fn next_token(&mut self, channels: Vec<u32>) -> Result<String> {
        let user = format!("{}-{}", self.name, self.subscriptions.len());
        self.subscriptions.push(channels);
        self.access.token(&Claims::new(&user, [("bench", &*self.name)]))
    }

    fn attach(&mut self, client: &Attachment) {
        let index = client.user.rsplit('-').next().and_then(|index| index.parse::<usize>().ok());
        let Some(channels) = index.and_then(|index| self.subscriptions.get_mut(index)) else {
            return;
        };
        for channel in std::mem::take(channels) {
            self.channels[channel as usize].insert(client.handle);
        }
        self.attached += 1;
    }
}

impl System for Fangate {
    type Client = Bot;

    fn address(&self) -> SocketAddr {
        self.access.address
    }

    fn process(&self) -> Option<&Process> {
        self.gateway.as_ref().map(|gateway| &gateway.process)
    }

    fn client(&mut self, channels: Vec<u32>) -> Result<Bot> {
        let token = self.next_token(channels)?;
        self.access.bot_with_token(&token)
    }

    fn has_every_client(&self) -> bool {
        self.attached == self.subscriptions.len()
    }

    fn publish(&mut self, channel: u32, payload: &Payload) {
        self.channels[channel as usize].publish(
            &mut self.batch,
            None,
            Message::reliable(0, payload),
        );
    }

    fn flush(&mut self) -> Result<bool> {
        while let Some(event) = self.backend.poll() {
            match event {
                Event::Attached(client) => self.attach(&client),
                Event::LinkDown { link: Some(_), reason, detail, .. } => {
                    if let Some(gateway) = &mut self.gateway {
                        gateway.process.check_alive()?;
                    }
                    bail!(
                        "the gateway has stalled or gone: the publisher's link ended with {reason}: {detail:?}"
                    );
                }
                _ => {}
            }
        }
        match self.backend.try_flush(&mut self.batch) {
            Err(FlushError::Full) => Ok(true),
            flushed => Ok(flushed.map(|()| false)?),
        }
    }
}

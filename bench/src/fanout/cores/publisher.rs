//! A backend without a socket, which puts its clients in channels and publishes to them.

use std::time::Instant;

use anyhow::{Result, anyhow};
use fangate_gateway_core::AwsLc;
use fangate_wire::handshake::{Initiator, REPLY_BYTES, Reply};
use fangate_wire::link::{Channel, FromBackend, Message, ToBackend};
use fangate_wire::record::{Cipher, CipherState, RECORDS_PER_KEY};
use fangate_wire::{Inbound, LinkKey, Reason, capability};

use crate::pool::{Heard, Protocol};
use crate::workload::{PayloadHeader, Topology};

const MAX_FRAME_BYTES: usize = 1 << 20;

pub(super) struct Publisher {
    name: String,
    topology: Topology,
    first_channels: Vec<u32>,
    order: Vec<u32>,
    pub(super) published: u64,
    /// The handshake, until the gateway has answered it.
    handshake: Option<Initiator>,
    /// The ciphers for sending and receiving, once the gateway has answered the handshake.
    ciphers: Option<(CipherState, Inbound<AwsLc>)>,
    frames: Vec<u8>,
    sealed: Vec<u8>,
}

impl Publisher {
    /// Each of its clients has its own number in `topology` as the `data` of its token.
    pub(super) fn new(name: String, key: &LinkKey, topology: Topology) -> Result<Self> {
        let (handshake, opening) = Initiator::link(key).map_err(|reason| anyhow!(reason))?;
        Ok(Self {
            name,
            topology,
            first_channels: topology.first_channels(),
            order: topology.publishing_order(),
            published: 0,
            handshake: Some(handshake),
            ciphers: None,
            frames: Vec::new(),
            sealed: opening,
        })
    }

    /// Publishes until it has published `total` messages. The channels take turns.
    pub(super) fn publish_up_to(&mut self, total: u64, tick: u32) {
        for number in self.published..total {
            let header = PayloadHeader::in_turn(&self.order, number, tick);
            let channel = Channel::Private(header.channel.into());
            let payload = header.encode();
            let message = Message::reliable(0, &payload);
            FromBackend::Publish { channel, except: None, message }.encode(&mut self.frames);
        }
        self.published = total;
    }

    fn read(&mut self, mut bytes: &[u8]) -> Result<()> {
        if let Some(handshake) = self.handshake.take() {
            let session = match Reply::decode(bytes) {
                Some(Reply::Accepted(message)) => handshake.finish(&message),
                Some(Reply::Refused(reason)) => Err(reason),
                None => Err(Reason::PROTOCOL_ERROR),
            };
            let session = session.map_err(|reason| anyhow!(reason))?;
            let mut inbound = Inbound::new(Some(session.receive), MAX_FRAME_BYTES);
            let mut capabilities = 0;
            if AwsLc::offers_aes() {
                capabilities |= capability::AES;
                inbound.expect_aes();
            }
            self.ciphers = Some((session.send, inbound));
            let hello =
                FromBackend::Hello { capabilities, takeover: false, name: &self.name, claim: None };
            hello.encode(&mut self.frames);
            bytes = &bytes[REPLY_BYTES..];
        }
        let (cipher, inbound) = self.ciphers.as_mut().expect("the handshake is over");
        inbound.push(bytes);
        while let Some(frame) = inbound.next_frame()? {
            match ToBackend::decode(frame)? {
                ToBackend::Welcome { terms, .. } if terms.capabilities & capability::AES != 0 => {
                    cipher.agree_on_aes(RECORDS_PER_KEY);
                }
                ToBackend::Attached(client) => {
                    let first = self.first_channels[client.data.parse::<usize>()?];
                    for channel in self.topology.channels_from(first) {
                        let channel = Channel::Private(channel.into());
                        let handles = [client.handle];
                        let join = FromBackend::Join { channel, handles: handles[..].into() };
                        join.encode(&mut self.frames);
                    }
                }
                ToBackend::Close(close) => return Err(anyhow!(close.reason)),
                _ => {}
            }
        }
        Ok(())
    }
}

impl Protocol for Publisher {
    fn handle_input(&mut self, bytes: &mut [u8], _: Instant, mut sink: impl FnMut(Heard<'_>)) {
        if let Err(error) = self.read(bytes) {
            sink(Heard::Closed(format!("the link {} ended: {error}", self.name)));
        }
    }

    fn output(&mut self) -> &[u8] {
        if let Some((cipher, _)) = &mut self.ciphers {
            cipher.seal::<AwsLc>(&self.frames, &mut self.sealed);
            self.frames.clear();
        }
        &self.sealed
    }

    fn advance_output(&mut self, count: usize) {
        self.sealed.drain(..count);
    }
}

//! uWebSockets behind a publisher that joins each channel's messages into one.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::Path;

use anyhow::Result;

use super::peer::Dialect;
use super::reply::unexpected;
use super::tls::Inside;
use super::uws::Uws;
use super::websocket::{BINARY, frame, read_header};
use crate::pool::Heard;
use crate::workload::{PAYLOAD_BYTES, Payload};

pub(crate) struct UwsBatched {
    /// Reads everything but the joined messages.
    plain: Uws,
    /// What is still to come of the joined message that is being read.
    unread_bytes: usize,
}

impl Inside for UwsBatched {
    /// A joined message can span many TLS records, so its payloads are taken as they come.
    #[inline]
    fn read(
        &mut self,
        bytes: &[u8],
        out: &mut Vec<u8>,
        sink: &mut impl FnMut(Heard<'_>),
    ) -> Option<usize> {
        if self.unread_bytes > 0 {
            let arrived = &bytes[..bytes.len().min(self.unread_bytes)];
            let (payloads, _) = arrived.as_chunks::<PAYLOAD_BYTES>();
            for payload in payloads {
                sink(Heard::Message { kind: 0, payload });
            }
            let length = size_of_val(payloads);
            self.unread_bytes -= length;
            return (length > 0).then_some(length);
        }
        if *bytes.first()? != BINARY {
            return self.plain.read(bytes, out, sink);
        }
        let (header_bytes, length) = read_header(bytes)?;
        if !length.is_multiple_of(PAYLOAD_BYTES) {
            return unexpected(bytes, sink);
        }
        self.unread_bytes = length;
        Some(header_bytes)
    }
}

impl Dialect for UwsBatched {
    const PROGRAM: &str = Uws::PROGRAM;
    const READY: &str = Uws::READY;

    fn configure(folder: &Path, address: SocketAddr) -> Result<Vec<String>> {
        let mut arguments = Uws::configure(folder, address)?;
        arguments.push("joined".into());
        Ok(arguments)
    }

    fn open(channels: &[u32], out: &mut Vec<u8>) -> Self {
        Self { plain: Uws::open(channels, out), unread_bytes: 0 }
    }

    fn publish(messages: &[(u32, Payload)], out: &mut Vec<u8>) {
        let mut by_channel = BTreeMap::<u32, Vec<Payload>>::new();
        for &(channel, payload) in messages {
            by_channel.entry(channel).or_default().push(payload);
        }
        let mut batch = Vec::new();
        for (channel, payloads) in by_channel {
            let joined = payloads.as_flattened();
            batch.extend_from_slice(&channel.to_le_bytes());
            batch.extend_from_slice(&(joined.len() as u32).to_le_bytes());
            batch.extend_from_slice(joined);
        }
        frame(BINARY, &batch, out);
    }
}

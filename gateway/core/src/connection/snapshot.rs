//! A connection's part of a snapshot.

use fangate_wire::Inbound;

use super::{Connection, Transport};
use crate::node::Actions;
use crate::snapshot::records;
use crate::{ConnectionId, Moment};

impl Connection {
    pub(crate) fn is_websocket(&self) -> bool {
        matches!(self.transport, Transport::WebSocket(_))
    }

    /// `None` for a WebSocket, since rustls does not export the secrets behind its next keys.
    pub(crate) fn save(&self, unsent: Vec<u8>) -> Option<records::Connection> {
        let (receive, frames, sealed) = self.inbound.export();
        let ciphers = match &self.transport {
            Transport::WebSocket(_) => return None,
            Transport::Noise(send) => receive.map(|receive| (send, receive)),
            Transport::Bare => None,
        };
        Some(records::Connection {
            ciphers: records::Ciphers::export(ciphers),
            unread_frames: frames.to_vec().into(),
            unopened_records: sealed.to_vec().into(),
            unsent_records: unsent.into(),
            last_sent: self.last_sent.into(),
        })
    }

    /// Restores a connection after a live upgrade. The new socket starts out reading, and reports
    /// the peer's end again if the old process had already seen it.
    pub(crate) fn restore(
        now: Moment,
        id: ConnectionId,
        record: records::Connection,
        max_frame_bytes: usize,
        actions: &mut Actions,
    ) -> Self {
        let (send, receive) = record.ciphers.import().unzip();
        let mut connection = Self {
            inbound: Inbound::import(
                receive,
                &record.unread_frames,
                &record.unopened_records,
                max_frame_bytes,
            ),
            transport: send.map_or(Transport::Bare, Transport::Noise),
            last_sent: record.last_sent.into(),
            ..Self::new(now, id)
        };
        if !record.unsent_records.is_empty() {
            connection.send_as_is(record.unsent_records.into_vec(), actions);
        }
        connection
    }
}

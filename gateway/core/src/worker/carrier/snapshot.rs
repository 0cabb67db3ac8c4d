//! A session's streams, through a live upgrade.

use std::net::SocketAddr;

use fangate_wire::Reason;
use fangate_wire::session::{LaneCipher, LaneKeys, SavedLane, SavedStreams, Streams};

use super::Carrier;
use crate::snapshot::{SnapshotError, records};
use crate::worker::connections::Connections;
use crate::worker::datagrams::LanePath;
use crate::worker::ids::SessionId;
use crate::worker::streams::{Connectivity, SessionStreams, WINDOW_BYTES};
use crate::{Limits, Moment};

impl Carrier {
    /// `None` without streams. A connection is saved with its session, in an earlier part.
    pub(in crate::worker) fn save_streams(
        &self,
        id: SessionId,
        login_address: SocketAddr,
        connections: &Connections,
    ) -> Option<records::Streams> {
        let state = self.streams()?;
        let entry = state.connection().map(|id| connections.entry(id));
        let saved = state.streams.save();
        let (lost_as, away_since) = match state.connectivity {
            Connectivity::Connected(_) => (None, None),
            Connectivity::OnLane(reason) => (Some(reason.code()), None),
            Connectivity::Away(reason, since) => (Some(reason.code()), Some(since.into())),
        };
        Some(records::Streams {
            slot: id.0,
            address: entry.map_or(login_address, |entry| entry.address),
            preface: entry.map(|entry| entry.preface.clone()).unwrap_or_default().into(),
            acknowledged: saved.acknowledged,
            unacknowledged: saved.unacknowledged.into(),
            send_limit: saved.send_limit,
            send_cursor: saved.send_cursor,
            received: saved.received,
            receive_limit: saved.receive_limit,
            receive_cursor: saved.receive_cursor,
            lane: saved.lane.map(|lane| records::Lane {
                send_key: lane.keys.send,
                receive_key: lane.keys.receive,
                next_number: lane.next_number,
                received: lane.received,
                path: state.path.map(|path| (path.socket, path.local, path.peer)),
                moves: state.moves,
            }),
            oldest_ticket: state.oldest_ticket,
            resumes: state.resumes,
            started: state.started.into(),
            last_heard: state.last_heard.into(),
            lost_as,
            away_since,
        })
    }

    /// Puts the saved streams on its connection, if it has one. `seed` is for the lane's randomness.
    pub(in crate::worker) fn restore_streams(
        &mut self,
        now: Moment,
        saved: records::Streams,
        cipher: LaneCipher,
        limits: &Limits,
        seed: u64,
    ) -> Result<(), SnapshotError> {
        let positions = SavedStreams {
            acknowledged: saved.acknowledged,
            unacknowledged: saved.unacknowledged.into_vec(),
            send_limit: saved.send_limit,
            send_cursor: saved.send_cursor,
            received: saved.received,
            receive_limit: saved.receive_limit,
            receive_cursor: saved.receive_cursor,
            lane: saved.lane.as_ref().map(|lane| SavedLane {
                keys: LaneKeys { cipher, send: lane.send_key, receive: lane.receive_key },
                next_number: lane.next_number,
                received: lane.received,
            }),
        };
        let streams =
            Streams::restore(now, positions, WINDOW_BYTES, limits.unacknowledged_bytes, seed);
        let streams = streams.ok_or(SnapshotError::Damaged("a stream's positions disagree"))?;
        let lost_as = saved.lost_as.map_or(Reason::RESTARTING, Reason::from_code);
        let connectivity = match (self.connection(), saved.away_since) {
            (Some(connection), _) => Connectivity::Connected(connection),
            (None, Some(since)) => Connectivity::Away(lost_as, since.into()),
            (None, None) => Connectivity::OnLane(lost_as),
        };
        let mut state = SessionStreams::new(now, streams, connectivity);
        state.started = saved.started.into();
        state.last_heard = saved.last_heard.into();
        state.oldest_ticket = saved.oldest_ticket;
        state.resumes = saved.resumes;
        if let Some((record, lane)) = saved.lane.zip(state.streams.lane_mut()) {
            state.moves = record.moves;
            state.path = record.path.map(|(socket, local, peer)| LanePath { socket, local, peer });
            if state.path.is_some() {
                lane.use_new_path();
            }
        }
        *self = Self::Streams(Box::new(state));
        Ok(())
    }
}

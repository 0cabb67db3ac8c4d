//! Streams as plain data, for the gateway's live upgrade.

use super::incoming::Incoming;
use super::outgoing::Outgoing;
use super::{Lane, LaneKeys, Streams};
use crate::Moment;

/// What [`Streams`] cannot work out again.
pub struct SavedStreams {
    /// The position of the first of `unacknowledged`.
    pub acknowledged: u64,
    /// Frames that were sent, or wait to be.
    pub unacknowledged: Vec<u8>,
    /// Where the other end's window ends.
    pub send_limit: u64,
    /// Where the other end expects the connection's next stream frame.
    pub send_cursor: u64,
    /// How much of the other end's stream has been taken.
    pub received: u64,
    /// Where this end's window ends.
    pub receive_limit: u64,
    /// Where the connection's next stream frame starts.
    pub receive_cursor: u64,
    /// The lane, if there is one.
    pub lane: Option<SavedLane>,
}

/// What a [`Lane`] cannot work out again. Only one copy may go on sealing.
pub struct SavedLane {
    /// The lane's keys.
    pub keys: LaneKeys,
    /// The number of its next datagram.
    pub next_number: u32,
    /// The highest number that has arrived, and a bit for each of the 64 before it that has not.
    pub received: Option<(u32, u64)>,
}

impl Streams {
    /// Ranges that came early are left out. Their sender finds them missing, and repeats them.
    pub fn save(&self) -> SavedStreams {
        SavedStreams {
            acknowledged: self.outgoing.acknowledged(),
            unacknowledged: self.outgoing.to_vec(),
            send_limit: self.outgoing.limit(),
            send_cursor: self.cursor,
            received: self.incoming.position(),
            receive_limit: self.incoming.limit(),
            receive_cursor: self.incoming.cursor(),
            lane: self.lane().map(Lane::save),
        }
    }

    /// Goes on from `saved`, with the arguments of [`Self::new`] and the seed of [`Lane::new`]. The
    /// connection repeats what only the lane had carried. `None` if the positions make no sense.
    pub fn restore(
        now: Moment,
        saved: SavedStreams,
        window: u32,
        max_unacknowledged: usize,
        seed: u64,
    ) -> Option<Self> {
        let end = saved.acknowledged.checked_add(saved.unacknowledged.len() as u64)?;
        if saved.send_cursor > end {
            return None;
        }
        let SavedStreams { received, receive_cursor, receive_limit, .. } = saved;
        let mut streams = Self {
            outgoing: Outgoing::restore(saved.acknowledged, saved.send_limit, saved.unacknowledged),
            incoming: Incoming::restore(received, receive_cursor, receive_limit, window),
            sent: saved.send_cursor.max(saved.acknowledged),
            cursor: saved.send_cursor,
            cursor_at_last_input: receive_cursor,
            lane: saved.lane.map(|lane| Box::new(Lane::restore(lane, seed))),
            ..Self::new(window, max_unacknowledged)
        };
        // An acknowledgement may have been owed.
        streams.acknowledge_by(now);
        Some(streams)
    }
}

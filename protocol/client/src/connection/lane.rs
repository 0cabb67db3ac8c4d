//! A connection's datagram lane.

use std::time::{Duration, Instant};

use fangate_wire::session::Lane;

use super::Connection;
use crate::{Cipher, Closed, Event};

impl<C: Cipher> Connection<C> {
    /// Returns where a new lane's datagrams must go, as `host:port`. An empty text means the
    /// address and port of the TCP socket. Returns `None` unless the session has a lane that is not
    /// open yet. Each resume brings a new lane.
    pub fn lane_address(&self) -> Option<&str> {
        let state = self.streams().filter(|state| !state.is_lane_open)?;
        state.streams.lane().map(|_| &state.lane_address[..])
    }

    /// Starts the lane. Call this once you have a UDP socket for it. Leave that socket unconnected,
    /// so that it follows a change of this host's address.
    pub fn open_lane(&mut self) {
        let Some(state) = self.streams_mut() else { return };
        if let Some(lane) = state.streams.lane_mut() {
            lane.use_new_path();
            state.is_lane_open = true;
        }
    }

    /// Decrypts a datagram in place, and passes each event in it to `sink`. A datagram that is not
    /// from the gateway changes nothing.
    #[inline]
    pub fn handle_datagram(
        &mut self,
        datagram: &mut [u8],
        now: Instant,
        mut sink: impl FnMut(Event<&[u8]>),
    ) {
        self.set_clock(now);
        // A datagram does not put off the idle deadline, or the lane would hide a dead connection.
        if let Err(closed) = self.read_datagram(datagram, &mut sink) {
            self.fail(closed, sink);
        }
    }

    /// Returns the next datagram to send. Call this until it returns `None` before each call of
    /// [`output`](Self::output), which would otherwise send the messages on the connection.
    pub fn poll_datagram(&mut self, now: Instant) -> Option<&[u8]> {
        self.set_clock(now);
        let state = self.session.as_mut()?.streams.as_mut().filter(|state| state.is_lane_open)?;
        self.scratch.clone_from(&state.lane_id);
        state.streams.poll_datagram::<C>(self.now, &mut self.scratch).then_some(&self.scratch)
    }

    /// Whether datagrams are known to pass both ways.
    pub fn is_lane_working(&self) -> bool {
        self.streams().and_then(|state| state.streams.lane()).is_some_and(Lane::is_working)
    }

    /// The round-trip time to the gateway. `None` without [`Features`](crate::Features), and before
    /// the first sample.
    pub fn round_trip(&self) -> Option<Duration> {
        self.streams()?.streams.round_trip()
    }

    #[inline]
    fn read_datagram(
        &mut self,
        datagram: &mut [u8],
        sink: &mut impl FnMut(Event<&[u8]>),
    ) -> Result<(), Closed> {
        let now = self.now;
        let Some(state) = self.streams_mut() else { return Ok(()) };
        let had_worked = state.streams.lane().is_some_and(Lane::is_working);
        let arrival = state.streams.handle_datagram::<C>(now, datagram);
        let Some(arrival) = arrival.map_err(Closed::from_violation)? else { return Ok(()) };
        if !state.streams.depends_on_connection() {
            state.lane_sufficed = now;
        }
        if !arrival.frames.is_empty() {
            state.probes.note_activity(now);
        }
        // The gateway sees a new address, which the connection may not have survived.
        if arrival.is_challenge && had_worked {
            state.streams.probe(now);
        }
        self.deliver_all(arrival.frames, sink)?;
        self.deliver_ready(sink)
    }
}

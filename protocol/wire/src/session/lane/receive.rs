//! What a lane does with a datagram that arrives.

use std::time::Duration;

use super::datagram::{self, Challenge, Parts};
use super::{ACK_DELAY, Lane};
use crate::Moment;
use crate::record::Cipher;
use crate::session::StreamError;
use crate::session::incoming::{Incoming, Taken};
use crate::session::outgoing::Outgoing;

/// An unproven lane probes in answer to a datagram, but no more often than this.
const PROBE_INTERVAL: Duration = Duration::from_millis(200);
/// An acknowledgement goes at once this many numbers after the last, so that it can still name them all.
const DATAGRAMS_PER_ACK: u32 = 32;

/// What an authentic datagram brought.
#[derive(Debug, Default)]
pub struct Arrival<'a> {
    /// The frames that are new and next in the stream, with their lengths. There may be none.
    pub frames: &'a [u8],
    /// The answer to a [`Lane::challenge`].
    pub response: Option<Challenge>,
    /// Whether it asked for a response, as the gateway does when it sees a new address.
    pub is_challenge: bool,
    /// Whether no datagram with a higher number has come.
    pub is_newest: bool,
    /// The round trip that it shows.
    pub round_trip: Option<Duration>,
}

impl Lane {
    /// `connection_end` is where the frames end that this end has sent on the connection.
    pub(in crate::session) fn receive<'a, C: Cipher>(
        &mut self,
        now: Moment,
        datagram: &'a mut [u8],
        (outgoing, incoming): (&mut Outgoing, &mut Incoming),
        connection_end: u64,
    ) -> Result<Option<Arrival<'a>>, StreamError> {
        let number = datagram::claimed_number(datagram);
        let Some(number) = number.filter(|&number| self.received.is_new(number)) else {
            return Ok(None);
        };
        let Some(plain) = datagram::open::<C>(&self.keys, number, datagram) else {
            return Ok(None);
        };
        let parts = Parts::read(plain)?;
        let mut arrival = Arrival { response: parts.response, ..Arrival::default() };
        let mut is_early = false;
        if let Some((start, frames)) = parts.range {
            match incoming.take_range(start, frames)? {
                Taken::Next(frames) => arrival.frames = frames,
                Taken::Early => is_early = true,
                Taken::Dropped => return Ok(None),
            }
        }
        if let Some(ack) = &parts.ack {
            arrival.round_trip = self.handle_ack(now, ack, outgoing)?;
            self.repair_hole(now, outgoing, connection_end);
        }
        if parts.challenge.is_some() {
            self.response = parts.challenge;
            arrival.is_challenge = true;
        }
        let passed = self.received.insert(number);
        if let Some(passed) = passed {
            self.unacknowledged_numbers =
                self.unacknowledged_numbers.saturating_add(passed).saturating_add(1);
            self.last_heard = now;
            arrival.is_newest = true;
        }
        // The sender learns of a hole at once. A gap in the numbers that left none can wait.
        let has_new_hole = is_early && passed != Some(0);
        let is_log_long = self.unacknowledged_numbers >= DATAGRAMS_PER_ACK && parts.range.is_some();
        if parts.is_probe || has_new_hole || is_log_long {
            self.ack_due = Some(now);
        } else if parts.range.is_some() {
            self.ack_due.get_or_insert(now + ACK_DELAY);
        }
        let may_probe = self.last_probe.is_none_or(|(_, sent)| now >= sent + PROBE_INTERVAL);
        self.wants_probe |= !self.is_working() && may_probe;
        Ok(Some(arrival))
    }
}

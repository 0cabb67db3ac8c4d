//! Ticks off each delivery against what the recording owes, and times it.

use std::time::Instant;

use fangate_wire::link::Delivery;
use hdrhistogram::Histogram;

use super::recording::{Owed, Recording};
use crate::pool::{Audience, Heard};
use crate::workload::time_of;

/// A message that is out of order is nearly always within this many of the first that is missing.
const NEAR: usize = 128;

/// How a system's clients get their messages.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Framing {
    /// One at a time, in order, and only those that they are owed.
    Exact,
    /// Several in one, each behind a byte for its kind. Some come twice, or are for others.
    Joined,
}

struct Progress {
    is_heard: Vec<bool>,
    first_missing: usize,
}

pub(super) struct Tally<'a> {
    recording: &'a Recording,
    framing: Framing,
    /// When the first tick is due.
    epoch: Instant,
    /// Messages from before this tick are counted but not timed.
    first_timed_tick: u32,
    players: Vec<Progress>,
    pub(super) missing: u64,
    /// Messages that were altered, or broke the promise of [`Framing::Exact`].
    pub(super) wrong: u64,
    pub(super) first_close: Option<String>,
    pub(super) urgent_us: Histogram<u64>,
    pub(super) waiting_us: Histogram<u64>,
}

impl<'a> Tally<'a> {
    pub(super) fn new(
        recording: &'a Recording,
        framing: Framing,
        epoch: Instant,
        first_timed_tick: u32,
    ) -> Self {
        let progress =
            |owed: &Vec<Owed>| Progress { is_heard: vec![false; owed.len()], first_missing: 0 };
        let histogram = || Histogram::new(3).expect("three digits is a valid precision");
        Self {
            recording,
            framing,
            epoch,
            first_timed_tick,
            players: recording.owed.iter().map(progress).collect(),
            missing: recording.owed.iter().map(|owed| owed.len() as u64).sum(),
            wrong: 0,
            first_close: None,
            urgent_us: histogram(),
            waiting_us: histogram(),
        }
    }

    /// Counts the reliable messages that are missing. Any other missing messages are moves, which a
    /// gateway may replace with later ones.
    pub(super) fn missing_reliable(&self) -> usize {
        let owed = self.recording.owed.iter().flatten();
        let is_heard = self.players.iter().flat_map(|progress| &progress.is_heard);
        let missing = owed.zip(is_heard).filter(|(_, is_heard)| !**is_heard);
        let delivery = |owed: &Owed| self.recording.messages[owed.message as usize].delivery;
        missing.filter(|(owed, _)| delivery(owed) == Delivery::Reliable).count()
    }

    /// `None` if the payload is not one that was published.
    #[inline]
    fn read(&mut self, player: usize, read_at_us: u64, mut payload: &[u8]) -> Option<()> {
        loop {
            if self.framing == Framing::Joined {
                payload.split_off_first()?;
            }
            let number = u32::from_le_bytes(*payload.first_chunk()?);
            let message = self.recording.messages.get(number as usize)?;
            payload.split_off(..message.bytes)?;
            match self.tick_off(player, number) {
                Some(owed) if message.tick >= self.first_timed_tick => {
                    let due_us = time_of(message.tick).as_micros() as u64;
                    let times =
                        if owed.is_urgent { &mut self.urgent_us } else { &mut self.waiting_us };
                    times.record(read_at_us.saturating_sub(due_us)).expect("it grows as needed");
                }
                None if self.framing == Framing::Exact => return None,
                Some(_) | None => {}
            }
            if payload.is_empty() {
                return Some(());
            }
        }
    }

    /// `None` if the player is not owed the message, or no longer.
    #[inline]
    fn tick_off(&mut self, player: usize, number: u32) -> Option<Owed> {
        let progress = &mut self.players[player];
        let rest = &self.recording.owed[player][progress.first_missing..];
        let offset = if rest.first()?.message == number {
            0
        } else {
            let near = rest.get(..NEAR).filter(|near| near[NEAR - 1].message >= number);
            near.unwrap_or(rest).binary_search_by_key(&number, |owed| owed.message).ok()?
        };
        let index = progress.first_missing + offset;
        if std::mem::replace(&mut progress.is_heard[index], true) {
            return None;
        }
        if self.framing == Framing::Exact {
            progress.first_missing = index;
        }
        while progress.is_heard.get(progress.first_missing) == Some(&true) {
            progress.first_missing += 1;
        }
        self.missing -= 1;
        Some(rest[offset])
    }
}

impl Audience for Tally<'_> {
    #[inline]
    fn listen(&mut self, player: usize, now: Instant) -> impl FnMut(Heard<'_>) {
        let read_at_us = now.saturating_duration_since(self.epoch).as_micros() as u64;
        #[inline(always)]
        move |heard| match heard {
            Heard::Message { payload, .. } => {
                self.wrong += u64::from(self.read(player, read_at_us, payload).is_none());
            }
            Heard::Closed(why) => {
                self.first_close.get_or_insert(why);
            }
            Heard::Ready | Heard::Other(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::recording::Recorded;
    use super::*;

    /// One player is owed messages 0 to 2 of four, and hears these. Returns how many are missing
    /// and how many are wrong.
    fn faults(framing: Framing, numbers: &[u32]) -> (u64, u64) {
        let message =
            Recorded { tick: 0, kind: 0, bytes: 6, delivery: Delivery::Reliable, wait_ms: 0 };
        let owed = (0..3).map(|message| Owed { message, is_urgent: true }).collect();
        let recording =
            Recording { messages: vec![message; 4], owed: vec![owed], ..Recording::default() };
        let now = Instant::now();
        let mut tally = Tally::new(&recording, framing, now, 0);
        for &number in numbers {
            let mut payload = if framing == Framing::Joined { vec![0] } else { Vec::new() };
            recording.write_payload(number, &mut payload);
            tally.listen(0, now)(Heard::Message { kind: 0, payload: &payload });
        }
        (tally.missing, tally.wrong)
    }

    #[test]
    fn a_gateway_must_deliver_exactly_what_is_owed_in_order() {
        assert_eq!(faults(Framing::Exact, &[0, 1, 2]), (0, 0));
        assert_eq!(faults(Framing::Exact, &[0, 2]), (1, 0));
        assert_eq!(faults(Framing::Exact, &[0, 2, 1]), (1, 1));
        assert_eq!(faults(Framing::Exact, &[0, 0, 1, 3, 2]), (0, 2));
    }

    #[test]
    fn a_peer_may_reorder_and_repeat_but_not_lose() {
        assert_eq!(faults(Framing::Joined, &[2, 3, 0, 2, 1]), (0, 0));
        assert_eq!(faults(Framing::Joined, &[2, 2, 0]), (1, 0));
    }
}

//! How long a datagram the path carries: Datagram Packetization Layer Path MTU Discovery (RFC 8899).
//!
//! Frames travel only in datagrams of the base size, or of one that a probe has confirmed. The search starts when a
//! stream first has use for more than the base size, so a quiet session never probes.

use std::time::Duration;

use super::datagram::{MAX_DATAGRAM_BYTES, MAX_OVERHEAD_BYTES};
use crate::Moment;

/// `BASE_PLPMTU`. RFC 8899, section 5.1.2, recommends 1,200 bytes, but that is a lane's longest
/// datagram. This is the UDP payload of the 576 bytes that every IPv4 host must accept (RFC 791).
const BASE_PLPMTU: u16 = 548;
/// `MIN_PLPMTU`, which has no room for frames.
const MIN_PLPMTU: u16 = MAX_OVERHEAD_BYTES as u16;
/// `MAX_PLPMTU`.
const MAX_PLPMTU: u16 = MAX_DATAGRAM_BYTES as u16;
/// A size counts as too long once this many probes of it are lost (RFC 8899, section 5.1.2).
const MAX_PROBES: u8 = 3;
/// A search that ended below the maximum starts again after this (RFC 8899, section 5.1.1).
const PMTU_RAISE_TIMER: Duration = Duration::from_secs(600);
/// The search ends when it could gain less than this.
const SEARCH_PRECISION: u16 = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    /// No search runs, and none starts before this moment.
    Idle(Moment),
    /// The next probe is to be sent.
    ProbeDue,
    ProbeInFlight,
}

#[derive(Debug)]
pub(super) struct PathMtu {
    state: State,
    /// The longest datagram that is known to pass.
    plpmtu: u16,
    /// The size that the search tries at present.
    probed_size: u16,
    /// The shortest size that the search has found too long, or else `MAX_PLPMTU`.
    ceiling: u16,
    /// The probes of `probed_size` that were lost.
    probe_count: u8,
}

impl Default for PathMtu {
    fn default() -> Self {
        Self {
            state: State::Idle(Moment::START),
            plpmtu: BASE_PLPMTU,
            probed_size: MAX_PLPMTU,
            ceiling: MAX_PLPMTU,
            probe_count: 0,
        }
    }
}

impl PathMtu {
    /// For a lane whose stream has stalled. The cause may be a black hole for datagrams of any size
    /// (RFC 8899, section 4.3), so even the base size must be confirmed.
    pub(super) fn after_black_hole() -> Self {
        Self { plpmtu: MIN_PLPMTU, ..Self::default() }
    }

    /// The most frame bytes that one datagram may carry.
    #[inline]
    pub(super) fn capacity(&self) -> usize {
        usize::from(self.plpmtu) - MAX_OVERHEAD_BYTES
    }

    /// The stream could fill a datagram with this many frame bytes. Starts a search if they do not fit.
    #[inline]
    pub(super) fn note_demand(&mut self, now: Moment, bytes: usize) {
        let may_search = matches!(self.state, State::Idle(until) if now >= until);
        if bytes > self.capacity() && self.plpmtu < MAX_PLPMTU && may_search {
            // Nearly every path carries the maximum, so one probe usually ends the search.
            *self = Self { state: State::ProbeDue, plpmtu: self.plpmtu, ..Self::default() };
        }
    }

    #[inline]
    pub(super) fn is_probe_due(&self) -> bool {
        self.state == State::ProbeDue
    }

    /// The size of the probe that must be sent now, if any.
    #[inline]
    pub(super) fn take_probe(&mut self) -> Option<usize> {
        if !self.is_probe_due() {
            return None;
        }
        self.state = State::ProbeInFlight;
        Some(self.probed_size.into())
    }

    /// Notes whether the probe in flight has arrived, and chooses the next size by bisection.
    pub(super) fn note_probe(&mut self, now: Moment, has_arrived: bool) {
        assert_eq!(self.state, State::ProbeInFlight, "a probe outlived its search");
        self.state = State::ProbeDue;
        if has_arrived {
            self.plpmtu = self.probed_size;
        } else {
            self.probe_count += 1;
            if self.probe_count < MAX_PROBES {
                return;
            }
            self.ceiling = self.probed_size;
        }
        self.probe_count = 0;
        self.probed_size = self.plpmtu.midpoint(self.ceiling);
        if self.ceiling - self.plpmtu < SEARCH_PRECISION {
            self.state = State::Idle(now + PMTU_RAISE_TIMER);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gives the number of probes.
    fn search(path_mtu: &mut PathMtu, now: Moment, limit: usize) -> usize {
        path_mtu.note_demand(now, MAX_DATAGRAM_BYTES);
        let mut probes = 0;
        while let Some(size) = path_mtu.take_probe() {
            path_mtu.note_probe(now, size <= limit);
            probes += 1;
        }
        probes
    }

    #[test]
    fn an_ordinary_path_needs_one_probe() {
        let mut path_mtu = PathMtu::default();
        assert_eq!(search(&mut path_mtu, Moment::START, 1472), 1);
        assert_eq!(path_mtu.plpmtu, MAX_PLPMTU);
    }

    #[test]
    fn the_search_ends_just_below_any_limit() {
        for limit in MIN_PLPMTU..MAX_PLPMTU {
            let mut path_mtu = PathMtu::after_black_hole();
            search(&mut path_mtu, Moment::START, limit.into());
            assert!((limit - SEARCH_PRECISION..=limit).contains(&path_mtu.plpmtu), "{limit}");
        }
    }

    #[test]
    fn a_narrow_path_is_searched_again_after_the_raise_timer() {
        let mut path_mtu = PathMtu::default();
        search(&mut path_mtu, Moment::START, 1000);
        assert_eq!(search(&mut path_mtu, Moment::START + PMTU_RAISE_TIMER / 2, 1472), 0);
        assert_eq!(search(&mut path_mtu, Moment::START + PMTU_RAISE_TIMER, 1472), 1);
    }
}

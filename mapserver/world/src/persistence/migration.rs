//! What lets this release run beside release 0.2, and open what that has left in a store. Once a site
//! can no longer come straight from 0.2, this file and its callers' lines can go.

use fangate_map_records::{Filter, Read};

use super::SECOND;

/// A process of 0.2 has no lease, so it counts as alive while it writes the records that are waited for.
/// One of its rounds may take this long.
const LONGEST_ROUND: u64 = 10 * SECOND;

/// How much longer than a lease to wait for a holder whose lease has this counter.
pub(super) fn extra_timeout(counter: Option<i64>) -> u64 {
    if counter.is_none() { LONGEST_ROUND } else { 0 }
}

/// The portal state of 0.2 does not say which store it comes from. But the source has just written those
/// very bytes, so any others in this store show that the two maps do not share it. A source that has no
/// store at all finds no record here on a character's first visit.
pub(super) fn is_from_this_store(state: &[u8], stored: &Read) -> bool {
    match stored {
        Read::Contents(contents) => contents.bytes == state,
        Read::Absent => true,
        Read::Failed(_) => false,
    }
}

/// Finds the characters that a process of 0.2 has on a map. Such a process does not mark them as online.
pub(super) fn live_characters(map: &str) -> Filter {
    Filter::HeldOn(map.into())
}

/// How many stored characters are tried before a realm that 0.2 has filled is given a game.
pub(super) const SAMPLE_SIZE: usize = 100;

/// Whether rules that can load `loaded` characters out of `sample` are the realm's game. A majority is
/// enough, since one odd record must not stop a start.
pub(super) fn is_own_game(loaded: usize, sample: usize) -> bool {
    sample == 0 || 2 * loaded > sample
}

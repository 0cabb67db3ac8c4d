//! The capability bits that a peer and the gateway have agreed on.

use fangate_wire::capability;

use crate::Limits;

/// The [`capability`] bits of a peer's `Welcome`. The lobby agrees on them when it reads the `Hello`,
/// and they stay with the client or link from then on, also through a live upgrade.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Capabilities(pub(crate) u64);

impl Capabilities {
    /// What a peer has that offers nothing.
    pub const NONE: Self = Self(0);

    /// Returns the `offered` bits that the gateway supports for this peer. A WebSocket or a
    /// cleartext link has no records.
    pub(crate) fn agree(offered: u64, has_records: bool, limits: &Limits) -> Self {
        let mut supported = capability::FOR_BACKENDS;
        if !limits.resume_window.is_zero() {
            supported |= capability::RESUME;
        }
        if has_records && limits.lane {
            supported |= capability::LANE;
        }
        if has_records && limits.aes_records_per_key.is_some() {
            supported |= capability::AES;
        }
        if offered & supported & capability::LANE != 0 {
            supported |= capability::LANE_BUSY;
        }
        let needed_for_lane_aes = capability::AES | capability::LANE;
        if offered & supported & needed_for_lane_aes == needed_for_lane_aes {
            supported |= capability::LANE_AES;
        }
        Self(offered & supported)
    }

    /// Whether this [`capability`] is agreed.
    pub fn has(self, capability: u64) -> bool {
        self.0 & capability != 0
    }
}

#[cfg(test)]
mod tests {
    use fangate_wire::record::RECORDS_PER_KEY;

    use super::*;

    #[test]
    fn only_bits_that_both_ends_have_are_agreed() {
        let without_aes = Limits::for_tests(1);
        let with_aes = Limits { aes_records_per_key: Some(RECORDS_PER_KEY), ..without_aes.clone() };
        let offer = capability::AES | capability::STREAMS | 1 << 40;
        assert_eq!(Capabilities::agree(offer, true, &with_aes), Capabilities(capability::AES));
        assert_eq!(Capabilities::agree(offer, false, &with_aes), Capabilities::NONE);
        assert_eq!(Capabilities::agree(offer, true, &without_aes), Capabilities::NONE);
        assert_eq!(Capabilities::agree(0, true, &with_aes), Capabilities::NONE);

        let resume_window = std::time::Duration::from_secs(1);
        let with_streams = Limits { resume_window, lane: true, ..without_aes };
        assert_eq!(Capabilities::agree(offer, true, &with_streams).0, capability::STREAMS);
        assert_eq!(Capabilities::agree(offer, false, &with_streams).0, capability::RESUME);
    }

    #[test]
    fn the_busy_flag_needs_the_lane_and_is_asked_for() {
        use capability::{LANE, LANE_BUSY};
        let limits = Limits { lane: true, ..Limits::for_tests(1) };
        let offers = [LANE | LANE_BUSY, LANE, LANE_BUSY];
        let agreed = offers.map(|offer| Capabilities::agree(offer, true, &limits).has(LANE_BUSY));
        assert_eq!(agreed, [true, false, false]);
    }

    #[test]
    fn aes_on_the_lane_needs_aes_and_the_lane_and_is_asked_for() {
        use capability::{AES, LANE, LANE_AES};
        let aes_records_per_key = Some(RECORDS_PER_KEY);
        let limits = Limits { aes_records_per_key, lane: true, ..Limits::for_tests(1) };
        let offers = [AES | LANE | LANE_AES, AES | LANE, AES | LANE_AES, LANE | LANE_AES];
        let agreed = offers.map(|offer| Capabilities::agree(offer, true, &limits).has(LANE_AES));
        assert_eq!(agreed, [true, false, false, false]);
    }
}

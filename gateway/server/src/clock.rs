//! The time of day, for what other hosts read.

use std::time::{Duration, UNIX_EPOCH};

/// The time since 1970, or zero on a clock that is set before that.
pub(crate) fn wall_time() -> Duration {
    UNIX_EPOCH.elapsed().unwrap_or_default()
}

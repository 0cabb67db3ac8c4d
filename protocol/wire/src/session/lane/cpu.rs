//! Whether an end of a lane is short of CPU. A busy host delays and loses datagrams itself, and
//! sending it more would make that worse.

use std::time::Duration;

use crate::Moment;

/// A shortage counts for this long after the last sign of it.
const SHORTAGE_TIME: Duration = Duration::from_secs(1);

/// How short of CPU an end is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum CpuShortage {
    /// The end has no CPU time to spare, so neither end repeats frames before they are lost.
    Busy,
    /// The end is falling behind, so both ends send their frames on the connection. One read takes
    /// all that has gathered there, whereas each datagram needs a read of its own.
    Overloaded,
}

/// The last shortage of one end, and until when it counts.
#[derive(Debug, Default)]
pub(super) struct RecentShortage(Option<(CpuShortage, Moment)>);

impl RecentShortage {
    #[inline]
    pub(super) fn note(&mut self, now: Moment, shortage: CpuShortage) {
        if self.at(now) <= Some(shortage) {
            self.0 = Some((shortage, now + SHORTAGE_TIME));
        }
    }

    #[inline]
    pub(super) fn at(&self, now: Moment) -> Option<CpuShortage> {
        self.0.filter(|&(_, until)| now < until).map(|(shortage, _)| shortage)
    }
}

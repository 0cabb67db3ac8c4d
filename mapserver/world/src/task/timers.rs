//! A worker's timer tasks, on a wheel with one spoke for each tick.

/// A timer that is further off stays on its spoke for another turn.
const SPOKES: u64 = 256;

pub(crate) struct TimerWheel<T> {
    spokes: Vec<Vec<(u64, T)>>,
}

impl<T> TimerWheel<T> {
    pub fn new() -> Self {
        Self { spokes: (0..SPOKES).map(|_| Vec::new()).collect() }
    }

    /// `tick` must be later than the last one given to [`Self::take_due`].
    #[inline]
    pub fn schedule(&mut self, tick: u64, timer: T) {
        self.spokes[(tick % SPOKES) as usize].push((tick, timer));
    }

    /// The timers of `tick`, which stay on the wheel.
    pub fn peek_due(&self, tick: u64) -> impl Iterator<Item = &T> {
        let spoke = &self.spokes[(tick % SPOKES) as usize];
        spoke.iter().filter(move |(at, _)| *at <= tick).map(|(_, timer)| timer)
    }

    /// Passes the timers of `tick` to `take`, in the order in which they were scheduled.
    pub fn take_due(&mut self, tick: u64, mut take: impl FnMut(T)) {
        let spoke = &mut self.spokes[(tick % SPOKES) as usize];
        spoke.extract_if(.., |(at, _)| *at <= tick).for_each(|(_, timer)| take(timer));
        // Most timers are short, so a spoke fills only just before its turn.
        spoke.shrink_to_fit();
    }

    /// `now` is the last tick given to [`Self::take_due`].
    pub fn check_invariants(&self, now: u64) {
        for (index, spoke) in (0..).zip(&self.spokes) {
            for (tick, _) in spoke {
                assert_eq!(tick % SPOKES, index, "a timer is on the wrong spoke");
                assert!(*tick > now, "a timer for tick {tick} is still waiting at tick {now}");
            }
        }
    }
}

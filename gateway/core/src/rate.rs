//! A token bucket.

use std::time::Duration;

use crate::Moment;

/// How fast a bucket fills, and how much it holds.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Rate {
    pub(crate) per_second: f64,
    pub(crate) burst: f64,
}

impl Rate {
    pub(crate) fn new(per_second: f64, burst: Duration) -> Self {
        Self { per_second, burst: (per_second * burst.as_secs_f64()).max(1.0) }
    }
}

/// Counts what has been spent, so the default is a full bucket.
#[derive(Debug, Default)]
pub(crate) struct Bucket {
    spent: f64,
    updated: Moment,
}

impl Bucket {
    /// Takes `amount` if the bucket has it.
    pub(crate) fn take(&mut self, now: Moment, rate: Rate, amount: f64) -> bool {
        if self.spent > 0.0 && now > self.updated {
            self.spent = (self.spent - self.earned(now, rate)).max(0.0);
        }
        self.updated = now;
        let allowed = self.spent + amount <= rate.burst;
        if allowed {
            self.spent += amount;
        }
        allowed
    }

    /// Credits a pause in full, even beyond the burst: what piled up meanwhile is not the sender's fault.
    pub(crate) fn forgive_until(&mut self, now: Moment, rate: Rate) {
        self.spent -= self.earned(now, rate);
        self.updated = now;
    }

    /// Likewise for a time in which the gateway did not run.
    pub(crate) fn credit(&mut self, absence: Duration, rate: Rate) {
        self.spent -= absence.as_secs_f64() * rate.per_second;
        self.updated += absence;
    }

    pub(crate) fn is_full(&self, now: Moment, rate: Rate) -> bool {
        self.spent <= self.earned(now, rate)
    }

    fn earned(&self, now: Moment, rate: Rate) -> f64 {
        now.since(self.updated).as_secs_f64() * rate.per_second
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn taken(bucket: &mut Bucket, seconds: u64) -> usize {
        let rate = Rate::new(10.0, Duration::from_secs(2));
        (0..1000)
            .filter(|_| bucket.take(Moment::START + Duration::from_secs(seconds), rate, 1.0))
            .count()
    }

    #[test]
    fn refills_up_to_the_burst() {
        let mut bucket = Bucket::default();
        assert_eq!([0, 1, 60].map(|seconds| taken(&mut bucket, seconds)), [20, 10, 20]);
    }

    #[test]
    fn a_pause_is_credited_in_full() {
        let mut bucket = Bucket::default();
        taken(&mut bucket, 0);
        bucket
            .forgive_until(Moment::START + Duration::from_secs(9), Rate::new(10.0, Duration::ZERO));
        assert_eq!(taken(&mut bucket, 9), 90);
    }
}

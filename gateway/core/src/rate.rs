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

/// How long credit beyond the burst lasts. What has piled up in a pause arrives within this time,
/// and a sender must not save such credit up.
const CREDIT_LIFE: Duration = Duration::from_secs(10);
/// Pauses that follow each other closely add up to no more credit than a pause of this length.
const MAX_PAUSES: Duration = Duration::from_secs(60);

/// Counts what has been spent, so the default is a full bucket.
#[derive(Debug, Default)]
pub(crate) struct Bucket {
    /// The tokens taken and not yet refilled. It is below 0 while the bucket has credit beyond the
    /// burst.
    spent: f64,
    updated: Moment,
}

impl Bucket {
    /// Takes `amount` if the bucket has it.
    pub(crate) fn take(&mut self, now: Moment, rate: Rate, amount: f64) -> bool {
        self.refill(now, rate);
        let allowed = self.spent + amount <= rate.burst;
        if allowed {
            self.spent += amount;
        }
        allowed
    }

    /// Credits a pause in full, even beyond the burst. Input that piled up while the gateway was
    /// not reading arrives at once, although the sender kept to its rate.
    pub(crate) fn credit_pause(&mut self, since: Moment, now: Moment, rate: Rate) {
        self.refill(since, rate);
        let pause = now.since(since.max(self.updated));
        let most_credit = pause.max(MAX_PAUSES).as_secs_f64() * rate.per_second;
        self.spent = (self.spent - pause.as_secs_f64() * rate.per_second).max(-most_credit);
        self.updated = now;
    }

    /// Credits a time in which the gateway did not run, which ends now, as a pause.
    pub(crate) fn credit(&mut self, now: Moment, absence: Duration, rate: Rate) {
        let since = Moment::START + now.since(Moment::START + absence);
        self.credit_pause(since, now, rate);
    }

    /// Adds the tokens earned since `updated`. A bucket with credit earns nothing for
    /// [`CREDIT_LIFE`], and `updated` stays at the moment of the credit.
    fn refill(&mut self, now: Moment, rate: Rate) {
        if now <= self.updated || (self.spent < 0.0 && now < self.updated + CREDIT_LIFE) {
            return;
        }
        self.spent = (self.spent - self.earned(now, rate)).max(0.0);
        self.updated = now;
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

    fn paused(from: u64, until: u64) -> Bucket {
        let moment = |seconds| Moment::START + Duration::from_secs(seconds);
        let mut bucket = Bucket::default();
        taken(&mut bucket, 0);
        bucket.credit_pause(moment(from), moment(until), Rate::new(10.0, Duration::from_secs(2)));
        bucket
    }

    #[test]
    fn a_pause_is_credited_in_full() {
        assert_eq!(taken(&mut paused(0, 9), 9), 90);
    }

    #[test]
    fn the_quiet_time_before_a_pause_earns_only_the_burst() {
        assert_eq!(taken(&mut paused(60, 61), 61), 20 + 10);
    }

    #[test]
    fn credit_cannot_be_saved_up() {
        assert_eq!(taken(&mut paused(0, 9), 60), 20);
    }
}

//! How many of the bots' requests were carried out, and how soon.

use std::time::Duration;

use hdrhistogram::Histogram;

use super::messages::Request;

/// The requests that were made in one span of time.
pub(super) struct Answers {
    /// The stamp of the span's first request.
    since: u64,
    pub asked: u64,
    /// For each kind of request, the microseconds until each answer.
    waits: [Histogram<u64>; Request::ALL.len()],
}

impl Answers {
    pub fn since(stamp: u64) -> Self {
        let empty = |_| Histogram::new(3).expect("three digits are within its range");
        Self { since: stamp, asked: 0, waits: Request::ALL.map(empty) }
    }

    pub fn note(&mut self, request: Request, stamp: u64, wait: Duration) {
        if stamp >= self.since {
            self.waits[request as usize] += wait.as_micros() as u64;
        }
    }

    pub fn count(&self, request: Request) -> u64 {
        self.waits[request as usize].len()
    }

    /// The number of requests that were refused, came back, or still wait.
    pub fn unanswered(&self) -> u64 {
        self.asked.saturating_sub(Request::ALL.map(|request| self.count(request)).iter().sum())
    }

    /// The letters that have arrived, at players and at guilds.
    pub fn letters(&self) -> u64 {
        [Request::Letter, Request::Deposit, Request::Withdraw].map(|it| self.count(it)).iter().sum()
    }

    pub fn quantile_ms(&self, request: Request, share: f64) -> f64 {
        self.waits[request as usize].value_at_quantile(share) as f64 / 1e3
    }
}

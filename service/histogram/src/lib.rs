//! Durations counted in fixed buckets. A thread keeps its own as plain data, and a scrape adds them up.
//!
//! The histograms of the `metrics` crate keep every sample until a scrape, which a thread with
//! millions of samples a second cannot afford. This crate touches no clock. It is internal to the
//! servers and its API is not stable.

use std::fmt::Write;
use std::ops::AddAssign;
use std::time::Duration;

/// The buckets' upper bounds, in microseconds. One of them is a tick at 60 Hz.
const BOUNDS: [u64; 15] = [
    250, 500, 1_000, 2_000, 4_000, 8_000, 16_667, 25_000, 50_000, 100_000, 150_000, 250_000,
    500_000, 1_000_000, 2_500_000,
];

/// How many durations fell in each bucket.
#[derive(Debug, Default, Clone, Copy)]
pub struct Histogram {
    /// The last is for those beyond every bound.
    counts: [u64; BOUNDS.len() + 1],
    sum_micros: u64,
}

impl Histogram {
    /// Counts one duration.
    #[inline]
    pub fn add(&mut self, sample: Duration) {
        let micros = sample.as_micros() as u64;
        self.counts[BOUNDS.iter().filter(|&&bound| bound < micros).count()] += 1;
        self.sum_micros += micros;
    }

    /// Appends it to a page in Prometheus's text format, in seconds.
    pub fn write(&self, page: &mut String, name: &str, help: &str) -> std::fmt::Result {
        writeln!(page, "# HELP {name} {help}\n# TYPE {name} histogram")?;
        let mut total = 0;
        for (bound, count) in BOUNDS.iter().zip(self.counts) {
            total += count;
            writeln!(page, "{name}_bucket{{le=\"{}\"}} {total}", *bound as f64 / 1e6)?;
        }
        total += self.counts[BOUNDS.len()];
        writeln!(page, "{name}_bucket{{le=\"+Inf\"}} {total}")?;
        writeln!(page, "{name}_sum {}\n{name}_count {total}\n", self.sum_micros as f64 / 1e6)
    }
}

impl AddAssign<&Self> for Histogram {
    fn add_assign(&mut self, other: &Self) {
        for (count, more) in self.counts.iter_mut().zip(other.counts) {
            *count += more;
        }
        self.sum_micros += other.sum_micros;
    }
}

#[test]
fn buckets_are_cumulative_and_include_their_bounds() {
    let mut histogram = Histogram::default();
    for millis in [1, 2, 9000] {
        histogram.add(Duration::from_millis(millis));
    }
    histogram += &histogram.clone();
    let mut page = String::new();
    histogram.write(&mut page, "wait", "Waits.").unwrap();
    for line in ["{le=\"0.0005\"} 0", "{le=\"0.001\"} 2", "{le=\"2.5\"} 4", "sum 18.006", "count 6"]
    {
        assert!(page.lines().any(|it| it.ends_with(line)), "no {line} in\n{page}");
    }
}

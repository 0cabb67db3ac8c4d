//! The flags that shape a load, and the ramp that brings its clients in.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use crate::options::parse_duration;
use crate::pool::{Audience, Heard};
use crate::report::short;

/// More logins at once would only overflow a server's accept queue.
const LOGINS_AT_ONCE: usize = 256;
const STALL_TIMEOUT: Duration = Duration::from_secs(30);

/// The flags of every scenario that has sockets.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct Load {
    /// How many clients [default: the scenario's]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    clients: Option<u32>,
    /// Spread the logins over this time [default: as fast as they are taken]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub ramp: Option<Duration>,
    /// Local addresses that the clients take turns to connect from
    #[arg(long = "source", value_name = "IP", value_delimiter = ',')]
    pub sources: Vec<IpAddr>,
    /// Exit with an error if the 99th percentile of latency is above this; in a capacity search,
    /// the bound to search under [default there: 100ms]; in `players`, both bounds. Not for `upgrade` or `cluster`
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub max_p99: Option<Duration>,
}

impl Load {
    /// The number of clients that was asked for, or `default`.
    pub fn clients_or(&self, default: usize) -> usize {
        self.clients.map_or(default, |clients| clients as usize)
    }

    /// Returns a failure for the report if `p99_ms` breaks `--max-p99`.
    pub fn check_p99(&self, p99_ms: f64) -> Option<String> {
        let bound = self.max_p99.filter(|bound| p99_ms > bound.as_secs_f64() * 1e3)?;
        Some(format!("p99 was {} ms, above --max-p99 {bound:?}", short(p99_ms)))
    }
}

/// Paces a number of logins and counts how they end.
#[derive(Debug)]
pub struct Ramp {
    total: usize,
    length: Duration,
    at_once: usize,
    began: Instant,
    last_progress: Instant,
    is_in: Vec<bool>,
    /// How many have logged in.
    pub ready: usize,
    /// How many clients were closed before they had logged in.
    pub failed: usize,
    /// The cause of the first close.
    pub first_close: Option<String>,
}

impl Ramp {
    /// `total` logins spread over `length`, a few hundred at a time at the most.
    pub fn new(total: usize, length: Option<Duration>) -> Self {
        let now = Instant::now();
        Self {
            total,
            length: length.unwrap_or_default(),
            at_once: LOGINS_AT_ONCE,
            began: now,
            last_progress: now,
            is_in: Vec::new(),
            ready: 0,
            failed: 0,
            first_close: None,
        }
    }

    /// Lifts the limit on logins at a time.
    pub fn all_at_once(self) -> Self {
        Self { at_once: usize::MAX, ..self }
    }

    /// The number of the next client, if it is time for it to connect.
    pub fn next_due(&mut self) -> Option<usize> {
        let next = self.is_in.len();
        let is_due = next < self.total
            && next - self.ready - self.failed < self.at_once
            && self.began.elapsed() >= self.length.mul_f64(next as f64 / self.total as f64);
        if !is_due {
            return None;
        }
        self.is_in.push(false);
        self.last_progress = Instant::now();
        Some(next)
    }

    /// Whether every login has ended, well or badly.
    pub fn is_done(&self) -> bool {
        self.ready + self.failed == self.total
    }

    /// Fails if a client was closed, or if logins have stopped being answered.
    pub fn check(&self) -> Result<()> {
        let ready = self.ready;
        let total = self.total;
        if let Some(why) = &self.first_close {
            bail!("a client was closed when {ready} of {total} were in: {why}");
        }
        let is_waiting = ready < self.is_in.len() || self.is_done();
        if is_waiting && self.last_progress.elapsed() > STALL_TIMEOUT {
            bail!("the server has stalled with {ready} of {total} clients in");
        }
        Ok(())
    }
}

impl Audience for Ramp {
    fn listen(&mut self, index: usize, now: Instant) -> impl FnMut(Heard<'_>) {
        move |heard| match heard {
            Heard::Ready => {
                self.is_in[index] = true;
                self.last_progress = now;
                self.ready += 1;
            }
            Heard::Closed(why) => {
                self.failed += usize::from(!self.is_in[index]);
                self.first_close.get_or_insert(why);
            }
            _ => {}
        }
    }
}

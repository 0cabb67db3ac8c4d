//! A model of one direction of a network path: whether a packet arrives, and when.
//!
//! `fangate bench lossy` puts the kernel's packets through it, and the simulations their own. It
//! may not read a clock or touch a socket. Time and a seed are its inputs, so a run can be repeated.

mod conditions;
mod profile;
#[cfg(test)]
mod tests;

use std::time::Duration;

use fastrand::Rng;

pub use self::conditions::{Bottleneck, Conditions, Fades, Loss, Policer, Reordering};
pub use self::profile::Profile;

/// The bytes of an IPv4 header and a UDP header.
pub const UDP_HEADER_BYTES: usize = 28;

/// The transport that a packet belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Packet {
    /// A UDP datagram.
    Datagram,
    /// A TCP segment.
    Segment,
}

/// Why a packet does not arrive.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dropped {
    /// The packet is a datagram longer than [`Conditions::max_datagram_bytes`].
    TooLong,
    /// The [`Policer`] had too few tokens.
    Policed,
    /// The queue of the [`Bottleneck`] was full.
    QueueFull,
    /// The packet was sent during one of the [`Fades`].
    Faded,
    /// The packet was lost at random, as [`Loss`] describes.
    Lost,
}

/// One direction of a path. Clients that share a link send through the same `Path`.
#[derive(Debug, Clone)]
pub struct Path {
    conditions: Conditions,
    random: Rng,
    was_last_lost: bool,
    /// When the policer's bucket will be full again, if nothing more is sent.
    bucket_full_at: Duration,
    /// When the bottleneck will have sent all that is in its queue.
    queue_empty_at: Duration,
}

impl Path {
    /// A path with a full token bucket and an empty queue.
    pub fn new(conditions: Conditions, seed: u64) -> Self {
        Self {
            conditions,
            random: Rng::with_seed(seed),
            was_last_lost: false,
            bucket_full_at: Duration::ZERO,
            queue_empty_at: Duration::ZERO,
        }
    }

    /// What the next packet will meet.
    pub fn conditions(&self) -> &Conditions {
        &self.conditions
    }

    /// Changes the path for later packets. Its queue and its token bucket stay as they are.
    pub fn change(&mut self, conditions: Conditions) {
        self.conditions = conditions;
    }

    /// Sends a packet of `bytes`, counted with its IP header, and returns the time of its arrival.
    ///
    /// `now` is measured from any fixed start, and must not go back. Fades and loss come last, as
    /// on a radio link behind a provider's network, so a packet that they take has used its share
    /// of the policer and the bottleneck.
    pub fn send(
        &mut self,
        now: Duration,
        packet: Packet,
        bytes: usize,
    ) -> Result<Duration, Dropped> {
        let is_too_long =
            self.conditions.max_datagram_bytes.is_some_and(|most| bytes > most + UDP_HEADER_BYTES);
        if packet == Packet::Datagram && is_too_long {
            return Err(Dropped::TooLong);
        }
        self.pass_policer(now, bytes)?;
        let departure = self.pass_bottleneck(now, bytes)?;
        if self.conditions.fades.is_some_and(|fades| fades.covers(departure)) {
            return Err(Dropped::Faded);
        }
        self.was_last_lost = self.random.f64() < self.conditions.loss.chance(self.was_last_lost);
        if self.was_last_lost {
            return Err(Dropped::Lost);
        }
        let held_back = match self.conditions.reordering {
            Some(reordering) if self.random.f64() < reordering.share => reordering.extra_delay,
            _ => Duration::ZERO,
        };
        Ok(departure + self.conditions.delay + held_back)
    }

    fn pass_policer(&mut self, now: Duration, bytes: usize) -> Result<(), Dropped> {
        let Some(Policer { bytes_per_second, burst_bytes }) = self.conditions.policer else {
            return Ok(());
        };
        let full_at = self.bucket_full_at.max(now) + time_for(bytes, bytes_per_second);
        if full_at > now + time_for(burst_bytes, bytes_per_second) {
            return Err(Dropped::Policed);
        }
        self.bucket_full_at = full_at;
        Ok(())
    }

    /// Returns the time at which the packet's last byte leaves the bottleneck.
    fn pass_bottleneck(&mut self, now: Duration, bytes: usize) -> Result<Duration, Dropped> {
        let Some(Bottleneck { bytes_per_second, queue_bytes }) = self.conditions.bottleneck else {
            return Ok(now);
        };
        if self.queue_empty_at > now + time_for(queue_bytes, bytes_per_second) {
            return Err(Dropped::QueueFull);
        }
        self.queue_empty_at = self.queue_empty_at.max(now) + time_for(bytes, bytes_per_second);
        Ok(self.queue_empty_at)
    }
}

fn time_for(bytes: usize, bytes_per_second: u64) -> Duration {
    assert!(bytes_per_second > 0, "a path's rate must be above zero");
    Duration::from_nanos(bytes as u64 * 1_000_000_000 / bytes_per_second)
}

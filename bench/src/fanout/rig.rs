//! A server with its clients and its publisher, and the loop that loads it.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::step::{FULL_CORE, Plan, Step, TAILS, milliseconds};
use super::tally::Tally;
use crate::host;
use crate::load::{Load, Ramp};
use crate::pool::Pool;
use crate::process::Process;
use crate::progress::Progress;
use crate::systems::System;
use crate::workload::{PayloadHeader, TICKS_PER_SECOND, Topology, ticks_in, time_of};

/// After this long without a delivery, those that are missing count as lost.
const SILENCE: Duration = Duration::from_secs(5);
/// A search waits no longer than this for a server that has fallen behind.
const GIVE_UP_MARGIN: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(1);

/// A [`Rig`] of any system.
pub(crate) trait AnyRig {
    /// Publishes to `plan`, or until `should_stop`, and waits for the deliveries.
    fn step(&mut self, plan: Plan, should_stop: &dyn Fn() -> bool) -> Result<Step>;
    fn topology(&self) -> Topology;
    fn process(&self) -> Option<&Process>;
    /// The server's resident memory before any client came.
    fn empty_bytes(&self) -> Option<u64>;
}

pub(crate) struct Rig<S: System> {
    // The server is dropped before the clients, so that its ports wait in `TIME_WAIT`, and not
    // theirs.
    system: S,
    pool: Pool<S::Client>,
    name: &'static str,
    topology: Topology,
    tally: Tally,
    epoch: Instant,
    order: Vec<u32>,
    /// How many messages have been published since the start. The channels take turns, so this also
    /// determines each one's sequence number.
    published: u64,
    empty_bytes: Option<u64>,
    has_unsent: bool,
}

/// The clocks at one moment.
struct Reading {
    at: Instant,
    server: Option<Duration>,
    generator: Duration,
}

impl<S: System> Rig<S> {
    /// Brings the clients in, and proves their subscriptions with a message on each channel.
    pub(crate) fn connect(
        name: &'static str,
        system: S,
        topology: Topology,
        load: &Load,
    ) -> Result<Self> {
        let spare_descriptors = host::check_descriptors(topology.clients as usize)?;
        let epoch = Instant::now();
        let mut rig = Self {
            empty_bytes: system.process().map(Process::resident_bytes).transpose()?,
            system,
            pool: Pool::new(&load.sources)?.with_lanes(spare_descriptors / 2),
            name,
            topology,
            tally: Tally::new(topology, epoch),
            epoch,
            order: topology.publishing_order(),
            published: 0,
            has_unsent: false,
        };
        rig.log_in(load)?;
        rig.publish(topology.channels.into(), ticks_in(epoch.elapsed()));
        rig.flush()?;
        let step = rig.drain(rig.published, false)?;
        match step.failures(name) {
            Some(failures) => bail!("the first messages did not arrive: {failures}"),
            None => Ok(rig),
        }
    }

    pub(crate) fn system(&self) -> &S {
        &self.system
    }

    fn log_in(&mut self, load: &Load) -> Result<()> {
        let first_channels = self.topology.first_channels();
        let mut ramp = Ramp::new(first_channels.len(), load.ramp);
        let progress =
            Progress::counting(format!("{}: connecting", self.name), first_channels.len());
        while !(ramp.is_done() && self.system.has_every_client()) {
            let next = ramp.next_due();
            if let Some(index) = next {
                let client =
                    self.system.client(self.topology.channels_from(first_channels[index]))?;
                self.pool.connect(self.system.address(), client)?;
            }
            let pause = if next.is_some() { Duration::ZERO } else { RETRY };
            self.pool.turn(Instant::now() + pause, &mut ramp)?;
            self.system.flush()?;
            ramp.check()?;
            progress.set_count(ramp.ready);
        }
        Ok(())
    }

    fn publish(&mut self, count: u64, tick: u32) {
        for number in self.published..self.published + count {
            let header = PayloadHeader::in_turn(&self.order, number, tick);
            self.system.publish(header.channel, &header.encode());
        }
        self.published += count;
    }

    fn flush(&mut self) -> Result<()> {
        self.has_unsent = self.system.flush()?;
        Ok(())
    }

    fn turn(&mut self, mut until: Instant) -> Result<()> {
        if self.has_unsent {
            self.flush()?;
            until = until.min(Instant::now() + RETRY);
        }
        self.pool.turn(until, &mut self.tally)?;
        self.tally.timing.settle();
        Ok(())
    }

    /// Open loop: a tick that is late is still published, and is timed from when it was due.
    fn offer(&mut self, plan: Plan, should_stop: &dyn Fn() -> bool) -> Result<(Reading, bool)> {
        let first = ticks_in(self.epoch.elapsed());
        let first_timed = first + ticks_in(plan.warm_up);
        let due_by = |ticks: u32| {
            (plan.publishes_per_second * u64::from(ticks)).div_ceil(TICKS_PER_SECOND.into())
        };
        let allowed_late = due_by(ticks_in(plan.duration)) * self.topology.channel_size() / 100;
        let progress =
            Progress::timed(format!("{}: measuring", self.name), plan.warm_up + plan.duration);
        self.tally.timing.restart(first_timed, plan.bound);
        let mut start = self.read_clocks();
        for tick in first..first_timed + ticks_in(plan.duration) {
            self.serve_until(tick)?;
            if tick == first_timed {
                start = self.read_clocks();
            }
            self.publish(due_by(tick - first + 1) - due_by(tick - first), tick);
            if (tick - first + 1).is_multiple_of(plan.batch_ticks) {
                self.flush()?;
            }
            progress.set_elapsed(time_of(tick - first));
            let Tally { timing, faults, .. } = &self.tally;
            let is_hopeless = timing.late > allowed_late
                || timing.worst > plan.bound + GIVE_UP_MARGIN
                || faults.closed > 0;
            if plan.may_give_up && is_hopeless || should_stop() {
                self.flush()?;
                return Ok((start, is_hopeless));
            }
        }
        self.flush()?;
        self.serve_until(first_timed + ticks_in(plan.duration))?;
        Ok((start, false))
    }

    fn serve_until(&mut self, tick: u32) -> Result<()> {
        let due = self.epoch + time_of(tick);
        while Instant::now() < due {
            self.turn(due)?;
        }
        Ok(())
    }

    /// Waits for the deliveries of the last `published` messages.
    fn drain(&mut self, published: u64, may_give_up: bool) -> Result<Step> {
        let expected = published * self.topology.channel_size();
        let began = Instant::now();
        let mut last_news = Instant::now();
        let mut step = Step::default();
        while self.tally.timing.delivered + self.tally.faults.lost < expected {
            let before = self.tally.timing.delivered;
            self.turn(Instant::now() + 10 * RETRY)?;
            let Tally { timing, faults, .. } = &self.tally;
            if timing.delivered > before {
                last_news = Instant::now();
            }
            // A server that is merely behind is given up on. One that is silent may have lost messages.
            let is_behind = timing.delivered > before
                && began.elapsed() > timing.bound.saturating_add(GIVE_UP_MARGIN);
            step.abandoned = may_give_up && (is_behind || faults.closed > 0);
            step.stalled = last_news.elapsed() > SILENCE;
            if step.abandoned || step.stalled {
                break;
            }
        }
        step.delivered = self.tally.timing.delivered;
        step.faults = std::mem::take(&mut self.tally.faults);
        if step.stalled {
            step.faults.lost = expected - step.delivered;
        }
        Ok(step)
    }

    /// Reads the clocks, and starts a new measurement of the pool's lag.
    fn read_clocks(&mut self) -> Reading {
        self.pool.take_lag();
        let server = self.system.process().map(Process::cpu_time);
        Reading { at: Instant::now(), server, generator: host::own_cpu_time() }
    }
}

impl<S: System> AnyRig for Rig<S> {
    fn step(&mut self, plan: Plan, should_stop: &dyn Fn() -> bool) -> Result<Step> {
        let published_before = self.published;
        let (start, gave_up) = self.offer(plan, should_stop)?;
        let lag = self.pool.take_lag();
        let end = self.read_clocks();
        let drained = self.drain(self.published - published_before, plan.may_give_up)?;
        let cores = |from: Duration, to: Duration| {
            to.saturating_sub(from).div_duration_f64(end.at - start.at)
        };
        let timing = &self.tally.timing;
        let quantile = |share: f64| timing.microseconds.value_at_quantile(share) as f64 / 1e3;
        let is_whole = !gave_up && !drained.abandoned && drained.failures(self.name).is_none();
        let server_cpu = start.server.zip(end.server).map(|(from, to)| cores(from, to));
        let generator_cpu = cores(start.generator, end.generator);
        // If the step was given up during the warm-up, only the worst latency is known.
        let p99_ms = if timing.microseconds.is_empty() {
            milliseconds(timing.worst)
        } else {
            quantile(0.99)
        };
        Ok(Step {
            deliveries_per_second: (plan.publishes_per_second * self.topology.channel_size())
                as f64,
            batch_ticks: plan.batch_ticks,
            held: is_whole && p99_ms <= milliseconds(plan.bound),
            p50_ms: quantile(0.5),
            p99_ms,
            max_ms: quantile(1.0).max(p99_ms),
            tails_ms: TAILS.map(|tail| quantile(1.0 - tail)),
            server_cpu,
            generator_cpu,
            generator_lag_ms: milliseconds(lag),
            generator_saturated: generator_cpu >= FULL_CORE
                && (lag > plan.bound / 4 || server_cpu.is_some_and(|cores| cores < FULL_CORE)),
            ..drained
        })
    }

    fn topology(&self) -> Topology {
        self.topology
    }

    fn process(&self) -> Option<&Process> {
        self.system.process()
    }

    fn empty_bytes(&self) -> Option<u64> {
        self.empty_bytes
    }
}

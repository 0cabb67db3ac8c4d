//! Plays a recording through one server in real time, and measures its core.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::Result;
use hdrhistogram::Histogram;

use super::recording::{Input, Recording};
use super::tally::{Framing, Tally};
use crate::fanout::step::milliseconds;
use crate::host;
use crate::load::{Load, Ramp};
use crate::pool::{Pool, Protocol};
use crate::process::Process;
use crate::progress::Progress;
use crate::workload::time_of;

const RETRY: Duration = Duration::from_millis(1);
/// A server has this long to take in the first memberships.
const SETTLING: Duration = Duration::from_millis(500);
/// What has not arrived this long after the last tick counts as lost.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(3);
/// A backend learns of each input's player and kind, which counts as this many bytes.
pub(super) const INPUT_HEADER_BYTES: usize = 5;

/// A running server, and the backend that plays the map's part through it.
pub(super) trait Server {
    type Client: Protocol;
    const FRAMING: Framing;

    fn address(&self) -> SocketAddr;
    fn process(&self) -> &Process;
    fn client(&mut self, player: u32) -> Result<Self::Client>;

    /// Whether the backend knows every player, and has given each its first channels.
    fn is_ready(&self) -> bool {
        true
    }

    fn send_input(client: &mut Self::Client, input: &Input);

    /// Queues the commands of a tick. The next [`Self::exchange`] sends them.
    fn play(&mut self, tick: usize, clients: &mut Pool<Self::Client>);

    /// Sends and receives for the backend, without waiting. Returns true if more is left to send.
    fn exchange(&mut self) -> Result<bool>;

    /// How much of the players' input has reached the backend.
    fn input_bytes(&self) -> usize;
}

/// What one replay showed.
#[derive(Clone, Default, serde::Serialize)]
pub(super) struct Outcome {
    /// The share of the time in which the server's core did anything at all.
    pub(super) core_busy: f64,
    /// The part of `core_busy` that the server's own process took.
    pub(super) server_cpu: f64,
    pub(super) generator_cpu: f64,
    pub(super) urgent_p99_ms: f64,
    pub(super) waiting_p99_ms: f64,
    pub(super) lost: u64,
    pub(super) lost_reliable: usize,
    pub(super) lost_input_bytes: usize,
    pub(super) wrong: u64,
    pub(super) first_close: Option<String>,
}

pub(super) struct Replay<'a> {
    pub(super) recording: &'a Recording,
    pub(super) warm_up_ticks: u32,
    pub(super) server_core: usize,
    pub(super) load: &'a Load,
}

/// The clocks at one moment.
struct Reading {
    at: Instant,
    core_idle: Duration,
    server: Duration,
    generator: Duration,
}

impl Replay<'_> {
    /// Open loop: a tick that is late is still played, and is timed from when it was due.
    pub(super) fn run<S: Server>(&self, name: &str, server: &mut S) -> Result<Outcome> {
        let mut clients = self.log_in(name, server)?;
        let ticks = &self.recording.ticks;
        let epoch = Instant::now() + SETTLING;
        let mut tally = Tally::new(self.recording, S::FRAMING, epoch, self.warm_up_ticks);
        let progress = Progress::counting(format!("{name}: measuring"), ticks.len());
        let mut start = self.read_clocks(server)?;
        for (index, tick) in ticks.iter().enumerate() {
            let due = epoch + time_of(index as u32);
            serve_until(due - time_of(1) / 2, server, &mut clients, &mut tally)?;
            for input in &tick.inputs {
                clients.with(input.player as usize, |client| S::send_input(client, input));
            }
            if index == self.warm_up_ticks as usize {
                start = self.read_clocks(server)?;
            }
            serve_until(due, server, &mut clients, &mut tally)?;
            server.play(index, &mut clients);
            progress.set_count(index);
        }
        let last_due = epoch + time_of(ticks.len() as u32) - time_of(1) / 2;
        serve_until(last_due, server, &mut clients, &mut tally)?;
        let end = self.read_clocks(server)?;

        let inputs = self.recording.inputs();
        let input_bytes: usize = inputs.map(|input| INPUT_HEADER_BYTES + input.bytes).sum();
        let give_up = end.at + self.load.max_p99.unwrap_or_default().max(DELIVERY_TIMEOUT);
        while (tally.missing > 0 || server.input_bytes() < input_bytes) && Instant::now() < give_up
        {
            serve_until(Instant::now() + 10 * RETRY, server, &mut clients, &mut tally)?;
        }
        let share = |time: Duration| time.div_duration_f64(end.at - start.at);
        let p99_ms = |times: &Histogram<u64>| {
            // A server may be so far behind that nothing from after the warm-up has come.
            if times.is_empty() && tally.missing > 0 {
                return milliseconds(give_up - end.at);
            }
            times.value_at_quantile(0.99) as f64 / 1e3
        };
        let server_cpu = share(end.server.saturating_sub(start.server));
        Ok(Outcome {
            // The kernel gives idle time in steps, which a very short run can see.
            core_busy: (1.0 - share(end.core_idle - start.core_idle)).max(server_cpu),
            server_cpu,
            generator_cpu: share(end.generator - start.generator),
            urgent_p99_ms: p99_ms(&tally.urgent_us),
            waiting_p99_ms: p99_ms(&tally.waiting_us),
            lost: tally.missing,
            lost_reliable: tally.missing_reliable(),
            lost_input_bytes: input_bytes.saturating_sub(server.input_bytes()),
            wrong: tally.wrong,
            first_close: tally.first_close,
        })
    }

    fn log_in<S: Server>(&self, name: &str, server: &mut S) -> Result<Pool<S::Client>> {
        let players = self.recording.players();
        let spare_descriptors = host::check_descriptors(players)?;
        let mut clients = Pool::new(&self.load.sources)?.with_lanes(spare_descriptors / 2);
        let mut ramp = Ramp::new(players, self.load.ramp);
        let progress = Progress::counting(format!("{name}: connecting"), players);
        while !(ramp.is_done() && server.is_ready()) {
            let next = ramp.next_due();
            if let Some(player) = next {
                clients.connect(server.address(), server.client(player as u32)?)?;
            }
            let pause = if next.is_some() { Duration::ZERO } else { RETRY };
            clients.turn(Instant::now() + pause, &mut ramp)?;
            server.exchange()?;
            ramp.check()?;
            progress.set_count(ramp.ready);
        }
        Ok(clients)
    }

    fn read_clocks(&self, server: &impl Server) -> Result<Reading> {
        Ok(Reading {
            at: Instant::now(),
            core_idle: host::idle_time(self.server_core)?,
            server: server.process().cpu_time(),
            generator: host::own_cpu_time(),
        })
    }
}

/// Serves the clients at least once, so that a generator that is behind still reads.
fn serve_until<S: Server>(
    due: Instant,
    server: &mut S,
    clients: &mut Pool<S::Client>,
    tally: &mut Tally<'_>,
) -> Result<()> {
    let mut has_unsent = server.exchange()?;
    loop {
        let until = if has_unsent { due.min(Instant::now() + RETRY) } else { due };
        clients.turn(until, tally)?;
        if Instant::now() >= due {
            return Ok(());
        }
        has_unsent = has_unsent && server.exchange()?;
    }
}

//! How many client messages a second one backend takes in.

use std::ffi::OsString;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use super::setup::pin_apart;
use crate::gateway::Gateway;
use crate::load::Ramp;
use crate::options::Options;
use crate::pool::{Heard, Pool};
use crate::report::{Report, Table, short};
use crate::systems::{BACKEND, Outside, RECEIPT, System};
use crate::workload::{PAYLOAD_BYTES, Topology};

/// The last message of each burst asks for a receipt.
const BURST: u32 = 64;
/// How many of a client's messages may be without a receipt.
const WINDOW: u32 = 4 * BURST;
const PLAIN: u32 = 1;
const STEP: Duration = Duration::from_secs(5);
const LONGEST_WARM_UP: Duration = Duration::from_secs(1);
const STALL_TIMEOUT: Duration = Duration::from_secs(30);
const TURN: Duration = Duration::from_millis(10);
/// A few clients stand for many here, so each must be allowed far more than a player is.
const GATEWAY_FLAGS: &[&str] = &["--max-message-rate=100000000", "--max-byte-rate=16GiB"];

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    /// How many clients
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    clients: u32,
    /// The backend to measure [default: one on the Rust SDK]
    #[arg(last = true)]
    command: Vec<OsString>,
}

/// One client's messages.
#[derive(Clone, Copy, Default)]
struct Counts {
    sent: u32,
    confirmed: u32,
}

struct Senders {
    pool: Pool,
    counts: Vec<Counts>,
    last_receipt: Instant,
}

pub(super) fn run(arguments: &Arguments, options: &Options) -> Result<Report> {
    let clients = arguments.clients;
    let work =
        format!("{clients} clients send 32-byte messages as fast as one backend takes them.");
    let mut report = Report::new("intake", work);
    let gateway = Gateway::start(GATEWAY_FLAGS, &pin_apart(&mut report)?)?;
    let topology = Topology { clients, channels: 0, channels_per_client: 0 };
    let mut system = Outside::start(gateway, &arguments.command, topology)?;
    let mut senders = Senders::log_in(&mut system, clients as usize)?;

    let duration = options.duration.unwrap_or(STEP);
    senders.send_for((duration / 2).min(LONGEST_WARM_UP), &mut system)?;
    let began = Instant::now();
    let cpu_before = system.backend().cpu_time();
    let messages = senders.send_for(duration, &mut system)? as f64;
    let cpu = system.backend().cpu_time().saturating_sub(cpu_before);
    let rate = messages / began.elapsed().as_secs_f64();
    let cost = cpu.as_secs_f64() * 1e9 / messages;

    report.set("messages_per_s", rate);
    report.set("backend_ns_per_message", cost);
    let header = ["messages/s", "backend ns/message"];
    let mut table = Table::new("Taken in, with none lost or out of order", header);
    table.row([short(rate), short(cost)]);
    report.tables.push(table);
    report.notes.push("The backend shared the load's core.".into());
    Ok(report)
}

impl Senders {
    fn log_in(system: &mut Outside, clients: usize) -> Result<Self> {
        let mut pool = Pool::new(&[])?;
        let mut ramp = Ramp::new(clients, None);
        while !(ramp.is_done() && system.has_every_client()) {
            while ramp.next_due().is_some() {
                pool.connect(system.address(), system.client(Vec::new())?)?;
            }
            pool.turn(Instant::now() + TURN, &mut ramp)?;
            system.backend().check_alive()?;
            ramp.check()?;
        }
        Ok(Self { pool, counts: vec![Counts::default(); clients], last_receipt: Instant::now() })
    }

    /// Sends for `duration`, waits for every receipt, and returns the number of messages.
    fn send_for(&mut self, duration: Duration, system: &mut Outside) -> Result<u64> {
        let end = Instant::now() + duration;
        let mut sent = 0;
        let mut confirmed = 0;
        for index in 0..self.counts.len() {
            sent += self.fill_window(index)?;
        }
        while confirmed < sent {
            let answered = self.take_receipts()?;
            if answered.is_empty() {
                system.backend().check_alive()?;
                ensure!(
                    self.last_receipt.elapsed() < STALL_TIMEOUT,
                    "the backend has not confirmed the last {} messages",
                    sent - confirmed
                );
            }
            confirmed += answered.len() as u64 * u64::from(BURST);
            if Instant::now() < end {
                for index in answered {
                    sent += self.fill_window(index)?;
                }
            }
        }
        Ok(sent)
    }

    /// Reads the receipts that have arrived, and returns the client's index for each.
    fn take_receipts(&mut self) -> Result<Vec<usize>> {
        let mut receipts = Vec::new();
        let mut closed = None;
        let mut listen = |index: usize, _: Instant, heard: Heard<'_>| match heard {
            Heard::Message { payload, .. } => {
                receipts.push((index, payload.try_into().ok().map(u32::from_le_bytes)));
            }
            Heard::Closed(why) => closed = Some(why),
            _ => {}
        };
        self.pool.turn(Instant::now() + TURN, &mut listen)?;
        if let Some(why) = closed {
            bail!("a client was closed: {why}");
        }
        for &(index, counted) in &receipts {
            let Some(counted) = counted else { bail!("a receipt does not have four bytes") };
            self.counts[index].confirmed += BURST;
            let expected = self.counts[index].confirmed;
            ensure!(
                counted == expected,
                "the backend counted {counted} of a client's first {expected} messages"
            );
            self.last_receipt = Instant::now();
        }
        Ok(receipts.into_iter().map(|(index, _)| index).collect())
    }

    /// Sends until the client's window is full, and returns the number of messages sent.
    fn fill_window(&mut self, index: usize) -> Result<u64> {
        let counts = &mut self.counts[index];
        let numbers = counts.sent..counts.confirmed + WINDOW;
        counts.sent = numbers.end;
        self.pool.with(index, |bot| {
            let mut payload = [0; PAYLOAD_BYTES];
            for number in numbers.clone() {
                payload[..4].copy_from_slice(&number.to_le_bytes());
                let kind = if (number + 1).is_multiple_of(BURST) { RECEIPT } else { PLAIN };
                bot.send(BACKEND, kind, &payload)?;
            }
            Ok(numbers.len() as u64)
        })
    }
}

//! `fangate bench flaky`: numbered messages both ways, while every client's path keeps breaking and
//! the gateway is upgraded.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use hdrhistogram::Histogram;

use crate::gateway::Gateway;
use crate::load::Load;
use crate::options::Options;
use crate::pool::{Bot, Cut, Heard, Protocol};
use crate::progress::Progress;
use crate::report::{Chart, Report, Table, short};
use crate::systems::{Browser, BrowserAccess, Tls};
use crate::traffic::{PUBLISHES_PER_SECOND, SENDS_PER_SECOND, Traffic};

const DEFAULT_CLIENTS: usize = 2000;
const DEFAULT_LENGTH: Duration = Duration::from_secs(30);
const UPGRADES: u32 = 3;
/// How long a cut lasts and how long the path is then whole, in milliseconds. A cycle averages 5 s.
const CUT_MS: Range<u64> = 0..3000;
const WHOLE_MS: Range<u64> = 1000..6000;
/// After its last cut a client has this long to come back.
const RETURN_TIMEOUT: Duration = Duration::from_secs(30);

enum Client {
    Native(Box<Bot>),
    Browser(Box<Tls<Browser>>),
}

macro_rules! either {
    ($client:expr, $inner:ident => $call:expr) => {
        match $client {
            Client::Native($inner) => $call,
            Client::Browser($inner) => $call,
        }
    };
}

impl Protocol for Client {
    fn handle_input(&mut self, bytes: &mut [u8], now: Instant, sink: impl FnMut(Heard<'_>)) {
        either!(self, it => Protocol::handle_input(&mut **it, bytes, now, sink));
    }

    fn handle_time(&mut self, now: Instant, sink: impl FnMut(Heard<'_>)) {
        either!(self, it => Protocol::handle_time(&mut **it, now, sink));
    }

    fn output(&mut self) -> &[u8] {
        either!(self, it => it.output())
    }

    fn advance_output(&mut self, count: usize) {
        either!(self, it => it.advance_output(count));
    }

    fn bot(&mut self) -> Option<&mut Bot> {
        either!(self, it => it.bot())
    }

    fn restart(&mut self) {
        either!(self, it => it.restart());
    }
}

/// What happens next to a client's path.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Change {
    Mend,
    Cut,
}

/// Breaks and mends the clients' paths, and times their returns.
struct Outages {
    random: fastrand::Rng,
    /// When each client's path changes next, the earliest first.
    changes: BinaryHeap<Reverse<(Instant, usize, Change)>>,
    /// Whether paths are still cut. Once the run is over, they are only mended.
    is_cutting: bool,
    /// The clients that have heard nothing since their paths were mended, and when that was.
    returning: Vec<(usize, Instant)>,
    return_micros: Histogram<u64>,
}

impl Outages {
    fn new(clients: usize) -> Result<Self> {
        let mut random = fastrand::Rng::with_seed(1);
        let now = Instant::now();
        let first_cut = |client| {
            Reverse((now + Duration::from_millis(random.u64(..WHOLE_MS.end)), client, Change::Cut))
        };
        let changes = (0..clients).map(first_cut).collect();
        Ok(Self {
            random,
            changes,
            is_cutting: true,
            returning: Vec::new(),
            return_micros: Histogram::new(3)?,
        })
    }

    fn advance(&mut self, traffic: &mut Traffic<Client>) -> Result<()> {
        let now = Instant::now();
        while let Some(&Reverse((_, client, change))) =
            self.changes.peek().filter(|it| it.0.0 <= now)
        {
            self.changes.pop();
            if change == Change::Cut && self.is_cutting {
                let cut = if self.random.bool() { Cut::Silent } else { Cut::NewAddress };
                traffic.pool.set_cut(client, Some(cut));
                self.plan(now, client, CUT_MS, Change::Mend);
            } else if change == Change::Mend {
                traffic.pool.set_cut(client, None);
                self.returning.push((client, now));
                self.plan(now, client, WHOLE_MS, Change::Cut);
            }
        }
        let is_back =
            |(client, mended): &mut (usize, Instant)| traffic.last_heard[*client] > *mended;
        for (client, mended) in self.returning.extract_if(.., is_back) {
            self.return_micros.record((traffic.last_heard[client] - mended).as_micros() as u64)?;
        }
        Ok(())
    }

    fn plan(&mut self, now: Instant, client: usize, millis: Range<u64>, change: Change) {
        let due = now + Duration::from_millis(self.random.u64(millis));
        self.changes.push(Reverse((due, client, change)));
    }

    fn are_over(&self) -> bool {
        self.returning.is_empty()
            && self.changes.iter().all(|Reverse((.., change))| *change == Change::Cut)
    }
}

pub(crate) fn run(load: &Load, options: &Options) -> Result<Report> {
    let clients = load.clients_or(DEFAULT_CLIENTS);
    let length = options.duration.unwrap_or(DEFAULT_LENGTH);
    // Each client keeps a socket that it has given up, beside its new one.
    crate::host::check_descriptors(3 * clients)?;
    let (gateway, browsers) = BrowserAccess::start_gateway(&[])?;
    let access = &gateway.access;
    let mut traffic = Traffic::connect(access, clients, load, |index, token| {
        Ok(match index % 2 {
            0 => (access.address, Client::Native(access.bot_with_token(token)?.into())),
            _ => (browsers.address, Client::Browser(browsers.client(token)?.into())),
        })
    })?;
    traffic.pool.expect_cuts();
    let mut outages = Outages::new(clients)?;
    let _successors = play(&gateway, &mut traffic, &mut outages, length)?;
    outages.is_cutting = false;
    let deadline = Instant::now() + RETURN_TIMEOUT;
    while !outages.are_over() && traffic.dropped() == 0 {
        ensure!(Instant::now() < deadline, "{} clients never came back", outages.returning.len());
        outages.advance(&mut traffic)?;
        traffic.play()?;
    }
    traffic.settle()?;
    Ok(summarise(clients, load, &traffic, &outages.return_micros))
}

/// Plays for `length`, or until the upgrades are done. Returns the processes that took over.
fn play(
    gateway: &Gateway,
    traffic: &mut Traffic<Client>,
    outages: &mut Outages,
    length: Duration,
) -> Result<Vec<impl Sized + use<>>> {
    let progress = Progress::timed("cutting", length);
    let began = Instant::now();
    let upgrade_at = |number| {
        let due = began + length * number / (UPGRADES + 1);
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
        gateway.upgrade()
    };
    std::thread::scope(|scope| {
        let upgrades = scope.spawn(|| (1..=UPGRADES).map(upgrade_at).collect());
        while began.elapsed() < length || !upgrades.is_finished() {
            outages.advance(traffic)?;
            traffic.play()?;
            progress.set_elapsed(began.elapsed());
        }
        upgrades.join().map_err(|_| anyhow!("a thread panicked"))?
    })
}

fn summarise(
    clients: usize,
    load: &Load,
    traffic: &Traffic<Client>,
    returns: &Histogram<u64>,
) -> Report {
    let work = format!(
        "{clients} clients, half of them WebSocket, each get {PUBLISHES_PER_SECOND} messages a second and send \
         {SENDS_PER_SECOND}. Each is cut about every 5 s, for up to 3 s; {UPGRADES} live upgrades; unpinned."
    );
    let mut report = Report::new("flaky", work);
    let faults = [
        ("lost", traffic.lost()),
        ("doubled", traffic.doubled()),
        ("detached", traffic.detached.max(traffic.dropped())),
    ];
    let mut totals = Table::new("In all", ["messages", "cuts", "lost", "doubled", "detached"]);
    totals.row([traffic.messages(), returns.len()].into_iter().chain(faults.map(|it| it.1)));
    for (key, count) in faults {
        report.set(key, count);
        report.failures.extend((count > 0).then(|| format!("{count} {key}")));
    }
    report.failures.extend(traffic.first_close().map(|why| format!("the first close: {why}")));
    let title = "From a path's return to its client's next message";
    let quantiles = [("p50", 0.5), ("p99", 0.99), ("max", 1.0)]
        .map(|(name, share)| (name, returns.value_at_quantile(share) as f64 / 1e3));
    let mut times = Table::new(title, quantiles.map(|(name, _)| format!("{name}, ms")));
    times.row(quantiles.map(|(_, millis)| short(millis)));
    for (name, millis) in quantiles {
        report.set(&format!("resume_{name}_ms"), millis);
    }
    report.failures.extend(load.check_p99(quantiles[1].1));
    report.set("messages", traffic.messages());
    report.set("cuts", returns.len());
    report.tables.extend([totals, times]);
    report.charts.push(Chart::bars(title, "ms", quantiles));
    report.notes.push(
        "Half of the cuts are silent, and the client must notice by itself. In the others its socket fails. The gateway is told of neither.".into(),
    );
    report
}

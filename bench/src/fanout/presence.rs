//! A large channel is listed and watched, and what that does to the clients who are playing.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use fangate_backend::{Backend, Batch, Event, Handle};
use fangate_gateway::Claims;

use super::rig::{AnyRig, Rig};
use super::search::median;
use super::setup::Setup;
use super::step::{Plan, Step, milliseconds};
use crate::gateway::Access;
use crate::load::Ramp;
use crate::pool::Pool;
use crate::progress::Progress;
use crate::report::{Report, Table, short};
use crate::systems::{Fangate, Name};
use crate::workload::{TICKS_PER_SECOND, Topology};

const CHANNEL: &str = "everybody";
const WATCHER: &str = "watcher";
/// How many members are connected at once while the channel is being filled.
const WAVE: usize = 500;
/// How many members leave and join again under each watch.
const CHANGING_MEMBERS: usize = 1000;
const WATCH_PERIOD: Duration = Duration::from_secs(1);
const STEP: Duration = Duration::from_secs(5);
const WAIT_TIMEOUT: Duration = Duration::from_secs(60);

struct Round {
    calm: Step,
    watched: Step,
    list_ms: f64,
}

pub(super) fn run(members: u32, bystanders: u32, setup: &Setup) -> Result<Report> {
    ensure!(
        setup.target.is_none() && setup.systems == [Name::Fangate] && setup.load.ramp.is_none(),
        "presence fills a gateway of its own, so it has no --target, --systems, --peers or --ramp"
    );
    let work = format!(
        "A channel of {members} is listed and watched once a second while {bystanders} other clients get 60 messages a second each; unpinned."
    );
    let mut report = Report::new("presence", work);
    let topology = Topology::crowd(bystanders);
    let max_clients = format!("--max-clients={}", members + bystanders);
    let system = Fangate::start(&[&max_clients, "--resume-window=1h"], &[], topology)?;
    let mut watcher = Watcher::with_members(system.access(), members as usize)?;
    let mut rig = Rig::connect(Name::Fangate.as_str(), system, topology, &setup.load)?;
    let plan = setup.plan(TICKS_PER_SECOND.into(), STEP);
    let rounds = (0..setup.rounds_or(3)).map(|_| measure(&mut rig, &mut watcher, plan));
    let rounds: Vec<_> = rounds.collect::<Result<_>>()?;

    let header = ["round", "list, ms", "bystanders' p99 before, ms", "while watched, ms"];
    let mut table = Table::new("Each round", header);
    for (number, Round { calm, watched, list_ms }) in (1..).zip(&rounds) {
        table.row([f64::from(number), *list_ms, calm.p99_ms, watched.p99_ms].map(short));
        report.failures.extend(calm.failures("before the watch"));
        report.failures.extend(watched.failures("while watched"));
    }
    report.tables.push(table);
    let middle = |figure: fn(&Round) -> f64| median(rounds.iter().map(figure).collect(), |&it| it);
    let p99_ms = middle(|round| round.watched.p99_ms);
    report.set("list_ms", middle(|round| round.list_ms));
    report.set("calm_p99_ms", middle(|round| round.calm.p99_ms));
    report.set("bystander_p99_ms", p99_ms);
    report.failures.extend(setup.load.check_p99(p99_ms));
    Ok(report)
}

fn measure(rig: &mut Rig<Fangate>, watcher: &mut Watcher, plan: Plan) -> Result<Round> {
    let calm = rig.step(plan, &|| false)?;
    std::thread::scope(|scope| {
        let lists = scope.spawn(|| watcher.watch_repeatedly(plan.duration));
        let watched = rig.step(Plan { warm_up: Duration::ZERO, ..plan }, &|| false)?;
        let list_ms = lists.join().map_err(|_| anyhow!("the watcher's thread panicked"))??;
        watched.announce(Name::Fangate.as_str());
        Ok(Round { calm, watched, list_ms })
    })
}

/// The backend that has the channel's members, and watches them.
struct Watcher {
    backend: Backend,
    members: Vec<Handle>,
}

impl Watcher {
    /// Each member logs in and then loses its connection. Its session stays, and takes no descriptor.
    fn with_members(access: &Access, count: usize) -> Result<Self> {
        let builder = Backend::builder(WATCHER).gateways([&access.link_address]);
        let backend = builder.key(access.link_key.clone()).start()?;
        backend.wait_for_links(1, WAIT_TIMEOUT)?;
        let mut watcher = Self { backend, members: Vec::new() };
        let progress = Progress::counting("filling the channel", count);
        for first in (0..count).step_by(WAVE) {
            let end = count.min(first + WAVE);
            log_in_and_vanish(access, first..end)?;
            while watcher.members.len() < end {
                if let Event::Attached(client) = watcher.next_event()? {
                    watcher.members.push(client.handle);
                }
            }
            progress.set_count(end);
        }
        let mut batch = Batch::new();
        batch.join(CHANNEL, watcher.members.iter().copied());
        watcher.backend.flush(&mut batch)?;
        Ok(watcher)
    }

    /// Watches the channel again and again, and returns the median time of a list in milliseconds.
    fn watch_repeatedly(&mut self, length: Duration) -> Result<f64> {
        let end = Instant::now() + length;
        let mut list_times = Vec::new();
        loop {
            let next = Instant::now() + WATCH_PERIOD;
            list_times.push(milliseconds(self.watch_once()?));
            if next.max(Instant::now()) >= end {
                return Ok(median(list_times, |&time| time));
            }
            std::thread::sleep(next.saturating_duration_since(Instant::now()));
        }
    }

    /// Lists the channel, and then follows some leaves and joins. Returns the time of the list.
    fn watch_once(&mut self) -> Result<Duration> {
        let began = Instant::now();
        let id = self.backend.watch(CHANNEL)?;
        let mut listed = 0;
        let mut is_complete = false;
        while !is_complete {
            if let Event::Members { members, is_last, .. } = self.next_event()? {
                listed += members.len();
                is_complete = is_last;
            }
        }
        let list_time = began.elapsed();
        ensure!(listed == self.members.len(), "{listed} of {} were listed", self.members.len());

        let changing = self.members.iter().copied().take(CHANGING_MEMBERS);
        let mut awaited_changes = 2 * changing.len();
        let mut batch = Batch::new();
        batch.leave(CHANNEL, changing.clone());
        batch.join(CHANNEL, changing);
        self.backend.flush(&mut batch)?;
        while awaited_changes > 0 {
            if let Event::MemberLeft { .. } | Event::MemberJoined { .. } = self.next_event()? {
                awaited_changes -= 1;
            }
        }
        self.backend.unwatch(id);
        Ok(list_time)
    }

    fn next_event(&mut self) -> Result<Event> {
        match self
            .backend
            .wait(WAIT_TIMEOUT)
            .context("the watcher has not heard all that is due")?
        {
            Event::LinkDown { detail, .. } | Event::PresenceFailed { detail, .. } => {
                bail!("the watcher has lost its gateway: {detail:?}")
            }
            Event::Detached { reason, .. } => bail!("a member was closed as {reason}"),
            event => Ok(event),
        }
    }
}

fn log_in_and_vanish(access: &Access, numbers: std::ops::Range<usize>) -> Result<()> {
    let mut pool = Pool::new(&[])?;
    let mut ramp = Ramp::new(numbers.len(), None).all_at_once();
    for number in numbers {
        ramp.next_due();
        let claims = Claims::new(&format!("member-{number}"), [("bench", WATCHER)]);
        pool.connect(access.address, access.bot(&claims)?)?;
    }
    while !ramp.is_done() {
        pool.turn(Instant::now() + Duration::from_millis(10), &mut ramp)?;
        ramp.check()?;
    }
    pool.vanish();
    Ok(())
}

//! `fangate bench cluster`: bots use portals while a gateway is killed, and then NATS.

mod servers;
mod travellers;

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use self::servers::Servers;
use self::travellers::{MAPS, Traveller, Travellers};
use crate::bots::{Swarm, TURN_INTERVAL};
use crate::load::Load;
use crate::options::Options;
use crate::progress::Progress;
use crate::report::{Chart, Report, Table, short};

const DEFAULT_BOTS: usize = 1000;
const DEFAULT_STEP: Duration = Duration::from_secs(10);
const RECOVERY_TIMEOUT: Duration = Duration::from_secs(60);
/// The first delay of the client SDK before it reconnects.
const RECONNECT_DELAY: Duration = Duration::from_millis(500);
/// One bot in this many logs in anew while NATS is down.
const RELOGIN_SHARE: usize = 10;

struct Run {
    servers: Servers,
    swarm: Swarm<Travellers>,
    /// Each bot's gateway.
    gateway_of: Vec<SocketAddr>,
    length: Duration,
    steps: Table,
    random: fastrand::Rng,
}

/// The outcome of reconnecting a group of bots.
struct Recovery {
    bots: usize,
    /// How many bots found the same creature that they had before.
    same_character: usize,
    took: Duration,
}

pub(crate) fn run(load: &Load, options: &Options) -> Result<Report> {
    ensure!(load.max_p99.is_none(), "cluster measures no latency, so it has no --max-p99");
    let bots = load.clients_or(DEFAULT_BOTS);
    let mut run = Run::start(bots, load, options.duration.unwrap_or(DEFAULT_STEP))?;
    run.play("all is well")?;
    let rejoined = run.kill_a_gateway()?;
    let mut duplicates = run.count_duplicates()?;
    run.play("one gateway is dead")?;
    run.servers.kill_nats();
    run.play("NATS is dead too")?;
    let without_nats = run.log_in_anew()?;
    let mended = run.restart_nats()?;
    run.play("NATS is back, empty")?;
    duplicates = duplicates.max(run.count_duplicates()?);
    let (totals, _) = run.swarm.finish()?;

    let work = format!(
        "{bots} bots use portals between 2 maps through 3 gateways; a gateway is killed, then NATS; unpinned."
    );
    let mut report = Report::new("cluster", work);
    let mut returns = Table::new("Logins", ["after", "bots", "same character", "all in, s"]);
    for (name, it) in [("the gateway's death", &rejoined), ("the death of NATS", &without_nats)] {
        let [bots, same] = [it.bots, it.same_character].map(|count| count.to_string());
        returns.row([name.into(), bots, same, short(it.took.as_secs_f64())]);
    }
    let mut summary = Table::new("In all", ["deliveries", "transfers", "lost", "duplicates"]);
    summary.row([totals.deliveries, totals.transfers, totals.lost, duplicates]);
    report.tables.extend([run.steps, returns, summary]);
    let times = [
        ("rejoined", rejoined.took),
        ("login_without_nats", without_nats.took),
        ("mended", mended),
    ]
    .map(|(name, time)| (name, time.as_secs_f64()));
    for (name, seconds) in times {
        report.set(&format!("{name}_s"), seconds);
    }
    report.charts.push(Chart::bars("The time to recover", "s", times));
    report.set("rejoined", rejoined.bots);
    report.set("same_character", rejoined.same_character);
    report.set("deliveries", totals.deliveries);
    report.set("transfers", totals.transfers);
    for (key, count) in [("lost", totals.lost), ("duplicates", duplicates)] {
        report.set(key, count);
        if count > 0 {
            report.failures.push(format!("{count} {key}"));
        }
    }
    report.failures.extend(totals.first_loss.map(|why| format!("the first loss: {why}")));
    report.notes.push(format!(
        "The gateways were announced again {} s after NATS was back.",
        short(mended.as_secs_f64())
    ));
    report.notes.push("A bot that was in a portal when its gateway died gets another character, or the one that had just arrived.".into());
    Ok(report)
}

impl Run {
    fn start(bots: usize, load: &Load, length: Duration) -> Result<Self> {
        let servers = Servers::start()?;
        let mut gateway_of = Vec::new();
        let behaviour = Travellers(std::iter::repeat_with(Traveller::default).take(bots).collect());
        let choose = || {
            let address = servers.choose(0)?;
            gateway_of.push(address);
            Ok(address)
        };
        let swarm = servers.site.access.swarm_at(choose, MAPS[0], bots, load, behaviour)?;
        let steps = Table::new("Each step", ["step", "deliveries", "transfers", "lost"]);
        Ok(Self { servers, swarm, gateway_of, length, steps, random: fastrand::Rng::with_seed(1) })
    }

    fn play(&mut self, name: &str) -> Result<()> {
        let progress = Progress::timed(name.to_owned(), self.length);
        let began = Instant::now();
        let before = self.swarm.totals().clone();
        self.swarm.behaviour().set_all_resting(false);
        while began.elapsed() < self.length {
            self.swarm.play_until(Instant::now() + TURN_INTERVAL)?;
            progress.set_elapsed(began.elapsed());
        }
        let after = self.swarm.totals();
        let counts = [
            after.deliveries - before.deliveries,
            after.transfers - before.transfers,
            after.lost - before.lost,
        ];
        self.steps.row([name.to_owned()].into_iter().chain(counts.map(|it| it.to_string())));
        self.servers.check_alive()
    }

    fn kill_a_gateway(&mut self) -> Result<Recovery> {
        let victim = self.servers.gateways.swap_remove(0);
        let is_orphan = |&bot: &usize| self.gateway_of[bot] == victim.access.address;
        let orphans: Vec<_> = (0..self.gateway_of.len()).filter(is_orphan).collect();
        for &bot in &orphans {
            self.swarm.expect_close(bot);
        }
        let killed = Instant::now();
        drop(victim);
        self.reconnect_all(&orphans, killed, |run, _, failures| run.servers.choose(failures))
    }

    /// Without NATS only a bot's own gateway knows where its character is.
    fn log_in_anew(&mut self) -> Result<Recovery> {
        let bots: Vec<_> = (0..self.gateway_of.len()).step_by(RELOGIN_SHARE).collect();
        for &bot in &bots {
            self.swarm.disconnect(bot);
        }
        self.reconnect_all(&bots, Instant::now(), |run, bot, _| Ok(run.gateway_of[bot]))
    }

    /// Reconnects each bot once it has noticed that it is out, until a map has welcomed them all.
    /// They rest, since a portal would merge a character with its duplicate before that is counted.
    fn reconnect_all(
        &mut self,
        bots: &[usize],
        began: Instant,
        choose: impl Fn(&Self, usize, usize) -> Result<SocketAddr>,
    ) -> Result<Recovery> {
        let mut attempts = vec![0; bots.len()];
        let mut due = vec![None; bots.len()];
        let mut characters = vec![None; bots.len()];
        for &bot in bots {
            self.swarm.behaviour().0[bot].is_resting = true;
        }
        while bots.iter().zip(&attempts).any(|(&bot, &tries)| tries == 0 || !self.swarm.is_in(bot))
        {
            ensure!(began.elapsed() < RECOVERY_TIMEOUT, "some bots could not log in again");
            for (index, &bot) in bots.iter().enumerate() {
                if !self.swarm.is_closed(bot) {
                    continue;
                }
                let delay = RECONNECT_DELAY.mul_f64(0.5 + self.random.f64() / 2.0);
                if Instant::now() >= *due[index].get_or_insert(Instant::now() + delay) {
                    characters[index].clone_from(&self.swarm.behaviour().0[bot].character);
                    self.gateway_of[bot] = choose(self, bot, attempts[index])?;
                    let client = self.servers.site.access.swarm_client(bot, MAPS[0])?;
                    self.swarm.reconnect(bot, self.gateway_of[bot], client)?;
                    attempts[index] += 1;
                    due[index] = None;
                }
            }
            self.swarm.play_until(Instant::now() + TURN_INTERVAL / 10)?;
        }
        let took = began.elapsed();
        let behaviour = &self.swarm.behaviour().0;
        let same =
            bots.iter().zip(characters).filter(|(bot, it)| behaviour[**bot].character == *it);
        Ok(Recovery { bots: bots.len(), same_character: same.count(), took })
    }

    /// The maps are asked one after the other, so the bots rest until none is in a portal.
    fn count_duplicates(&mut self) -> Result<u64> {
        self.swarm.behaviour().set_all_resting(true);
        loop {
            let transfers = self.swarm.totals().transfers;
            self.swarm.play_until(Instant::now() + TURN_INTERVAL * 10)?;
            let characters = self.servers.characters()?;
            self.swarm.play_until(Instant::now() + TURN_INTERVAL * 3)?;
            if self.swarm.totals().transfers == transfers {
                return Ok(characters.saturating_sub(self.gateway_of.len() as u64));
            }
        }
    }

    /// Restarts NATS, and returns the time until a new directory lists every living gateway.
    fn restart_nats(&mut self) -> Result<Duration> {
        let newcomer = self.servers.restart_nats()?;
        let began = Instant::now();
        while newcomer.choose(&MAPS).len() < self.servers.gateways.len() {
            ensure!(
                began.elapsed() < RECOVERY_TIMEOUT,
                "the gateways did not announce themselves again"
            );
            self.swarm.play_until(Instant::now() + TURN_INTERVAL / 10)?;
        }
        Ok(began.elapsed())
    }
}

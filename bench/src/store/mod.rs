//! `fangate bench store`: trades and portals, while the maps are killed, frozen and taken over.

mod market;
mod traders;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fangate_config::write_new;
use fangate_map::Rules;
use fangate_map::records::{Key, Read, Round, Store};
use fangate_map::world::StoredCharacter;
use fangate_map_store::{Access, Location};
use fangate_service::control::{self, Request};
use rustix::process::Signal;

pub(crate) use self::market::Market;
use self::market::{FIRST_GOLD, Purse};
use self::traders::{Traders, user};
use crate::gateway::Gateway;
use crate::load::Load;
use crate::options::Options;
use crate::process::Process;
use crate::progress::Progress;
use crate::report::{Chart, Report, Table, short};
use crate::site::Site;

const MAPS: [&str; 2] = ["east", "west"];
const DEFAULT_BOTS: usize = 2000;
const DEFAULT_DURATION: Duration = Duration::from_secs(10);
/// Longer than `claim_timeout`, so that the frozen process wakes up without its characters.
const FREEZE: Duration = Duration::from_secs(4);
const CALM: Duration = Duration::from_millis(500);

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// A SQLite file or a PostgreSQL URL. The run leaves a realm of its own there [default: a temporary file]
    #[arg(long, value_name = "FILE|URL")]
    store: Option<String>,
    /// How often a map is taken over, killed or frozen
    #[arg(long, default_value_t = 20, value_name = "N", value_parser = clap::value_parser!(u32).range(..=1000))]
    faults: u32,
    #[command(flatten)]
    load: Load,
}

struct Maps {
    site: Site,
    flags: Vec<String>,
    /// The process that has each map, and its control socket.
    serving: Vec<(Process, PathBuf)>,
    /// Those that were replaced, until they exit.
    leaving: Vec<Process>,
    started: usize,
}

/// What the faults have cost.
#[derive(Default)]
struct Costs {
    /// The longest pause of any player in each deploy, in milliseconds.
    deploy_pauses: Vec<f64>,
    /// The longest pause of any player after a kill.
    restart_pause: Duration,
    /// What deploys alone have caused. A kill or a freeze must cause both.
    saves_lost: u64,
    claims_forced: u64,
}

impl Maps {
    fn launch(&mut self, map: usize) -> Result<(Process, PathBuf)> {
        self.started += 1;
        let socket = self.site.folder().join(format!("{}.sock", self.started));
        let own = format!("--control-socket={}", socket.display());
        let flags: Vec<_> = self.flags.iter().chain([&own]).map(String::as_str).collect();
        let content = format!("{}.toml", MAPS[map]);
        Ok((self.site.start_map(&["bench", "market"], &[&content], &flags)?, socket))
    }

    /// Starts a successor, and plays until it is linked. Gives the process that it replaces.
    fn replace(&mut self, map: usize, traders: &mut Traders, limit: Duration) -> Result<Process> {
        let successor = self.launch(map)?;
        let (old, _) = std::mem::replace(&mut self.serving[map], successor);
        let process = &mut self.serving[map].0;
        let deadline = Instant::now() + limit;
        traders.wait_until(true, |_| {
            process.log().contains("\"workers\"")
                || process.has_exited()
                || Instant::now() > deadline
        })?;
        process.check_alive()?;
        Ok(old)
    }

    /// Of every four faults two are takeovers, one a kill, and one a freeze with a takeover.
    fn strike(&mut self, number: u32, traders: &mut Traders, costs: &mut Costs) -> Result<()> {
        let map = (number + number / 4) as usize % 2;
        let signal = [None, Some(Signal::KILL), None, Some(Signal::STOP)][number as usize % 4];
        if let Some(signal) = signal {
            self.serving[map].0.signal(signal)?;
        }
        traders.longest_pause = Duration::ZERO;
        traders.rollbacks = 0;
        if signal.is_none() {
            // A deploy replaces both maps at once.
            let successor = self.launch(1 - map)?;
            self.leaving.push(std::mem::replace(&mut self.serving[1 - map], successor).0);
        }
        let mut old = self.replace(map, traders, FREEZE)?;
        if signal == Some(Signal::STOP) {
            traders.play_for(FREEZE, true)?;
            old.signal(Signal::CONT)?;
        }
        self.leaving.push(old);
        traders.play_for(CALM, true)?;
        traders.wait_until(true, Traders::are_all_back)?;
        let pause = traders.longest_pause;
        traders.play_for(CALM, true)?;
        self.leaving.retain_mut(|process| !process.has_exited());
        if signal.is_none() {
            costs.deploy_pauses.push(pause.as_secs_f64() * 1e3);
            costs.saves_lost += traders.rollbacks;
            costs.claims_forced += self.total("claims_forced")?;
        } else if signal == Some(Signal::KILL) {
            costs.restart_pause = costs.restart_pause.max(pause);
        }
        Ok(())
    }

    /// The sum of one number in the status of each map.
    fn total(&self, key: &str) -> Result<u64> {
        let count = |(_, socket): &(Process, PathBuf)| {
            let status = control::call(socket, &Request::Status)?;
            status[key].as_u64().with_context(|| format!("a map's status has no `{key}`"))
        };
        self.serving.iter().map(count).sum()
    }
}

pub(crate) fn run(arguments: &Arguments, options: &Options) -> Result<Report> {
    let bots = arguments.load.clients_or(DEFAULT_BOTS).max(4);
    let length = options.duration.unwrap_or(DEFAULT_DURATION);
    let site = Site::own(Gateway::start(&[], &[])?)?;
    let store =
        arguments.store.clone().unwrap_or(site.folder().join("store.db").display().to_string());
    let realm = format!("bench-{:x}", fangate_map_store::new_holder());
    let access = Access {
        location: Location::new(&store, Path::new("")),
        realm,
        password: None,
        authorities: None,
    };
    let database =
        if matches!(access.location, Location::File(_)) { "SQLite" } else { "PostgreSQL" };
    let work = format!(
        "{bots} bots on two maps each offer two payments a second and take a portal every 30 s, on {database}; \
         {} kills, freezes and takeovers; unpinned.",
        arguments.faults
    );
    let mut report = Report::new("store", work);
    for name in MAPS {
        let map = format!(
            "map = {{ name = {name:?}, size = [2000, 2000], start_radius = 1000, player = 'adventurer' }}"
        );
        write_new(&site.folder().join(format!("{name}.toml")), &map, 0o644)?;
    }
    let flags = vec![
        format!("--store={store}"),
        format!("--realm={}", access.realm),
        "--takeover=true".into(),
        "--workers=1".into(),
    ];
    let mut maps = Maps { site, flags, serving: Vec::new(), leaving: Vec::new(), started: 0 };
    for map in 0..MAPS.len() {
        let (mut process, socket) = maps.launch(map)?;
        process.wait_until_ready()?;
        maps.serving.push((process, socket));
    }
    let mut traders = Traders::connect(&maps.site.access, bots, &arguments.load)?;

    let progress = Progress::counting("trading, then faults", 1 + arguments.faults as usize);
    traders.play_for(length, true)?;
    let commits_per_s = traders.confirmed() as f64 / length.as_secs_f64();
    let mut costs = Costs::default();
    for number in 0..arguments.faults {
        progress.set_count(1 + number as usize);
        maps.strike(number, &mut traders, &mut costs)?;
    }
    traders.play_for(2 * CALM, false)?;
    traders.wait_until(false, |traders| {
        traders.are_all_in() && maps.leaving.iter_mut().all(Process::has_exited)
    })?;
    let duplicates = maps.total("players")?.saturating_sub(bots as u64);
    for (process, _) in &mut maps.serving {
        process.signal(Signal::TERM)?;
    }
    traders
        .wait_until(false, |_| maps.serving.iter_mut().all(|(process, _)| process.has_exited()))?;

    let purses = read_purses(&access, bots)?;
    let gold: u64 = purses.iter().map(|purse| purse.gold).sum();
    let undone = traders
        .traders
        .iter()
        .zip(&purses)
        .map(|(trader, purse)| trader.confirmed.saturating_sub(purse.payments));
    let expected = bots as u64 * FIRST_GOLD;
    let faults = [
        ("gold_lost", expected.saturating_sub(gold)),
        ("gold_made", gold.saturating_sub(expected)),
        ("duplicates", duplicates),
        ("commits_undone", undone.sum()),
        ("saves_lost_in_deploys", costs.saves_lost),
        ("claims_forced_in_deploys", costs.claims_forced),
    ];
    let counts = [
        ("commits", traders.confirmed()),
        ("transfers", traders.transfers),
        ("logins_again", traders.logins_again),
    ];
    let mut totals =
        Table::new("In all", counts.iter().chain(&faults).map(|(key, _)| key.replace('_', " ")));
    totals.row(counts.iter().chain(&faults).map(|(_, count)| count));
    for (key, count) in counts.into_iter().chain(faults) {
        report.set(key, count);
    }
    report.failures.extend(
        faults
            .iter()
            .filter(|(_, count)| *count > 0)
            .map(|(key, count)| format!("{key} is {count}")),
    );
    report.tables.push(totals);
    describe_speed(commits_per_s, &costs, &mut report);
    Ok(report)
}

fn read_purses(access: &Access, bots: usize) -> Result<Vec<Purse>> {
    let reads =
        Vec::from_iter((0..bots).map(|bot| Key { user: user(bot).into(), name: "".into() }));
    let round = Round { reads, ..Round::default() };
    let records = access.connect()?.run(&round)?.read;
    let purse_of = |(key, record): (&Key, Read)| {
        let Read::Contents(contents) = record else {
            anyhow::bail!("{key} is not stored: {record:?}")
        };
        let character = StoredCharacter::decode(&contents.bytes).map_err(anyhow::Error::msg)?;
        Market.load(character.rules_bytes()).context("a purse cannot be read")
    };
    round.reads.iter().zip(records).map(purse_of).collect()
}

fn describe_speed(commits_per_s: f64, costs: &Costs, report: &mut Report) {
    let pauses = &costs.deploy_pauses;
    let figures = [
        ("commits_per_s", "commits/s before the faults", commits_per_s),
        (
            "deploy_pause_ms",
            "longest pause in a takeover, ms",
            pauses.iter().copied().fold(0.0, f64::max),
        ),
        (
            "restart_pause_ms",
            "longest pause after a kill, ms",
            costs.restart_pause.as_secs_f64() * 1e3,
        ),
    ];
    let mut table = Table::new("Speed", figures.map(|(_, heading, _)| heading));
    table.row(figures.map(|(.., value)| short(value)));
    for (key, _, value) in figures {
        report.set(key, value);
    }
    report.tables.push(table);
    let names: Vec<_> = (1..=pauses.len()).map(|number| format!("takeover {number}")).collect();
    let bars = names.iter().map(String::as_str).zip(pauses.iter().copied());
    report.charts.push(Chart::bars("The longest pause of any player", "ms", bars));
    report.notes.push("The bots set the rate of commits, so it is no capacity. After a kill or a freeze, players also wait for `claim_timeout`.".into());
}

//! The subcommand `bots`: logs the bots in, lets them play, and reports.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fangate_client::Features;
use fangate_swarm::load::Load;
use fangate_swarm::options::Options;
use fangate_swarm::progress::Progress;
use fangate_swarm::report::Report;
use fangate_swarm::{Swarm, TURN_INTERVAL, host, pool};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::Bot;
use super::report::Run;
use super::team::Team;
use super::tokens::{Access, GatewayFlags};

const DEFAULT_BOTS: usize = 10;

/// [`BotsCommand::run`] for a game's type of bot.
pub(crate) type RunBots = fn(&BotsCommand) -> Result<()>;

/// The arguments of `bots`.
#[derive(Debug, clap::Args)]
#[command(
    mut_arg("clients", |flag| flag.help(format!("How many bots [default: {DEFAULT_BOTS}]"))),
    mut_arg("duration", |flag| flag.help("How long they play, such as 30s [default: until Ctrl-C]")),
    mut_arg("max_p99", |flag| flag.help("Exit with an error if the 99th percentile of any request is above this")),
    mut_arg("report", |flag| flag.help("Also write a self-contained HTML page with charts, as DIR/bots.html"))
)]
pub struct BotsCommand {
    #[command(flatten)]
    load: Load,
    #[command(flatten)]
    options: Options,
    /// End when each bot has played this many rounds
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    rounds: Option<u64>,
    /// The number of the first bot, so that several processes play different users
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(..=1_000_000_000))]
    first: u32,
    /// Do not fail if a map goes away and comes back, as in a deploy
    #[arg(long)]
    allow_restarts: bool,
    #[command(flatten)]
    gateway: GatewayFlags,
}

impl BotsCommand {
    /// Plays until the flags or a signal say to stop, and prints the report.
    pub(super) fn run<B: Bot>(&self) -> Result<()> {
        if let Some(folder) = &self.options.report {
            Report::prepare_folder(folder)?;
        }
        let swarm = self.log_in::<B>()?;
        let stop = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            // A second signal ends the process at once, as when a bot's loop awaits nothing.
            signal_hook::flag::register_conditional_shutdown(signal, 1, stop.clone())?;
            signal_hook::flag::register(signal, stop.clone())?;
        }
        let is_endless = self.options.duration.is_none() && self.rounds.is_none();
        eprintln!("The bots are playing.{}", if is_endless { " Ctrl-C ends the run." } else { "" });
        self.play(swarm, &stop)?.publish(&self.options)
    }

    /// Plays in this process, for Fangate's own tests, and returns what `--json` would print.
    pub fn run_for_json<B: Bot>(&self) -> Result<serde_json::Value> {
        Ok(self.play(self.log_in::<B>()?, &AtomicBool::new(false))?.to_json())
    }

    fn count(&self) -> usize {
        self.load.clients_or(DEFAULT_BOTS)
    }

    fn log_in<B: Bot>(&self) -> Result<Swarm<Team>> {
        host::raise_descriptor_limit();
        host::check_descriptors(self.count())?;
        let bots = Vec::from_iter((self.first..).take(self.count()).map(B::new));
        let Access { address, public_key, tokens } =
            self.gateway.access(&bots, self.load.ramp.unwrap_or_default())?;
        let team = Team::new(bots, self.first, self.rounds);
        let client = |bot: usize| {
            let features = Features::default().resume(true).lane(true);
            let now = Instant::now();
            Ok((address, pool::Bot::with_features(&public_key, &tokens[bot], features, now)?))
        };
        Swarm::connect(B::ROUTE, self.count(), &self.load, team, client)
            .with_context(|| format!("the bots could not enter the game at {address}"))
    }

    fn play(&self, mut swarm: Swarm<Team>, stop: &AtomicBool) -> Result<Report> {
        let began = Instant::now();
        let length = self.options.duration.unwrap_or(Duration::MAX);
        let progress = self.options.duration.map(|length| Progress::timed("playing", length));
        // The logins' lag is no part of any action.
        swarm.take_lag();
        while began.elapsed() < length && !stop.load(Ordering::Relaxed) {
            let is_over = |bot| swarm.is_closed(bot) || swarm.behaviour().has_finished(bot);
            if (0..self.count()).all(is_over) {
                break;
            }
            let left = length.saturating_sub(began.elapsed());
            swarm.play_until(Instant::now() + left.min(TURN_INTERVAL))?;
            if let Some(progress) = &progress {
                progress.set_elapsed(began.elapsed());
            }
        }
        let length = began.elapsed();
        let lag = swarm.take_lag();
        let (totals, team) = swarm.finish()?;
        let run = Run { bots: self.count(), length, lag, totals, tally: team.into_tally() };
        let mut report = run.report(&self.load);
        if run.totals.route_downs > 0 && !self.allow_restarts {
            let cause = "a map went away under the bots; if it was deployed, give --allow-restarts";
            report.failures.push(cause.into());
        }
        Ok(report)
    }
}

//! `fangate demo`: a gateway, three maps, bots and a playable page on loopback.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use fangate_bench::bots::{Swarm, Totals};
use fangate_bench::gateway::Gateway;
use fangate_bench::host;
use fangate_bench::load::Load;
use fangate_bench::options::parse_duration;
use fangate_bench::report::short;
use fangate_bench::site::Site;
use fangate_gateway::Io;
use fangate_map::world::Content;
use indicatif::ProgressBar;
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::fighter::Fighters;
use crate::page::Page;

const FIRST_MAP: &str = "oman";
const UPDATE_PERIOD: Duration = Duration::from_millis(250);
/// Without a terminal the totals are plain lines, and come less often.
const UPDATES_PER_LINE: u32 = 20;

/// The arguments of `fangate demo`.
#[derive(Debug, clap::Args)]
pub struct Demo {
    /// How many bots play
    #[arg(long, default_value_t = 200, value_name = "N", value_parser = clap::value_parser!(u16).range(..=15_000))]
    bots: u16,
    /// Stop after this long, such as 10s; without it, at Ctrl-C
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    duration: Option<Duration>,
    /// Serve the page on this port and its WebSocket on the next, in place of any free ones
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..65_535))]
    port: Option<u16>,
    /// Print the totals as one JSON object
    #[arg(long)]
    json: bool,
    /// The gateway's socket driver
    #[arg(long, default_value = "auto", env = "FANGATE_IO", value_parser = ["auto", "uring", "epoll"])]
    io: String,
}

impl Demo {
    /// Plays until the time is up or a signal comes. Losing a message is an error, after the totals.
    pub fn run(self) -> Result<()> {
        let stop = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register_conditional_shutdown(signal, 1, stop.clone())?;
            signal_hook::flag::register(signal, stop.clone())?;
        }
        host::raise_descriptor_limit();
        let (mut site, io, contents) = self.start_servers()?;
        let bots = usize::from(self.bots);
        let mut swarm =
            site.access.swarm(FIRST_MAP, bots, &Load::default(), Fighters::new(bots, contents))?;
        let ending = if self.duration.is_some() { "" } else { " Ctrl-C ends the demo." };
        eprintln!("{bots} bots are playing over encrypted TCP.{ending}");
        let played = self.play(&mut site, &mut swarm, &stop)?;
        let (totals, _) = swarm.finish()?;
        self.print(&totals, io, played)?;
        match totals.first_loss {
            Some(cause) => bail!("{} messages were lost; the first because {cause}", totals.lost),
            None => Ok(()),
        }
    }

    fn start_servers(&self) -> Result<(Site, Io, Vec<Content>)> {
        let websocket = format!("127.0.0.1:{}", self.port.map_or(0, |port| port + 1));
        // The default of `max_clients` is more than many hosts have descriptors for, which the
        // gateway warns of.
        let room = (usize::from(self.bots) + 100).to_string();
        let flags = ["--io", &self.io, "--websocket-listen", &websocket, "--max-clients", &room];
        let gateway = Gateway::start(&flags, &[])?;
        let websocket =
            gateway.websocket_address.context("the gateway has no WebSocket listener")?;
        let log = gateway.process.log();
        let address = gateway.access.address;
        let io = gateway.io;
        for warning in log.lines().filter(|line| line.contains("WARN")) {
            eprintln!("{warning}");
        }
        let mut site = Site::own(gateway)?;
        let contents = crate::maps::start(&mut site)?;
        eprintln!(
            "The gateway listens at {address} on {io}, with the maps oman, basra and crypt behind it."
        );
        let page =
            Page { access: site.access.clone(), websocket, map: FIRST_MAP, run: fastrand::u64(..) };
        eprintln!("Play at {}", page.serve(self.port.unwrap_or(0))?);
        Ok((site, io, contents))
    }

    fn play(
        &self,
        site: &mut Site,
        swarm: &mut Swarm<Fighters>,
        stop: &AtomicBool,
    ) -> Result<Duration> {
        let started = Instant::now();
        let display = ProgressBar::new_spinner();
        for update in 1.. {
            let until = (UPDATE_PERIOD * update).min(self.duration.unwrap_or(Duration::MAX));
            swarm.play_until(started + until)?;
            site.check_alive()?;
            if stop.load(Ordering::Relaxed) || Some(until) == self.duration {
                break;
            }
            let line = describe(swarm.totals(), started.elapsed());
            if !display.is_hidden() {
                display.set_message(line);
            } else if update.is_multiple_of(UPDATES_PER_LINE) {
                eprintln!("{line}");
            }
        }
        display.finish_and_clear();
        Ok(started.elapsed())
    }

    fn print(&self, totals: &Totals, io: Io, played: Duration) -> Result<()> {
        let json = serde_json::json!({
            "io": io,
            "bots": self.bots,
            "seconds": played.as_secs_f64(),
            "deliveries": totals.deliveries,
            "hits": totals.hits,
            "deaths": totals.deaths,
            "lines_heard": totals.lines,
            "transfers": totals.transfers,
            "corrections": totals.corrections,
            "lost": totals.lost,
        });
        let text = if self.json { json.to_string() } else { describe(totals, played) };
        Ok(writeln!(std::io::stdout(), "{text}")?)
    }
}

fn describe(totals: &Totals, played: Duration) -> String {
    let Totals { hits, deaths, transfers, lost, .. } = totals;
    let seconds = played.as_secs_f64();
    let deliveries = totals.deliveries as f64;
    let total = short(deliveries);
    let rate = short(deliveries / seconds);
    format!(
        "{seconds:.0} s: {total} deliveries ({rate}/s), {hits} hits, {deaths} deaths, {transfers} transfers, {lost} lost"
    )
}

//! `fair`: how often the map's verdict on a blow is the one on the player's screen.
//!
//! The worlds are real and so are the map clients, which run in Node. The gateway and the paths are
//! modelled, and time is virtual, so the figures do not depend on the machine's speed.

mod fights;
mod players;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use fangate_map::world::Settings;

use self::fights::{Blow, Conditions};
use self::players::{Script, Verdict};
use super::rig::ticks_in;
use crate::options::Options;
use crate::progress::Progress;
use crate::report::{Report, Table};

const DEFAULT_DURATION: Duration = Duration::from_secs(180);

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// The round trips to play at, in milliseconds
    #[arg(long, value_name = "MS,MS", value_delimiter = ',', default_value = "0,60,120,200", value_parser = clap::value_parser!(u32).range(..=400))]
    round_trips: Vec<u32>,
    /// Each packet takes up to this many milliseconds more or less than half the round trip
    #[arg(long, value_name = "MS", default_value_t = 10, value_parser = clap::value_parser!(u32).range(..=100))]
    jitter: u32,
}

/// The verdicts of one kind.
#[derive(Default)]
struct Tally {
    blows: usize,
    hits_on_screen: usize,
    agreed: usize,
    delays_ms: Vec<f64>,
}

impl Tally {
    fn of(blows: &[Blow], script: Script) -> Self {
        let mut tally = Self::default();
        for blow in blows.iter().filter(|blow| blow.script == script) {
            tally.add(&blow.verdict);
        }
        tally
    }

    fn add(&mut self, verdict: &Verdict) {
        self.blows += 1;
        self.hits_on_screen += usize::from(verdict.screen);
        self.agreed += usize::from(verdict.screen == verdict.map);
        self.delays_ms.extend(verdict.delay_ms);
    }

    fn agreement(&self) -> f64 {
        self.agreed as f64 / self.blows as f64
    }

    fn mean_delay_ms(&self) -> f64 {
        self.delays_ms.iter().sum::<f64>() / self.delays_ms.len() as f64
    }

    fn longest_delay_ms(&self) -> f64 {
        self.delays_ms.iter().copied().fold(0.0, f64::max)
    }
}

pub(super) fn run(arguments: &Arguments, options: &Options) -> Result<Report> {
    let duration = options.duration.unwrap_or(DEFAULT_DURATION);
    let work = format!(
        "duels and NPCs' blows through the JavaScript map client, for {} of virtual time at each round \
         trip; {} ms of jitter each way",
        humantime::format_duration(duration),
        arguments.jitter
    );
    let mut report = Report::new("fair", work);
    let mut summary = Table::new(
        "Verdicts that match the player's screen",
        [
            "round trip",
            "attacks",
            "uncompensated",
            "dodges",
            "uncompensated",
            "blow delay",
            "longest",
        ],
    );
    let ticks = ticks_in(duration);
    let progress = Progress::counting("Fighting", 2 * arguments.round_trips.len() * ticks as usize);
    let mut ticks_done = 0;
    for &round_trip_ms in &arguments.round_trips {
        let mut play = |max_rewind| {
            let conditions =
                Conditions { round_trip_ms, jitter_ms: arguments.jitter, max_rewind, ticks };
            fights::play(&conditions, || {
                ticks_done += 1;
                progress.set_count(ticks_done);
            })
        };
        let compensated = play(Settings::default().max_rewind)?;
        let uncompensated = play(Duration::ZERO)?;
        summary.row(summarize(round_trip_ms, &compensated, &uncompensated, &mut report));
        describe_each_blow(round_trip_ms, &compensated, &mut report);
    }
    report.tables.push(summary);
    report.notes.push(
        "An attack is judged by the attacker's screen, and a dodge by the victim's. Uncompensated is \
         `max_rewind = \"0s\"`. A blow's delay is from its tick to that of its wound, as the mean and the longest."
            .into(),
    );
    Ok(report)
}

/// Sets the JSON keys of one round trip, and returns its row of the table.
fn summarize(
    round_trip_ms: u32,
    compensated: &[Blow],
    uncompensated: &[Blow],
    report: &mut Report,
) -> Vec<String> {
    let name = round_trip_ms.to_string();
    let mut row = vec![format!("{round_trip_ms} ms")];
    for (key, script) in [("attack", Script::Attacker), ("dodge", Script::Dodger)] {
        let with = Tally::of(compensated, script);
        let without = Tally::of(uncompensated, script);
        if with.blows == 0 || without.blows == 0 {
            report
                .failures
                .push(format!("no {key} was judged at {name} ms; give a longer --duration"));
        }
        report.set_in(&format!("{key}s"), &name, with.blows);
        report.set_in(&format!("{key}_agreement"), &name, with.agreement());
        report.set_in(&format!("{key}_agreement_uncompensated"), &name, without.agreement());
        row.extend([percent(with.agreement()), percent(without.agreement())]);
    }
    let dodges = Tally::of(compensated, Script::Dodger);
    report.set_in("blow_delay_ms", &name, dodges.longest_delay_ms());
    report.set_in("blow_delay_mean_ms", &name, dodges.mean_delay_ms());
    row.extend([dodges.mean_delay_ms(), dodges.longest_delay_ms()].map(|ms| format!("{ms:.0} ms")));
    row
}

fn describe_each_blow(round_trip_ms: u32, blows: &[Blow], report: &mut Report) {
    let mut tallies = BTreeMap::<String, Tally>::new();
    for Blow { script, opponent, verdict } in blows {
        let name = match script {
            Script::Dodger => format!("dodging {opponent}'s {}", verdict.skill),
            Script::Attacker | Script::Bruiser => format!("own {}", verdict.skill),
        };
        tallies.entry(name).or_default().add(verdict);
    }
    let mut table = Table::new(
        format!("Each blow at {round_trip_ms} ms"),
        ["blow", "count", "hits on the screen", "agreement"],
    );
    for (name, tally) in tallies {
        report.set_in(
            "agreement_by_blow",
            &format!("{round_trip_ms} ms, {name}"),
            tally.agreement(),
        );
        let hit_share = tally.hits_on_screen as f64 / tally.blows as f64;
        table.row([name, tally.blows.to_string(), percent(hit_share), percent(tally.agreement())]);
    }
    report.details.push(table);
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

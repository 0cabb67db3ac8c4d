//! `fangate bench realm`: payments, letters, guild banks, parties, ranks and portals, while the maps are
//! killed, frozen and taken over.

mod answers;
mod bots;
mod maps;
mod market;
mod messages;
mod services;
mod stored;
mod tally;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fangate_map_store::{Access, Location};

use self::answers::Answers;
use self::bots::{Activity, Bots};
use self::maps::{Costs, Maps};
use self::market::FIRST_GOLD;
pub(crate) use self::market::Market;
use self::messages::Request;
use self::stored::Stored;
use crate::gateway::Gateway;
use crate::load::Load;
use crate::options::Options;
use crate::progress::Progress;
use crate::report::{Chart, Report, Table, short};
use crate::site::Site;

const MAPS: [&str; 3] = ["east", "west", "north"];
const DEFAULT_BOTS: usize = 2000;
const DEFAULT_DURATION: Duration = Duration::from_secs(10);
/// A request that has no answer this long after the last was made counts as refused.
const ANSWER_PATIENCE: Duration = Duration::from_secs(10);
/// How long the bots rest between two looks at what still waits.
const REST: Duration = Duration::from_millis(500);

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// A SQLite file or a PostgreSQL URL. The run leaves a realm of its own there [default: a temporary file]
    #[arg(long, value_name = "FILE|URL")]
    store: Option<String>,
    /// How often a map is taken over, killed or frozen
    #[arg(long, default_value_t = 20, value_name = "N", value_parser = clap::value_parser!(u32).range(..=1000))]
    faults: u32,
    /// Requests a second of each bot. Nine in ten move a letter
    #[arg(long, default_value_t = 3, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=50))]
    rate: u32,
    #[command(flatten)]
    load: Load,
}

pub(crate) fn run(arguments: &Arguments, options: &Options) -> Result<Report> {
    let count = arguments.load.clients_or(DEFAULT_BOTS).max(4);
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
        "{count} bots in three processes take a portal every 30 s, on {database}. Each offers two payments a second, \
         then {} requests for mail, its guild's bank, its party and its rank, and then both kinds through \
         {} kills, freezes and takeovers; unpinned.",
        arguments.rate, arguments.faults
    );
    let mut report = Report::new("realm", work);
    let mut maps = Maps::start(site, &store, &access.realm)?;
    let mut bots = Bots::connect(&maps.site.access, count, arguments.rate, &arguments.load)?;

    let progress =
        Progress::counting("payments, requests, then faults", 2 + arguments.faults as usize);
    bots.play_for(length, Activity::Payments)?;
    let commits_per_s = bots.confirmed() as f64 / length.as_secs_f64();
    progress.set_count(1);
    let (letters_per_s, answers) = measure_requests(&mut bots, length)?;
    let mut costs = Costs::default();
    for number in 0..arguments.faults {
        progress.set_count(2 + number as usize);
        maps.strike(number, &mut bots, &mut costs)?;
    }
    bots.play_for(REST, Activity::Rest)?;
    bots.wait_until(Activity::Rest, |bots| bots.are_all_in() && maps.are_former_gone())?;
    await_empty_mailboxes(&access, &mut bots)?;
    let duplicates = maps.total("players")?.saturating_sub(count as u64);
    maps.stop(&mut bots)?;

    describe_totals(&Stored::read(&access, count)?, &bots, duplicates, &costs, &mut report);
    describe_requests(letters_per_s, &answers, &mut report);
    describe_speed(commits_per_s, &costs, &mut report);
    report.failures.extend(arguments.load.check_p99(answers.quantile_ms(Request::Letter, 0.99)));
    Ok(report)
}

/// Returns how many letters arrive in a second, and what has become of every request.
fn measure_requests(bots: &mut Bots, length: Duration) -> Result<(f64, Answers)> {
    bots.restart_answers();
    bots.play_for(length, Activity::Requests)?;
    let letters_per_s = bots.answers().letters() as f64 / length.as_secs_f64();
    let deadline = Instant::now() + ANSWER_PATIENCE;
    bots.wait_until(Activity::Rest, |bots| {
        bots.answers().unanswered() == 0 || Instant::now() > deadline
    })?;
    Ok((letters_per_s, bots.restart_answers()))
}

/// Mail on its way into the store shows in no mailbox, so the mailboxes must be empty twice in a
/// row. On a machine that is overloaded a backlog takes long to go, and is no loss.
fn await_empty_mailboxes(access: &Access, bots: &mut Bots) -> Result<()> {
    let mut before = i64::MAX;
    let mut last_progress = Instant::now();
    loop {
        bots.play_for(REST, Activity::Rest)?;
        let waiting = stored::waiting_mail(access, bots.bots.len())?;
        if waiting == 0 && before == 0 {
            return Ok(());
        }
        if waiting < before {
            last_progress = Instant::now();
        }
        ensure!(
            last_progress.elapsed() < ANSWER_PATIENCE,
            "{waiting} mails wait in the store, and have not become fewer for {ANSWER_PATIENCE:?}"
        );
        before = waiting;
    }
}

fn describe_totals(
    stored: &Stored,
    bots: &Bots,
    duplicates: u64,
    costs: &Costs,
    report: &mut Report,
) {
    let pairs = bots.bots.iter().zip(&stored.payments);
    let undone = pairs.map(|(bot, payments)| bot.confirmed.saturating_sub(*payments));
    let expected = bots.bots.len() as u64 * FIRST_GOLD;
    let counts = [
        ("commits", bots.confirmed()),
        ("letters", stored.tally.sent.letters),
        ("transfers", bots.transfers),
        ("logins_again", bots.logins_again),
    ];
    let faults = [
        ("gold_lost", expected.saturating_sub(stored.gold)),
        ("gold_made", stored.gold.saturating_sub(expected)),
        ("letters_lost", stored.tally.lost()),
        ("letters_doubled", stored.tally.doubled()),
        ("duplicates", duplicates),
        ("commits_undone", undone.sum()),
        ("saves_lost_in_deploys", costs.saves_lost),
        ("claims_forced_in_deploys", costs.claims_forced),
    ];
    for (title, figures) in [("In all", &counts[..]), ("Must be 0", &faults)] {
        let mut table = Table::new(title, figures.iter().map(|(key, _)| key.replace('_', " ")));
        table.row(figures.iter().map(|(_, count)| count));
        report.tables.push(table);
        for (key, count) in figures {
            report.set(key, *count);
        }
    }
    let found = faults.iter().filter(|(_, count)| *count > 0);
    report.failures.extend(found.map(|(key, count)| format!("{key} is {count}")));
}

fn describe_requests(letters_per_s: f64, answers: &Answers, report: &mut Report) {
    let refused_share = answers.unanswered() as f64 / answers.asked.max(1) as f64;
    report.set("letters_per_s", letters_per_s);
    report.set("refused_share", refused_share);
    let mut table =
        Table::new("Requests before the faults", ["made", "refused or unanswered", "letters/s"]);
    table.row([answers.asked.to_string(), answers.unanswered().to_string(), short(letters_per_s)]);
    report.tables.push(table);

    let mut table =
        Table::new("From a request to its answer", ["request", "count", "median, ms", "p99, ms"]);
    for (request, name) in
        Request::ALL.into_iter().zip(["letter", "deposit", "withdrawal", "party_chat", "rank"])
    {
        let [median, p99] = [0.5, 0.99].map(|share| answers.quantile_ms(request, share));
        report.set(&format!("{name}_p99_ms"), p99);
        table.row([
            name.replace('_', " "),
            answers.count(request).to_string(),
            short(median),
            short(p99),
        ]);
    }
    report.tables.push(table);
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
    report.notes.push("The bots set the rates of commits and letters, so those are no capacities. After a kill or a freeze, players also wait for `claim_timeout`.".into());
}

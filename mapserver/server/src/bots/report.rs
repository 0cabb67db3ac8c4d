//! Turns a run of bots into the bench's report.

use std::collections::BTreeMap;
use std::time::Duration;

use fangate_swarm::load::Load;
use fangate_swarm::report::{Axis, Chart, Report, Table, short};
use fangate_swarm::{TURN_INTERVAL, Totals};
use serde_json::json;

use super::tally::Tally;

/// What a run has found.
pub(super) struct Run {
    pub bots: usize,
    pub length: Duration,
    /// The longest that this process has kept a message or a turn waiting.
    pub lag: Duration,
    pub totals: Totals,
    pub tally: Tally,
}

impl Run {
    pub fn report(&self, load: &Load) -> Report {
        let seconds = short(self.length.as_secs_f64());
        let mut report =
            Report::new("bots", format!("{} of the game's bots played for {seconds} s", self.bots));
        report.set("clients", self.bots);
        report.set("seconds", self.length.as_secs_f64());
        self.add_actions(&mut report, load);
        add_counts(&mut report, "refusals", "Refusals", &self.tally.refusals);
        add_counts(&mut report, "failed_rounds", "Rounds that failed", &self.tally.failed_rounds);
        add_counts(&mut report, "closes", "Closes", &self.totals.closes);
        self.add_totals(&mut report);
        if self.lag > TURN_INTERVAL {
            report.notes.push(
                "The bots fell behind by more than a turn, and the times include that. Spread them \
                 over more processes with --first."
                    .into(),
            );
        }
        if let Some(cause) = &self.totals.first_loss {
            report.failures.push(format!("{} lost, and the first was: {cause}", self.totals.lost));
        }
        report
    }

    fn add_actions(&self, report: &mut Report, load: &Load) {
        let header = ["", "done", "refused", "unanswered", "p50 ms", "p90 ms", "p99 ms", "max ms"];
        let mut table = Table::new("Actions", header);
        let axes = (Axis::linear("percentile"), Axis::logarithmic("ms"));
        let mut chart = Chart::lines("The time of each action", axes.0, axes.1);
        report.set("actions", json!({}));
        for (name, action) in &self.tally.actions {
            let counts = [action.done(), action.refused, action.unanswered];
            let times = [0.5, 0.9, 0.99, 1.0].map(|share| action.quantile_ms(share));
            let cells = [name.clone()].into_iter().chain(counts.map(|count| count.to_string()));
            table.row(cells.chain(times.map(|time| time.map_or("-".into(), short))));
            let ([done, refused, unanswered], [p50, p90, p99, max]) = (counts, times);
            let figures = json!({
                "done": done, "refused": refused, "unanswered": unanswered,
                "p50_ms": p50, "p90_ms": p90, "p99_ms": p99, "max_ms": max,
            });
            report.set_in("actions", name, figures);
            let point = |percent: f64| Some((percent, action.quantile_ms(percent / 100.0)?));
            chart.add_line(name, (1..=100).map(f64::from).filter_map(point));
            if action.is_request
                && let Some(excess) = p99.and_then(|p99| load.check_p99(p99))
            {
                report.failures.push(format!("{name}: {excess}"));
            }
            if action.is_request && load.max_p99.is_some() && unanswered * 99 > done {
                report
                    .failures
                    .push(format!("{name}: over 1% had no answer, which breaks --max-p99"));
            }
        }
        report.tables.push(table);
        report.charts.push(chart);
    }

    fn add_totals(&self, report: &mut Report) {
        let Self { totals, tally, .. } = self;
        let mut table = Table::new("Totals", ["", "all bots"]);
        for (key, label, count) in [
            ("rounds", "rounds played to the end", tally.rounds),
            ("deliveries", "messages received", totals.deliveries),
            ("bytes", "their bytes", totals.bytes),
            ("unread", "game messages never read", tally.unread),
            ("hits", "blows landed", totals.hits),
            ("deaths", "deaths", totals.deaths),
            ("transfers", "transfers", totals.transfers),
            ("corrections", "corrections", totals.corrections),
            ("lost", "lost", totals.lost),
            ("lag_ms", "the bots' own lag, ms", self.lag.as_millis() as u64),
        ] {
            table.row([label, &count.to_string()]);
            report.set(key, count);
        }
        report.tables.push(table);
    }
}

/// An empty table is left out, but its key is in the JSON.
fn add_counts(report: &mut Report, key: &str, title: &str, counts: &BTreeMap<String, u64>) {
    report.set(key, json!(counts));
    if !counts.is_empty() {
        let mut table = Table::new(title, ["", "times"]);
        for (name, count) in counts {
            table.row([name, &count.to_string()]);
        }
        report.tables.push(table);
    }
}

//! Counts what the bots of a run have done, and how long it took.

use std::collections::BTreeMap;
use std::time::Duration;

use hdrhistogram::Histogram;

use super::Failure;
use crate::messages::Refusal;

/// A table with this many names counts further ones as [`OTHERS`].
const MAX_NAMES: usize = 256;
const OTHERS: &str = "(others)";

/// One row of the table of actions.
pub(super) struct Action {
    /// How many microseconds the action took, each time that it was done.
    times: Histogram<u64>,
    pub refused: u64,
    pub unanswered: u64,
    /// Whether the action is one request and its answer. Only such actions are held to `--max-p99`.
    pub is_request: bool,
}

impl Default for Action {
    fn default() -> Self {
        let times = Histogram::new(3).expect("three digits are within its range");
        Self { times, refused: 0, unanswered: 0, is_request: false }
    }
}

impl Action {
    pub fn record(&mut self, time: Duration) {
        self.times += time.as_micros() as u64;
    }

    pub fn done(&self) -> u64 {
        self.times.len()
    }

    /// A quantile of the action's times, or `None` if the action was never done.
    pub fn quantile_ms(&self, share: f64) -> Option<f64> {
        (self.done() > 0).then(|| self.times.value_at_quantile(share) as f64 / 1e3)
    }
}

#[derive(Default)]
pub(super) struct Tally {
    pub actions: BTreeMap<String, Action>,
    /// The number of refusals, by what was refused and why.
    pub refusals: BTreeMap<String, u64>,
    /// Rounds that have ended well.
    pub rounds: u64,
    /// The other rounds, by cause.
    pub failed_rounds: BTreeMap<String, u64>,
    /// Messages of the game that no bot read before its inbox was full.
    pub unread: u64,
}

impl Tally {
    pub fn action(&mut self, name: &str) -> &mut Action {
        entry(&mut self.actions, name)
    }

    pub fn count_refusal(&mut self, what: &str, reason: Refusal) {
        *entry(&mut self.refusals, &format!("{what}: {reason:?}")) += 1;
    }

    pub fn count_round(&mut self, outcome: Result<(), Failure>) {
        match outcome {
            Ok(()) => self.rounds += 1,
            Err(failure) => *entry(&mut self.failed_rounds, &failure.to_string()) += 1,
        }
    }
}

fn entry<'a, T: Default>(table: &'a mut BTreeMap<String, T>, name: &str) -> &'a mut T {
    // A bot may have made the name from a player's text, and it is printed on a terminal.
    let name = name.replace(char::is_control, "\u{fffd}");
    let has_room = table.len() < MAX_NAMES || table.contains_key(&name);
    table.entry(if has_room { name } else { OTHERS.into() }).or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_beyond_the_limit_share_a_row() {
        let mut tally = Tally::default();
        for number in 0..MAX_NAMES + 10 {
            tally.action(&number.to_string()).record(Duration::from_millis(1));
        }
        assert_eq!((tally.actions.len(), tally.action(OTHERS).done()), (MAX_NAMES + 1, 10));
    }

    #[test]
    fn a_name_cannot_command_a_terminal() {
        let mut tally = Tally::default();
        tally.action("buy \x1b[2J");
        assert_eq!(Vec::from_iter(tally.actions.keys()), ["buy \u{fffd}[2J"]);
    }
}

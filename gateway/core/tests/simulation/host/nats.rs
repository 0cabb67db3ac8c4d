//! Stands in for the thread that talks to NATS, and for a gateway that takes users away.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fangate_gateway_core::{ClusterMail, ClusterNews, Outcome, Query, Rank, UserRecord};
use fastrand::Rng;

#[derive(Default)]
pub(super) struct Nats {
    is_up: bool,
    queries: Vec<(u64, Arc<str>, Query)>,
    records: BTreeMap<Arc<str>, (u64, UserRecord)>,
    logins: Vec<(Arc<str>, Rank)>,
    /// Without it, users are taken at random.
    pub(super) turns_until_eviction: Option<usize>,
}

impl Nats {
    pub(super) fn take(&mut self, mail: ClusterMail) {
        match mail {
            ClusterMail::Query(ticket, user, query) => self.queries.push((ticket, user, query)),
            ClusterMail::LoggedIn(user, rank) => self.logins.push((user, rank)),
            _ => {}
        }
    }

    pub(super) fn turn(&mut self, rng: &mut Rng) -> Vec<ClusterNews> {
        if rng.u8(..if self.is_up { 250 } else { 30 }) == 0 {
            self.is_up = !self.is_up;
            let refresh = Duration::from_secs(1);
            return vec![if self.is_up { ClusterNews::Up(refresh) } else { ClusterNews::Down }];
        }
        let mut news = Vec::new();
        for (ticket, user, query) in self.queries.extract_if(.., |_| rng.u8(..3) == 0) {
            let (revision, found) = self.records.get(&user).cloned().unzip();
            let outcome = match query {
                Query::Read => Outcome::Read(revision.unwrap_or(0), found, None),
                Query::Write(_, expected) if expected != revision.unwrap_or(0) => Outcome::Conflict,
                Query::Write(record, expected) => {
                    self.records.insert(user, (expected + 1, record));
                    Outcome::Written(expected + 1)
                }
                Query::Evict(..) => unreachable!("every record is this gateway's"),
            };
            news.push(ClusterNews::Outcome(ticket, outcome));
        }
        if self.is_eviction_due(rng)
            && let Some((user, rank)) = self.logins.pop()
        {
            let rank = Rank { login_time_ms: rank.login_time_ms + 2, ..rank };
            news.push(ClusterNews::Evict(user, rank, "reply".into()));
        }
        news
    }

    fn is_eviction_due(&mut self, rng: &mut Rng) -> bool {
        let Some(turns) = &mut self.turns_until_eviction else { return rng.u8(..60) == 0 };
        *turns = turns.saturating_sub(1);
        *turns == 0
    }
}

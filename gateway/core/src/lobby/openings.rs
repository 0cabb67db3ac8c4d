//! The clients' openings that wait for the login pool.
//!
//! A login needs the pool twice or more: for its handshake, then for its token. If all jobs stood in
//! one queue, a storm would put every token behind every opening, and the deadlines would pass with
//! all the handshakes done and nobody in. So the pool gets only a few openings at a time, and all
//! other jobs at once.

use std::collections::BTreeMap;
use std::time::Duration;

use fangate_wire::Reason;

use super::Lobby;
use super::visitor::Phase;
use crate::mail::Serial;
use crate::{ConnectionId, DetailedReason, Moment};

/// An opening goes to the pool only while that has fewer jobs than this for each worker. It keeps
/// the pool busy between two turns of the lobby, and bounds what a token waits behind.
const JOBS_PER_WORKER: usize = 32;
/// Turning thousands away in one turn would hold up the logins that have begun.
const REFUSALS_PER_TURN: usize = 128;

/// The openings that wait, by the moment at which each is turned away. `max_handshakes` bounds it.
pub(super) type Openings = BTreeMap<(Moment, Serial), ConnectionId>;

impl Lobby {
    fn pool_has_room(&self) -> bool {
        let [_, client_jobs] = self.jobs;
        client_jobs < JOBS_PER_WORKER * self.limits.workers
    }

    /// Lets the handshake begin, or queues it for up to half of the time that its login has left.
    /// The other half is for the rest of the login, so that no handshake is begun in vain.
    pub(super) fn queue_opening(&mut self, now: Moment, id: ConnectionId) {
        let may_begin = self.openings.is_empty() && self.pool_has_room();
        let visitor = &mut self.visitors[id as usize];
        if may_begin {
            visitor.has_begun = true;
            return;
        }
        let until = now + visitor.deadline.since(now) / 2;
        visitor.phase = Phase::Queued { until };
        self.openings.insert((until, visitor.serial), id);
    }

    /// Begins the handshakes that the pool has room for, and turns away those that have waited too
    /// long. Gives whether there is more to do at once.
    pub(super) fn serve_openings(&mut self, now: Moment) -> bool {
        let mut refusals = 0;
        while let Some((&(until, _), &id)) = self.openings.first_key_value() {
            if now >= until {
                if refusals == REFUSALS_PER_TURN {
                    return true;
                }
                refusals += 1;
                self.refuse(
                    now,
                    id,
                    &DetailedReason::new(Reason::GATEWAY_FULL, "the login pool is busy"),
                );
            } else if self.pool_has_room() {
                self.openings.pop_first();
                self.begin_handshake(now, id);
            } else {
                break;
            }
        }
        false
    }

    /// Lengthens every wait by a time in which the lobby did not run.
    pub(super) fn postpone_openings(&mut self, absence: Duration) {
        for ((until, serial), id) in std::mem::take(&mut self.openings) {
            let until = until + absence;
            self.visitors[id as usize].phase = Phase::Queued { until };
            self.openings.insert((until, serial), id);
        }
    }

    fn begin_handshake(&mut self, now: Moment, id: ConnectionId) {
        let visitor = &mut self.visitors[id as usize];
        assert!(matches!(visitor.phase, Phase::Queued { .. }), "only queued visitors are listed");
        visitor.phase = Phase::Opening;
        visitor.has_begun = true;
        if let Err(refusal) = self.progress(now, id) {
            self.refuse(now, id, &refusal);
        }
    }
}

#[cfg(test)]
mod tests {
    use fangate_wire::SecretKey;
    use fangate_wire::handshake::{Initiator, ResponderKey};

    use super::*;
    use crate::{Action, Counter, Entrance, Job, JobId, Keyring, Limits, LobbyMail, Node, Post};

    const CLIENTS: usize = 12_000;
    const TIMEOUT: Duration = Duration::from_secs(10);

    /// A lobby whose clients have all sent their openings 0.8 s before their deadline.
    fn stormed_lobby() -> (Lobby, Moment) {
        let secret = SecretKey::generate().unwrap();
        let (_, opening) = Initiator::client(&secret.public()).unwrap();
        let mut keyring = Keyring::default();
        assert!(keyring.add(ResponderKey::Client(secret), Vec::new()));
        let limits = Limits {
            max_handshakes: CLIENTS,
            handshake_timeout: TIMEOUT,
            unlimited_addresses: vec!["0.0.0.0/0".parse().unwrap()],
            ..Limits::for_tests(1)
        };
        let mut lobby = Lobby::new(limits.into(), keyring);
        let now = Moment::START + (TIMEOUT - Duration::from_millis(800));
        for _ in 0..CLIENTS {
            let id = lobby.admit(Moment::START, Entrance::Client(([192, 0, 2, 1], 1).into()));
            lobby.handle_received(now, id, &opening);
        }
        (lobby, now)
    }

    fn handshakes(lobby: &mut Lobby, now: Moment) -> Vec<JobId> {
        while lobby.advance(now) <= now {}
        let mut jobs = Vec::new();
        while let Some(action) = lobby.poll_action() {
            if let Action::Post(post) = action
                && let Post::Job(Job::Handshake(job, ..)) = *post
            {
                jobs.push(job);
            }
        }
        jobs
    }

    #[test]
    fn openings_that_could_not_finish_cost_no_handshake() {
        let (mut lobby, now) = stormed_lobby();
        let begun = handshakes(&mut lobby, now);
        assert_eq!(begun.len(), JOBS_PER_WORKER);
        let late = now + Duration::from_millis(400);
        lobby.handle_mail(late, LobbyMail::Handshaken(begun[0], Err(Reason::HANDSHAKE_FAILED)));
        assert_eq!(handshakes(&mut lobby, late).len(), 0);
        let refused = lobby.counters().for_reason(Counter::ClientCloses, Reason::GATEWAY_FULL);
        assert_eq!(refused as usize, CLIENTS - begun.len());
    }

    #[test]
    fn an_absence_of_the_lobby_turns_nobody_away() {
        let (mut lobby, now) = stormed_lobby();
        lobby.handle_absence(3 * TIMEOUT);
        assert_eq!(handshakes(&mut lobby, now + 3 * TIMEOUT).len(), JOBS_PER_WORKER);
        assert_eq!(lobby.counters()[Counter::Handshakes] as usize, CLIENTS);
    }

    #[test]
    fn a_client_that_has_left_gives_up_its_place() {
        let (mut lobby, now) = stormed_lobby();
        let begun = handshakes(&mut lobby, now);
        let next = begun.len() as ConnectionId;
        lobby.handle_ended(now, next);
        lobby.handle_mail(now, LobbyMail::Handshaken(begun[0], Err(Reason::HANDSHAKE_FAILED)));
        let connections: Vec<_> =
            handshakes(&mut lobby, now).iter().map(|job| job.connection).collect();
        assert_eq!(connections, [next + 1]);
    }
}

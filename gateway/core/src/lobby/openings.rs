//! Decides when each client's *opening*, the first message of its handshake, goes to the login
//! pool. [`pool`] explains why openings wait.

use super::visitor::{Phase, PoolAccess};
use super::{Lobby, pool};
use crate::{ConnectionId, Moment};

/// Turning thousands away in one turn would hold up the logins that have begun.
const REFUSALS_PER_TURN: usize = 128;

impl Lobby {
    /// Lets the handshake begin, or queues it for up to half of the time that its login has left.
    /// The other half is for the rest of the login, so that no handshake is begun in vain.
    pub(super) fn queue_opening(&mut self, now: Moment, id: ConnectionId) {
        let visitor = &mut self.visitors[id as usize];
        if self.pool.first_opening().is_none() && self.pool.has_room_for_opening(&self.limits) {
            visitor.pool_access = PoolAccess::OneStep;
            return;
        }
        let until = now + visitor.deadline.since(now) / 2;
        visitor.phase = Phase::Queued { until };
        self.pool.add_opening(until, visitor.serial, id);
    }

    /// Begins the handshakes that the pool has room for, and refuses those that have waited too
    /// long. Returns whether there is more to do at once.
    pub(super) fn serve_openings(&mut self, now: Moment) -> bool {
        let mut refusals = 0;
        while let Some((until, id)) = self.pool.first_opening() {
            if now >= until {
                if refusals == REFUSALS_PER_TURN {
                    return true;
                }
                refusals += 1;
                self.refuse(now, id, &pool::busy());
            } else if self.pool.has_room_for_opening(&self.limits) {
                self.begin_handshake(now, id);
            } else {
                break;
            }
        }
        false
    }

    fn begin_handshake(&mut self, now: Moment, id: ConnectionId) {
        let visitor = &mut self.visitors[id as usize];
        let Phase::Queued { until } = visitor.phase else {
            unreachable!("only queued visitors are listed");
        };
        self.pool.remove_opening(until, visitor.serial);
        visitor.phase = Phase::Opening;
        visitor.pool_access = PoolAccess::OneStep;
        if let Err(refusal) = self.progress(now, id) {
            self.refuse(now, id, &refusal);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use fangate_wire::handshake::{Initiator, ResponderKey};
    use fangate_wire::{Reason, SecretKey};

    use super::pool::JOBS_PER_WORKER;
    use super::*;
    use crate::{Action, Counter, Job, JobId, Keyring, Limits, LobbyMail, Node, PeerSource, Post};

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
            let id = lobby.admit(Moment::START, PeerSource::Client(([192, 0, 2, 1], 1).into()));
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
        lobby.handle_absence(Moment::START + 3 * TIMEOUT, 3 * TIMEOUT);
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

//! What an operator can have the lobby do: take new keys and limits, and move to a new process.

use std::sync::Arc;

use fangate_wire::Reason;

use super::users::Presence;
use super::visitor::Phase;
use super::{Keyring, Lobby};
use crate::snapshot::{self, Resident, Snapshot, SnapshotError, records};
use crate::{Limits, Moment};

impl Lobby {
    /// Takes new limits and keys. They concern new connections, and close nobody.
    pub fn reload(&mut self, limits: Arc<Limits>, keyring: Keyring) {
        (self.limits, self.keyring) = (limits, keyring);
    }

    /// Its state, once the workers' mail is in. Unfinished logins are not part of it, but the
    /// routes that they have recalled are.
    pub fn save(&self) -> Snapshot {
        let recalled = self.visitors.iter().filter_map(|(_, visitor)| match &visitor.phase {
            Phase::Claiming(identity) | Phase::ReleasingClient(identity) => {
                Some((&identity.user, &identity.routes))
            }
            _ => None,
        });
        let remembered = self.users.remembered.iter().chain(recalled);
        let remembered = remembered
            .map(|(user, routes)| (user.to_string(), routes.iter().map(Into::into).collect()));
        let stays = |user: &str| self.users.online.get(user).is_some_and(|it| it.worker.is_some());
        let record = records::Lobby {
            next_serial: self.next_serial,
            remembered: remembered.collect(),
            departures: self.ledger.iter().flat_map(|ledger| ledger.departures(stays)).collect(),
        };
        Snapshot { bytes: snapshot::encode(&record), connections: Vec::new() }
    }

    /// Fills a fresh lobby. `residents` are what the workers' `restore` gave.
    pub fn restore(&mut self, bytes: &[u8], residents: Vec<Resident>) -> Result<(), SnapshotError> {
        let record: records::Lobby = snapshot::decode(bytes)?;
        self.next_serial = record.next_serial;
        for (user, routes) in record.remembered {
            let routes = routes.into_iter().map(Into::into).collect();
            self.users.remember(user.into(), routes, &self.limits);
        }
        if let Some(ledger) = &mut self.ledger {
            record.departures.into_iter().for_each(|departure| ledger.adopt_departure(departure));
        }
        self.users.online.reserve(residents.len());
        for Resident { user, serial, rank, routes, worker } in residents {
            self.sockets_by_worker[worker] += 1;
            self.addresses.adopt(rank.address.ip(), &self.limits);
            if let Some(ledger) = &mut self.ledger {
                ledger.adopt(user.clone(), rank, routes);
            }
            let presence = Presence::new(serial, Some(worker));
            let is_new = self.users.online.insert(user, presence).is_none();
            snapshot::ensure(is_new, "a user is logged in twice")?;
        }
        Ok(())
    }

    /// Closes every unfinished login as `restarting`.
    pub fn retire(&mut self, now: Moment) {
        self.refuse_all(now, Reason::RESTARTING, |_| true);
    }
}

//! What an operator can have the lobby do: take new keys and limits, and move to a new process.

use std::sync::Arc;

use fangate_wire::Reason;

use super::users::Location;
use super::visitor::Phase;
use super::{Keyring, Lobby};
use crate::snapshot::{self, Resident, Snapshot, SnapshotError, records};
use crate::{Limits, Moment};

impl Lobby {
    /// Takes new limits and keys. They concern new connections, and close nobody.
    pub fn reload(&mut self, limits: Arc<Limits>, keyring: Keyring) {
        assert_eq!(limits.workers, self.limits.workers, "the number of workers cannot change");
        self.limits = limits;
        self.keyring = keyring;
    }

    /// Its state, once the workers' mail is in. Unfinished logins are not part of it, but the
    /// routes that they have recalled are.
    pub fn save(&self) -> Snapshot {
        let mut remembered: Vec<_> = self.users.remembered().collect();
        for (_, visitor) in &self.visitors {
            if let Phase::Claiming(identity) | Phase::ReleasingClient(identity) = &visitor.phase {
                remembered.push((&identity.user, &identity.routes));
            }
        }
        let remembered = remembered
            .into_iter()
            .map(|(user, routes)| (user.to_string(), routes.iter().map(Into::into).collect()))
            .collect();
        let departures = match &self.ledger {
            Some(ledger) => ledger.departures(|user| self.is_at_worker(user)),
            None => Vec::new(),
        };
        let record = records::Lobby { next_serial: self.last_serial, remembered, departures };
        Snapshot { bytes: snapshot::encode(&record), connections: Vec::new() }
    }

    fn is_at_worker(&self, user: &str) -> bool {
        let presence = self.users.presence(user);
        presence.is_some_and(|presence| matches!(presence.location, Location::Worker(_)))
    }

    /// Fills a fresh lobby. `residents` are what the workers' `restore` gave.
    pub fn restore(&mut self, bytes: &[u8], residents: Vec<Resident>) -> Result<(), SnapshotError> {
        assert_eq!(self.last_serial, 0, "only a fresh lobby is restored");
        let record: records::Lobby = snapshot::decode(bytes)?;
        self.last_serial = record.next_serial;
        for (user, routes) in record.remembered {
            let routes = routes.into_iter().map(Into::into).collect();
            self.users.remember(user.into(), routes, &self.limits);
        }
        if let Some(ledger) = &mut self.ledger {
            for departure in record.departures {
                ledger.adopt_departure(departure);
            }
        }
        self.users.reserve(residents.len());
        for Resident { user, serial, rank, routes, worker, socket_address } in residents {
            snapshot::ensure(self.users.presence(&user).is_none(), "a user is logged in twice")?;
            if let Some(address) = socket_address {
                self.sockets.add_to_worker(worker);
                self.addresses.adopt(address.ip(), &self.limits);
            }
            if let Some(ledger) = &mut self.ledger {
                ledger.adopt(user.clone(), rank, routes);
            }
            self.users.log_in(user, serial, Location::Worker(worker));
        }
        Ok(())
    }

    /// Closes every unfinished login as `restarting`.
    pub fn retire(&mut self, now: Moment) {
        self.refuse_all(now, Reason::RESTARTING, |_| true);
    }
}

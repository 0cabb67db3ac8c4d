//! What an operator can have the lobby do: take new keys and limits, and move to a new process.

use std::sync::Arc;

use fangate_wire::Reason;

use super::users::Location;
use super::visitor::Phase;
use super::{Keyring, Lobby};
use crate::snapshot::{self, Reader, RestoredLogin, Snapshot, SnapshotError, Writer, records};
use crate::{Limits, Moment, Rank, RoutePlan};

impl Lobby {
    /// Takes new limits and keys. They concern new connections, and close nobody.
    pub fn reload(&mut self, limits: Arc<Limits>, keyring: Keyring) {
        assert_eq!(limits.workers, self.limits.workers, "the number of workers cannot change");
        self.limits = limits;
        self.keyring = keyring;
    }

    /// Saves the lobby's state. Call this once the workers' mail has been handled. Unfinished
    /// logins are not saved, but the remembered routes that they have taken over are.
    pub fn save(&self) -> Snapshot {
        let mut remembered: Vec<_> = self.users.remembered().collect();
        for (_, visitor) in &self.visitors {
            if let Phase::Claiming(identity) | Phase::ReleasingClient(identity) = &visitor.phase {
                remembered.push((&identity.user, &identity.routes));
            }
        }
        let departures = match &self.ledger {
            Some(ledger) => ledger.departures(|user| self.is_at_worker(user)),
            None => Vec::new(),
        };
        let mut origins: Vec<records::Origin> = Vec::new();
        let mut save_routes = |routes: &[RoutePlan]| -> Vec<records::Plan> {
            origins.extend(routes.iter().map(|route| (&route.origin).into()));
            routes.iter().map(Into::into).collect()
        };
        let remembered = remembered
            .into_iter()
            .map(|(user, routes)| (user.to_string(), save_routes(routes)))
            .collect();
        let departures = departures.into_iter().map(|(user, rank, routes)| records::Departure {
            user: user.into(),
            login_time_ms: rank.login_time_ms,
            address: rank.address,
            routes: save_routes(routes),
        });
        let departures = departures.collect();
        let mut writer = Writer::new();
        writer.write(&records::Lobby { next_serial: self.last_serial, remembered, departures });
        writer.write(&origins);
        Snapshot { bytes: writer.finish(), connections: Vec::new() }
    }

    fn is_at_worker(&self, user: &str) -> bool {
        let login = self.users.login_of(user);
        login.is_some_and(|login| matches!(login.location, Location::Worker(_)))
    }

    /// Fills a fresh lobby. `restored_logins` are those that the workers' `restore` returned.
    pub fn restore(
        &mut self,
        bytes: &[u8],
        restored_logins: Vec<RestoredLogin>,
    ) -> Result<(), SnapshotError> {
        assert_eq!(self.last_serial, 0, "only a fresh lobby is restored");
        let mut reader = Reader::new(bytes)?;
        let record: records::Lobby = reader.read()?;
        let remembered_routes = record.remembered.iter().flat_map(|(_, routes)| routes);
        let departed_routes = record.departures.iter().flat_map(|departure| &departure.routes);
        let origins: Vec<records::Origin> =
            reader.read_additions(remembered_routes.chain(departed_routes).count())?;
        reader.finish()?;
        let mut origins = origins.into_iter();
        let mut restore_routes = |saved: Vec<records::Plan>| {
            let mut routes: Vec<RoutePlan> = saved.into_iter().map(Into::into).collect();
            for (route, origin) in routes.iter_mut().zip(&mut origins) {
                route.origin = origin.into();
            }
            routes
        };
        self.last_serial = record.next_serial;
        for (user, routes) in record.remembered {
            self.users.remember(user.into(), restore_routes(routes), &self.limits);
        }
        if let Some(ledger) = &mut self.ledger {
            for records::Departure { user, login_time_ms, address, routes } in record.departures {
                let rank = Rank { login_time_ms, address };
                ledger.adopt_departure(user.into(), rank, restore_routes(routes));
            }
        }
        self.users.reserve(restored_logins.len());
        for RestoredLogin { user, serial, rank, routes, worker, socket_address } in restored_logins
        {
            snapshot::ensure(self.users.login_of(&user).is_none(), "a user is logged in twice")?;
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

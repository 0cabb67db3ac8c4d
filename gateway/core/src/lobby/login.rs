//! From a verified token to a worker. The newest login of a user wins, and is let in only once the
//! earlier one's `Detached` frames are on their way.

use std::sync::Arc;

use fangate_wire::Reason;
use fangate_wire::client::MAX_ROUTES;
use fangate_wire::link::split_address;

use super::users::Location;
use super::visitor::{Phase, Visitor};
use super::{Handover, Lobby};
use crate::admission::Purpose;
use crate::worker::is_other_users_channel;
use crate::{
    Action, ClientAdmission, ClusterMail, ConnectionId, Counter, DetailedReason, Identity, Limits,
    LinkAdmission, Moment, Post, Rank, RoutePlan, WorkerMail,
};

impl Lobby {
    /// Logs in a visitor whose token has been verified.
    pub(super) fn log_in(
        &mut self,
        now: Moment,
        id: ConnectionId,
        identity: Identity,
    ) -> Result<(), DetailedReason> {
        check_identity(&identity, &self.limits)
            .map_err(|detail| DetailedReason::new(Reason::BAD_TOKEN, detail))?;
        let full = || DetailedReason::new(Reason::GATEWAY_FULL, "max_clients is reached");
        let Some(login) = self.users.login_of(&identity.user) else {
            if self.users.online_count() >= self.limits.max_clients {
                let away = self.users.longest_away().ok_or_else(full)?;
                self.displace(&away);
            }
            self.let_in(now, id, identity);
            return Ok(());
        };
        if login.is_displaced {
            return Err(full());
        }
        if let Some(overtaken) = login.successor {
            self.refuse(now, overtaken, &Reason::REPLACED.into());
        }
        self.evict(&identity.user);
        self.users.login_of_mut(&identity.user).successor = Some(id);
        self.visitors[id as usize].phase = Phase::Waiting(identity);
        Ok(())
    }

    /// Makes the visitor its user's login. In a cluster the visitor then waits for the ledger to
    /// admit it.
    fn let_in(&mut self, now: Moment, id: ConnectionId, mut identity: Identity) {
        self.users.recall(now, &identity.user, &mut identity.routes, &self.limits);
        let visitor = &mut self.visitors[id as usize];
        let Some(ledger) = &mut self.ledger else {
            self.users.log_in(identity.user.clone(), visitor.serial, Location::Releasing(id));
            self.release_client(id, identity);
            return;
        };
        self.users.log_in(identity.user.clone(), visitor.serial, Location::Claiming(id));
        let address = visitor.peer_source.address().expect("only a client has a token");
        let rank = Rank { login_time_ms: identity.login_time_ms, address };
        ledger.claim(now, &identity.user, rank, identity.routes.clone(), &self.limits);
        visitor.phase = Phase::Claiming(identity);
    }

    pub(super) fn release_client(&mut self, id: ConnectionId, identity: Identity) {
        self.visitors[id as usize].phase = Phase::ReleasingClient(identity);
        self.actions.push(Action::Release(id));
    }

    /// Has the user's client closed as `replaced`, now or once it has a worker.
    pub(super) fn evict(&mut self, user: &Arc<str>) {
        let login = self.users.login_of_mut(user);
        login.is_replaced = true;
        match login.location {
            Location::Worker(worker) => {
                let mail = WorkerMail::Evict(user.clone(), login.serial, Reason::REPLACED);
                self.actions.post(Post::Worker(worker, mail));
            }
            Location::Claiming(_) | Location::Releasing(_) => {}
        }
    }

    /// Asks a worker to end a session that is away, to make room for a new login within
    /// `max_clients`.
    fn displace(&mut self, user: &Arc<str>) {
        let login = self.users.login_of_mut(user);
        login.is_displaced = true;
        let Location::Worker(worker) = login.location else {
            unreachable!("only a worker has sessions that are away");
        };
        let mail = WorkerMail::Evict(user.clone(), login.serial, Reason::GATEWAY_FULL);
        self.actions.post(Post::Worker(worker, mail));
    }

    /// Ends the user's login, remembers where its `routes` led, and lets in the newer login that
    /// waited for that, if any.
    pub(super) fn log_out(&mut self, now: Moment, user: Arc<str>, routes: Vec<RoutePlan>) {
        let successor = self.users.log_out(&user);
        if let Some(ledger) = &mut self.ledger {
            ledger.leave(now, &user, routes.clone(), &self.limits);
        }
        self.users.remember(user, routes, &self.limits);
        if let Some(id) = successor {
            let Phase::Waiting(identity) = &self.visitors[id as usize].phase else {
                unreachable!("a successor waits until it is let in or refused");
            };
            self.let_in(now, id, identity.clone());
        }
    }

    /// An [`Action::Release`] is done. Pass the socket on as the result says, before any further
    /// action.
    pub fn handle_released(&mut self, id: ConnectionId) -> Handover {
        let Visitor {
            serial,
            peer_source,
            connection,
            phase,
            charge,
            capabilities,
            window,
            address_limit,
            ..
        } = self.visitors.remove(id as usize);
        self.unfinished[peer_source.peer_kind()] -= 1;
        self.sockets.give_back(charge);
        let (worker, purpose) = match phase {
            Phase::ReleasingLink(request) => {
                return Handover::Hub(LinkAdmission { connection, capabilities, request });
            }
            Phase::ReleasingClient(identity) => {
                (self.assign_worker(&identity.user), Purpose::LogIn(identity))
            }
            Phase::ReleasingResume { ticket, position } => {
                (ticket.name.worker.into(), Purpose::Resume { ticket, position, address_limit })
            }
            phase => unreachable!("a socket was released in phase {phase:?}"),
        };
        self.sockets.add_to_worker(worker);
        let address = peer_source.address().expect("only a client goes to a worker");
        let admission =
            ClientAdmission { connection, capabilities, serial, address, window, purpose };
        Handover::Worker(worker, admission)
    }

    /// Assigns the user's client to the worker with the fewest sockets, and returns that worker's
    /// index.
    fn assign_worker(&mut self, user: &Arc<str>) -> usize {
        let worker = self.sockets.least_loaded_worker();
        self.counters[Counter::Logins] += 1;
        let login = self.users.login_of_mut(user);
        login.location = Location::Worker(worker);
        if login.is_replaced {
            self.evict(user);
        }
        self.tell_cluster(user, ClusterMail::LoggedIn);
        worker
    }
}

/// Checks a token's claims against the gateway's limits.
fn check_identity(identity: &Identity, limits: &Limits) -> Result<(), String> {
    let max_name = limits.max_name_bytes;
    // The user's own channel, `user/<sub>`, must be a valid name too.
    let max_user = max_name - "user/".len();
    if !(1..=max_user).contains(&identity.user.len()) {
        return Err(format!("`sub` must have 1 to {max_user} bytes"));
    }
    if identity.routes.len() > MAX_ROUTES {
        return Err(format!("`routes` may have at most {MAX_ROUTES} entries"));
    }
    if identity.routes.iter().any(|route| route.name.len() > max_name) {
        return Err(format!("a route name may have at most {max_name} bytes"));
    }
    if let Some(route) =
        identity.routes.iter().find(|route| split_address(&route.address).is_none())
    {
        return Err(format!("route {:?} must lead to `backend` or `backend/instance`", route.name));
    }
    if identity.channels.len() >= limits.max_channels_per_client {
        return Err("`channels` reaches max_channels_per_client".into());
    }
    if identity.channels.iter().any(|name| name.len() > max_name) {
        return Err(format!("a channel name may have at most {max_name} bytes"));
    }
    if let Some(name) =
        identity.channels.iter().find(|it| is_other_users_channel(it, &identity.user))
    {
        return Err(format!("`channels` has {name:?}, which is another user's own channel"));
    }
    Ok(())
}

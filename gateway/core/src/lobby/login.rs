//! From a verified token to a worker. The newest login of a user wins, and is let in only once the
//! earlier one's `Detached` frames are on their way.

use std::sync::Arc;

use fangate_wire::Reason;
use fangate_wire::client::MAX_ROUTES;
use fangate_wire::link::split_address;

use super::users::Presence;
use super::visitor::{Phase, Visitor};
use super::{Handover, Lobby};
use crate::{
    Action, ClientAdmission, ClusterMail, ConnectionId, Counter, DetailedReason, Identity, Limits,
    LinkAdmission, Moment, Post, Rank, RoutePlan, WorkerMail,
};

impl Lobby {
    pub(super) fn log_in(
        &mut self,
        now: Moment,
        id: ConnectionId,
        identity: Identity,
    ) -> Result<(), DetailedReason> {
        check_claims(&identity, &self.limits)
            .map_err(|detail| DetailedReason::new(Reason::BAD_TOKEN, detail))?;
        let user = identity.user.clone();
        let Some(presence) = self.users.online.get_mut(&user) else {
            if self.users.online.len() >= self.limits.max_clients {
                return Err(DetailedReason::new(Reason::GATEWAY_FULL, "max_clients is reached"));
            }
            self.let_in(now, id, identity);
            return Ok(());
        };
        if let Some(overtaken) = presence.successor {
            self.refuse(now, overtaken, &Reason::REPLACED.into());
        }
        self.evict(&user);
        self.visitors[id as usize].phase = Phase::Waiting(identity);
        self.users.online.entry(user).and_modify(|presence| presence.successor = Some(id));
        Ok(())
    }

    fn let_in(&mut self, now: Moment, id: ConnectionId, mut identity: Identity) {
        let visitor = &mut self.visitors[id as usize];
        self.users.recall(now, &identity.user, &mut identity.routes, &self.limits);
        let (user, mut presence) = (identity.user.clone(), Presence::new(visitor.serial, None));
        if let (Some(ledger), Some(address)) = (&mut self.ledger, visitor.entrance.address()) {
            let rank = Rank { login_time_ms: identity.login_time_ms, address };
            ledger.claim(now, &user, rank, identity.routes.clone(), &self.limits);
            (visitor.phase, presence.claimant) = (Phase::Claiming(identity), Some(id));
        } else {
            self.release_client(id, identity);
        }
        self.users.online.insert(user, presence);
    }

    pub(super) fn release_client(&mut self, id: ConnectionId, identity: Identity) {
        self.visitors[id as usize].phase = Phase::ReleasingClient(identity);
        self.actions.push(Action::Release(id));
    }

    /// Has the user's client closed as `replaced`, now or once it has a worker.
    pub(super) fn evict(&mut self, user: &Arc<str>) {
        let Some(presence) = self.users.online.get_mut(user) else { return };
        presence.is_replaced = true;
        if let Some(worker) = presence.worker {
            self.actions
                .post(Post::Worker(worker, WorkerMail::Evict(user.clone(), presence.serial)));
        }
    }

    pub(super) fn user_left(&mut self, now: Moment, user: Arc<str>, routes: Vec<RoutePlan>) {
        let successor = self.users.online.remove(&user).and_then(|presence| presence.successor);
        if let Some(ledger) = &mut self.ledger {
            ledger.leave(now, &user, routes.clone(), &self.limits);
        }
        self.users.remember(user, routes, &self.limits);
        if let Some(id) = successor
            && let Phase::Waiting(identity) = &self.visitors[id as usize].phase
        {
            self.let_in(now, id, identity.clone());
        }
    }

    /// An [`Action::Release`] is done. Pass the socket on as the result says, before any further
    /// action.
    pub fn handle_released(&mut self, id: ConnectionId) -> Handover {
        let visitor = self.visitors.remove(id as usize);
        self.unfinished[usize::from(visitor.is_client())] -= 1;
        self.client_sockets.give_back(visitor.charge);
        let Visitor { connection, capabilities, serial, .. } = visitor;
        match (visitor.phase, visitor.entrance.address()) {
            (Phase::ReleasingLink { name, takeover }, _) => {
                Handover::Hub(LinkAdmission { connection, capabilities, name, takeover })
            }
            (Phase::ReleasingClient(identity), Some(address)) => {
                let worker = self.seat(&identity.user);
                Handover::Worker(
                    worker,
                    ClientAdmission { connection, capabilities, serial, address, identity },
                )
            }
            (phase, _) => unreachable!("a socket was released in phase {phase:?}"),
        }
    }

    /// Picks the worker with the fewest clients.
    fn seat(&mut self, user: &Arc<str>) -> usize {
        let sockets = &mut self.sockets_by_worker;
        let worker = (0..sockets.len()).min_by_key(|&worker| sockets[worker]).unwrap_or(0);
        sockets[worker] += 1;
        self.counters[Counter::Logins] += 1;
        if let Some(presence) = self.users.online.get_mut(user) {
            presence.worker = Some(worker);
            if presence.is_replaced {
                self.evict(user);
            }
        }
        self.tell_cluster(user, ClusterMail::LoggedIn);
        worker
    }
}

fn check_claims(identity: &Identity, limits: &Limits) -> Result<(), String> {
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
    Ok(())
}

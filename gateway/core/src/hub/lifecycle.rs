//! A link's beginning and end: its name is checked, the workers are told, and its `Close` is sent.

use fangate_wire::link::{Claim, ToBackend};
use fangate_wire::{GoAway, Reason};

use super::Hub;
use super::link::HubLink;
use crate::admission::NameRequest;
use crate::ids::LinkId;
use crate::time::millis;
use crate::{ConnectionId, Counter, DetailedReason, Limits, LinkAdmission, Moment, WorkerMail};

impl Hub {
    /// Takes a backend from the lobby. Open its socket under the id that this gives.
    pub fn admit(&mut self, now: Moment, admission: LinkAdmission) -> ConnectionId {
        let LinkAdmission { connection, capabilities, request } = admission;
        let room = self.make_room(now, &request);
        let id = self.links.vacant_id();
        let connection = connection.move_to_node(now, id, self.limits.max_link_frame_bytes);
        self.last_link = self.last_link.wrapping_add(1);
        let NameRequest { name, claim, .. } = request;
        let link =
            HubLink::new(self.last_link, name, claim, capabilities, connection, &self.limits);
        self.links.insert(link);
        match room {
            Ok(()) => self.welcome(now, id),
            Err(refusal) => self.begin_close(now, id, &refusal, 0),
        }
        id
    }

    /// Frees the name by a takeover, or refuses a link that there is no room for.
    fn make_room(&mut self, now: Moment, request: &NameRequest) -> Result<(), DetailedReason> {
        let holder = self.links.iter_up().find(|(_, link)| link.name == request.name);
        match holder.map(|(id, link)| (id, link.claim)) {
            Some((id, held_claim)) => {
                check_takeover(request, held_claim)?;
                self.close(now, id, &DetailedReason::new(Reason::REPLACED, "taken over"));
                Ok(())
            }
            None if self.links.up_count() >= self.limits.max_links => {
                Err(DetailedReason::new(Reason::GATEWAY_FULL, "max_links is reached"))
            }
            None => Ok(()),
        }
    }

    fn welcome(&mut self, now: Moment, id: ConnectionId) {
        self.links.mark_up(id);
        let link = &mut self.links[id];
        tracing::info!(backend = &*link.name, cipher = link.connection.cipher_name(), "link up");
        let link_up = || WorkerMail::LinkUp(link.id, link.name.clone(), link.capabilities);
        self.actions.post_to_workers(self.limits.workers, link_up);
        let terms = self.limits.link_terms(link.capabilities);
        let max_name_bytes = self.limits.max_name_bytes as u32;
        link.queue_frame(ToBackend::Welcome { terms, max_name_bytes });
        if let Some(deadline) = self.drain_deadline {
            link.queue_frame(go_away(now, deadline, &self.limits));
        }
    }

    /// Ends a link that is up.
    pub(super) fn close(&mut self, now: Moment, id: ConnectionId, why: &DetailedReason) {
        self.links.mark_down(id);
        let link = self.links.make_due(id);
        let reason = if link.is_stopping { Reason::GOING_AWAY } else { Reason::LINK_LOST };
        self.actions.post_to_workers(self.limits.workers, || WorkerMail::LinkDown(link.id, reason));
        // A backend that leaves or is replaced still reads, and must hear of every commit.
        let is_orderly = matches!(why.reason, Reason::NORMAL | Reason::REPLACED);
        let awaited_workers = if is_orderly && !self.is_stopped { self.limits.workers } else { 0 };
        self.begin_close(now, id, why, awaited_workers);
    }

    /// The `Close` follows the last frames of `awaited_workers` workers, which is all or none.
    fn begin_close(
        &mut self,
        now: Moment,
        id: ConnectionId,
        why: &DetailedReason,
        awaited_workers: usize,
    ) {
        let link = &mut self.links[id];
        let DetailedReason { reason, detail } = why;
        tracing::info!(backend = &*link.name, %reason, detail, "link closed");
        self.counters.count_close(Counter::LinkCloses, *reason);
        link.hold_close(why.clone(), awaited_workers);
        link.connection.begin_close(now, *reason, self.limits.close_timeout, &mut self.actions);
    }

    /// The closing link whose `Close` waits for this worker, made due. What a worker says after its
    /// last frames is not passed on: those detaches do not tell how a transfer ends.
    pub(super) fn link_awaiting(&mut self, link_id: LinkId, worker: usize) -> Option<&mut HubLink> {
        let (id, _) =
            self.links.iter().find(|(_, link)| link.id == link_id && link.awaits(worker))?;
        Some(self.links.make_due(id))
    }

    /// Sends the `Close` frames that wait for workers. Call this when the workers will not answer
    /// any more.
    pub(super) fn release_held_closes(&mut self) {
        for link in self.links.iter_mut() {
            link.release_held_close();
        }
    }

    /// Tells every backend when the gateway will stop.
    pub(super) fn drain(&mut self, now: Moment, deadline: Moment) {
        self.drain_deadline = Some(deadline);
        for link in self.links.iter_mut().filter(|link| link.connection.is_open()) {
            link.queue_frame(go_away(now, deadline, &self.limits));
        }
        self.links.make_all_due();
    }

    /// Has every link closed in the next turn.
    pub(super) fn stop(&mut self) {
        self.is_stopped = true;
        self.release_held_closes();
        self.links.make_all_due();
    }
}

/// Whether a newcomer may replace the link that has its name. No epoch is remembered beyond its
/// link, since an authority that is restored from a backup gives out lower ones.
fn check_takeover(request: &NameRequest, held_claim: Option<Claim>) -> Result<(), DetailedReason> {
    let name = &request.name;
    let rival_claims = request.claim.zip(held_claim);
    let detail = match rival_claims.filter(|(new, held)| new.authority == held.authority) {
        Some((new, held)) if new.epoch < held.epoch => format!(
            "a backend named {name} is linked with a later claim (epoch {}, against {})",
            held.epoch, new.epoch
        ),
        Some((new, held)) if new.epoch == held.epoch && new.yields_to_equal => {
            format!("{name} is linked with this very claim; list each gateway only once")
        }
        Some(_) => return Ok(()),
        // Neither authority would ever tell the loser to stop, and the winner lacks the other's data.
        None if rival_claims.is_some() => {
            format!(
                "a backend named {name} is linked with a claim from another store or realm; stop it first"
            )
        }
        None if request.takeover => return Ok(()),
        None => format!("a backend named {name} is linked; ask for a takeover to replace it"),
    };
    Err(DetailedReason::new(Reason::NAME_IN_USE, detail))
}

fn go_away(now: Moment, deadline: Moment, limits: &Limits) -> ToBackend<'static> {
    ToBackend::GoAway(GoAway {
        deadline_ms: millis(deadline.since(now)),
        retry_after_ms: millis(limits.retry_delay),
    })
}

//! Carries out the links' commands, in each link's order.

use fangate_wire::Reason;
use fangate_wire::last_values::Applied;
use fangate_wire::link::Channel;
use smallvec::SmallVec;

use super::Worker;
use super::channels::{PREFETCH_COUNT, TOKEN, is_other_users_channel, route_owner};
use super::effort::{self, Effort};
use super::ids::{LinkSlot, RouteId};
use super::links::PendingWork;
use super::outbox::BlockId;
use crate::ids::LinkId;
use crate::work::{Command, Run};
use crate::{Counter, DetailedReason, Moment};

impl Worker {
    /// Runs the links' commands until the turn's effort is spent or a session's queue is full.
    /// Stopping for a full queue slows the links to the worker's own pace. A client that does not
    /// read cannot hold them up, since its queue is moved to its backlog.
    pub(super) fn run_commands(&mut self, now: Moment) {
        if self.outbox.has_full_queue() {
            return;
        }
        let mut effort = self.effort();
        let mut previous = None;
        while let Some(link) = self.links.next_to_run(previous) {
            self.run_link(now, link, &mut effort);
            if effort.is_spent() || self.outbox.has_full_queue() {
                self.links.note_filled_turn(link);
                return;
            }
            previous = Some(link);
        }
    }

    /// Commits a transfer that the cluster has recorded, if it has not ended meanwhile.
    pub(super) fn commit_offer(&mut self, now: Moment, link: LinkId, handle: u64) {
        let link = self.links.with_id(link);
        if let Some(route) = link.and_then(|link| self.links[link].offered_route(handle)) {
            self.change_routes(now, route.session, |routes, context| {
                routes.commit_transfer(context, route.number);
            });
        }
    }

    fn run_link(&mut self, now: Moment, link: LinkSlot, effort: &mut Effort) {
        while let Some(mut pending) = self.links[link].pop_work() {
            let mut prefetched = 0;
            while let Some((command, after)) = pending.work.command_at(pending.next_command) {
                if effort.is_spent() || self.outbox.has_full_queue() {
                    self.links[link].put_work_back(pending);
                    return;
                }
                if matches!(command, Command::Publish { .. }) {
                    if prefetched == 0 {
                        prefetched = self.prefetch(link, &pending);
                    }
                    prefetched -= 1;
                }
                if self.run(now, link, &pending, command, effort) {
                    pending.next_command = after;
                }
                effort.spend(effort::VISIT + self.channels.take_side_effort());
            }
            self.links[link].free_inbox_bytes(pending.work.command_bytes());
            self.outbox.release_batch(pending.block);
        }
        if !self.links[link].is_live() {
            self.drop_link(now, link, effort);
        }
    }

    /// Brings what the next publishes need into the cache, and returns their number.
    ///
    /// With many workers, most publishes have a member or two on each. A publish then costs little
    /// but its cache misses, and those overlap only in a loop that does nothing else.
    fn prefetch(&self, link: LinkSlot, pending: &PendingWork) -> usize {
        let publishes = pending.work.upcoming_publishes(pending.next_command, PREFETCH_COUNT);
        let channels = publishes.map(|(channel, first_byte)| {
            std::hint::black_box(first_byte);
            channel
        });
        self.channels.prefetch(self.links[link].id(), channels)
    }

    /// Runs one command, and returns false if it is unfinished and must be run again. Each arm of
    /// the match evaluates to the effort spent.
    fn run(
        &mut self,
        now: Moment,
        link: LinkSlot,
        pending: &PendingWork,
        command: &Command,
        effort: &mut Effort,
    ) -> bool {
        let PendingWork { ref work, block, .. } = *pending;
        let cost = match *command {
            Command::Deliver { handles, run } => {
                self.deliver(link, work.handles(handles), block, run)
            }
            Command::Publish { channel, except, run } => {
                self.publish(link, work.channel(channel), except, block, run)
            }
            Command::Hurry { handles } => self.hurry(link, work.handles(handles)),
            Command::Join { channel, handles } => {
                self.join(now, link, work.channel(channel), work.handles(handles))
            }
            Command::Leave { channel, handles } => {
                self.leave(link, work.channel(channel), work.handles(handles))
            }
            Command::CloseChannel(channel) => {
                return self.channels.close(self.links[link].id(), work.channel(channel), effort);
            }
            Command::Watch { number, channel } => self.watch(link, number, work.name(channel)),
            Command::Probe { number } => self.echo(link, number),
            Command::Unwatch { number } => self.unwatch(link, number),
            Command::ChangeValue { ref change, run } => {
                let channel = Channel::Named(change.fields().channel);
                let audience = match (self.take_backend_value(now, change), run) {
                    (Applied::NewValue, Some(run)) => self.publish(link, channel, 0, block, run),
                    _ => 0,
                };
                audience + effort::VALUE_CHANGE
            }
            Command::Kick { handle, refusal: ref why } => self.kick(now, link, handle, why),
            Command::KickUser { user, refusal: ref why } => {
                self.kick_user(now, work.name(user), why)
            }
            Command::Transfer { handle, address, state } => {
                self.transfer(now, link, handle, work.name(address), &work.frames[state.range()])
            }
            Command::AcceptTransfer { handle } => self.accept_transfer(now, link, handle),
            Command::RefuseTransfer { handle, detail } => {
                self.refuse_transfer(now, link, handle, work.name(detail))
            }
        };
        effort.spend(cost);
        true
    }

    fn deliver(&mut self, link: LinkSlot, handles: &[u64], block: BlockId, run: Run) -> usize {
        let link = &self.links[link];
        let recipients = handles.iter().filter_map(|&it| Some(link.attached_route(it)?.session));
        let count = self.outbox.queue_run(recipients, block, run);
        self.counters[Counter::Deliveries] += count;
        self.counters[Counter::DeadHandles] += handles.len() as u64 - count;
        handles.len()
    }

    fn publish(
        &mut self,
        link: LinkSlot,
        channel: Channel<'_>,
        except: u64,
        block: BlockId,
        run: Run,
    ) -> usize {
        let link = &self.links[link];
        let members = self.channels.audience(link.id(), channel, run.frames);
        if members.is_empty() {
            return 0;
        }
        let left_out = link.attached_route(except).map(|route| route.session);
        let recipients = members.iter().copied().filter(|&session| Some(session) != left_out);
        let count = self.outbox.queue_run(recipients, block, run);
        self.counters[Counter::Deliveries] += count * u64::from(run.frames);
        members.len()
    }

    fn hurry(&mut self, link: LinkSlot, handles: &[u64]) -> usize {
        for &handle in handles {
            if let Some(route) = self.attached_route(link, handle) {
                self.outbox.end_wait(route.session);
            }
        }
        handles.len()
    }

    fn join(
        &mut self,
        now: Moment,
        link: LinkSlot,
        channel: Channel<'_>,
        handles: &[u64],
    ) -> usize {
        let link_id = self.links[link].id();
        let mut cost = handles.len() * effort::MEMBERSHIP;
        let mut new_members = SmallVec::<[_; 16]>::new();
        for &handle in handles {
            let Some(route) = self.attached_route(link, handle) else { continue };
            // A backend may pass on the name of a room that a player has typed.
            if let Channel::Named(name) = channel
                && is_other_users_channel(name, &self.sessions[route.session].login.user)
            {
                self.counters[Counter::RefusedJoins] += 1;
                continue;
            }
            let joined =
                self.channels.join(link_id, channel, route.session, route_owner(route.number));
            // Ignoring the join would leave a silent gap in what the client hears.
            if joined.channel_count > self.limits.max_channels_per_client {
                self.close(now, route.session, &Reason::TOO_MANY_CHANNELS.into());
                cost += effort::SESSION_CHANGE;
            } else if joined.is_new_member && matches!(channel, Channel::Named(_)) {
                new_members.push(route.session);
            }
        }
        if let Channel::Named(name) = channel
            && !new_members.is_empty()
        {
            cost += self.welcome_members(now, name, &new_members);
        }
        cost
    }

    fn leave(&mut self, link: LinkSlot, channel: Channel<'_>, handles: &[u64]) -> usize {
        let link_id = self.links[link].id();
        for &handle in handles {
            let Some(route) = self.attached_route(link, handle) else { continue };
            self.channels.leave(link_id, channel, route.session, route_owner(route.number) | TOKEN);
        }
        handles.len() * effort::MEMBERSHIP
    }

    #[cold]
    fn kick(&mut self, now: Moment, link: LinkSlot, handle: u64, why: &DetailedReason) -> usize {
        if let Some(route) = self.attached_route(link, handle) {
            self.close(now, route.session, why);
        }
        effort::SESSION_CHANGE
    }

    #[cold]
    fn kick_user(&mut self, now: Moment, user: &str, why: &DetailedReason) -> usize {
        if let Some(session) = self.channels.session_of(user) {
            self.close(now, session, why);
        }
        effort::SESSION_CHANGE
    }

    #[cold]
    fn transfer(
        &mut self,
        now: Moment,
        link: LinkSlot,
        handle: u64,
        address: &str,
        state: &[u8],
    ) -> usize {
        if let Some(route) = self.attached_route(link, handle) {
            self.change_routes(now, route.session, |routes, context| {
                routes.begin_transfer(context, route.number, address, state);
            });
        }
        effort::SESSION_CHANGE
    }

    #[cold]
    fn accept_transfer(&mut self, now: Moment, link: LinkSlot, handle: u64) -> usize {
        if let Some(route) = self.unanswered_offer(link, handle) {
            self.change_routes(now, route.session, |routes, context| {
                routes.accept_transfer(context, route.number);
            });
        }
        effort::SESSION_CHANGE
    }

    #[cold]
    fn refuse_transfer(&mut self, now: Moment, link: LinkSlot, handle: u64, detail: &str) -> usize {
        if let Some(route) = self.unanswered_offer(link, handle) {
            let why = DetailedReason::new(Reason::TRANSFER_REFUSED, detail);
            self.change_routes(now, route.session, |routes, context| {
                routes.refuse_transfer(context, route.number, &why);
            });
        }
        effort::SESSION_CHANGE
    }

    /// A backend may name a handle before it has heard of its end. That is only counted.
    fn attached_route(&mut self, link: LinkSlot, handle: u64) -> Option<RouteId> {
        let route = self.links[link].attached_route(handle);
        self.counters[Counter::DeadHandles] += u64::from(route.is_none());
        route
    }

    /// A late answer finds no offer, and a second one finds it accepted. Either is only counted.
    fn unanswered_offer(&mut self, link: LinkSlot, handle: u64) -> Option<RouteId> {
        let offered = self.links[link].offered_route(handle);
        let route =
            offered.filter(|it| !self.sessions[it.session].routes.is_transfer_accepted(it.number));
        self.counters[Counter::DeadHandles] += u64::from(route.is_none());
        route
    }
}

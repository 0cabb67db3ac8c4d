//! What happens to routes when a link comes, has room again, or ends.

use std::sync::Arc;

use fangate_wire::Reason;

use super::Worker;
use super::effort::{self, Effort};
use super::ids::{LinkSlot, RouteId, SessionId};
use super::links::Link;
use super::scan::Scan;
use crate::ids::{LinkId, Serial};
use crate::{Capabilities, Moment};

impl Worker {
    pub(super) fn add_link(&mut self, id: LinkId, name: Arc<str>, capabilities: Capabilities) {
        let mut link = Link::new(id, name, capabilities, self.index);
        link.down_route_scan = Scan::over(self.sessions.slot_count());
        self.links.insert(link);
    }

    /// Uses the free room on each link first for held messages, then for routes that are down, and
    /// then for lists of members.
    pub(super) fn serve_links(&mut self, now: Moment) {
        let mut effort = self.effort();
        let mut previous = None;
        while let Some(link) = self.links.next_busy(previous) {
            self.send_held_messages(now, link);
            self.find_down_routes(link, &mut effort);
            self.reattach(now, link, &mut effort);
            self.list_members(link, &mut effort);
            previous = Some(link);
        }
    }

    /// Ends the watches and handles of a link that has ended while `effort` lasts, and then forgets the link.
    pub(super) fn drop_link(&mut self, now: Moment, link: LinkSlot, effort: &mut Effort) {
        let reason = self.links[link].end_reason().expect("the link has ended");
        while !effort.is_spent() {
            if let Some(watch) = self.links[link].watches.first_number() {
                effort.spend(self.unwatch(link, watch));
                continue;
            }
            let Some(handle) = self.links[link].next_handle_to_end() else {
                self.links.remove(link);
                return;
            };
            effort.spend(effort::SESSION_CHANGE);
            if let Some(route) = self.links[link].offered_route(handle) {
                self.change_routes(now, route.session, |routes, context| {
                    routes.cancel_transfer(context, route.number, Reason::LINK_LOST);
                });
            } else if let Some(route) = self.links[link].attached_route(handle) {
                self.change_routes(now, route.session, |routes, context| {
                    routes.lose_backend(context, route.number, reason);
                });
            }
        }
    }

    /// The routes that have waited longest go first.
    fn send_held_messages(&mut self, now: Moment, link: LinkSlot) {
        while let Some(handle) = self.links[link].pop_waiting(&self.limits) {
            if let Some(route) = self.links[link].attached_route(handle) {
                self.change_routes(now, route.session, |routes, context| {
                    routes.use_room(context, route.number);
                });
            }
        }
    }

    /// Goes on looking for the routes that were down when a link came.
    fn find_down_routes(&mut self, link: LinkSlot, effort: &mut Effort) {
        let link = &mut self.links[link];
        while let Some(index) = link.down_route_scan.next(effort) {
            let id = SessionId::from_index(index);
            let Some(session) = self.sessions.get(id) else { continue };
            for (number, route) in session.routes.iter() {
                if route.awaits(link.name()) {
                    link.queue_reattachment(RouteId { session: id, number }, session.login.serial);
                }
            }
        }
    }

    /// Reattaches at a bounded pace, so that a backend that has just started is not swamped.
    fn reattach(&mut self, now: Moment, link: LinkSlot, effort: &mut Effort) {
        while !effort.is_spent()
            && let Some((route, serial)) = self.links[link].next_reattachment(&self.limits)
        {
            if self.still_awaits(route, serial, link) {
                if !self.links.take_reattach_allowance(now, &self.limits) {
                    return;
                }
                self.change_routes(now, route.session, |routes, context| {
                    routes.reattach(context, route.number, link);
                });
                effort.spend(effort::MEMBERSHIP);
            }
            effort.spend(effort::VISIT);
            self.links[link].pop_reattachment();
        }
    }

    /// The serial tells whether another session has taken the id since the route was queued.
    fn still_awaits(&self, route: RouteId, serial: Serial, link: LinkSlot) -> bool {
        self.sessions.get(route.session).is_some_and(|session| {
            session.login.serial == serial
                && session.is_active()
                && session.routes.get(route.number).awaits(self.links[link].name())
        })
    }
}

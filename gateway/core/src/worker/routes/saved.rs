//! The routes' part of a snapshot.

use fangate_wire::Reason;
use fangate_wire::client::MAX_ROUTES;

use super::held::HeldMessages;
use super::transfer::{Source, Transfer};
use super::{Blockage, Route, RouteState, Routes};
use crate::ids::Serial;
use crate::snapshot::{SnapshotError, ensure, records};
use crate::worker::ids::{Handle, RouteId, SessionId};
use crate::worker::links::Links;

impl Routes {
    pub(in crate::worker) fn save(&self, links: &Links) -> Vec<records::Route> {
        self.routes.iter().map(|route| route.save(links)).collect()
    }

    pub(in crate::worker) fn save_blockage(&self) -> Option<(u8, records::Micros)> {
        self.blockage.map(|blockage| (blockage.route, blockage.since.into()))
    }

    pub(in crate::worker) fn save_fallbacks(
        &self,
        session: SessionId,
    ) -> impl Iterator<Item = records::Fallback> {
        self.iter().filter_map(move |(number, route)| {
            Some(records::Fallback {
                slot: session.0,
                route: number,
                address: route.plan.origin.token_address.as_deref()?.to_owned(),
                deadline: route.fallback_at?.into(),
            })
        })
    }

    pub(in crate::worker) fn restore_fallback(
        &mut self,
        saved: records::Fallback,
    ) -> Result<(), SnapshotError> {
        let route = self.routes.get_mut(usize::from(saved.route));
        let route = route.ok_or(SnapshotError::Damaged("a fallback has no route"))?;
        route.plan.origin.token_address = Some(saved.address.into());
        route.fallback_at = Some(saved.deadline.into());
        Ok(())
    }

    pub(in crate::worker) fn save_additions(&self) -> impl Iterator<Item = records::RouteAddition> {
        self.routes
            .iter()
            .map(|route| records::RouteAddition { origin: (&route.plan.origin).into() })
    }

    /// Takes one of `saved` for each route.
    pub(in crate::worker) fn restore_additions(
        &mut self,
        saved: impl Iterator<Item = records::RouteAddition>,
    ) {
        for (route, addition) in self.routes.iter_mut().zip(saved) {
            route.plan.origin = addition.origin.into();
        }
    }

    /// Enters their handles in `links`, and has those that are down reattached.
    pub(in crate::worker) fn restore(
        saved: Vec<records::Route>,
        blockage: Option<(u8, records::Micros)>,
        session: SessionId,
        serial: Serial,
        links: &mut Links,
    ) -> Result<Self, SnapshotError> {
        ensure(saved.len() <= MAX_ROUTES, "a client has too many routes")?;
        let mut routes = Vec::with_capacity(saved.len());
        for (saved, number) in saved.into_iter().zip(0..) {
            let id = RouteId { session, number };
            let route = Route::restore(saved, id, links)?;
            if route.is_down()
                && let Some(link) = links.live_named(route.plan.backend())
            {
                links[link].queue_reattachment(id, serial);
            }
            routes.push(route);
        }
        let blockage = blockage.map(|(route, since)| Blockage { route, since: since.into() });
        Ok(Self { routes: routes.into(), blockage })
    }

    /// Drops routes that a successor has taken over, without a word to their backends.
    pub(in crate::worker) fn forget(&mut self, links: &mut Links) {
        for route in std::mem::take(self).routes {
            if let Some(handle) = route.attachment() {
                links[handle.link].remove_attachment(handle.number);
            }
            if let Some(transfer) = route.transfer() {
                links[transfer.offer.link].remove_offer(transfer.offer.number);
            }
        }
    }
}

impl Route {
    fn save(&self, links: &Links) -> records::Route {
        let held = self.held().into_iter().flat_map(HeldMessages::iter);
        records::Route {
            plan: (&self.plan).into(),
            attachment: self.attachment().map(|handle| save_handle(handle, links)),
            transfer: self.transfer().map(|transfer| records::Transfer {
                offer: save_handle(transfer.offer, links),
                address: transfer.address.to_string(),
                state: transfer.state.to_vec().into(),
                deadline: transfer.deadline.into(),
            }),
            held: held.map(|(kind, payload)| (kind, payload.to_vec().into())).collect(),
        }
    }

    fn restore(
        saved: records::Route,
        id: RouteId,
        links: &mut Links,
    ) -> Result<Self, SnapshotError> {
        const SHARED_HANDLE: &str = "two routes share a handle";
        let mut held = HeldMessages::default();
        for (kind, payload) in &saved.held {
            held.push(*kind, payload);
        }
        let attachment = saved.attachment.map(|it| restore_handle(&it, links)).transpose()?;
        if let Some(handle) = attachment {
            ensure(links[handle.link].add_attachment(handle.number, id), SHARED_HANDLE)?;
        }
        let state = match (attachment, saved.transfer) {
            (None, None) => RouteState::Down,
            (Some(handle), None) if held.count() == 0 => RouteState::Up(handle),
            (Some(handle), None) => RouteState::Waiting(handle, Box::new(held)),
            (source, Some(transfer)) => {
                let offer = restore_handle(&transfer.offer, links)?;
                ensure(links[offer.link].add_offer(offer.number, id), SHARED_HANDLE)?;
                RouteState::Transferring(Box::new(Transfer {
                    // A snapshot does not say why a source's link ended.
                    source: source.map_or(Source::Lost(Reason::LINK_LOST), Source::Attached),
                    offer,
                    address: transfer.address.into(),
                    state: transfer.state.into_boxed_slice(),
                    deadline: transfer.deadline.into(),
                    // A worker commits what is accepted before it is saved.
                    is_accepted: false,
                    held,
                }))
            }
        };
        Ok(Self { plan: saved.plan.into(), state, fallback_at: None })
    }
}

fn save_handle(handle: Handle, links: &Links) -> records::Handle {
    records::Handle { link: links[handle.link].id(), number: handle.number }
}

fn restore_handle(saved: &records::Handle, links: &Links) -> Result<Handle, SnapshotError> {
    let link = links.with_id(saved.link);
    let link = link.ok_or(SnapshotError::Damaged("a route leads to no link"))?;
    Ok(Handle { link, number: saved.number })
}

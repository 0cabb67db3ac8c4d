//! Whether another server under this map's name may have a character.
//!
//! A gateway gives a name to one backend at a time. So only what each gateway last said about the
//! name can tell, and a character is judged by the gateway that its client last used.

use std::sync::Arc;

use fangate_backend::{LinkId, Reason};
use fangate_map_messages::TICKS_PER_SECOND;
use hashbrown::HashMap;

use crate::presence::Departure;

/// After losing this many ticks at once, the world may have missed a takeover.
const STALL_TICKS: u32 = TICKS_PER_SECOND / 4;
/// The links get this long to read what arrived during a stall.
pub(crate) const CATCH_UP_TICKS: u64 = TICKS_PER_SECOND as u64;
/// How long after a link is lost its characters wait for the gateway to answer. It outlasts a short
/// outage of the network, and bounds how long they stand in the world without a player.
const MAX_SILENCE_TICKS: u64 = 5 * 60 * TICKS_PER_SECOND as u64;

/// Who has the map's name on one gateway.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Holder {
    /// This server.
    Us,
    /// The gateway has stopped or died.
    Nobody,
    /// The link was lost at this tick, and no redial has told anything since.
    Awaited(u64),
    /// Some link has it, which can be this server's own if the gateway has not seen it end.
    Somebody,
    /// A server that took it over.
    Successor,
}

#[derive(Clone, Debug)]
struct Gateway {
    holder: Holder,
    /// Whether the last link ended while the world was stalled.
    was_lost_in_stall: bool,
}

/// What [`Event::LinkDown`](fangate_backend::Event::LinkDown) says.
pub(crate) struct LinkEnd<'a> {
    pub link: Option<LinkId>,
    pub gateway: &'a str,
    pub reason: Reason,
    pub retrying: bool,
    pub not_listening: bool,
}

/// The characters without a client that a successor has had the chance to make anew.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outdated {
    None,
    OfThisGateway,
    All,
}

#[derive(Clone, Default)]
pub(crate) struct Succession {
    /// The gateway of each link that is up.
    links: HashMap<LinkId, Arc<str>>,
    /// Those that have been linked and are still dialled, or were taken over.
    gateways: HashMap<Arc<str>, Gateway>,
    /// The tick from which the last stall hides nothing.
    caught_up_at: u64,
}

impl Succession {
    pub fn gateway_of(&self, link: LinkId) -> Option<Arc<str>> {
        self.links.get(&link).cloned()
    }

    pub fn has_successor(&self) -> bool {
        self.gateways.values().any(|gateway| gateway.holder == Holder::Successor)
    }

    pub fn is_catching_up(&self, now: u64) -> bool {
        now < self.caught_up_at
    }

    pub fn note_lost_ticks(&mut self, ticks: u32, now: u64) {
        if ticks >= STALL_TICKS {
            self.caught_up_at = now + CATCH_UP_TICKS;
        }
    }

    pub fn note_link_up(&mut self, link: LinkId, gateway: Arc<str>) {
        self.links.insert(link, gateway.clone());
        self.gateways.insert(gateway, Gateway { holder: Holder::Us, was_lost_in_stall: false });
    }

    /// A lost link's clients are detached before its end is reported, perhaps a tick before.
    pub fn note_link_lost(&mut self, link: LinkId, now: u64) {
        let was_lost_in_stall = self.is_catching_up(now);
        if let Some(gateway) = self.links.remove(&link) {
            let holder = Holder::Awaited(now);
            self.gateways.insert(gateway, Gateway { holder, was_lost_in_stall });
        }
    }

    pub fn note_link_down(&mut self, end: &LinkEnd, now: u64) -> Outdated {
        if let Some(link) = end.link {
            self.note_link_lost(link, now);
        }
        let Some(gateway) = self.gateways.get_mut(end.gateway) else { return Outdated::None };
        if end.reason == Reason::REPLACED {
            gateway.holder = Holder::Successor;
            return Outdated::All;
        }
        if end.reason == Reason::NAME_IN_USE {
            if gateway.holder != Holder::Successor {
                gateway.holder = Holder::Somebody;
            }
            // It is the gateway that gives up on a stalled server, so that link is not the holder.
            let is_another = gateway.was_lost_in_stall;
            return if is_another { Outdated::OfThisGateway } else { Outdated::None };
        }
        let has_stopped = end.link.is_some() && end.reason == Reason::GOING_AWAY;
        // Any other failure, such as a timeout or a missing route, says nothing about the name.
        let is_gone = has_stopped || end.not_listening || !end.retrying;
        if is_gone && matches!(gateway.holder, Holder::Awaited(_)) {
            gateway.holder = Holder::Nobody;
        }
        if !end.retrying && gateway.holder == Holder::Nobody {
            self.gateways.remove(end.gateway);
        }
        Outdated::None
    }

    /// How a character leaves whose client last used `gateway`. `None` while a redial may yet tell.
    pub fn departure(&self, gateway: Option<&str>, now: u64) -> Option<Departure> {
        let gateway = gateway.and_then(|gateway| self.gateways.get(gateway));
        match gateway.map_or(Holder::Nobody, |gateway| gateway.holder) {
            Holder::Us | Holder::Nobody => Some(Departure::Logout),
            Holder::Awaited(since) if now < since + MAX_SILENCE_TICKS => None,
            Holder::Awaited(_) | Holder::Somebody | Holder::Successor => Some(Departure::Discarded),
        }
    }

    pub fn check_invariants(&self) {
        for (name, gateway) in &self.gateways {
            let is_linked = self.links.values().any(|linked| linked == name);
            assert!(is_linked || gateway.holder != Holder::Us, "{name} is held without a link");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINK: LinkId = LinkId::new(1);

    fn end(link: Option<LinkId>, reason: Reason) -> LinkEnd<'static> {
        LinkEnd { link, gateway: "east", reason, retrying: true, not_listening: false }
    }

    fn after(ends: &[&LinkEnd]) -> Succession {
        let mut succession = Succession::default();
        succession.note_link_up(LINK, "east".into());
        for end in ends {
            succession.note_link_down(end, 0);
        }
        succession
    }

    #[test]
    fn a_character_is_stored_only_if_no_other_server_can_have_the_name() {
        let lost = &end(Some(LINK), Reason::CONNECTION_LOST);
        let stopped = &end(Some(LINK), Reason::GOING_AWAY);
        let replaced = &LinkEnd { retrying: false, ..end(Some(LINK), Reason::REPLACED) };
        let in_use = &end(None, Reason::NAME_IN_USE);
        let silent = &end(None, Reason::HANDSHAKE_TIMEOUT);
        let dead = &LinkEnd { not_listening: true, ..end(None, Reason::CONNECTION_LOST) };
        let unlisted = &LinkEnd { retrying: false, ..end(None, Reason::HANDSHAKE_TIMEOUT) };
        let unreachable = &end(None, Reason::CONNECTION_LOST);
        let cases: [(&[&LinkEnd], _); 13] = [
            (&[], Some(Departure::Logout)),
            (&[lost], None),
            (&[lost, dead], Some(Departure::Logout)),
            (&[lost, silent, dead, silent], Some(Departure::Logout)),
            (&[lost, silent, unlisted], Some(Departure::Logout)),
            (&[stopped, silent], Some(Departure::Logout)),
            (&[stopped, in_use], Some(Departure::Discarded)),
            (&[lost, silent], None),
            (&[lost, unreachable, silent], None),
            (&[lost, silent, in_use, silent], Some(Departure::Discarded)),
            (&[lost, in_use, dead], Some(Departure::Discarded)),
            (&[lost, in_use, unlisted], Some(Departure::Discarded)),
            (&[replaced], Some(Departure::Discarded)),
        ];
        for (case, (ends, expected)) in cases.into_iter().enumerate() {
            let mut succession = after(ends);
            assert_eq!(succession.departure(Some("east"), 0), expected, "case {case}");
            succession.note_link_up(LinkId::new(2), "east".into());
            assert_eq!(succession.departure(Some("east"), 0), Some(Departure::Logout));
        }
    }

    #[test]
    fn a_silent_gateway_is_awaited_for_five_minutes_from_the_loss_of_its_link() {
        let limit = 300 * u64::from(TICKS_PER_SECOND);
        let mut succession = after(&[&end(Some(LINK), Reason::IDLE_TIMEOUT)]);
        succession.note_link_down(&end(None, Reason::HANDSHAKE_TIMEOUT), limit / 2);
        assert_eq!(succession.departure(Some("east"), limit - 1), None);
        assert_eq!(succession.departure(Some("east"), limit), Some(Departure::Discarded));
    }

    #[test]
    fn a_name_in_use_means_a_successor_only_after_a_stall() {
        for (lost_ticks, expected) in [(0, Outdated::None), (600, Outdated::OfThisGateway)] {
            let mut succession = after(&[]);
            succession.note_lost_ticks(lost_ticks, 0);
            succession.note_link_down(&end(Some(LINK), Reason::IDLE_TIMEOUT), 1);
            assert_eq!(succession.note_link_down(&end(None, Reason::NAME_IN_USE), 300), expected);
        }
    }
}

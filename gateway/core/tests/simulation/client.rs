//! A client that checks everything that it gets.

use std::collections::BTreeMap;

use fangate_gateway_core::Moment;
use fangate_wire::Reason;
use fangate_wire::client::{FromClient, ToClient};

use crate::model::{GREETING, Model, OWED, numbers, payload};
use crate::network::Peer;
use crate::session::Session;

#[derive(Default)]
pub struct Route {
    pub is_up: bool,
    /// Known once the backend's greeting has come.
    pub attachment: Option<usize>,
    pub sent: usize,
    pub was_ever_down: bool,
    /// From a `RouteUp` until its greeting: how much had been sent before.
    sent_before_route_up: Option<usize>,
    /// The backend that last greeted it, or that it has been transferred to since.
    pub backend: Option<usize>,
}

pub struct Client {
    pub number: usize,
    pub user: usize,
    pub peer: Peer,
    /// Present if it offers streams, unless the gateway has declined.
    pub session: Option<Session>,
    pub routes: [Route; 2],
    pub is_welcome: bool,
    pub closed: Option<Reason>,
    last_whisper_by_link: BTreeMap<usize, usize>,
}

impl Client {
    pub fn new(number: usize, user: usize, peer: Peer, session: Option<Session>) -> Self {
        Self {
            number,
            user,
            peer,
            session,
            routes: Default::default(),
            is_welcome: false,
            closed: None,
            last_whisper_by_link: BTreeMap::new(),
        }
    }

    pub fn can_resume(&self) -> bool {
        self.closed.is_none() && self.session.as_ref().is_some_and(|it| !it.ticket.is_empty())
    }

    /// Whether its connection has had the whole answer to its `Hello`.
    pub fn is_connected(&self) -> bool {
        self.is_welcome && self.session.as_ref().is_none_or(|session| session.is_connected)
    }

    pub fn show_life(&mut self, now: Moment) {
        let Some(session) = &mut self.session else { return self.say(FromClient::Heartbeat) };
        session.streams.probe(now);
        if let Some(lane) = session.streams.lane_mut() {
            lane.probe();
        }
    }

    pub fn say(&mut self, frame: FromClient<'_>) {
        let mut bytes = Vec::new();
        frame.encode(&mut bytes);
        self.peer.write(&bytes);
    }

    pub fn send(&mut self, route: usize, padding: usize) {
        // Like the SDKs, a client with streams writes nothing for a route that is down.
        if self.session.is_some() && !self.routes[route].is_up {
            return;
        }
        let payload = payload([self.number, route, self.routes[route].sent], padding);
        self.routes[route].sent += 1;
        let message = FromClient::Message { route: route as u8, kind: 0, payload: &payload };
        match &mut self.session {
            Some(session) => message.encode(session.streams.tail()),
            None => self.say(message),
        }
    }

    pub fn read(&mut self, now: Moment, most: usize, model: &mut Model) {
        for frame in self.peer.read(most) {
            assert_eq!(self.closed, None, "a frame came after the close");
            let frames = match &mut self.session {
                Some(session) => session.take_frame(now, frame, &self.peer),
                None => vec![frame],
            };
            for frame in frames {
                self.act_on(&frame, model);
            }
        }
        if let Some(session) = self.session.as_mut().filter(|session| session.is_connected) {
            session.streams.end_input(now, false);
        }
    }

    pub fn read_datagram(&mut self, now: Moment, datagram: &mut [u8], model: &mut Model) {
        let Some(session) = self.session.as_mut().filter(|_| self.closed.is_none()) else { return };
        for frame in session.take_datagram(now, datagram) {
            self.act_on(&frame, model);
        }
    }

    fn act_on(&mut self, frame: &[u8], model: &mut Model) {
        let is_resuming = self.is_welcome && !self.is_connected();
        match ToClient::decode(frame).unwrap() {
            ToClient::Welcome { .. } if is_resuming => {}
            ToClient::Welcome { terms, routes, .. } => {
                assert!(!std::mem::replace(&mut self.is_welcome, true));
                self.session.take_if(|session| session.capabilities & terms.capabilities == 0);
                for (route, welcomed) in self.routes.iter_mut().zip(routes) {
                    route.is_up = welcomed.up;
                    route.was_ever_down = !welcomed.up;
                }
            }
            ToClient::Close(close) => {
                let faults = [Reason::PROTOCOL_ERROR, Reason::BAD_RECORD, Reason::BAD_POSITION];
                assert!(!faults.contains(&close.reason), "{close:?}");
                if close.reason == Reason::SESSION_UNKNOWN {
                    assert_eq!(close.detail, "the session has ended", "an honest resume failed");
                }
                let passing = [Reason::RESTARTING, Reason::HANDSHAKE_TIMEOUT, Reason::GATEWAY_FULL];
                if !(is_resuming && passing.contains(&close.reason)) {
                    self.closed = Some(close.reason);
                }
            }
            other => self.take(other, model),
        }
    }

    fn take(&mut self, frame: ToClient<'_>, model: &mut Model) {
        assert!(self.is_welcome, "a frame came before the welcome");
        match frame {
            ToClient::Message { kind, payload } => self.take_message(kind, numbers(payload), model),
            ToClient::RouteUp { route } => {
                let route = &mut self.routes[usize::from(route)];
                assert!(!std::mem::replace(&mut route.is_up, true));
                route.sent_before_route_up = self.session.is_some().then_some(route.sent);
            }
            ToClient::RouteDown { route, reason } => {
                if let Some(session) = &mut self.session {
                    session.streams.repeat_on_connection();
                }
                let route = &mut self.routes[usize::from(route)];
                assert!(std::mem::replace(&mut route.is_up, false));
                route.was_ever_down = true;
                if let Some(attachment) =
                    route.attachment.take().map(|index| &mut model.attachments[index])
                    && reason == Reason::LINK_LOST
                    && model.links_ended_cleanly.contains(&attachment.link)
                {
                    attachment.skip_to(attachment.owed.len());
                }
            }
            ToClient::Transferred { route } => {
                let route = &mut self.routes[usize::from(route)];
                route.backend = route.backend.map(|source| 3 - source);
                let source = route.attachment.take();
                let attachment = &mut model.attachments[source.unwrap()];
                attachment.skip_to(attachment.owed_before_transfer);
            }
            _ => {}
        }
    }

    fn take_message(&mut self, kind: u32, [link, subject, number]: [usize; 3], model: &mut Model) {
        match kind {
            GREETING => {
                assert_eq!(
                    model.attachments[number].client, self.number,
                    "a greeting was misdelivered"
                );
                assert!(
                    self.routes[subject].is_up
                        && self.routes[subject].attachment.replace(number).is_none()
                );
                model.attachments[number].first_written =
                    self.routes[subject].sent_before_route_up.take();
                let backend = model.names_of_links[&link];
                if subject == 1 {
                    self.check_map(backend, model);
                }
                self.routes[subject].backend = Some(backend);
            }
            OWED => {
                let attachment =
                    self.routes[subject].attachment.expect("a message came outside any attachment");
                model.attachments[attachment].receive(number);
            }
            _ => {
                assert_eq!(subject, self.user, "a whisper was misdelivered");
                assert!(self.last_whisper_by_link.insert(link, number) < Some(number));
            }
        }
    }

    /// Only a transfer leads away from the token's map, and only a fallback leads back.
    fn check_map(&self, map: usize, model: &Model) {
        let token_map = model.token_maps[&self.number];
        match self.routes[1].backend {
            Some(expected) if map == expected => {}
            Some(_) => assert!(map == token_map && model.falls_back, "a route moved by itself"),
            None if map == token_map => {}
            None => {
                assert!(model.remembers_routes[map], "a route was remembered against its backend");
                let transfer = (self.user.to_string(), token_map);
                assert!(model.transfers_asked.contains(&transfer), "a token lost to no transfer");
            }
        }
    }

    /// Whether both routes are up, with a backend that has greeted it, and all that it said has arrived.
    pub fn is_settled(&self) -> bool {
        let unacknowledged = self.session.as_ref().map(|it| it.streams.unacknowledged_bytes());
        self.is_connected()
            && unacknowledged.unwrap_or(0) == 0
            && self.routes.iter().all(|route| route.attachment.is_some())
    }

    /// Without a lost backend or a stall, every message must have arrived.
    pub fn check_all_heard(&self, model: &Model) {
        for (index, route) in self.routes.iter().enumerate() {
            if !route.was_ever_down && !model.lost_a_backend[index] {
                assert!(
                    (0..route.sent).all(|sent| model.heard.contains(&[self.number, index, sent])),
                    "a client's message was lost"
                );
            }
        }
    }
}

//! A client that checks everything that it gets.

use std::collections::BTreeMap;

use fangate_wire::Reason;
use fangate_wire::client::{FromClient, ToClient};

use crate::model::{GREETING, Model, OWED, numbers, payload};
use crate::network::Peer;

#[derive(Default)]
pub struct Route {
    pub is_up: bool,
    /// Known once the backend's greeting has come.
    pub attachment: Option<usize>,
    pub sent: usize,
    pub was_ever_down: bool,
}

pub struct Client {
    pub number: usize,
    pub user: usize,
    pub peer: Peer,
    pub routes: [Route; 2],
    pub is_welcome: bool,
    pub closed: Option<Reason>,
    last_whisper_by_link: BTreeMap<usize, usize>,
}

impl Client {
    pub fn new(number: usize, user: usize, peer: Peer) -> Self {
        let (routes, last_whisper_by_link) = Default::default();
        Self { number, user, peer, routes, is_welcome: false, closed: None, last_whisper_by_link }
    }

    pub fn say(&mut self, frame: FromClient<'_>) {
        let mut bytes = Vec::new();
        frame.encode(&mut bytes);
        self.peer.write(&bytes);
    }

    pub fn send(&mut self, route: usize, padding: usize) {
        let payload = payload([self.number, route, self.routes[route].sent], padding);
        self.routes[route].sent += 1;
        self.say(FromClient::Message { route: route as u8, kind: 0, payload: &payload });
    }

    pub fn read(&mut self, most: usize, model: &mut Model) {
        for frame in self.peer.read(most) {
            assert_eq!(self.closed, None, "a frame came after the close");
            match ToClient::decode(&frame).unwrap() {
                ToClient::Welcome { routes, .. } => {
                    assert!(!std::mem::replace(&mut self.is_welcome, true));
                    for (route, welcomed) in self.routes.iter_mut().zip(routes) {
                        route.is_up = welcomed.up;
                        route.was_ever_down = !welcomed.up;
                    }
                }
                ToClient::Close(close) => {
                    assert!(
                        ![Reason::PROTOCOL_ERROR, Reason::BAD_RECORD].contains(&close.reason),
                        "{close:?}"
                    );
                    self.closed = Some(close.reason);
                }
                other => self.take(other, model),
            }
        }
    }

    fn take(&mut self, frame: ToClient<'_>, model: &mut Model) {
        assert!(self.is_welcome, "a frame came before the welcome");
        match frame {
            ToClient::Message { kind, payload } => self.take_message(kind, numbers(payload), model),
            ToClient::RouteUp { route } => {
                assert!(!std::mem::replace(&mut self.routes[usize::from(route)].is_up, true))
            }
            ToClient::RouteDown { route, reason } => {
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
                let source = self.routes[usize::from(route)].attachment.take();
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

    /// Whether both routes are up, with a backend that has greeted it.
    pub fn is_settled(&self) -> bool {
        self.routes.iter().all(|route| route.attachment.is_some())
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

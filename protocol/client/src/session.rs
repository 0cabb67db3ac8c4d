//! What a connection knows once it is logged in.

use std::time::Duration;

use fangate_wire::Terms;
use fangate_wire::client::{self, ToClient};

use crate::event::millis;
use crate::streams::ClientStreams;
use crate::{Closed, Event, Reason, Route, SendError, Welcome};

/// The most bytes that a message's type, route and kind take together.
const MESSAGE_HEADER_BYTES: usize = 7;

pub(crate) struct Session {
    pub(crate) welcome: Welcome,
    pub(crate) heartbeat: Duration,
    pub(crate) idle_timeout: Duration,
    /// The delay from the last `GoAway`, which also applies to a close that does not repeat it.
    pub(crate) retry_after: Duration,
    /// The capabilities that the latest `Welcome` agreed on for the connection and the lane.
    pub(crate) capabilities: u64,
    /// The session's streams. A session with neither a resume nor a lane has none.
    pub(crate) streams: Option<Box<ClientStreams>>,
}

impl Session {
    pub(crate) fn new(terms: Terms, user: &str, routes: &[client::Route<'_>]) -> Self {
        let routes = routes.iter().map(|route| Route { name: route.name.into(), up: route.up });
        let welcome = Welcome {
            user: user.into(),
            routes: routes.collect(),
            max_payload_bytes: (terms.max_frame_bytes as usize)
                .saturating_sub(MESSAGE_HEADER_BYTES),
        };
        Self {
            welcome,
            // Heartbeats go out early, so that a late timer still meets the gateway's interval.
            heartbeat: millis(terms.heartbeat_ms.max(2)) * 3 / 4,
            idle_timeout: millis(terms.idle_timeout_ms),
            retry_after: Duration::ZERO,
            capabilities: terms.capabilities,
            streams: None,
        }
    }

    /// The number of the route called `name`, if `payload` can go there now.
    pub(crate) fn admit(&self, name: &str, payload: &[u8]) -> Result<u8, SendError> {
        let Welcome { routes, max_payload_bytes: limit, .. } = &self.welcome;
        let number = routes.iter().position(|route| route.name == name);
        let number = number.ok_or_else(|| SendError::UnknownRoute(name.into()))?;
        if payload.len() > *limit {
            return Err(SendError::TooLarge { bytes: payload.len(), limit: *limit });
        }
        routes[number].up.then_some(number as u8).ok_or_else(|| SendError::RouteDown(name.into()))
    }

    /// Handles any frame but a message or a close, and returns the event that it causes.
    pub(crate) fn control<P>(&mut self, frame: &ToClient<'_>) -> Result<Option<Event<P>>, Closed> {
        Ok(Some(match *frame {
            ToClient::RouteUp { route } => {
                Event::RouteUp { route: self.set_route_up(route, true)? }
            }
            ToClient::RouteDown { route, reason } => {
                // The gateway drops this route's messages only until our next `Ack` on the
                // connection, so none of them may still be on its way by the lane.
                if let Some(state) = &mut self.streams {
                    state.streams.repeat_on_connection();
                }
                Event::RouteDown { route: self.set_route_up(route, false)?, reason }
            }
            ToClient::Transferred { route } => {
                Event::Transferred { route: self.set_route_up(route, true)? }
            }
            ToClient::GoAway(notice) => {
                self.retry_after = millis(notice.retry_after_ms);
                if let Some(state) = &mut self.streams {
                    state.is_draining = true;
                }
                Event::GoAway {
                    deadline: millis(notice.deadline_ms),
                    retry_after: self.retry_after,
                }
            }
            _ => return Ok(None),
        }))
    }

    fn set_route_up(&mut self, number: u8, up: bool) -> Result<String, Closed> {
        let unknown = || Closed::new(Reason::PROTOCOL_ERROR, format!("there is no route {number}"));
        let route = self.welcome.routes.get_mut(usize::from(number)).ok_or_else(unknown)?;
        route.up = up;
        Ok(route.name.clone())
    }
}

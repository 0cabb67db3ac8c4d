//! The stories' usual client: the real SDK, behind calls that block. Its session is a player's, with
//! streams, a ticket, the lane and AES. A story that needs raw bytes or silence takes a `BareClient`.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Mutex;

use fangate_client::{Event, SendError};
use fangate_wire::{PublicKey, Reason};
use tokio::runtime::Handle;

use super::{Got, PATIENCE, eventually};

/// A client that a story does not read stops at this, so that the rest backs up in the gateway.
const MAX_EVENT_BYTES: usize = 64 << 10;

/// One thread serves all clients' sockets, since a story may have thousands. A socket belongs to the network
/// namespace of the thread that opens it, so each namespace has a thread of its own.
fn runtime() -> Handle {
    static RUNTIMES: Mutex<BTreeMap<PathBuf, Handle>> = Mutex::new(BTreeMap::new());
    let namespace = std::fs::read_link("/proc/thread-self/ns/net").unwrap();
    let start = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let handle = runtime.handle().clone();
        std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
        handle
    };
    RUNTIMES.lock().unwrap().entry(namespace).or_insert_with(start).clone()
}

/// Dropping it logs out in good order, which its backends hear as `normal`.
pub struct Client {
    sdk: fangate_client::Client,
    /// Each route's name, and whether it was up at login.
    pub routes: Vec<(String, bool)>,
    has_ended: bool,
}

impl Client {
    pub fn log_in(address: SocketAddr, key: &PublicKey, token: &str) -> Result<Self, Reason> {
        let (sdk, driver) = fangate_client::Client::builder(address, *key, token)
            .max_event_bytes(MAX_EVENT_BYTES)
            .build();
        runtime().spawn(driver);
        let mut client = Self { sdk, routes: Vec::new(), has_ended: false };
        match client.next() {
            Got::Welcome(routes) => Ok(Self { routes, ..client }),
            Got::Close(reason, _) => Err(reason),
            other => panic!("expected a welcome, got {other:?}"),
        }
    }

    /// Waits for room. A message for a route that is down, or after the session's end, is dropped.
    pub fn send(&mut self, route: u8, kind: u32, payload: &[u8]) {
        let (name, _) = &self.routes[usize::from(route)];
        eventually("the client has room to send", || match self.sdk.send(name, kind, payload) {
            Ok(()) | Err(SendError::RouteDown(_) | SendError::NotConnected) => true,
            Err(SendError::Full) => false,
            Err(error) => panic!("{error}"),
        });
    }

    #[track_caller]
    pub fn next(&mut self) -> Got {
        if self.has_ended {
            return Got::End;
        }
        match self.sdk.wait(PATIENCE).expect("nothing arrived") {
            Event::Connected(welcome) => {
                Got::Welcome(welcome.routes.into_iter().map(|it| (it.name, it.up)).collect())
            }
            Event::Message { kind, payload } => Got::Message(kind, payload),
            Event::RouteUp { route, .. } => Got::RouteUp(self.number_of(&route)),
            Event::RouteDown { route, reason, .. } => {
                Got::RouteDown(self.number_of(&route), reason)
            }
            Event::Transferred { route, .. } => Got::Transferred(self.number_of(&route)),
            Event::GoAway { .. } => Got::GoAway,
            Event::Closed(cause) => {
                self.has_ended = true;
                Got::Close(cause.reason, cause.detail)
            }
            other => panic!("unexpected {other:?}"),
        }
    }

    /// Logs out, and waits until the gateway has taken all that was sent.
    #[track_caller]
    pub fn leave(self) {
        assert!(self.sdk.close(PATIENCE), "the gateway did not take the client's last messages");
    }

    fn number_of(&self, route: &str) -> u8 {
        self.routes.iter().position(|(name, _)| name == route).unwrap() as u8
    }
}

/// What a story expects of either kind of client.
macro_rules! is_a_client {
    ($($client:ty),*) => {$(
        impl $client {
            /// The kind of the next frame, which must be a message.
            #[track_caller]
            pub fn next_kind(&mut self) -> u32 {
                match self.next() {
                    Got::Message(kind, _) => kind,
                    other => panic!("expected a message, got {other:?}"),
                }
            }

            /// The next frame must be a close for this reason, and the last. Gives its detail.
            #[track_caller]
            pub fn expect_close(&mut self, expected: Reason) -> String {
                match [self.next(), self.next()] {
                    [Got::Close(reason, detail), Got::End] if reason == expected => detail,
                    other => panic!("expected a close as {expected}, got {other:?}"),
                }
            }
        }

        impl AnyClient for $client {
            fn send(&mut self, route: u8, kind: u32, payload: &[u8]) {
                Self::send(self, route, kind, payload);
            }

            fn next(&mut self) -> Got {
                Self::next(self)
            }
        }
    )*};
}

/// For helpers that take either kind of client.
pub trait AnyClient {
    fn send(&mut self, route: u8, kind: u32, payload: &[u8]);

    #[track_caller]
    fn next(&mut self) -> Got;
}

is_a_client!(Client, super::BareClient);

//! A backend's settings.

use std::time::Duration;

use fangate_wire::link::is_backend_name;

use crate::dial::Plan;
use crate::{Backend, LinkKey, SetupError};

/// A backend's right to its name, granted by something that all processes of that name agree on,
/// such as a row in their database. See [`Builder::claim`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct NameClaim {
    /// Identifies that database or other authority. Epochs are compared only within one authority.
    pub authority: u64,
    /// A number that rises each time the authority grants the name, so no two processes share one.
    pub epoch: u64,
}

/// The settings that hold for a backend's whole life.
#[derive(Debug, Clone)]
pub(crate) struct Settings {
    pub(crate) name: String,
    pub(crate) takeover: bool,
    pub(crate) claim: Option<NameClaim>,
    pub(crate) remember_routes: bool,
    pub(crate) io_uring: bool,
    pub(crate) redial: (Duration, Duration),
    pub(crate) max_event_bytes: usize,
    pub(crate) max_command_bytes: usize,
    pub(crate) drop_slow_links: bool,
    pub(crate) away_events: bool,
    pub(crate) lag_events: bool,
}

/// The settings of a [`Backend`] that has not started yet. [`Backend::builder`] creates one.
#[derive(Debug, Clone)]
#[must_use]
pub struct Builder {
    settings: Settings,
    plan: Plan,
}

impl Builder {
    pub(crate) fn new(name: String) -> Self {
        let settings = Settings {
            name,
            takeover: false,
            claim: None,
            remember_routes: true,
            io_uring: true,
            redial: (Duration::from_millis(100), Duration::from_secs(5)),
            max_event_bytes: 16 << 20,
            max_command_bytes: 16 << 20,
            drop_slow_links: false,
            away_events: false,
            lag_events: false,
        };
        Self { settings, plan: Plan::default() }
    }

    /// Sets the addresses of the gateways' backend listeners, each as `host:port` or `unix:PATH`. A
    /// host name is looked up at every dial.
    pub fn gateways(mut self, gateways: impl IntoIterator<Item = impl ToString>) -> Self {
        self.plan.gateways = gateways.into_iter().map(|gateway| gateway.to_string()).collect();
        self
    }

    /// Also dials every gateway that `directory` lists, now or later. This needs a
    /// [`key`](Self::key).
    ///
    /// A change in the directory never closes a working link. When a gateway is draining or no
    /// longer listed, the backend only stops redialling it, and the last
    /// [`LinkDown`](crate::Event::LinkDown) has `retrying` false. If you list gateways as well,
    /// spell each address as its gateway announces it, or that gateway is dialled twice.
    ///
    /// Once a successor has taken the name over on any gateway, no further one is dialled until
    /// [`Backend::set_gateways`] is called, if only with an empty list. That does not hold for a
    /// backend with a [`claim`](Self::claim).
    #[cfg(feature = "nats")]
    pub fn discover(mut self, directory: &crate::cluster::Directory) -> Self {
        self.plan.discovery.directory = Some(directory.clone());
        self
    }

    /// Sets the key that the gateways share with their backends. Without a key, the backend can
    /// dial only Unix sockets, and its links are not encrypted.
    pub fn key(mut self, key: LinkKey) -> Self {
        self.plan.key = Some(key);
        self
    }

    /// Whether to replace a backend that is already linked under this name. It is off by default,
    /// and this backend then keeps dialling until the name is free. Only the first link to each
    /// gateway asks for a takeover, so that an old process that wakes up cannot replace its
    /// successor. Among discovered gateways, only those found in the first ten seconds are asked.
    pub fn takeover(mut self, takeover: bool) -> Self {
        self.settings.takeover = takeover;
        self
    }

    /// Lets an authority of yours decide which process has the name, so that all gateways agree.
    ///
    /// If the linked backend has a claim from the same authority, this backend takes the name when
    /// its epoch is at least as high, and otherwise keeps dialling. If that claim is from another
    /// authority, this backend keeps dialling. If the linked backend has no claim,
    /// [`takeover`](Self::takeover) decides. A backend with a claim also keeps dialling after it
    /// has been replaced, so stop it when the authority says that it has lost the name.
    pub fn claim(mut self, claim: NameClaim) -> Self {
        self.settings.claim = Some(claim);
        self
    }

    /// Whether a user who was transferred here comes back here if it logs in again soon, which is
    /// the default. Turn it off if your backends keep their own record of where each character is.
    /// A login then goes where its token says, and that backend sends it on by a transfer.
    pub fn remember_routes(mut self, remember_routes: bool) -> Self {
        self.settings.remember_routes = remember_routes;
        self
    }

    /// Whether to try io_uring for the links, which is the default. Where the system refuses it,
    /// they use plain tokio.
    pub fn io_uring(mut self, io_uring: bool) -> Self {
        self.settings.io_uring = io_uring;
        self
    }

    /// Sets the delay before a redial, which doubles from `shortest` to `longest`. Up to half of
    /// each delay is taken off at random. The delay returns to `shortest` only after a link has
    /// been up for `longest`. The defaults are 100 ms and 5 s, and each is clamped to between 1 ms
    /// and 1 h.
    pub fn redial(mut self, shortest: Duration, longest: Duration) -> Self {
        let hour = Duration::from_secs(3600);
        let shortest = shortest.clamp(Duration::from_millis(1), hour);
        self.settings.redial = (shortest, longest.clamp(shortest, hour));
        self
    }

    /// Sets how many bytes of events may wait for the caller before the links stop reading. The
    /// default is 16 MiB. Each link may exceed the limit by one read of 64 KiB, or by one frame.
    pub fn max_event_bytes(mut self, bytes: usize) -> Self {
        self.settings.max_event_bytes = bytes;
        self
    }

    /// Sets how many bytes of commands may wait for one link before a flush blocks. The default is
    /// 16 MiB. One batch may exceed the limit, and as much again may be on its way to the socket.
    pub fn max_command_bytes(mut self, bytes: usize) -> Self {
        self.settings.max_command_bytes = bytes;
        self
    }

    /// Whether a flush drops a link whose queue is full, instead of waiting for it. It is off by
    /// default. When it is on, no flush waits or returns [`Full`](crate::FlushError::Full), so one
    /// slow gateway cannot hold up the clients of another.
    ///
    /// The link's queued commands are lost and it ends as `too_slow`, like any link that is lost:
    /// its clients are reported detached, and are attached anew once it has been redialled.
    pub fn drop_slow_links(mut self, drop_slow_links: bool) -> Self {
        self.settings.drop_slow_links = drop_slow_links;
        self
    }

    /// Whether to receive [`Away`](crate::Event::Away) and [`Back`](crate::Event::Back) for clients
    /// that lose their connections and resume. It is off by default.
    pub fn away_events(mut self, away_events: bool) -> Self {
        self.settings.away_events = away_events;
        self
    }

    /// Whether to receive [`ClientLag`](crate::Event::ClientLag) and
    /// [`LinkLag`](crate::Event::LinkLag), so that you can send less before anybody is dropped as
    /// `too_slow`. It is off by default.
    pub fn lag_events(mut self, lag_events: bool) -> Self {
        self.settings.lag_events = lag_events;
        self
    }

    /// Starts dialling, and returns without waiting for any gateway.
    ///
    /// # Errors
    ///
    /// Fails if the name or an address is malformed, if a gateway is on TCP and there is no key, or
    /// if the links' thread cannot start.
    pub fn start(self) -> Result<Backend, SetupError> {
        if !is_backend_name(&self.settings.name) {
            return Err(SetupError::BadName(self.settings.name));
        }
        #[cfg(feature = "nats")]
        if self.plan.discovery.directory.is_some() && self.plan.key.is_none() {
            return Err(SetupError::KeyNeededToDiscover);
        }
        Backend::start(self.settings, self.plan)
    }
}

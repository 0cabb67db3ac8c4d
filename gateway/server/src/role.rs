//! What the three kinds of node do differently on their threads.

use std::convert::Infallible;

use fangate_gateway_core::snapshot::{Resident, Snapshot, SnapshotError, Unsent};
use fangate_gateway_core::{
    ClientAdmission, ConnectionId, Hub, LinkAdmission, Load, Lobby, Moment, Node, Worker,
};

/// A restored node's connections, and its clients.
pub(crate) type Restored = Result<(Vec<ConnectionId>, Vec<Resident>), SnapshotError>;

pub(crate) trait Role: Node<Mail: Send> + Send + 'static {
    type Admission: Send;

    fn take_socket(&mut self, now: Moment, admission: Self::Admission) -> ConnectionId;

    fn take_load(&mut self, _load: Load) {}

    /// Only the lobby listens and releases.
    fn as_lobby(&mut self) -> Option<&mut Lobby> {
        None
    }

    /// Only a worker has to settle before it is saved.
    fn as_worker(&mut self) -> Option<&mut Worker> {
        None
    }

    fn save(&self, unsent: Unsent<'_>) -> Snapshot;

    /// Only the lobby takes `residents`, and only a worker gives any.
    fn restore(&mut self, now: Moment, bytes: &[u8], residents: Vec<Resident>) -> Restored;

    fn retire(&mut self, now: Moment);
}

impl Role for Lobby {
    type Admission = Infallible;

    fn take_socket(&mut self, _: Moment, admission: Infallible) -> ConnectionId {
        match admission {}
    }

    fn as_lobby(&mut self) -> Option<&mut Lobby> {
        Some(self)
    }

    fn save(&self, _: Unsent<'_>) -> Snapshot {
        self.save()
    }

    fn restore(&mut self, _: Moment, bytes: &[u8], residents: Vec<Resident>) -> Restored {
        self.restore(bytes, residents).map(|()| Default::default())
    }

    fn retire(&mut self, now: Moment) {
        self.retire(now);
    }
}

impl Role for Hub {
    type Admission = LinkAdmission;

    fn take_socket(&mut self, now: Moment, admission: LinkAdmission) -> ConnectionId {
        self.admit(now, admission)
    }

    fn save(&self, unsent: Unsent<'_>) -> Snapshot {
        self.save(unsent)
    }

    fn restore(&mut self, now: Moment, bytes: &[u8], _: Vec<Resident>) -> Restored {
        Ok((self.restore(now, bytes)?, Vec::new()))
    }

    fn retire(&mut self, _: Moment) {
        self.retire();
    }
}

impl Role for Worker {
    type Admission = ClientAdmission;

    fn take_socket(&mut self, now: Moment, admission: ClientAdmission) -> ConnectionId {
        self.admit(now, admission)
    }

    fn take_load(&mut self, load: Load) {
        self.handle_load(load);
    }

    fn as_worker(&mut self) -> Option<&mut Worker> {
        Some(self)
    }

    fn save(&self, unsent: Unsent<'_>) -> Snapshot {
        self.save(unsent)
    }

    fn restore(&mut self, now: Moment, bytes: &[u8], _: Vec<Resident>) -> Restored {
        self.restore(now, bytes)
    }

    fn retire(&mut self, now: Moment) {
        self.retire(now);
    }
}

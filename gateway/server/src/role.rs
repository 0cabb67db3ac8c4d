//! What the three kinds of node do differently on their threads.

use std::convert::Infallible;
use std::io;

use fangate_gateway_core::snapshot::{RestoredLogin, Snapshot, SnapshotError, Unsent};
use fangate_gateway_core::{
    ClientAdmission, ConnectionId, Handover, Hub, LinkAdmission, Load, Lobby, Moment, Node,
    PeerSource, Worker,
};

use crate::lanes::Lanes;

/// A restored node's connections, and its clients.
pub(crate) type Restored = Result<(Vec<ConnectionId>, Vec<RestoredLogin>), SnapshotError>;

/// What a thread asks of its node beyond [`Node`]. The defaults suit a node that has no listeners,
/// and that can be saved at any time.
pub(crate) trait Role: Node<Mail: Send> + Send + 'static {
    /// What the lobby hands over with a socket.
    type Admission: Send;

    /// Whether mail that arrives while the thread is paused for an upgrade belongs in the node's
    /// snapshot. A node that [settles](Self::settle) leaves such mail unread, since that could give
    /// it new work.
    const READS_MAIL_BEFORE_SAVE: bool = true;

    /// Whether the node gets so many small messages that its driver should
    /// [gather](fangate_gateway_io::Driver::gather_input) them.
    const GATHERS_INPUT: bool = false;

    fn adopt_socket(&mut self, now: Moment, admission: Self::Admission) -> ConnectionId;

    fn handle_load_sample(&mut self, _load: Load) {}

    /// Passes the datagrams that wait in the thread's sockets to the node.
    fn receive_datagrams(&mut self, _now: Moment, _lanes: &mut Lanes) {}

    /// Sends the datagrams that the node has queued during this turn.
    fn flush_datagrams(&mut self, _now: Moment, _lanes: &mut Lanes) {}

    /// Returns false once the node's listeners may be closed.
    fn wants_connections(&self) -> bool {
        false
    }

    /// Tells the node of a new connection, and returns the id under which the caller must open its
    /// socket.
    fn handle_accepted(&mut self, _now: Moment, _peer_source: PeerSource) -> ConnectionId {
        unreachable!("this node was given no listener")
    }

    fn handle_accept_error(&mut self, _now: Moment, _error: &io::Error) {
        unreachable!("this node was given no listener")
    }

    /// Tells the node that the driver has released a socket, and returns which thread gets the
    /// socket.
    fn handle_released(&mut self, _id: ConnectionId) -> Handover {
        unreachable!("this node releases no socket")
    }

    /// Returns whether the node is ready to pause for an upgrade. Its thread keeps running until it
    /// is.
    fn settle(&mut self, _now: Moment) -> bool {
        true
    }

    /// Has the node post the mail that it has been holding back. This is called once its sockets
    /// are suspended for an upgrade.
    fn post_gathered(&mut self, _now: Moment) {}

    fn save(&self, unsent: Unsent<'_>) -> Snapshot;

    /// Loads a snapshot. Only a worker returns logins, and only the lobby takes them as an
    /// argument.
    fn restore(
        &mut self,
        now: Moment,
        bytes: &[u8],
        restored_logins: Vec<RestoredLogin>,
    ) -> Restored;

    fn retire(&mut self, now: Moment);
}

impl Role for Lobby {
    type Admission = Infallible;

    fn adopt_socket(&mut self, _: Moment, admission: Infallible) -> ConnectionId {
        match admission {}
    }

    fn wants_connections(&self) -> bool {
        !self.is_draining()
    }

    fn handle_accepted(&mut self, now: Moment, peer_source: PeerSource) -> ConnectionId {
        self.admit(now, peer_source)
    }

    fn handle_accept_error(&mut self, now: Moment, error: &io::Error) {
        self.handle_accept_error(now, error);
    }

    fn handle_released(&mut self, id: ConnectionId) -> Handover {
        self.handle_released(id)
    }

    fn save(&self, _: Unsent<'_>) -> Snapshot {
        self.save()
    }

    fn restore(
        &mut self,
        _: Moment,
        bytes: &[u8],
        restored_logins: Vec<RestoredLogin>,
    ) -> Restored {
        self.restore(bytes, restored_logins).map(|()| Default::default())
    }

    fn retire(&mut self, now: Moment) {
        self.retire(now);
    }
}

impl Role for Hub {
    type Admission = LinkAdmission;

    fn adopt_socket(&mut self, now: Moment, admission: LinkAdmission) -> ConnectionId {
        self.admit(now, admission)
    }

    fn save(&self, unsent: Unsent<'_>) -> Snapshot {
        self.save(unsent)
    }

    fn restore(&mut self, now: Moment, bytes: &[u8], _: Vec<RestoredLogin>) -> Restored {
        Ok((self.restore(now, bytes)?, Vec::new()))
    }

    fn retire(&mut self, _: Moment) {
        self.retire();
    }
}

impl Role for Worker {
    type Admission = ClientAdmission;

    const READS_MAIL_BEFORE_SAVE: bool = false;
    const GATHERS_INPUT: bool = true;

    fn adopt_socket(&mut self, now: Moment, admission: ClientAdmission) -> ConnectionId {
        self.admit(now, admission)
    }

    fn handle_load_sample(&mut self, load: Load) {
        self.handle_load(load);
    }

    fn receive_datagrams(&mut self, now: Moment, lanes: &mut Lanes) {
        lanes.receive(|path, datagram| self.handle_datagram(now, path, datagram));
    }

    fn flush_datagrams(&mut self, now: Moment, lanes: &mut Lanes) {
        self.send_datagrams(|datagrams| lanes.send(now, datagrams));
    }

    fn settle(&mut self, now: Moment) -> bool {
        self.settle(now)
    }

    fn post_gathered(&mut self, now: Moment) {
        self.post_gathered(now);
    }

    fn save(&self, unsent: Unsent<'_>) -> Snapshot {
        self.save(unsent)
    }

    fn restore(&mut self, now: Moment, bytes: &[u8], _: Vec<RestoredLogin>) -> Restored {
        self.restore(now, bytes)
    }

    fn retire(&mut self, now: Moment) {
        self.retire(now);
    }
}

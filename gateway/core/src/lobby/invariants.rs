//! What holds between the lobby's parts after any call.

use super::Lobby;
use super::peer_source::PeerCounts;
use super::users::Location;
use super::visitor::{Phase, Visitor};
use crate::ConnectionId;

impl Lobby {
    /// Panics if its parts disagree. It visits every visitor and user, so it is for tests.
    pub fn check_invariants(&self) {
        let visitors = || self.visitors.iter().map(|(_, visitor)| visitor);
        self.pool.check_invariants(&self.visitors);
        self.sockets.check_invariants(visitors().filter_map(|visitor| visitor.charge));
        let counted = visitors().filter_map(|visitor| visitor.counted_address);
        self.addresses.check_invariants(counted, self.sockets.at_workers(), &self.limits);
        self.users.check_invariants();
        self.check_visitors();
        self.check_logins();
        self.check_ledger();
    }

    /// Each visitor is counted, and one that has a login is known to the table of users.
    fn check_visitors(&self) {
        let mut unfinished = PeerCounts::default();
        for (slot, visitor) in &self.visitors {
            visitor.check_invariants();
            assert!(visitor.serial <= self.last_serial, "a serial would be given out again");
            assert!(!self.is_draining() || !visitor.can_be_refused(), "a login outlasts a drain");
            if !visitor.is_closing() {
                unfinished[visitor.peer_source.peer_kind()] += 1;
            }
            self.check_user_of(slot as ConnectionId, visitor);
        }
        assert_eq!(self.unfinished, unfinished, "unfinished handshakes are miscounted");
    }

    fn check_user_of(&self, id: ConnectionId, visitor: &Visitor) {
        let login_of = |user| self.users.login_of(user).expect("a visitor's user is logged in");
        match &visitor.phase {
            Phase::Waiting(identity) => assert_eq!(login_of(&identity.user).successor, Some(id)),
            Phase::Claiming(identity) => {
                assert_eq!(login_of(&identity.user).location, Location::Claiming(id));
            }
            Phase::ReleasingClient(identity) => {
                assert_eq!(login_of(&identity.user).location, Location::Releasing(id));
            }
            Phase::ProxyHeader
            | Phase::Opening
            | Phase::Queued { .. }
            | Phase::Handshaking
            | Phase::Hello
            | Phase::Verifying
            | Phase::ReleasingResume { .. }
            | Phase::ReleasingLink(_)
            | Phase::Closing => {}
        }
    }

    /// Each login is where the table of users says, and so is the one that waits for it.
    fn check_logins(&self) {
        for (user, login) in self.users.online() {
            assert!(login.serial <= self.last_serial, "a serial would be given out again");
            match login.location {
                Location::Claiming(id) | Location::Releasing(id) => {
                    let visitor = &self.visitors[id as usize];
                    assert_eq!(visitor.serial, login.serial, "{user} has lost its visitor");
                    assert!(!visitor.is_closing(), "{user} is logged in, and refused");
                }
                Location::Worker(worker) => assert!(worker < self.limits.workers),
            }
            if let Some(id) = login.successor {
                let phase = &self.visitors[id as usize].phase;
                let waits = matches!(phase, Phase::Waiting(identity) if identity.user == *user);
                assert!(waits, "the successor of {user} is in phase {phase:?}");
            }
        }
    }

    /// The ledger has the same logins as the table of users.
    fn check_ledger(&self) {
        let Some(ledger) = &self.ledger else { return };
        ledger.check_invariants();
        assert_eq!(ledger.online_count(), self.users.online_count(), "the ledger has other users");
        for (user, login) in self.users.online() {
            assert!(ledger.is_online(user), "the ledger does not know {user}");
            let is_claiming = matches!(login.location, Location::Claiming(_));
            assert_eq!(ledger.is_claiming(user), is_claiming, "the admission of {user} is lost");
        }
    }
}

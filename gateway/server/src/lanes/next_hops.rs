//! A worker's memory of the Ethernet addresses that lead to its clients.

use std::net::IpAddr;
use std::time::Duration;

use fangate_gateway_core::Moment;
use fangate_gateway_io::NextHop;
use hashbrown::HashMap;

/// How long an answer is used before it is asked for again.
const LIFETIME: Duration = Duration::from_secs(10);
/// How long a peer without a next hop waits before it is asked for again.
const RETRY_TIME: Duration = Duration::from_secs(1);
/// Datagrams to further peers take the ordinary socket.
const MAX_ENTRIES: usize = 1 << 17;

/// The gateway's address, and a client's.
pub(super) type Addresses = (IpAddr, IpAddr);

/// What to do with a datagram.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Lookup {
    Found(NextHop),
    /// Send it by the ordinary socket.
    Unknown,
    /// Send it by the ordinary socket, and ask for the next hop. That datagram also has the kernel
    /// check its neighbour.
    Ask,
}

#[derive(Default)]
pub(super) struct NextHops {
    /// Each next hop, with the moment at which it is asked for again. Every datagram is looked up
    /// here, so the hasher is a quick one with a random seed. Only a client that has logged in can
    /// add an entry.
    entries: HashMap<Addresses, (Option<NextHop>, Moment)>,
    next_purge: Moment,
}

impl NextHops {
    pub(super) fn look_up(&mut self, now: Moment, addresses: Addresses) -> Lookup {
        if let Some((hop, stale)) = self.entries.get_mut(&addresses) {
            if now < *stale {
                return hop.map_or(Lookup::Unknown, Lookup::Found);
            }
            *stale = now + RETRY_TIME;
            return Lookup::Ask;
        }
        if now >= self.next_purge {
            self.next_purge = now + LIFETIME;
            self.entries.retain(|_, (_, stale)| now < *stale + LIFETIME);
        }
        if self.entries.len() >= MAX_ENTRIES {
            return Lookup::Unknown;
        }
        self.entries.insert(addresses, (None, now + RETRY_TIME));
        Lookup::Ask
    }

    /// Makes every peer use the ordinary socket, until its next hop has been asked for again.
    pub(super) fn forget(&mut self, now: Moment) {
        for entry in self.entries.values_mut() {
            *entry = (None, now + RETRY_TIME);
        }
    }

    pub(super) fn answer(&mut self, now: Moment, addresses: Addresses, hop: Option<NextHop>) {
        if let Some(entry) = self.entries.get_mut(&addresses) {
            *entry = (hop, now + if hop.is_some() { LIFETIME } else { RETRY_TIME });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_asked_for_once_and_again_when_it_is_stale() {
        let addresses = ([192, 0, 2, 1].into(), [192, 0, 2, 2].into());
        let hop = NextHop { source: [1; 6], destination: [2; 6] };
        let mut hops = NextHops::default();
        let now = Moment::START;
        assert_eq!([(); 2].map(|()| hops.look_up(now, addresses)), [Lookup::Ask, Lookup::Unknown]);
        hops.answer(now, addresses, Some(hop));
        assert_eq!(hops.look_up(now, addresses), Lookup::Found(hop));
        let later = [(); 2].map(|()| hops.look_up(now + LIFETIME, addresses));
        assert_eq!(later, [Lookup::Ask, Lookup::Found(hop)]);
    }
}

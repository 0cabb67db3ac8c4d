//! Asking the kernel about interfaces, routes and neighbours. Every call waits for its answer.

use std::io;
use std::net::IpAddr;

use netlink_packet_core::{NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
use netlink_packet_route::link::{LinkAttribute, LinkLayerType, LinkMessage};
use netlink_packet_route::neighbour::{NeighbourAddress, NeighbourAttribute, NeighbourMessage};
use netlink_packet_route::route::{RouteAddress, RouteAttribute, RouteMessage, RouteType};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage};
use netlink_sys::Socket;
use netlink_sys::protocols::NETLINK_ROUTE;

/// An Ethernet interface.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Interface {
    pub(crate) index: u32,
    pub(crate) address: [u8; 6],
    /// How many send queues the driver has room for. Fewer may be active.
    pub(crate) max_send_queues: u32,
}

pub(crate) struct Netlink(Socket);

impl Netlink {
    pub(crate) fn open() -> io::Result<Self> {
        let mut socket = Socket::new(NETLINK_ROUTE)?;
        socket.bind_auto()?;
        Ok(Self(socket))
    }

    pub(crate) fn interface(&self, name: &str) -> io::Result<Interface> {
        let mut question = LinkMessage::default();
        question.attributes.push(LinkAttribute::IfName(name.into()));
        let RouteNetlinkMessage::NewLink(link) =
            self.ask(RouteNetlinkMessage::GetLink(question))?
        else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        let mut address = None;
        let mut max_send_queues = 1;
        for attribute in link.attributes {
            match attribute {
                LinkAttribute::Address(bytes) => address = bytes.try_into().ok(),
                LinkAttribute::NumTxQueues(count) => max_send_queues = count,
                _ => {}
            }
        }
        let address = address.filter(|_| link.header.link_layer_type == LinkLayerType::Ether);
        let address = address.ok_or_else(|| io::Error::other("it is no Ethernet interface"))?;
        Ok(Interface { index: link.header.index, address, max_send_queues })
    }

    /// The Ethernet address that the kernel would send to. `None` if it would use another
    /// interface, or does not know the address yet.
    pub(crate) fn next_hop(&self, interface: u32, local: IpAddr, peer: IpAddr) -> Option<[u8; 6]> {
        let neighbour = self.neighbour_toward(interface, local, peer)?;
        let mut question = NeighbourMessage::default();
        question.header.family = family(neighbour);
        question.header.ifindex = interface;
        question.attributes.push(NeighbourAttribute::Destination(match neighbour {
            IpAddr::V4(address) => NeighbourAddress::Inet(address),
            IpAddr::V6(address) => NeighbourAddress::Inet6(address),
        }));
        let answer = self.ask(RouteNetlinkMessage::GetNeighbour(question));
        let Ok(RouteNetlinkMessage::NewNeighbour(entry)) = answer else { return None };
        entry.attributes.into_iter().find_map(|attribute| match attribute {
            NeighbourAttribute::LinkLayerAddress(bytes) => bytes.try_into().ok(),
            _ => None,
        })
    }

    /// The router on the way to `peer`, or the peer itself if it is on the link.
    fn neighbour_toward(&self, interface: u32, local: IpAddr, peer: IpAddr) -> Option<IpAddr> {
        let mut question = RouteMessage::default();
        let bits = if peer.is_ipv4() { 32 } else { 128 };
        question.header.address_family = family(peer);
        question.header.destination_prefix_length = bits;
        question.header.source_prefix_length = bits;
        question.attributes.push(RouteAttribute::Destination(peer.into()));
        question.attributes.push(RouteAttribute::Source(local.into()));
        let answer = self.ask(RouteNetlinkMessage::GetRoute(question));
        let Ok(RouteNetlinkMessage::NewRoute(route)) = answer else { return None };
        let mut neighbour = peer;
        for attribute in &route.attributes {
            match *attribute {
                RouteAttribute::Gateway(RouteAddress::Inet(router)) => neighbour = router.into(),
                RouteAttribute::Gateway(RouteAddress::Inet6(router)) => neighbour = router.into(),
                // A router of the other family, or a tunnel, is left to the kernel.
                RouteAttribute::Via(_) | RouteAttribute::Encap(_) => return None,
                _ => {}
            }
        }
        let is_ours = route.attributes.contains(&RouteAttribute::Oif(interface));
        (is_ours && route.header.kind == RouteType::Unicast).then_some(neighbour)
    }

    fn ask(&self, question: RouteNetlinkMessage) -> io::Result<RouteNetlinkMessage> {
        let mut message = NetlinkMessage::from(question);
        message.header.flags = NLM_F_REQUEST;
        message.finalize();
        let mut bytes = vec![0; message.buffer_len()];
        message.serialize(&mut bytes);
        self.0.send(&bytes, 0)?;
        let (answer, _) = self.0.recv_from_full()?;
        match NetlinkMessage::deserialize(&answer).map_err(io::Error::other)?.payload {
            NetlinkPayload::InnerMessage(answer) => Ok(answer),
            NetlinkPayload::Error(error) => Err(error.to_io()),
            _ => Err(io::ErrorKind::InvalidData.into()),
        }
    }
}

fn family(address: IpAddr) -> AddressFamily {
    if address.is_ipv4() { AddressFamily::Inet } else { AddressFamily::Inet6 }
}

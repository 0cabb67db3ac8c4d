//! The PROXY protocol header, by which a load balancer passes on a client's address. Version 1 is a
//! line of text, and version 2 is binary.

use std::net::{IpAddr, SocketAddr};

use fangate_wire::Reason;

use crate::DetailedReason;

const V1_SIGNATURE: &[u8] = b"PROXY ";
/// The longest line that the specification allows, with its CR LF.
const V1_MAX_BYTES: usize = 107;
const V2_SIGNATURE: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";
const V2_FIXED_BYTES: usize = 16;
/// Room for the addresses and for any extensions that balancers are known to add.
const V2_MAX_BODY_BYTES: usize = 2048;
const V2_LOCAL: u8 = 0x20;
const V2_PROXY: u8 = 0x21;

/// A whole header.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ProxyHeader {
    /// How many bytes it took.
    pub length: usize,
    /// The client's address. A balancer's own health check has none, nor has a client that reached
    /// the balancer by anything but TCP.
    pub source: Option<SocketAddr>,
}

impl ProxyHeader {
    /// Reads the front of `bytes`. It fails at the first byte that fits neither signature, and gives
    /// `None` until it has enough.
    pub fn decode(bytes: &[u8]) -> Result<Option<Self>, DetailedReason> {
        let may_be = |signature: &[u8]| bytes.iter().zip(signature).all(|(a, b)| a == b);
        if may_be(V1_SIGNATURE) {
            decode_v1(bytes)
        } else if may_be(V2_SIGNATURE) {
            decode_v2(bytes)
        } else {
            Err(malformed("it is missing, and this address is in proxy_protocol_from"))
        }
    }

    pub(super) fn has_signature(bytes: &[u8]) -> bool {
        bytes.starts_with(V1_SIGNATURE) || bytes.starts_with(V2_SIGNATURE)
    }
}

fn malformed(what: &str) -> DetailedReason {
    DetailedReason::new(Reason::PROTOCOL_ERROR, format!("PROXY header: {what}"))
}

fn decode_v1(bytes: &[u8]) -> Result<Option<ProxyHeader>, DetailedReason> {
    let allowed = &bytes[..bytes.len().min(V1_MAX_BYTES)];
    let Some(end) = allowed.windows(2).position(|pair| pair == b"\r\n") else {
        let is_too_long = allowed.len() == V1_MAX_BYTES;
        return if is_too_long { Err(malformed("its line is too long")) } else { Ok(None) };
    };
    let line = String::from_utf8_lossy(&bytes[..end]);
    let source = match line.split(' ').collect::<Vec<_>>()[..] {
        [_, "UNKNOWN", ..] => None,
        [_, "TCP4" | "TCP6", address, _, port, _] => {
            let address = address.parse().map_err(|_| malformed("its source is no IP address"))?;
            let port = port.parse().map_err(|_| malformed("its source port is no port"))?;
            Some(SocketAddr::new(address, port))
        }
        _ => return Err(malformed("expected UNKNOWN, or TCP4 or TCP6 with addresses and ports")),
    };
    Ok(Some(ProxyHeader { length: end + 2, source }))
}

fn decode_v2(bytes: &[u8]) -> Result<Option<ProxyHeader>, DetailedReason> {
    let Some(&[.., command, family, high, low]) = bytes.first_chunk::<V2_FIXED_BYTES>() else {
        return Ok(None);
    };
    let body_bytes = usize::from(u16::from_be_bytes([high, low]));
    if body_bytes > V2_MAX_BODY_BYTES {
        return Err(malformed("it is too long"));
    }
    let length = V2_FIXED_BYTES + body_bytes;
    let Some(body) = bytes.get(V2_FIXED_BYTES..length) else { return Ok(None) };
    let cut_short = || malformed("its addresses are cut short");
    let source = match (command, family) {
        (V2_LOCAL, _) => None,
        // TCP over IPv4, and over IPv6.
        (V2_PROXY, 0x11) => Some(source::<4>(body).ok_or_else(cut_short)?),
        (V2_PROXY, 0x21) => Some(source::<16>(body).ok_or_else(cut_short)?),
        // Unspecified, UDP over either, and a Unix stream or datagram.
        (V2_PROXY, 0x00 | 0x12 | 0x22 | 0x31 | 0x32) => None,
        _ => return Err(malformed("its version, command or address family is unknown")),
    };
    Ok(Some(ProxyHeader { length, source }))
}

/// The body is the source address, the destination address, and then their ports.
fn source<const N: usize>(body: &[u8]) -> Option<SocketAddr>
where
    IpAddr: From<[u8; N]>,
{
    let &[high, low, _, _] = body.get(2 * N..)?.first_chunk()?;
    Some(SocketAddr::new(IpAddr::from(*body.first_chunk()?), u16::from_be_bytes([high, low])))
}

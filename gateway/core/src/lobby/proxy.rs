//! The PROXY protocol header, version 2, by which a load balancer passes on a client's address.

use std::net::{IpAddr, SocketAddr};

use fangate_wire::Reason;

use crate::Refusal;

const SIGNATURE: &[u8; 12] = b"\r\n\r\n\0\r\nQUIT\n";
const FIXED_BYTES: usize = 16;
/// Room for the addresses and for any extensions that balancers are known to add.
const MAX_BODY_BYTES: usize = 2048;

/// A whole header.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ProxyHeader {
    /// How many bytes it took.
    pub length: usize,
    /// The client's address. A balancer's own health check has none.
    pub source: Option<SocketAddr>,
}

impl ProxyHeader {
    /// Reads the front of `bytes`. It fails at the first wrong byte of the signature, and gives
    /// `None` until it has enough.
    pub fn decode(bytes: &[u8]) -> Result<Option<Self>, Refusal> {
        let malformed =
            |what| Refusal::new(Reason::PROTOCOL_ERROR, format!("PROXY v2 header: {what}"));
        if bytes.iter().zip(SIGNATURE).any(|(byte, expected)| byte != expected) {
            return Err(malformed("it is missing"));
        }
        let Some(&[.., command, family, high, low]) = bytes.first_chunk::<FIXED_BYTES>() else {
            return Ok(None);
        };
        let body_bytes = usize::from(u16::from_be_bytes([high, low]));
        if body_bytes > MAX_BODY_BYTES {
            return Err(malformed("it is too long"));
        }
        let length = FIXED_BYTES + body_bytes;
        let Some(body) = bytes.get(FIXED_BYTES..length) else { return Ok(None) };
        let source = match (command, family) {
            (0x20, _) | (0x21, 0x00) => None,
            (0x21, 0x11) => {
                Some(source::<4>(body).ok_or_else(|| malformed("its addresses are cut short"))?)
            }
            (0x21, 0x21) => {
                Some(source::<16>(body).ok_or_else(|| malformed("its addresses are cut short"))?)
            }
            _ => return Err(malformed("it is not for TCP over IPv4 or IPv6")),
        };
        Ok(Some(Self { length, source }))
    }
}

/// The body is the source address, the destination address, and then their ports.
fn source<const N: usize>(body: &[u8]) -> Option<SocketAddr>
where
    IpAddr: From<[u8; N]>,
{
    let &[high, low, _, _] = body.get(2 * N..)?.first_chunk()?;
    Some(SocketAddr::new(IpAddr::from(*body.first_chunk()?), u16::from_be_bytes([high, low])))
}

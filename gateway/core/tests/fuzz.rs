//! Fuzz targets for every parser here. As plain tests they run on random input for a moment.

use fangate_gateway_core::ProxyHeader;
use fangate_gateway_core::websocket::{Decoder, Upgrade};

#[test]
fn proxy_header() {
    bolero::check!().for_each(|bytes| {
        let version_1 = [b"PROXY TCP4 192.0.2.1 ", bytes, b" 1 2\r\n"].concat();
        let version_2 = [b"\r\n\r\n\0\r\nQUIT\n", bytes].concat();
        for bytes in [bytes, &version_1, &version_2] {
            if let Ok(Some(header)) = ProxyHeader::decode(bytes) {
                assert_eq!(ProxyHeader::decode(&bytes[..header.length]), Ok(Some(header)));
                assert_eq!(ProxyHeader::decode(&bytes[..header.length - 1]), Ok(None));
            }
        }
    });
}

#[test]
fn websocket_frames() {
    let read = |stream: &[u8], step: usize| {
        let (mut decoder, mut payload) = (Decoder::default(), Vec::new());
        let outcome = stream.chunks(step).try_for_each(|bytes| {
            decoder.decode(bytes, 3000, &mut |part| payload.extend_from_slice(part))
        });
        (payload, decoder.ping, outcome)
    };
    bolero::check!().for_each(|bytes| {
        if let Some((&step, stream)) = bytes.split_first() {
            assert_eq!(read(stream, usize::from(step) + 1), read(stream, usize::MAX));
        }
    });
}

#[test]
fn websocket_upgrade() {
    let start = b"GET / HTTP/1.1\r\nHost: a\r\nUpgrade: websocket\r\nConnection: upgrade\r\nSec-WebSocket-Version: 13\r\n\
        Sec-WebSocket-Protocol: fangate.v1\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nOrigin: ";
    bolero::check!().for_each(|bytes| {
        for bytes in [bytes, &[start, bytes, b"\r\n\r\n"].concat()] {
            if let Ok(Some(upgrade)) = Upgrade::decode(bytes, &[]) {
                assert!(upgrade.length <= bytes.len() && upgrade.response.lines().count() == 6);
            }
        }
    });
}

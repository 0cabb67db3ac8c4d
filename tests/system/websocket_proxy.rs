//! Browsers behind a proxy on the gateway's own host are limited by their own addresses.

use std::io::{Read, Write};
use std::net::{IpAddr, TcpStream};

use crate::support::{BareClient, Gateway, Heard, Peer};

const UPGRADED: &str = "101";
const TOO_MANY: &str = "429";

/// Without resume, an address that has its one connection is refused before the upgrade.
fn start(flags: &str) -> Gateway {
    let limit = "--max-connections-per-address 1 --resume-window 0s";
    let listener = "--websocket-listen 127.0.0.1:0 --websocket-behind-proxy true";
    Gateway::start("auto", &format!("{listener} {limit} {flags}"))
}

/// Asks for a WebSocket with these further headers, and gives the status too.
fn open(gateway: &Gateway, headers: &str) -> (TcpStream, String) {
    let mut stream = Peer::dial(gateway.ready.websocket_listen[0]);
    let request = format!(
        "GET / HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\
         Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n\
         Sec-WebSocket-Protocol: fangate.v1\r\n{headers}\r\n"
    );
    stream.write_all(request.as_bytes()).unwrap();
    let mut start = [0; "HTTP/1.1 101".len()];
    stream.read_exact(&mut start).unwrap();
    (stream, String::from_utf8_lossy(&start["HTTP/1.1 ".len()..]).into())
}

fn forwarded_for(addresses: &str) -> String {
    format!("X-Forwarded-For: {addresses}\r\n")
}

/// The address that a backend is given for a browser with these headers.
fn address_seen(gateway: &Gateway, headers: &str) -> IpAddr {
    let mut backend = gateway.backend("oman");
    let (mut stream, _) = open(gateway, headers);
    let hello = BareClient::hello(&gateway.token("ann", &[("world", "oman")]));
    let length = (hello.len() as u16).to_be_bytes();
    stream.write_all(&[&[0x82, 0xfe], &length[..], &[0; 4], &hello].concat()).unwrap();
    let Heard::Attached { address, .. } = backend.next() else { panic!("it did not attach") };
    address.ip()
}

#[test]
fn each_browser_counts_under_the_address_that_the_proxy_has_added() {
    let gateway = start("");
    let (_first, status) = open(&gateway, &forwarded_for("192.0.2.1"));
    assert_eq!(status, UPGRADED);
    assert_eq!(open(&gateway, &forwarded_for("203.0.113.5, 192.0.2.1:80")).1, TOO_MANY);
    assert_eq!(open(&gateway, &forwarded_for("192.0.2.1, 2001:db8::1")).1, UPGRADED);
}

#[test]
fn browsers_that_the_proxy_does_not_name_share_one_limit() {
    let gateway = start("");
    let (_first, status) = open(&gateway, "");
    assert_eq!(status, UPGRADED);
    assert_eq!(open(&gateway, &forwarded_for("unknown")).1, TOO_MANY);
}

#[test]
fn a_backend_sees_the_browsers_address() {
    assert_eq!(address_seen(&start(""), &forwarded_for("192.0.2.1")).to_string(), "192.0.2.1");
}

#[test]
fn the_header_is_ignored_from_a_peer_that_is_not_exempt() {
    let gateway = start("--unlimited-addresses 198.51.100.0/24");
    assert!(address_seen(&gateway, &forwarded_for("192.0.2.1")).is_loopback());
}

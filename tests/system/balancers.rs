//! What load balancers and browsers really send. `proxies` runs the real ones.

use std::io::{Read, Write};
use std::net::SocketAddr;

use fangate_wire::Reason;

use crate::support::{BareClient, Gateway, Heard, Peer, eventually};

fn version_2(command: u8, family: u8, body: &[u8]) -> Vec<u8> {
    let length = (body.len() as u16).to_be_bytes();
    [b"\r\n\r\n\0\r\nQUIT\n", &[command, family][..], &length, body].concat()
}

fn exchange(address: SocketAddr, parts: &[&[u8]]) -> String {
    let mut stream = Peer::dial(address);
    for part in parts {
        stream.write_all(part).unwrap();
    }
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    response
}

#[test]
fn every_kind_of_health_check_gets_the_true_status() {
    let gateway = Gateway::start("auto", "");
    let address = gateway.ready.metrics_listen.unwrap();
    let with_padding = [&[192, 0, 2, 1, 192, 0, 2, 2, 0, 1, 0, 2, 4, 0, 60][..], &[0; 60]].concat();
    let headers = [
        Vec::new(),
        b"PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\n".into(),
        version_2(0x20, 0x00, &[]),
        version_2(0x21, 0x11, &with_padding),
    ];
    let assert_status = |status: &str, body: &str| {
        for header in &headers {
            for method in ["GET", "OPTIONS", "HEAD"] {
                let request = format!("{method} /readyz HTTP/1.0\r\n\r\n");
                let (start, rest) = header.split_at(header.len() / 2);
                let response = exchange(address, &[start, rest, request.as_bytes()]);
                let sent = if method == "HEAD" { "" } else { body };
                let end = format!("Content-Length: {}\r\n\r\n{sent}", body.len());
                assert!(&response[9..12] == status && response.ends_with(&end), "{response}");
            }
        }
    };
    assert_status("503", "no backend is linked\n");
    let _backend = gateway.backend("oman");
    gateway.await_metric("links", 1..=1);
    assert_status("200", "ok\n");
    assert!(exchange(address, &[b"DELETE /readyz HTTP/1.1\r\n\r\n"]).starts_with("HTTP/1.1 405"));
}

#[test]
fn both_versions_of_the_proxy_header_are_read() {
    let gateway = Gateway::start("auto", "--proxy-protocol-from 127.0.0.1/32");
    let mut backend = gateway.backend("oman");
    let log_in = |header: &[u8]| {
        let mut stream = Peer::dial(gateway.address());
        stream.write_all(header).unwrap();
        let token = gateway.token(&fastrand::u64(..).to_string(), &[("world", "oman")]);
        BareClient::log_in_on(stream, &gateway.keys.public_key, &token)
    };
    let mut clients = Vec::new();
    for (header, source) in [
        (b"PROXY TCP4 192.0.2.1 192.0.2.2 5000 7400\r\n".to_vec(), Some("192.0.2.1:5000")),
        (b"PROXY TCP6 2001:db8::1 ::1 5000 7400\r\n".into(), Some("[2001:db8::1]:5000")),
        (b"PROXY TCP6 ::ffff:192.0.2.3 ::1 1 2\r\n".into(), Some("192.0.2.3:1")),
        (b"PROXY UNKNOWN\r\n".into(), None),
        (b"PROXY UNKNOWN ::1 ::1 1 2\r\n".into(), None),
        (version_2(0x21, 0x31, &[0; 216]), None),
    ] {
        let client = log_in(&header).unwrap();
        let own = client.stream.local_addr().unwrap();
        let expected = source.map_or(own, |source| source.parse().unwrap());
        assert!(matches!(backend.next(), Heard::Attached { address, .. } if address == expected));
        clients.push(client);
    }
    for header in [
        b"PROXY TCP4 example.com 192.0.2.2 1 2\r\n".to_vec(),
        b"PROXY TCP4 192.0.2.1 192.0.2.2 65536 2\r\n".into(),
        b"PROXY TCP4 192.0.2.1\r\n".into(),
        format!("PROXY UNKNOWN {}\r\n", "x".repeat(100)).into(),
        version_2(0x21, 0x41, &[]),
    ] {
        assert_eq!(log_in(&header).err(), Some(Reason::PROTOCOL_ERROR));
    }
}

#[test]
fn a_header_from_an_unlisted_balancer_is_named_in_the_log() {
    let gateway = Gateway::start("auto", "--websocket-listen 127.0.0.1:0");
    let response = exchange(gateway.ready.websocket_listen[0], &[b"PROXY UNKNOWN\r\n"]);
    assert!(response.starts_with("HTTP/1.1 400"), "{response}");
    eventually("the log says why", || gateway.process.log().contains("proxy_protocol_from"));
}

#[test]
fn an_origin_matches_however_it_is_spelt() {
    let cases = [
        ("https://a.example:443", "https://a.example"),
        ("http://b.example:80/", "http://b.example"),
        ("HTTPS://C.Example/play/index.html", "https://c.example"),
        ("https://bücher.example", "https://xn--bcher-kva.example"),
        ("https://[2001:db8:0:0::1]:8443", "https://[2001:db8::1]:8443"),
        ("https://d.example:443", "https://d.example:443"),
        ("capacitor://localhost", "capacitor://localhost"),
    ];
    let origins = cases.map(|(written, _)| written).join(",") + ",https://*.e.example";
    let flags = format!("--websocket-listen 127.0.0.1:0 --websocket-origins {origins}");
    let gateway = Gateway::start("auto", &flags);
    let status = |origin: &str| {
        let mut stream = Peer::dial(gateway.ready.websocket_listen[0]);
        let request = format!(
            "GET / HTTP/1.1\r\nHost: a\r\nUpgrade: websocket\r\nConnection: upgrade\r\n\
             Origin: {origin}\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\
             Sec-WebSocket-Version: 13\r\nSec-WebSocket-Protocol: fangate.v1\r\n\r\n"
        );
        stream.write_all(request.as_bytes()).unwrap();
        let mut start = [0; 12];
        stream.read_exact(&mut start).unwrap();
        String::from_utf8_lossy(&start[9..]).into_owned()
    };
    for (written, sent) in cases {
        assert_eq!(status(sent), "101", "{written}");
    }
    for other in ["http://a.example", "https://a.example:80", "https://x.e.example", "null"] {
        assert_eq!(status(other), "403", "{other}");
    }
    eventually("the wildcard is named", || gateway.process.log().contains("works only alone"));
}

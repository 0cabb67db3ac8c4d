//! Browsers share the gateway with native clients, and RFC 6455 is enforced.

mod openssl;

use std::io::{Read, Write};
use std::sync::Arc;

use fangate_wire::client::ToClient;
use fangate_wire::link::{Cause, Message};
use fangate_wire::{Inbound, MAX_FRAME_BYTES, Reason};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use crate::lag::stream_until_behind;
use crate::support::{Backend, BareClient, Gateway, Got, Heard, Peer, fangate, sdk};

on_both_drivers!(
    browsers_and_native_clients_share_a_channel,
    a_bad_upgrade_gets_its_status,
    a_bad_frame_gets_its_close_code,
    a_browser_that_does_not_read_is_reported_to_be_behind,
);

const REQUEST: &str = "GET /play HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: keep-alive, Upgrade\r\n\
    Origin: https://play.example.com\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nSec-WebSocket-Version: 13\r\n\
    Sec-WebSocket-Protocol: other, fangate.v1\r\n\r\n";

trait Stream: Read + Write {}
impl<T: Read + Write> Stream for T {}

struct Site {
    gateway: Gateway,
    backend: Backend,
    tls: Option<Arc<ClientConfig>>,
}

impl Site {
    fn new(io: &str, is_secure: bool) -> Self {
        let identity = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        let tls_flags = if is_secure { "--tls-certificate cert.pem --tls-key key.pem" } else { "" };
        let flags = format!(
            "--websocket-listen 127.0.0.1:0 --websocket-origins https://play.example.com {tls_flags}"
        );
        let gateway = Gateway::start_with(fangate(), io, &flags, |folder| {
            std::fs::write(folder.join("cert.pem"), identity.cert.pem()).unwrap();
            std::fs::write(folder.join("key.pem"), identity.signing_key.serialize_pem()).unwrap();
        });
        let mut roots = RootCertStore::empty();
        roots.add(identity.cert.der().clone()).unwrap();
        let builder = ClientConfig::builder_with_provider(
            rustls::crypto::aws_lc_rs::default_provider().into(),
        );
        let tls = builder
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
        Self { backend: gateway.backend("oman"), gateway, tls: is_secure.then(|| tls.into()) }
    }

    /// The connection, and the head of the response.
    fn request(&self, request: &str) -> (Browser, String) {
        let socket = Peer::dial(self.gateway.ready.websocket_listen[0]);
        let stream: Box<dyn Stream> = match self.tls.clone() {
            Some(tls) => Box::new(StreamOwned::new(
                ClientConnection::new(tls, "localhost".try_into().unwrap()).unwrap(),
                socket,
            )),
            None => Box::new(socket),
        };
        Browser::open(stream, request)
    }

    fn log_in(&mut self, user: &str) -> (Browser, u64) {
        let (browser, head) = self.request(REQUEST);
        self.say_hello(browser, &head, user)
    }

    fn say_hello(&mut self, mut browser: Browser, head: &str, user: &str) -> (Browser, u64) {
        // The key and its answer are the example in RFC 6455.
        assert!(
            head.starts_with("HTTP/1.1 101") && head.contains("s3pPLMBiTxaQ9kYGzzhZRbK+xOo="),
            "{head}"
        );
        browser.write(0x82, &BareClient::hello(&self.gateway.token(user, &[("world", "oman")])));
        assert!(matches!(ToClient::decode(&browser.next_frame()), Ok(ToClient::Welcome { .. })));
        (browser, self.backend.expect_attached(Cause::Login))
    }
}

struct Browser {
    stream: Box<dyn Stream>,
    inbound: Inbound,
}

fn masked(first: u8, payload: &[u8]) -> Vec<u8> {
    let length = match payload.len() {
        short @ ..126 => vec![0x80 | short as u8],
        medium @ ..0x1_0000 => [&[0xfe][..], &(medium as u16).to_be_bytes()].concat(),
        long => [&[0xff][..], &(long as u64).to_be_bytes()].concat(),
    };
    let mask = [1, 2, 3, 4];
    let payload = payload.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask);
    [first].into_iter().chain(length).chain(mask).chain(payload).collect()
}

impl Browser {
    /// The connection, and the head of the response.
    fn open(mut stream: Box<dyn Stream>, request: &str) -> (Self, String) {
        stream.write_all(request.as_bytes()).unwrap();
        let mut browser = Self { stream, inbound: Inbound::new(None, MAX_FRAME_BYTES) };
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            head.push(browser.read(1)[0].into());
        }
        (browser, head)
    }

    fn write(&mut self, first: u8, payload: &[u8]) {
        self.stream.write_all(&masked(first, payload)).unwrap();
    }

    fn read(&mut self, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        self.stream.read_exact(&mut bytes).unwrap();
        bytes
    }

    /// Takes in one WebSocket frame, and gives it unless it is a binary message.
    fn pump(&mut self) -> Option<(u8, Vec<u8>)> {
        let header = self.read(2);
        let length = match header[1] {
            126 => self.read(2),
            127 => self.read(8),
            short => vec![short],
        };
        let payload =
            self.read(length.iter().fold(0, |length, &byte| length << 8 | usize::from(byte)));
        if header[0] != 0x82 {
            return Some((header[0], payload));
        }
        self.inbound.push(&payload);
        None
    }

    fn next_control(&mut self) -> (u8, Vec<u8>) {
        std::iter::repeat_with(|| self.pump()).flatten().next().unwrap()
    }

    fn next_frame(&mut self) -> Vec<u8> {
        loop {
            match self.inbound.next_frame().unwrap() {
                Some([0]) => {}
                Some(frame) => return frame.to_vec(),
                None => assert_eq!(self.pump(), None),
            }
        }
    }
}

fn browsers_and_native_clients_share_a_channel(io: &str) {
    for is_secure in [true, false] {
        let mut site = Site::new(io, is_secure);
        let (mut native, native_handle) = site.gateway.player("native", &mut site.backend);
        let (mut browser, handle) = site.log_in("browser");
        site.backend.join("all", &[native_handle, handle]);
        for payload in [0, 122, 123, 65_530, 65_531, 900_000].map(|length| vec![5; length]) {
            site.backend.publish("all", Message::reliable(1, &payload));
            assert!(native.next() == Got::Message(1, payload.clone()));
            assert!(
                ToClient::decode(&browser.next_frame())
                    == Ok(ToClient::Message { kind: 1, payload: &payload })
            );
        }

        let frame = BareClient::frame(0, 2, &[9; 100_000]);
        browser.write(0x02, &frame[..1]);
        browser.write(0x89, b"between fragments");
        assert_eq!(browser.next_control(), (0x8a, b"between fragments".into()));
        browser.write(0x00, &frame[1..1000]);
        browser.write(0x8a, b"a pong that nobody asked for");
        browser.write(0x80, &frame[1000..]);
        assert!(site.backend.next() == Heard::Message(handle, 2, vec![9; 100_000]));
    }
}

fn a_bad_upgrade_gets_its_status(io: &str) {
    for is_secure in [true, false] {
        let mut site = Site::new(io, is_secure);
        let cookie = format!("Cookie: {}\r\nHost", "x".repeat(20_000));
        let cases = [
            ("GET", "POST", 405),
            ("HTTP/1.1", "HTTP/1.0", 400),
            ("GET /play", "\u{1}garbage", 400),
            ("Upgrade: websocket", "Accept: */*", 426),
            ("Version: 13", "Version: 8", 426),
            ("play.example.com", "play.example.com.evil.example", 403),
            ("https://play.example.com", "http://localhost", 403),
            ("fangate.v1", "fangate.v2", 400),
            ("dGhlIHNhbXBsZSBub25jZQ==", "c2hvcnQ=", 400),
            ("Host", &cookie, 431),
            ("Origin", "No-Origin", 101),
        ];
        for (right, wrong, status) in cases {
            let head = site.request(&REQUEST.replacen(right, wrong, 1)).1;
            assert!(head.starts_with(&format!("HTTP/1.1 {status}")), "{right}: {head}");
        }
        let mut chatterer = site.request(REQUEST).0;
        chatterer.stream.write_all(&masked(0x89, b"").repeat(3000)).unwrap();
        let answer = chatterer.next_frame();
        assert!(
            matches!(ToClient::decode(&answer), Ok(ToClient::Close(close)) if close.reason == Reason::FRAME_TOO_LARGE)
        );
        site.log_in("afterwards");
    }
}

fn a_bad_frame_gets_its_close_code(io: &str) {
    let mut site = Site::new(io, true);
    let (mut bystander, bystander_handle) = site.gateway.player("bystander", &mut site.backend);
    let cases = [
        (vec![0x82, 2, 1, 0], 1002, Reason::PROTOCOL_ERROR),
        (vec![0x82, 0xff, 0, 0, 1, 0, 0, 0, 0, 0], 1009, Reason::FRAME_TOO_LARGE),
        (vec![0x82, 0xfe, 0, 2], 1002, Reason::PROTOCOL_ERROR),
        (masked(0x81, b"text"), 1003, Reason::PROTOCOL_ERROR),
        (masked(0xc2, b""), 1002, Reason::PROTOCOL_ERROR),
        (masked(0x83, b""), 1002, Reason::PROTOCOL_ERROR),
        (masked(0x80, b""), 1002, Reason::PROTOCOL_ERROR),
        (masked(0x02, b"").repeat(2), 1002, Reason::PROTOCOL_ERROR),
        (masked(0x09, b""), 1002, Reason::PROTOCOL_ERROR),
        (masked(0x89, &[0; 126]), 1002, Reason::PROTOCOL_ERROR),
        (masked(0x82, &[1, 99]), 1002, Reason::PROTOCOL_ERROR),
        (masked(0x88, &1005u16.to_be_bytes()), 1002, Reason::PROTOCOL_ERROR),
        (masked(0x88, &[3, 232, 0xff]), 1007, Reason::PROTOCOL_ERROR),
        (masked(0x88, &1001u16.to_be_bytes()), 1001, Reason::NORMAL),
    ];
    for (bytes, status, reason) in cases {
        let (mut browser, handle) = site.log_in("culprit");
        browser
            .stream
            .write_all(&[masked(0x82, &BareClient::frame(0, 1, b"before")), bytes].concat())
            .unwrap();
        assert!(
            matches!(ToClient::decode(&browser.next_frame()), Ok(ToClient::Close(close)) if close.reason == reason)
        );
        assert_eq!(browser.next_control(), (0x88, u16::to_be_bytes(status).into()));
        assert_eq!(browser.stream.read(&mut [0]).unwrap(), 0);
        assert_eq!(site.backend.next(), Heard::Message(handle, 1, b"before".into()));
        assert_eq!(site.backend.next(), Heard::Detached(handle, reason));
        site.backend.round_trip(&mut bystander, 0, bystander_handle);
    }
}

fn a_browser_that_does_not_read_is_reported_to_be_behind(io: &str) {
    let site = Site::new(io, true);
    let mut backend = sdk::linked(sdk::builder("basra", &[&site.gateway]).lag_events(true), 1);
    let (mut browser, _) = site.request(REQUEST);
    browser.write(0x82, &BareClient::hello(&site.gateway.token("ann", &[("world", "basra")])));
    let handle = sdk::attached(&mut backend);
    stream_until_behind(&mut backend, handle);
}

//! A whole client against a scripted gateway on loopback, for what a real one does not do on demand.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::process::Command;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use fangate_client::{Client, Event, Portable, PublicKey};
use fangate_wire::client::{Route, ToClient};
use fangate_wire::handshake::{Initiator, MESSAGE_BYTES, ResponderKey};
use fangate_wire::record::CipherState;
use fangate_wire::session::SessionTerms;
use fangate_wire::{SecretKey, Terms, capability};
use socket2::{Domain, SockRef, Socket, Type};

const PATIENCE: Duration = Duration::from_secs(60);

struct Gateway {
    listener: TcpListener,
    address: SocketAddr,
    public_key: PublicKey,
    key: ResponderKey,
}

struct Accepted {
    socket: TcpStream,
    cipher: CipherState,
}

impl Gateway {
    fn new() -> Self {
        Self::at("127.0.0.1:0")
    }

    fn at(address: &str) -> Self {
        let listener = TcpListener::bind(address).unwrap();
        let address = listener.local_addr().unwrap();
        let key = SecretKey::generate().unwrap();
        Self { listener, address, public_key: key.public(), key: ResponderKey::Client(key) }
    }

    /// Welcomes the next client, on a thread of its own.
    fn welcome(self, idle_timeout_ms: u32) -> thread::JoinHandle<Accepted> {
        self.welcome_with(0, idle_timeout_ms)
    }

    fn welcome_with(self, capabilities: u64, idle_timeout_ms: u32) -> thread::JoinHandle<Accepted> {
        thread::spawn(move || {
            let (mut socket, _) = self.listener.accept().unwrap();
            socket.set_nodelay(true).unwrap();
            let mut opening = Initiator::client(&self.public_key).unwrap().1;
            socket.read_exact(&mut opening).unwrap();
            let message = opening.last_chunk::<MESSAGE_BYTES>().unwrap();
            let (reply, ciphers) = self.key.respond(self.key.preamble(), message).unwrap();
            socket.write_all(&reply).unwrap();
            let mut accepted = Accepted { socket, cipher: ciphers.send };
            let terms = Terms {
                capabilities,
                heartbeat_ms: 60_000,
                idle_timeout_ms,
                max_frame_bytes: 1024,
            };
            let routes = vec![Route { name: "world", up: true }];
            accepted.say(&ToClient::Welcome { terms, user: "ada", routes });
            accepted
        })
    }
}

impl Accepted {
    fn say(&mut self, frame: &ToClient<'_>) {
        let mut plain = Vec::new();
        frame.encode(&mut plain);
        let mut sealed = Vec::new();
        self.cipher.seal::<Portable>(&plain, &mut sealed);
        self.socket.write_all(&sealed).unwrap();
    }
}

#[test]
fn bytes_that_waited_through_a_suspension_are_not_silence() {
    let gateway = Gateway::new();
    let (mut client, driver) =
        Client::builder(gateway.address, gateway.public_key, "a.b.c").build();
    let accepted = gateway.welcome(100);
    // The driver runs only inside `block_on`.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.spawn(driver);
    assert!(matches!(runtime.block_on(client.recv()), Some(Event::Connected(_))));
    // It reads on until the socket is empty.
    runtime.block_on(tokio::task::yield_now());
    client.send("world", 1, b"").unwrap();
    let mut accepted = accepted.join().unwrap();
    accepted.say(&ToClient::Message { kind: 7, payload: b"" });
    thread::sleep(Duration::from_millis(200));
    assert_eq!(runtime.block_on(client.recv()), Some(Event::Message { kind: 7, payload: vec![] }));
}

#[test]
fn a_token_function_that_hangs_fails_the_attempt_and_its_late_token_is_used() {
    let gateway = Gateway::new();
    let (answer, answers) = mpsc::channel();
    let mut client =
        Client::reconnecting(gateway.address, gateway.public_key, move || answers.recv())
            .token_timeout(Duration::from_millis(10))
            .backoff(Duration::ZERO, Duration::from_millis(10))
            .start()
            .unwrap();
    let _accepted = gateway.welcome(60_000);
    for _ in 0..3 {
        let Some(Event::Reconnecting { cause, .. }) = client.wait(PATIENCE) else { panic!() };
        assert!(cause.detail.contains("did not return within 10ms"), "{cause}");
    }
    answer.send("a.b.c".to_owned()).unwrap();
    let mut events = std::iter::from_fn(|| client.wait(PATIENCE)).take(5000);
    assert!(events.any(|event| matches!(event, Event::Connected(_))));
}

#[test]
#[ignore = "needs the name dual.test for ::1 and 127.0.0.1, which .ci/addresses sets up"]
fn an_ipv6_address_that_swallows_packets_does_not_hide_the_ipv4_one() {
    let gateway = Gateway::new();
    let name = format!("dual.test:{}", gateway.address.port());
    let first = name.to_socket_addrs().unwrap().next().unwrap();
    assert!(first.is_ipv6());
    // Linux drops the openings that find a listener's queue full.
    let full = Socket::new(Domain::IPV6, Type::STREAM, None).unwrap();
    full.bind(&first.into()).unwrap();
    full.listen(0).unwrap();
    let _queued = TcpStream::connect(first).unwrap();
    assert!(TcpStream::connect_timeout(&first, Duration::from_millis(100)).is_err());

    let key = gateway.public_key;
    let _accepted = gateway.welcome(60_000);
    Client::connect(name, key, "a.b.c").unwrap();
}

#[test]
#[ignore = "needs the name moving.test and routes of its own, which .ci/addresses sets up"]
fn a_session_that_loses_ipv6_dials_the_names_ipv4_address() {
    let ipv4 = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = ipv4.local_addr().unwrap().port();
    let name = format!("moving.test:{port}");
    name.to_socket_addrs().expect("addresses are changed only in the namespace that has this name");
    let ip = |words: &str| {
        assert!(Command::new("ip").args(words.split(' ')).status().unwrap().success(), "{words}");
    };
    // The namespace has this address for moving.test. Its route gives EHOSTUNREACH once the address
    // has gone, as Apple's systems do without IPv6.
    ip("address add 2001:db8::1/128 dev lo nodad");
    let gateway = Gateway::at(&format!("[2001:db8::1]:{port}"));
    let key = gateway.public_key;
    let accepted = gateway.welcome_with(capability::RESUME, 60_000);
    let mut client = Client::connect(name, key, "a.b.c").unwrap();
    assert!(matches!(client.wait(PATIENCE), Some(Event::Connected(_))));
    let mut accepted = accepted.join().unwrap();
    accepted.say(&ToClient::Session(SessionTerms {
        position: 0,
        window: 1024,
        ticket: b"ticket",
        resume_window_ms: 30_000,
        resume_address: "",
        lane_id: &[],
        lane_address: "",
    }));
    accepted.say(&ToClient::Message { kind: 7, payload: b"" });
    assert!(matches!(client.wait(PATIENCE), Some(Event::Message { .. })));

    ip("address delete 2001:db8::1/128 dev lo");
    ip("route add unreachable 2001:db8::/32");
    SockRef::from(&ipv4).set_read_timeout(Some(PATIENCE)).unwrap();
    ipv4.accept().expect("the client dials over IPv4");
    assert_eq!(client.poll(), None, "the session has not ended");
}

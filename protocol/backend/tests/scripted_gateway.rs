//! Links to a gateway that does what a real one seldom does, over a Unix socket in the clear.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream, ToSocketAddrs};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Duration, Instant};

use fangate_backend::{
    Backend, Batch, Builder, Cause, Event, FlushError, LinkKey, Message, Reason,
};
use fangate_wire::handshake::{PREAMBLE_BYTES, refusal};
use fangate_wire::link::{Attachment, FromBackend, ToBackend};
use fangate_wire::{Inbound, Terms};
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(60);

struct Gateway {
    listener: UnixListener,
    folder: TempDir,
}

struct Link {
    stream: UnixStream,
    inbound: Inbound,
}

impl Gateway {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        Self { listener: UnixListener::bind(folder.path().join("s")).unwrap(), folder }
    }

    fn backend(&self) -> Builder {
        let address = format!("unix:{}/s", self.folder.path().display());
        Backend::builder("chat").gateways([address]).redial(Duration::ZERO, Duration::ZERO)
    }

    /// The next link, and whether it asks for takeover.
    fn accept(&self) -> (Link, bool) {
        let mut stream = self.listener.accept().unwrap().0;
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.read_exact(&mut [0; PREAMBLE_BYTES]).unwrap();
        let mut link = Link { stream, inbound: Inbound::new(None, usize::MAX) };
        let takeover =
            link.hear(|frame| matches!(frame, FromBackend::Hello { takeover: true, .. }));
        (link, takeover)
    }

    fn welcome(&self, idle_timeout_ms: u32) -> (Link, bool) {
        let (mut link, takeover) = self.accept();
        let terms =
            Terms { capabilities: 0, heartbeat_ms: 50, idle_timeout_ms, max_frame_bytes: 1 << 16 };
        link.say(ToBackend::Welcome { terms, max_name_bytes: 255 });
        (link, takeover)
    }
}

impl Link {
    fn say(&mut self, frame: ToBackend<'_>) {
        let mut bytes = Vec::new();
        frame.encode(&mut bytes);
        self.stream.write_all(&bytes).unwrap();
    }

    fn hear<T>(&mut self, look: impl FnOnce(FromBackend<'_>) -> T) -> T {
        let mut bytes = [0; 1 << 16];
        loop {
            if let Some(frame) = self.inbound.next_frame().unwrap() {
                return look(FromBackend::decode(frame).unwrap());
            }
            let count = self.stream.read(&mut bytes).unwrap();
            assert!(count > 0, "the backend dropped the link");
            self.inbound.push(&bytes[..count]);
        }
    }
}

#[test]
fn takeover_is_asked_for_only_until_the_first_welcome() {
    let gateway = Gateway::new();
    let _backend = gateway.backend().takeover(true).start().unwrap();
    assert!(gateway.accept().1);
    assert!(gateway.welcome(60_000).1);
    assert!(!gateway.accept().1);
}

#[test]
fn a_refusal_before_the_hello_keeps_its_reason() {
    let gateway = Gateway::new();
    let mut backend = gateway.backend().start().unwrap();
    let mut stream = gateway.listener.accept().unwrap().0;
    refusal(Reason::GATEWAY_FULL).iter().for_each(|&byte| stream.write_all(&[byte]).unwrap());
    let event = backend.wait(PATIENCE);
    assert!(
        matches!(event, Some(Event::LinkDown { reason: Reason::GATEWAY_FULL, .. })),
        "{event:?}"
    );
}

#[test]
fn a_link_that_is_paused_but_alive_is_kept() {
    let gateway = Gateway::new();
    let backend = gateway.backend().start().unwrap();
    let (mut link, mut batch) = (gateway.welcome(1500).0, Batch::new());
    backend.wait_for_links(1, PATIENCE).unwrap();
    (0..100).for_each(|_| batch.publish("world", None, Message::reliable(1, &[0; 60_000])));
    batch.close_channel("world");
    backend.flush(&mut batch).unwrap();
    // The pause is the fault under test, and outlasts the idle timeout.
    for _ in 0..100 {
        link.say(ToBackend::Heartbeat);
        std::thread::sleep(Duration::from_millis(25));
    }
    while !link.hear(|frame| matches!(frame, FromBackend::CloseChannel(_))) {}
}

#[test]
fn heartbeats_go_out_while_input_never_pauses() {
    for io_uring in [false, true] {
        let gateway = Gateway::new();
        let _backend = gateway.backend().io_uring(io_uring).start().unwrap();
        let mut link = gateway.welcome(60_000).0;
        let mut flood = link.stream.try_clone().unwrap();
        std::thread::spawn(move || {
            let heartbeats = [1, 0].repeat(1 << 19);
            while flood.write_all(&heartbeats).is_ok() {}
        });
        (0..3).for_each(|_| assert!(link.hear(|frame| frame == FromBackend::Heartbeat)));
        link.stream.shutdown(std::net::Shutdown::Both).unwrap();
    }
}

#[test]
fn a_transfer_that_cannot_be_sent_is_answered() {
    let gateway = Gateway::new();
    let mut backend = gateway.backend().start().unwrap();
    let (mut link, mut batch) = (gateway.welcome(60_000).0, Batch::new());
    link.say(ToBackend::Attached(Attachment {
        handle: 1,
        cause: Cause::Login,
        user: "ada",
        route: "world",
        instance: "",
        address: ([127, 0, 0, 1], 1).into(),
        data: "",
        state: b"",
        login_time_ms: 0,
        source: "",
    }));
    let Some(Event::Attached(client)) = backend.wait(PATIENCE).and(backend.wait(PATIENCE)) else {
        panic!("no attach")
    };
    batch.transfer(client.handle, "basra", &[0; 1 << 16]);
    batch.transfer(client.handle, "no good", b"");
    assert!(matches!(backend.flush(&mut batch), Err(FlushError::Rejected { count: 2, .. })));
    for expected in [Reason::FRAME_TOO_LARGE, Reason::BACKEND_ABSENT] {
        assert!(
            matches!(backend.wait(PATIENCE), Some(Event::TransferFailed { reason, .. }) if reason == expected)
        );
    }
}

#[test]
fn a_welcome_that_is_slow_to_come_does_not_count_as_a_link_that_lasted() {
    let (shortest, longest) = (Duration::from_millis(50), Duration::from_secs(1));
    let gateway = Gateway::new();
    let _backend = gateway.backend().redial(shortest, longest).start().unwrap();
    (0..3).for_each(|_| drop(gateway.welcome(60_000)));
    let mut link = gateway.accept().0;
    // The delay is the fault under test.
    std::thread::sleep(longest);
    let terms =
        Terms { capabilities: 0, heartbeat_ms: 50, idle_timeout_ms: 60_000, max_frame_bytes: 1024 };
    link.say(ToBackend::Welcome { terms, max_name_bytes: 255 });
    let lost_at = Instant::now();
    drop(link);
    gateway.accept();
    // The fourth delay is eight times the first, less up to half. Load can only lengthen it.
    assert!(lost_at.elapsed() >= shortest * 4);
}

#[test]
fn heartbeats_that_wait_unread_keep_a_paused_link() {
    let gateway = Gateway::new();
    let backend = gateway.backend().max_event_bytes(0).start().unwrap();
    let (mut link, mut batch) = (gateway.welcome(1500).0, Batch::new());
    // Nobody takes the `LinkUp`, so the link is not read.
    backend.wait_for_links(1, PATIENCE).unwrap();
    (0..100).for_each(|_| batch.publish("world", None, Message::reliable(1, &[0; 60_000])));
    batch.close_channel("world");
    backend.flush(&mut batch).unwrap();
    for _ in 0..25 {
        link.say(ToBackend::Heartbeat);
        std::thread::sleep(Duration::from_millis(100));
    }
    while !link.hear(|frame| matches!(frame, FromBackend::CloseChannel(_))) {}
}

#[test]
fn a_failed_dial_names_its_step() {
    let failure = |builder: Builder| match builder.start().unwrap().wait(PATIENCE) {
        Some(Event::LinkDown { detail, not_listening, .. }) => (detail, not_listening),
        other => panic!("expected a failure, heard {other:?}"),
    };
    let key = || LinkKey::generate().unwrap();
    let gateway = Gateway::new();
    let absent = format!("unix:{}/absent", gateway.folder.path().display());
    let (detail, not_listening) = failure(gateway.backend().gateways([absent]));
    assert!(detail.starts_with("cannot connect: No such file") && not_listening, "{detail}");

    for (is_sealed, step) in [(true, "the handshake failed"), (false, "the hello failed")] {
        let gateway = Gateway::new();
        let builder = if is_sealed { gateway.backend().key(key()) } else { gateway.backend() };
        let (detail, not_listening) = std::thread::scope(|scope| {
            scope.spawn(|| drop(gateway.listener.accept()));
            failure(builder)
        });
        assert!(detail.starts_with(step) && !not_listening, "{detail}");
    }
}

#[test]
#[ignore = "needs the name dual.test for ::1 and 127.0.0.1, which .ci/addresses sets up"]
fn an_ipv6_address_that_swallows_packets_does_not_hide_the_ipv4_one() {
    let gateway = TcpListener::bind("127.0.0.1:0").unwrap();
    let name = format!("dual.test:{}", gateway.local_addr().unwrap().port());
    let first = name.to_socket_addrs().unwrap().next().unwrap();
    assert!(first.is_ipv6());
    // Linux drops the openings that find a listener's queue full.
    let full = TcpListener::bind(first).unwrap();
    rustix::net::listen(&full, 0).unwrap();
    let _queued = TcpStream::connect(first).unwrap();
    assert!(TcpStream::connect_timeout(&first, Duration::from_millis(100)).is_err());

    std::thread::spawn(move || {
        let mut link = gateway.accept().unwrap().0;
        link.write_all(&refusal(Reason::GATEWAY_FULL)).unwrap();
        link.read_to_end(&mut Vec::new())
    });
    let builder = Backend::builder("chat").gateways([name]).key(LinkKey::generate().unwrap());
    let event = builder.start().unwrap().wait(PATIENCE);
    assert!(
        matches!(event, Some(Event::LinkDown { reason: Reason::GATEWAY_FULL, .. })),
        "{event:?}"
    );
}

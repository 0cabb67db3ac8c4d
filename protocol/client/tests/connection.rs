//! The state machine against a scripted gateway, on virtual time.

use std::time::{Duration, Instant};

use fangate_client::{Connection, Event, Features, Portable, Reason, SendError};
use fangate_wire::client::{FromClient, Route, ToClient};
use fangate_wire::handshake::{MESSAGE_BYTES, ResponderKey, refusal};
use fangate_wire::record::{Cipher, CipherState};
use fangate_wire::session::SessionTerms;
use fangate_wire::{GoAway, Inbound, SecretKey, Terms, capability};

const TERMS: Terms =
    Terms { capabilities: 0, heartbeat_ms: 1000, idle_timeout_ms: 3000, max_frame_bytes: 107 };

struct Script {
    client: Connection,
    events: Vec<Event>,
    now: Instant,
    cipher: CipherState,
    inbound: Inbound,
    reply: Vec<u8>,
}

impl Script {
    fn new() -> Self {
        let (key, now) = (SecretKey::generate().unwrap(), Instant::now());
        let mut client: Connection = Connection::new(&key.public(), "a-token\n", now).unwrap();
        let (key, opening) = (ResponderKey::Client(key), client.output().to_vec());
        client.advance_output(opening.len());
        let (reply, session) =
            key.respond(key.preamble(), opening.last_chunk::<MESSAGE_BYTES>().unwrap()).unwrap();
        let inbound = Inbound::new(Some(session.receive), TERMS.max_frame_bytes as usize);
        Self { client, events: Vec::new(), now, cipher: session.send, inbound, reply: reply.into() }
    }

    fn logged_in() -> Self {
        let mut script = Self::new();
        script.say(&[welcome()], usize::MAX);
        let both_ciphers = fangate_wire::capability::AES | fangate_wire::capability::LANE_AES;
        let offered = if Portable::offers_aes() { both_ciphers } else { 0 };
        assert_eq!(script.heard(), [format!("Hello({offered:#x}, ..)")]);
        script.events.clear();
        script
    }

    /// Gives the client the handshake's reply if it lacks it, then `frames`, in pieces.
    fn say(&mut self, frames: &[ToClient<'_>], piece: usize) {
        let (mut plain, mut bytes) = (Vec::new(), std::mem::take(&mut self.reply));
        frames.iter().for_each(|frame| frame.encode(&mut plain));
        self.cipher.seal::<Portable>(&plain, &mut bytes);
        bytes.chunks(piece).for_each(|bytes| self.feed(bytes));
    }

    fn feed(&mut self, bytes: &[u8]) {
        self.client.handle_input(bytes, self.now, |event| self.events.push(event.into_owned()));
    }

    fn advance_to_deadline(&mut self) {
        self.now = self.client.deadline().unwrap();
        self.client.handle_time(self.now, |event| self.events.push(event.into_owned()));
    }

    /// Takes the client's output a byte at a time.
    fn heard(&mut self) -> Vec<String> {
        while let [byte, ..] = *self.client.output() {
            self.inbound.push(&[byte]);
            self.client.advance_output(1);
        }
        std::iter::from_fn(|| {
            Some(format!("{:?}", FromClient::decode(self.inbound.next_frame().unwrap()?).unwrap()))
        })
        .collect()
    }

    fn reason(&self) -> Reason {
        match &self.events[..] {
            [Event::Closed(closed)] if self.client.is_closed() => closed.reason,
            other => panic!("{other:?}"),
        }
    }
}

fn welcome() -> ToClient<'static> {
    let routes = vec![Route { name: "chat", up: false }, Route { name: "world", up: true }];
    ToClient::Welcome { terms: TERMS, user: "ada", routes }
}

#[test]
fn events_do_not_depend_on_how_the_bytes_were_cut() {
    let long = vec![7; 70_000];
    for piece in [1, 7, 51, 65_537, usize::MAX] {
        let mut script = Script::new();
        let message = |kind, payload| ToClient::Message { kind, payload };
        let frames = [
            welcome(),
            message(1, b"a"),
            ToClient::Unknown(99),
            message(300, &long),
            ToClient::RouteUp { route: 0 },
        ];
        script.say(&frames, piece);
        assert!(matches!(&script.events[0], Event::Connected(welcome) if welcome.user == "ada"));
        let message = |kind, payload: &[u8]| Event::Message { kind, payload: payload.to_vec() };
        assert_eq!(script.events[1..3], [message(1, b"a"), message(300, &long)]);
        assert!(matches!(&script.events[3..], [Event::RouteUp { route, .. }] if route == "chat"));
    }
}

#[test]
fn a_send_that_cannot_go_says_why_and_harms_nothing() {
    assert_eq!(Script::new().client.send("world", 1, b""), Err(SendError::NotConnected));
    let mut script = Script::logged_in();
    let client = &mut script.client;
    assert_eq!(client.send("mail", 1, b""), Err(SendError::UnknownRoute("mail".into())));
    assert_eq!(client.send("chat", 1, b""), Err(SendError::RouteDown("chat".into())));
    assert_eq!(
        client.send("world", 1, &[0; 101]),
        Err(SendError::TooLarge { bytes: 101, limit: 100 })
    );
    client.set_max_send_bytes(50);
    assert_eq!(client.send("world", u32::MAX, &[0; 100]), Ok(()));
    assert_eq!(client.send("world", 2, b""), Err(SendError::Full));
    assert_eq!(script.heard().len(), 1);
    script.client.send("world", 2, b"").unwrap();
    assert_eq!(script.heard(), ["Message(1, 2, [])"]);
}

#[test]
fn it_sends_heartbeats_and_gives_up_on_a_silent_gateway() {
    let mut script = Script::logged_in();
    let began = script.now;
    for _ in 0..3 {
        script.advance_to_deadline();
        assert_eq!(script.heard(), ["Heartbeat"]);
    }
    script.advance_to_deadline();
    assert_eq!(
        (script.reason(), script.now - began),
        (Reason::IDLE_TIMEOUT, Duration::from_secs(3))
    );
}

#[test]
fn time_for_which_the_client_did_not_run_is_not_the_gateways_silence() {
    let mut script = Script::logged_in();
    script.now += Duration::from_secs(3600);
    script.client.handle_time(script.now, |event| panic!("{event:?}"));
    assert_eq!(script.heard(), ["Heartbeat"]);
    for _ in 0..3 {
        script.advance_to_deadline();
    }
    assert_eq!(script.reason(), Reason::IDLE_TIMEOUT);
}

#[test]
fn a_client_that_was_suspended_for_its_whole_window_still_dials() {
    let now = Instant::now();
    let mut client = <Connection>::bare("a-token", Features::default().resume(true), now).unwrap();
    let mut bytes = Vec::new();
    let terms = Terms { capabilities: capability::RESUME, ..TERMS };
    ToClient::Welcome { terms, user: "ada", routes: Vec::new() }.encode(&mut bytes);
    ToClient::Session(SessionTerms {
        position: 0,
        window: 1024,
        ticket: b"ticket",
        resume_window_ms: 30_000,
        resume_address: "",
        lane_id: &[],
        lane_address: "",
    })
    .encode(&mut bytes);
    client.handle_input(&bytes, now, |_| {});
    client.handle_end("", |_| {});

    let later = now + Duration::from_secs(40);
    client.handle_time(later, |event| panic!("{event:?}"));
    assert!(client.wants_socket(later));
}

#[test]
fn a_login_that_trickles_still_meets_its_deadline() {
    let mut script = Script::new();
    let deadline = script.client.deadline();
    script.now += Duration::from_secs(10);
    script.say(&[ToClient::Heartbeat], 1);
    assert_eq!(script.client.deadline(), deadline);
    script.advance_to_deadline();
    assert_eq!(script.reason(), Reason::HANDSHAKE_TIMEOUT);
}

#[test]
fn each_bad_answer_closes_once_with_its_reason() {
    let reason = |mut script: Script, act: &dyn Fn(&mut Script)| {
        act(&mut script);
        script.feed(b"more");
        script.client.handle_end("", |_| panic!("closed twice"));
        script.reason()
    };
    assert_eq!(
        reason(Script::new(), &|script| script.feed(&refusal(Reason::UNKNOWN_KEY))),
        Reason::UNKNOWN_KEY
    );
    assert_eq!(
        reason(Script::new(), &|script| script.feed(b"HTTP/1.1 400")),
        Reason::PROTOCOL_ERROR
    );
    assert_eq!(
        reason(Script::new(), &|script| script.feed(&Script::new().reply)),
        Reason::HANDSHAKE_FAILED
    );
    assert_eq!(reason(Script::logged_in(), &|script| script.feed(&[0, 1, 0])), Reason::BAD_RECORD);
    let no_such_route = |script: &mut Script| script.say(&[ToClient::RouteUp { route: 2 }], 9);
    assert_eq!(reason(Script::logged_in(), &no_such_route), Reason::PROTOCOL_ERROR);
}

#[test]
fn the_delay_in_a_go_away_outlives_the_connection() {
    let mut script = Script::logged_in();
    script.say(&[ToClient::GoAway(GoAway { deadline_ms: 1, retry_after_ms: 9000 })], 64);
    script.client.handle_end("reset", |event| script.events.push(event.into_owned()));
    assert!(
        matches!(&script.events[1], Event::Closed(closed) if closed.retry_after.as_secs() == 9)
    );
}

#[test]
fn a_token_is_never_shown_and_an_overlong_one_is_refused() {
    assert!(!format!("{:?}", Script::new().client).contains("a-token"));
    let key = SecretKey::generate().unwrap().public();
    let refused = <Connection>::new(&key, &"x".repeat(20_000), Instant::now()).unwrap_err();
    assert_eq!(refused.reason, Reason::BAD_TOKEN);
}

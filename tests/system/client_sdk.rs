//! The client SDK says why it was closed, and comes back when it may.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use fangate_backend::{Batch, Message};
use fangate_client::{Builder, Client, Event, Reason, SendError};
use fangate_wire::SecretKey;
use rustix::process::Signal;

use crate::support::sdk::{attached, builder, hear, hear_message, linked, next, player};
use crate::support::{Gateway, PATIENCE, eventually};

on_both_drivers!(
    a_refusal_has_its_reason,
    it_reconnects_with_a_fresh_token_until_it_is_told_not_to,
    an_error_page_from_the_login_service_gets_a_retry,
    delays_grow_while_a_backend_kicks_each_login,
    a_drain_moves_it_to_the_next_gateway_after_the_delay,
    closing_sends_what_is_queued,
    dropping_it_waits_until_the_gateway_has_its_messages,
    dropping_an_idle_one_waits_until_it_has_logged_out,
    nothing_is_sent_in_a_new_session_before_the_game_has_heard_of_it,
    a_client_that_polls_late_loses_nothing,
    both_sdks_work_from_async_code,
);

/// Counts its calls for a token, and fails the first.
fn reconnecting(gateway: &Gateway) -> (Builder, Arc<AtomicUsize>) {
    let (token, calls) =
        (gateway.token("ada", &[("world", "oman")]), Arc::new(AtomicUsize::new(0)));
    let counter = calls.clone();
    let fetch = move || {
        (counter.fetch_add(1, Ordering::Relaxed) > 0)
            .then(|| token.clone())
            .ok_or("no login service")
    };
    let builder = Client::reconnecting(gateway.address(), gateway.keys.public_key, fetch);
    (builder.backoff(Duration::from_millis(1), Duration::from_millis(10)), calls)
}

fn a_refusal_has_its_reason(io: &str) {
    let gateway = Gateway::start(io, "");
    let reason =
        |key, token: &str| Client::connect(gateway.address(), key, token).unwrap_err().reason;
    assert_eq!(reason(gateway.keys.public_key, "nonsense"), Reason::BAD_TOKEN);
    assert_eq!(
        reason(SecretKey::generate().unwrap().public(), &gateway.token("ada", &[])),
        Reason::UNKNOWN_KEY
    );
    let mut client = reconnecting(&gateway).0.max_attempts(1).start().unwrap();
    assert!(
        matches!(hear(&mut client), Event::Closed(closed) if closed.detail.contains("no login service"))
    );
}

fn it_reconnects_with_a_fresh_token_until_it_is_told_not_to(io: &str) {
    let gateway = Gateway::start(io, "");
    let mut backend = linked(builder("oman", &[&gateway]), 1);
    let (settings, calls) = reconnecting(&gateway);
    let (mut client, mut batch) = (settings.start().unwrap(), Batch::new());
    for reason in [Reason::custom(1, true).unwrap(), Reason::KICKED] {
        assert!(matches!(hear(&mut client), Event::Reconnecting { .. }));
        assert!(matches!(hear(&mut client), Event::Connected(_)));
        batch.kick(attached(&mut backend), reason, "");
        backend.flush(&mut batch).unwrap();
        assert!(matches!(next(&mut backend), fangate_backend::Event::Detached { .. }));
    }
    assert!(matches!(hear(&mut client), Event::Closed(closed) if closed.reason == Reason::KICKED));
    assert_eq!((client.wait(PATIENCE), calls.load(Ordering::Relaxed)), (None, 3));
    assert_eq!(client.send("world", 1, b""), Err(SendError::NotConnected));
}

fn an_error_page_from_the_login_service_gets_a_retry(io: &str) {
    let gateway = Gateway::start(io, "");
    let token = gateway.token("ada", &[]);
    let pages = ["<h1>502 Bad Gateway</h1>".into(), String::new(), format!("[{token:?}]")];
    let mut answers = pages.clone().into_iter().chain([format!("{token}\r\n")]);
    let fetch = move || answers.next().ok_or("asked too often");
    let mut client = Client::reconnecting(gateway.address(), gateway.keys.public_key, fetch)
        .backoff(Duration::ZERO, Duration::ZERO)
        .start()
        .unwrap();
    for page in pages {
        let Event::Reconnecting { cause, .. } = hear(&mut client) else {
            panic!("it did not retry after {page:?}")
        };
        assert!(cause.detail.contains("no JWT") && !cause.detail.contains(&token), "{cause}");
    }
    assert!(matches!(hear(&mut client), Event::Connected(_)));
}

fn delays_grow_while_a_backend_kicks_each_login(io: &str) {
    let gateway = Gateway::start(io, "");
    let mut backend = linked(builder("oman", &[&gateway]), 1);
    let token = gateway.token("ada", &[("world", "oman")]);
    // The time that a slow login service takes is no part of a session.
    let fetch = move || {
        std::thread::sleep(Duration::from_millis(20));
        anyhow::Ok(token.clone())
    };
    let shortest = Duration::from_millis(2);
    let mut client = Client::reconnecting(gateway.address(), gateway.keys.public_key, fetch)
        .backoff(shortest, Duration::from_secs(30))
        .start()
        .unwrap();
    let mut batch = Batch::new();
    for kicks in 0..6 {
        assert!(matches!(hear(&mut client), Event::Connected(_)));
        batch.kick(attached(&mut backend), Reason::custom(0, true).unwrap(), "");
        backend.flush(&mut batch).unwrap();
        assert!(matches!(next(&mut backend), fangate_backend::Event::Detached { .. }));
        let Event::Reconnecting { delay, .. } = hear(&mut client) else { panic!("no retry") };
        let full = shortest * (1 << kicks);
        assert!((full / 2..=full).contains(&delay), "{delay:?} after {kicks} earlier kicks");
    }
}

fn a_drain_moves_it_to_the_next_gateway_after_the_delay(io: &str) {
    let first = Gateway::start(io, "--drain-timeout 200ms --retry-delay 300ms");
    let (second, token) = (first.sibling(""), first.token("ada", &[]));
    let settings = Client::reconnecting(first.address(), first.keys.public_key, move || {
        anyhow::Ok(token.clone())
    });
    let mut client = settings
        .fallback(second.address())
        .backoff(Duration::ZERO, Duration::ZERO)
        .start()
        .unwrap();
    assert!(matches!(hear(&mut client), Event::Connected(_)));
    first.process.signal(Signal::TERM);
    assert!(matches!(hear(&mut client), Event::GoAway { .. }));
    let Event::Reconnecting { cause, delay, .. } = hear(&mut client) else {
        panic!("it did not retry")
    };
    assert!(
        cause.reason == Reason::GOING_AWAY && delay >= Duration::from_millis(300),
        "{cause} {delay:?}"
    );
    assert!(matches!(hear(&mut client), Event::Connected(_)));
}

fn closing_sends_what_is_queued(io: &str) {
    use fangate_backend::Event::{Detached, Message};
    let gateway = Gateway::start(io, "");
    let mut backend = linked(builder("oman", &[&gateway]), 1);
    let (client, _) = (player(&gateway, "ada"), attached(&mut backend));
    (0..500).for_each(|kind| client.send("world", kind, &[0; 1000]).unwrap());
    assert!(client.close(PATIENCE));
    (0..500).for_each(|expected| {
        assert!(matches!(next(&mut backend), Message { kind, .. } if kind == expected))
    });
    assert!(matches!(next(&mut backend), Detached { reason: Reason::NORMAL, .. }));
}

fn dropping_it_waits_until_the_gateway_has_its_messages(io: &str) {
    assert_drop_waits(io, |client| client.send("world", 1, b"last words").unwrap());
}

fn dropping_an_idle_one_waits_until_it_has_logged_out(io: &str) {
    assert_drop_waits(io, |_| {});
}

fn assert_drop_waits(io: &str, before_drop: impl FnOnce(&Client)) {
    let gateway = Gateway::start(io, "");
    let mut backend = linked(builder("oman", &[&gateway]), 1);
    let (client, _) = (player(&gateway, "ada"), attached(&mut backend));
    let is_gateway_running = AtomicBool::new(false);
    gateway.process.signal(Signal::STOP);
    before_drop(&client);
    std::thread::scope(|scope| {
        let dropping = scope.spawn(|| {
            drop(client);
            is_gateway_running.load(Ordering::SeqCst)
        });
        std::thread::sleep(Duration::from_millis(50));
        is_gateway_running.store(true, Ordering::SeqCst);
        gateway.process.signal(Signal::CONT);
        assert!(dropping.join().unwrap(), "the drop returned while the gateway was stopped");
    });
}

fn nothing_is_sent_in_a_new_session_before_the_game_has_heard_of_it(io: &str) {
    let gateway = Gateway::start(io, "");
    let mut backend = linked(builder("oman", &[&gateway]), 1);
    let mut client = reconnecting(&gateway).0.start().unwrap();
    assert!(matches!(hear(&mut client), Event::Reconnecting { .. }));
    assert!(matches!(hear(&mut client), Event::Connected(_)));
    let mut batch = Batch::new();
    batch.kick(attached(&mut backend), Reason::custom(1, true).unwrap(), "");
    backend.flush(&mut batch).unwrap();
    assert!(matches!(hear(&mut client), Event::Reconnecting { .. }));
    eventually("it has logged in again", || client.welcome().is_some());
    assert_eq!(client.send("world", 1, b""), Err(SendError::NotConnected));
    assert!(matches!(hear(&mut client), Event::Connected(_)));
    assert_eq!(client.send("world", 1, b""), Ok(()));
}

fn a_client_that_polls_late_loses_nothing(io: &str) {
    let gateway = Gateway::start(io, "");
    let mut backend = linked(builder("oman", &[&gateway]), 1);
    let token = gateway.token("ada", &[("world", "oman")]);
    let settings = Client::builder(gateway.address(), gateway.keys.public_key, &token);
    let (mut client, mut batch) = (settings.max_event_bytes(0).start().unwrap(), Batch::new());
    let handle = attached(&mut backend);
    (0..1000).for_each(|kind| batch.send(handle, Message::reliable(kind, &[0; 1000])));
    backend.flush(&mut batch).unwrap();
    assert!(matches!(hear(&mut client), Event::Connected(_)));
    (0..1000).for_each(|expected| assert_eq!(hear_message(&mut client).0, expected));
}

fn both_sdks_work_from_async_code(io: &str) {
    let gateway = Gateway::start(io, "");
    let mut backend = linked(builder("oman", &[&gateway]).max_command_bytes(0), 1);
    let token = gateway.token("ada", &[("world", "oman")]);
    let settings = Client::builder(gateway.address(), gateway.keys.public_key, &token);
    let (mut client, driver) = settings.max_send_bytes(0).build();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.spawn(driver);
    runtime.spawn(async move {
        let mut batch = Batch::new();
        loop {
            if let fangate_backend::Event::Message { handle, kind, payload } = backend.recv().await
            {
                batch.send(handle, Message::reliable(kind, &payload));
                backend.flush_async(&mut batch).await.unwrap();
            }
        }
    });
    let play = async {
        assert!(matches!(client.recv().await, Some(Event::Connected(_))));
        for kind in 0..200 {
            client.send_async("world", kind, b"echo").await.unwrap();
        }
        for kind in 0..200 {
            assert_eq!(client.recv().await, Some(Event::Message { kind, payload: b"echo".into() }));
        }
        assert!(client.close_async(PATIENCE).await);
    };
    runtime.block_on(async { tokio::time::timeout(PATIENCE, play).await }).unwrap();
}

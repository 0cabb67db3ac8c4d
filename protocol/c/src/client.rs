//! The client role.

use std::convert::Infallible;
use std::ffi::{c_char, c_void};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use fangate_client::{Builder, Client, SendError};

use crate::client_event::{FangateClientEvent, Lent};
use crate::input::{addresses, bad, key, millis, required, sized, slice, text};
use crate::status::{Failure, FangateStatus, guard, guard_option, on_own_thread};

/// How long a close waits for a name look-up, which cannot be cancelled.
const LOOK_UP_WAIT: Duration = Duration::from_secs(1);

/// A player's connection to a gateway. A thread of its own serves the socket, so heartbeats go on
/// through a long frame or a loading screen.
pub struct FangateClient {
    client: Client,
    token: Arc<Mutex<String>>,
    thread: JoinHandle<()>,
    lent: Lent,
}

/// A client's settings. Zero is the default for each number and flag.
#[repr(C)]
pub struct FangateClientOptions {
    /// `sizeof(FangateClientOptions)`.
    pub size: usize,
    /// `host:port`, or several with commas between them. Each reconnection tries the next.
    pub gateways: *const c_char,
    /// The gateway's public key, as `fangate-public-...`.
    pub public_key: *const c_char,
    /// The token from your login service.
    pub token: *const c_char,
    /// Nonzero to log in again, with a growing delay, whenever a session ends for a reason that
    /// allows it. A session resumes after a lost connection either way.
    pub reconnect: u32,
    /// How many attempts in a row may fail. By default there is no limit.
    pub max_attempts: u32,
    /// How many bytes may be unsent before a send fails with `FANGATE_STATUS_FULL`. The default is
    /// 1 MiB.
    pub max_send_bytes: usize,
    /// How many bytes of events may wait before the client stops reading. The default is 4 MiB.
    pub max_event_bytes: usize,
    /// Nonzero to end the session when its connection is lost, instead of resuming.
    pub no_resume: u32,
    /// Nonzero to use only TCP, even if the gateway offers a datagram lane.
    pub no_lane: u32,
    /// Nonzero to receive events when the session is interrupted, and when it has resumed.
    pub interruption_events: usize,
}

/// Starts to connect, and returns at once. A failure to connect is an event. `*client` is the new
/// client, or NULL if this fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fangate_client_start(
    options: *const FangateClientOptions,
    client: Option<&mut *mut FangateClient>,
) -> FangateStatus {
    guard(|| {
        let out = required("client", client)?;
        *out = std::ptr::null_mut();
        // SAFETY: the header's rules on pointers.
        let (builder, token) = unsafe { configure(&sized(options)?) }?;
        let (client, thread) = on_own_thread(|| spawn(builder))?
            .map_err(|error| FangateStatus::System.because(error))?;
        *out =
            Box::into_raw(Box::new(FangateClient { client, token, thread, lent: Lent::default() }));
        Ok(())
    })
}

/// Returns the next event, or NULL if none arrives within `timeout_ms`. In a game loop, pass 0.
#[unsafe(no_mangle)]
pub extern "C" fn fangate_client_poll(
    client: Option<&mut FangateClient>,
    timeout_ms: u32,
) -> Option<&FangateClientEvent> {
    guard_option(|| {
        let FangateClient { client, lent, .. } = required("client", client)?;
        Ok(client.wait(millis(timeout_ms)).and_then(|event| lent.lend(event)))
    })
}

/// Queues a message for the backend on `route`, without waiting.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fangate_client_send(
    client: Option<&FangateClient>,
    route: *const c_char,
    kind: u32,
    payload: *const c_void,
    payload_len: usize,
) -> FangateStatus {
    guard(|| {
        // SAFETY: the header's rules on pointers.
        let (route, payload) =
            unsafe { (text("route", route)?, slice("payload", payload.cast(), payload_len)?) };
        required("client", client)?.client.send(route, kind, payload).map_err(send_failure)
    })
}

/// Replaces the token for later attempts. A reconnecting client needs a fresh one whenever the old
/// may have expired: fetch it on each `FANGATE_CLIENT_EVENT_TYPE_RECONNECTING`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fangate_client_set_token(
    client: Option<&FangateClient>,
    token: *const c_char,
) -> FangateStatus {
    guard(|| {
        // SAFETY: the header's rules on pointers.
        let token = unsafe { text("token", token) }?.into();
        *required("client", client)?.token.lock().unwrap_or_else(PoisonError::into_inner) = token;
        Ok(())
    })
}

/// Sends what is queued, waiting up to `timeout_ms`. Then it ends the client's thread and frees the
/// client, whatever status it returns. NULL is allowed.
#[unsafe(no_mangle)]
pub extern "C" fn fangate_client_close(
    client: Option<Box<FangateClient>>,
    timeout_ms: u32,
) -> FangateStatus {
    guard(|| {
        let Some(owned) = client else { return Ok(()) };
        let all_sent = owned.client.close(millis(timeout_ms));
        // An engine may unload the library next, so no thread may be left in it.
        owned.thread.join().map_err(|_| FangateStatus::Internal.because("its thread panicked"))?;
        FangateStatus::require_sent(all_sent)
    })
}

/// The options' pointers follow the header's rules.
unsafe fn configure(
    options: &FangateClientOptions,
) -> Result<(Builder, Arc<Mutex<String>>), Failure> {
    // SAFETY: the caller's promise.
    let (mut gateways, public_key, token) = unsafe {
        (
            addresses(text("gateways", options.gateways)?),
            key("public_key", text("public_key", options.public_key)?)?,
            text("token", options.token)?,
        )
    };
    let first = gateways.next().ok_or_else(|| bad("gateways", "it is empty; write `host:port`"))?;
    let latest = Arc::new(Mutex::new(token.to_owned()));
    let shared = latest.clone();
    let fetch =
        move || Ok::<_, Infallible>(shared.lock().unwrap_or_else(PoisonError::into_inner).clone());
    let builder = match options.reconnect {
        0 => Client::builder(first, public_key, token),
        _ => Client::reconnecting(first, public_key, fetch),
    };
    let mut builder = gateways
        .fold(builder, Builder::fallback)
        .resume(options.no_resume == 0)
        .lane(options.no_lane == 0)
        .interruption_events(options.interruption_events != 0);
    if options.max_attempts > 0 {
        builder = builder.max_attempts(options.max_attempts);
    }
    if options.max_send_bytes > 0 {
        builder = builder.max_send_bytes(options.max_send_bytes);
    }
    if options.max_event_bytes > 0 {
        builder = builder.max_event_bytes(options.max_event_bytes);
    }
    Ok((builder, latest))
}

fn spawn(builder: Builder) -> std::io::Result<(Client, JoinHandle<()>)> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (client, driver) = builder.build();
    let thread = thread::Builder::new().name("fangate-client".into()).spawn(move || {
        runtime.block_on(driver);
        runtime.shutdown_timeout(LOOK_UP_WAIT);
    })?;
    Ok((client, thread))
}

fn send_failure(error: SendError) -> Failure {
    let status = match error {
        SendError::UnknownRoute(_) => FangateStatus::UnknownRoute,
        SendError::RouteDown(_) => FangateStatus::RouteDown,
        SendError::TooLarge { .. } => FangateStatus::TooLarge,
        SendError::Full => FangateStatus::Full,
        _ => FangateStatus::NotConnected,
    };
    status.because(error)
}

//! The backend role.

use std::ffi::{c_char, c_int};
use std::os::fd::IntoRawFd;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use fangate_backend::{Backend, Builder, Event, FlushError, NameClaim, SetupError};

use crate::backend_event::{FangateBackendEvent, FangateClientMessage, Lent};
use crate::batch::FangateBatch;
use crate::input::{addresses, bad, key, millis, optional_text, required, sized, text};
use crate::output::fill;
use crate::sender::flush_failure;
use crate::status::{Failure, FangateStatus, guard, guard_option, on_own_thread};

/// A named service behind any number of gateways. A thread of its own dials them, and redials when
/// a link is lost.
pub struct FangateBackend {
    pub(crate) backend: Backend,
    lent: Lent,
    /// Writes to the socket from `fangate_backend_wakeup_socket`.
    wakeup: Option<Waker>,
}

impl FangateBackend {
    fn next_event(&mut self, timeout_ms: u32) -> Option<Event> {
        if let Some(event) = self.backend.wait(millis(timeout_ms)) {
            return Some(event);
        }
        let mut context = Context::from_waker(self.wakeup.as_ref()?);
        match pin!(self.backend.recv()).poll(&mut context) {
            Poll::Ready(event) => Some(event),
            Poll::Pending => None,
        }
    }
}

/// A backend's settings. Zero is the default for each number and flag.
#[repr(C)]
pub struct FangateBackendOptions {
    /// `sizeof(FangateBackendOptions)`.
    pub size: usize,
    /// The name that tokens route to: 1 to 64 ASCII letters, digits, `-`, `_` or `.`.
    pub name: *const c_char,
    /// Each gateway's `host:port` or `unix:PATH`, with commas between them. It may be empty.
    pub gateways: *const c_char,
    /// The link key, as `fangate-link-...`. With NULL, only Unix sockets can be dialled.
    pub link_key: *const c_char,
    /// Nonzero to replace a backend that is linked under this name. By default this backend keeps
    /// dialling until the name is free.
    pub takeover: u32,
    /// Nonzero to keep the links off io_uring, which is otherwise used where the system allows.
    pub no_io_uring: u32,
    /// How many bytes of events may wait before the links stop reading. The default is 16 MiB.
    pub max_event_bytes: usize,
    /// How many bytes of commands may wait for one link before it is full. The default is 16 MiB.
    pub max_command_bytes: usize,
    /// Nonzero to drop a link that is full, as `too_slow`, and dial it again. No flush then waits
    /// or fails with `FANGATE_STATUS_FULL`, so one slow gateway cannot hold up the clients of
    /// another.
    pub drop_slow_links: usize,
    /// Nonzero to receive events when a client loses its connection, and when it has resumed.
    pub away_events: usize,
    /// Nonzero to send every login where its token says, even soon after a transfer to this
    /// backend.
    pub no_route_memory: usize,
    /// Identifies the authority that grants `claim_epoch`, such as your database.
    pub claim_authority: u64,
    /// Nonzero to claim the name. Of two backends with the same `claim_authority`, the one with the
    /// higher epoch gets the name whatever `takeover` says, and the other keeps dialling.
    pub claim_epoch: u64,
    /// The first delay before a redial, which then doubles. The default is 100. Set both this and
    /// `redial_longest_ms`, or neither.
    pub redial_shortest_ms: u32,
    /// The longest delay before a redial. The default is 5000.
    pub redial_longest_ms: u32,
    /// Nonzero to receive an event four times a second for each client and link that is behind.
    pub lag_events: usize,
}

/// Starts dialling, and returns without waiting for any gateway. `*backend` is the new backend, or
/// NULL if this fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fangate_backend_start(
    options: *const FangateBackendOptions,
    backend: Option<&mut *mut FangateBackend>,
) -> FangateStatus {
    // SAFETY: the header's rules on pointers.
    unsafe { start(options, backend, Ok) }
}

/// `options` and its pointers follow the header's rules.
pub(crate) unsafe fn start(
    options: *const FangateBackendOptions,
    backend: Option<&mut *mut FangateBackend>,
    adjust: impl FnOnce(Builder) -> Result<Builder, Failure>,
) -> FangateStatus {
    guard(|| {
        let out = required("backend", backend)?;
        *out = std::ptr::null_mut();
        // SAFETY: the caller's promise.
        let builder = adjust(unsafe { configure(&sized(options)?) }?)?;
        let backend = on_own_thread(|| builder.start())?.map_err(setup_failure)?;
        *out = Box::into_raw(Box::new(FangateBackend {
            backend,
            lent: Lent::default(),
            wakeup: None,
        }));
        Ok(())
    })
}

/// Returns the next event, or NULL if none arrives within `timeout_ms`. In a tick loop, pass 0 and
/// limit the number of events that you take in one tick.
#[unsafe(no_mangle)]
pub extern "C" fn fangate_backend_poll(
    backend: Option<&mut FangateBackend>,
    timeout_ms: u32,
) -> Option<&FangateBackendEvent> {
    guard_option(|| {
        let backend = required("backend", backend)?;
        Ok(backend.next_event(timeout_ms).and_then(|event| backend.lent.lend(event)))
    })
}

/// Writes up to `capacity` client messages to `messages`, without waiting, and returns their
/// number. It stops before any other event, so call `fangate_backend_poll` when it returns 0. The
/// payloads are valid until the next call of either function.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fangate_backend_poll_messages(
    backend: Option<&mut FangateBackend>,
    messages: *mut FangateClientMessage,
    capacity: usize,
) -> usize {
    let count = guard_option(|| {
        let FangateBackend { backend, lent, .. } = required("backend", backend)?;
        lent.clear();
        let waiting = std::iter::from_fn(|| match backend.poll()? {
            Event::Message { handle, kind, payload } => {
                let payload = lent.keep_payload(payload);
                Some(FangateClientMessage { handle: handle.into(), payload, kind })
            }
            other => {
                backend.put_back(other);
                None
            }
        });
        // SAFETY: the header's rules on pointers.
        unsafe { fill("messages", messages, capacity, waiting) }.map(Some)
    });
    count.unwrap_or(0)
}

/// Sets `*socket` to a descriptor for your event loop, which you must read and close. After
/// `fangate_backend_poll` has returned NULL, the next event makes the descriptor readable: discard
/// its bytes, and poll until NULL again. The descriptor reaches end of file when the backend
/// closes, or when you call this function again.
#[unsafe(no_mangle)]
pub extern "C" fn fangate_backend_wakeup_socket(
    backend: Option<&mut FangateBackend>,
    socket: Option<&mut c_int>,
) -> FangateStatus {
    guard(|| {
        let backend = required("backend", backend)?;
        let out = required("socket", socket)?;
        let (waker, socket) =
            crate::wakeup::pair().map_err(|error| FangateStatus::System.because(error))?;
        backend.wakeup = Some(waker);
        *out = socket.into_raw_fd();
        Ok(())
    })
}

/// Waits until at least `count` links are up. Events stay in the queue meanwhile. After
/// `timeout_ms` it fails with `FANGATE_STATUS_NOT_CONNECTED`, and `fangate_last_error` has the
/// cause of the last failed dial.
#[unsafe(no_mangle)]
pub extern "C" fn fangate_backend_wait_for_links(
    backend: Option<&FangateBackend>,
    count: usize,
    timeout_ms: u32,
) -> FangateStatus {
    guard(|| {
        let backend = &required("backend", backend)?.backend;
        backend.wait_for_links(count, millis(timeout_ms)).map_err(setup_failure)
    })
}

/// Whether the links use io_uring.
#[unsafe(no_mangle)]
pub extern "C" fn fangate_backend_uses_io_uring(backend: Option<&FangateBackend>) -> bool {
    backend.is_some_and(|owned| owned.backend.uses_io_uring())
}

/// Sends and empties `batch`, waiting while a link is full.
#[unsafe(no_mangle)]
pub extern "C" fn fangate_backend_flush(
    backend: Option<&FangateBackend>,
    batch: Option<&mut FangateBatch>,
) -> FangateStatus {
    flush(backend, batch, Backend::flush)
}

/// Like `fangate_backend_flush`, but never waits. If a link is full, it fails with
/// `FANGATE_STATUS_FULL` and leaves the batch unchanged.
#[unsafe(no_mangle)]
pub extern "C" fn fangate_backend_try_flush(
    backend: Option<&FangateBackend>,
    batch: Option<&mut FangateBatch>,
) -> FangateStatus {
    flush(backend, batch, Backend::try_flush)
}

/// Replaces the list of gateways. Links to those that stay are untouched.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fangate_backend_set_gateways(
    backend: Option<&FangateBackend>,
    gateways: *const c_char,
) -> FangateStatus {
    guard(|| {
        // SAFETY: the header's rules on pointers.
        let gateways = addresses(unsafe { text("gateways", gateways) }?);
        required("backend", backend)?.backend.set_gateways(gateways).map_err(setup_failure)
    })
}

/// Changes the key for later dials. Links that are up stay up.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fangate_backend_set_key(
    backend: Option<&FangateBackend>,
    link_key: *const c_char,
) -> FangateStatus {
    guard(|| {
        // SAFETY: the header's rules on pointers.
        let link_key = key("link_key", unsafe { text("link_key", link_key) }?)?;
        required("backend", backend)?.backend.set_key(link_key);
        Ok(())
    })
}

/// Sends what was flushed, waiting up to `timeout_ms`. Then it ends the backend's thread and frees
/// the backend, whatever status it returns. NULL is allowed.
#[unsafe(no_mangle)]
pub extern "C" fn fangate_backend_close(
    backend: Option<Box<FangateBackend>>,
    timeout_ms: u32,
) -> FangateStatus {
    guard(|| {
        FangateStatus::require_sent(
            backend.is_none_or(|owned| owned.backend.shutdown(millis(timeout_ms))),
        )
    })
}

/// The options' pointers follow the header's rules.
unsafe fn configure(options: &FangateBackendOptions) -> Result<Builder, Failure> {
    // SAFETY: the caller's promise.
    let (name, gateways, link_key) = unsafe {
        (
            text("name", options.name)?,
            text("gateways", options.gateways)?,
            optional_text("link_key", options.link_key)?,
        )
    };
    let mut builder = Backend::builder(name)
        .gateways(addresses(gateways))
        .takeover(options.takeover != 0)
        .drop_slow_links(options.drop_slow_links != 0)
        .away_events(options.away_events != 0)
        .lag_events(options.lag_events != 0)
        .remember_routes(options.no_route_memory == 0)
        .io_uring(options.no_io_uring == 0);
    if options.claim_epoch != 0 {
        let claim = NameClaim { authority: options.claim_authority, epoch: options.claim_epoch };
        builder = builder.claim(claim);
    }
    if let Some(link_key) = link_key {
        builder = builder.key(key("link_key", link_key)?);
    }
    match (options.redial_shortest_ms, options.redial_longest_ms) {
        (0, 0) => {}
        (shortest, longest) if shortest == 0 || longest < shortest => {
            let fault = format_args!("it is {shortest}; set it from 1 to the longest, {longest}");
            return Err(bad("redial_shortest_ms", fault));
        }
        (shortest, longest) => builder = builder.redial(millis(shortest), millis(longest)),
    }
    if options.max_event_bytes > 0 {
        builder = builder.max_event_bytes(options.max_event_bytes);
    }
    if options.max_command_bytes > 0 {
        builder = builder.max_command_bytes(options.max_command_bytes);
    }
    Ok(builder)
}

fn flush(
    backend: Option<&FangateBackend>,
    batch: Option<&mut FangateBatch>,
    how: fn(&Backend, &mut fangate_backend::Batch) -> Result<(), FlushError>,
) -> FangateStatus {
    guard(|| {
        how(&required("backend", backend)?.backend, &mut required("batch", batch)?.0)
            .map_err(flush_failure)
    })
}

fn setup_failure(error: SetupError) -> Failure {
    match error {
        SetupError::Thread(_) => FangateStatus::System.because(error),
        SetupError::NotLinked { .. } => FangateStatus::NotConnected.because(error),
        _ => FangateStatus::BadArgument.because(error),
    }
}

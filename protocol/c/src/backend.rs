//! The backend role.

use std::ffi::c_char;

use fangate_backend::{Backend, Builder, FlushError, NameClaim, SetupError};

use crate::backend_event::{FangateBackendEvent, Lent};
use crate::batch::FangateBatch;
use crate::input::{addresses, key, millis, optional_text, required, sized, text};
use crate::status::{Failure, FangateStatus, aside, guard, guard_option};

/// A named service behind any number of gateways. A thread of its own dials them, and dials again.
pub struct FangateBackend {
    backend: Backend,
    lent: Lent,
}

/// A backend's settings. Zero is the default for each number and flag.
#[repr(C)]
pub struct FangateBackendOptions {
    /// `sizeof(FangateBackendOptions)`.
    pub size: usize,
    /// The name that tokens route to: 1 to 64 ASCII letters, digits, `-`, `_` or `.`.
    pub name: *const c_char,
    /// Each gateway's `host:port` or `unix:PATH`, with commas between them.
    pub gateways: *const c_char,
    /// The link key, as `fangate-link-...`. With NULL, only Unix sockets can be dialled.
    pub link_key: *const c_char,
    /// Not zero to replace a backend that has this name. By default this one waits for the name.
    pub takeover: u32,
    /// Not zero to keep the links off io_uring, which is otherwise used where the system allows.
    pub no_io_uring: u32,
    /// How many bytes of events may wait before the links stop reading. The default is 16 MiB.
    pub max_event_bytes: usize,
    /// How many bytes of commands may wait for one link before it is full. The default is 16 MiB.
    pub max_command_bytes: usize,
    /// Not zero to drop a link that is full, as `too_slow`, and dial it again. No flush then waits or
    /// fails as full, so one slow gateway cannot hold up the clients of another.
    pub drop_slow_links: usize,
    /// Not zero to hear when a client is away, and when it is back.
    pub away_events: usize,
    /// Not zero to have every login go where its token says, even soon after a transfer to here.
    pub no_route_memory: usize,
    /// Tells whatever grants `claim_epoch`, such as your database, from any other.
    pub claim_authority: u64,
    /// Not zero to claim the name. Of two backends with one `claim_authority`, that with the higher
    /// epoch has the name whatever `takeover` says, and the other keeps dialling.
    pub claim_epoch: u64,
}

/// Starts dialling, and returns without waiting for any gateway. `*backend` is the new backend, or
/// NULL if this fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fangate_backend_start(
    options: *const FangateBackendOptions,
    backend: Option<&mut *mut FangateBackend>,
) -> FangateStatus {
    guard(|| {
        let out = required("backend", backend)?;
        *out = std::ptr::null_mut();
        // SAFETY: the header's rules on pointers.
        let builder = unsafe { configure(&sized(options)?) }?;
        let backend = aside(|| builder.start())?.map_err(setup_failure)?;
        *out = Box::into_raw(Box::new(FangateBackend { backend, lent: Lent::default() }));
        Ok(())
    })
}

/// The next event, waiting up to `timeout_ms` for it, or NULL. A tick loop passes 0, and bounds
/// the number that it takes in one tick.
#[unsafe(no_mangle)]
pub extern "C" fn fangate_backend_poll(
    backend: Option<&mut FangateBackend>,
    timeout_ms: u32,
) -> Option<&FangateBackendEvent> {
    guard_option(|| {
        let FangateBackend { backend, lent } = required("backend", backend)?;
        Ok(backend.wait(millis(timeout_ms)).and_then(|event| lent.lend(event)))
    })
}

/// Sends and empties `batch`, waiting while a link is full.
#[unsafe(no_mangle)]
pub extern "C" fn fangate_backend_flush(
    backend: Option<&FangateBackend>,
    batch: Option<&mut FangateBatch>,
) -> FangateStatus {
    flush(backend, batch, Backend::flush)
}

/// Like `fangate_backend_flush`, but fails as full and leaves the batch alone in place of waiting.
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

/// Sends what was flushed, waiting up to `timeout_ms`, then ends the backend's thread and frees
/// it, whatever the status. NULL is allowed.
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
        .remember_routes(options.no_route_memory == 0)
        .io_uring(options.no_io_uring == 0);
    if options.claim_epoch != 0 {
        let claim = NameClaim { authority: options.claim_authority, epoch: options.claim_epoch };
        builder = builder.claim(claim);
    }
    if let Some(link_key) = link_key {
        builder = builder.key(key("link_key", link_key)?);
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
        how(&required("backend", backend)?.backend, &mut required("batch", batch)?.0).map_err(
            |error| match error {
                FlushError::Full => FangateStatus::Full.because(error),
                FlushError::Rejected { .. } => FangateStatus::Rejected.because(error),
                _ => FangateStatus::NotConnected.because(error),
            },
        )
    })
}

fn setup_failure(error: SetupError) -> Failure {
    match error {
        SetupError::Thread(_) => FangateStatus::System.because(error),
        _ => FangateStatus::BadArgument.because(error),
    }
}

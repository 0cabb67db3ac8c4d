//! Who is in a named channel, and the values that it keeps.

use std::ffi::c_char;
use std::time::Duration;

use fangate_backend::{Backend, FlushError, PresenceId};

use crate::backend::FangateBackend;
use crate::batch::{FangateBatch, FangateMessage, add, read_message};
use crate::input::{required, text};
use crate::sender::flush_failure;
use crate::status::{FangateStatus, guard};

/// Asks for a named channel's members on all gateways. They come as pages in events whose
/// `presence_id` is `*id`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fangate_backend_list_members(
    backend: Option<&FangateBackend>,
    channel: *const c_char,
    id: Option<&mut u64>,
) -> FangateStatus {
    // SAFETY: the header's rules on pointers.
    unsafe { ask(backend, channel, id, Backend::list_members) }
}

/// Like `fangate_backend_list_members`, and then reports each later join and leave, missing none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fangate_backend_watch(
    backend: Option<&FangateBackend>,
    channel: *const c_char,
    id: Option<&mut u64>,
) -> FangateStatus {
    // SAFETY: the header's rules on pointers.
    unsafe { ask(backend, channel, id, Backend::watch) }
}

/// Ends a watch or a list. Its events that are already queued are still delivered.
#[unsafe(no_mangle)]
pub extern "C" fn fangate_backend_unwatch(
    backend: Option<&FangateBackend>,
    id: u64,
) -> FangateStatus {
    guard(|| required("backend", backend).map(|owned| owned.backend.unwatch(PresenceId::new(id))))
}

/// Publishes to a named channel, and keeps the message under `key` for whoever joins later.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fangate_batch_keep(
    batch: Option<&mut FangateBatch>,
    channel: *const c_char,
    key: *const c_char,
    lifetime_ms: u64,
    message: Option<&FangateMessage>,
) -> FangateStatus {
    add(batch, |batch| {
        let lifetime = Duration::from_millis(lifetime_ms);
        // SAFETY: the header's rules on pointers.
        unsafe {
            batch.keep(
                text("channel", channel)?,
                text("key", key)?,
                lifetime,
                read_message(message)?,
            )
        };
        Ok(())
    })
}

/// Drops a kept value. Clients are sent nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fangate_batch_forget(
    batch: Option<&mut FangateBatch>,
    channel: *const c_char,
    key: *const c_char,
) -> FangateStatus {
    add(batch, |batch| {
        // SAFETY: the header's rules on pointers.
        unsafe { batch.forget(text("channel", channel)?, text("key", key)?) };
        Ok(())
    })
}

/// `channel` follows the header's rules on pointers.
unsafe fn ask(
    backend: Option<&FangateBackend>,
    channel: *const c_char,
    id: Option<&mut u64>,
    how: fn(&Backend, &str) -> Result<PresenceId, FlushError>,
) -> FangateStatus {
    guard(|| {
        let out = required("id", id)?;
        // SAFETY: the caller's promise.
        let channel = unsafe { text("channel", channel) }?;
        *out =
            how(&required("backend", backend)?.backend, channel).map_err(flush_failure)?.number();
        Ok(())
    })
}

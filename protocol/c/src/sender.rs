//! Flushing, from the backend's thread or any other.

use fangate_backend::{Batch, FlushError, Sender};

use crate::backend::FangateBackend;
use crate::batch::FangateBatch;
use crate::input::required;
use crate::status::{Failure, FangateStatus, guard, guard_option};

/// Flushes batches while another thread polls the backend. Unlike other objects, a sender may be
/// used by many threads at once. It may outlive its backend, and flushes then fail with
/// `FANGATE_STATUS_NOT_CONNECTED`.
pub struct FangateSender(Sender);

/// Creates a sender for `backend`. Returns NULL if `backend` is NULL.
#[unsafe(no_mangle)]
pub extern "C" fn fangate_sender_new(
    backend: Option<&FangateBackend>,
) -> Option<Box<FangateSender>> {
    guard_option(|| {
        let sender = required("backend", backend)?.backend.sender();
        Ok(Some(Box::new(FangateSender(sender))))
    })
}

/// Like `fangate_backend_flush`. Two threads' batches are never interleaved.
#[unsafe(no_mangle)]
pub extern "C" fn fangate_sender_flush(
    sender: Option<&FangateSender>,
    batch: Option<&mut FangateBatch>,
) -> FangateStatus {
    flush(sender, batch, Sender::flush)
}

/// Like `fangate_backend_try_flush`.
#[unsafe(no_mangle)]
pub extern "C" fn fangate_sender_try_flush(
    sender: Option<&FangateSender>,
    batch: Option<&mut FangateBatch>,
) -> FangateStatus {
    flush(sender, batch, Sender::try_flush)
}

/// Writes the first `capacity` of the links that are up to `links`, and returns how many are up.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fangate_sender_links(
    sender: Option<&FangateSender>,
    links: *mut u32,
    capacity: usize,
) -> usize {
    let count = guard_option(|| {
        let up = required("sender", sender)?.0.links();
        // SAFETY: the header's rules on pointers.
        unsafe { crate::output::fill("links", links, capacity, up.iter().map(|it| it.number())) }?;
        Ok(Some(up.len()))
    });
    count.unwrap_or(0)
}

/// Frees a sender. NULL is allowed.
#[unsafe(no_mangle)]
pub extern "C" fn fangate_sender_free(sender: Option<Box<FangateSender>>) {
    drop(sender);
}

fn flush(
    sender: Option<&FangateSender>,
    batch: Option<&mut FangateBatch>,
    how: fn(&Sender, &mut Batch) -> Result<(), FlushError>,
) -> FangateStatus {
    guard(|| {
        how(&required("sender", sender)?.0, &mut required("batch", batch)?.0).map_err(flush_failure)
    })
}

pub(crate) fn flush_failure(error: FlushError) -> Failure {
    match error {
        FlushError::Full => FangateStatus::Full.because(error),
        FlushError::Rejected { .. } => FangateStatus::Rejected.because(error),
        _ => FangateStatus::NotConnected.because(error),
    }
}

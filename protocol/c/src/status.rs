//! How a call fails.

use std::cell::Cell;
use std::ffi::c_char;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// The outcome of a call. After any status but `FANGATE_STATUS_OK`, `fangate_last_error` has the
/// details.
#[repr(i32)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(feature = "backend"), allow(dead_code))]
pub enum FangateStatus {
    /// The call succeeded.
    Ok = 0,
    /// An argument is NULL, not UTF-8, or otherwise malformed. Nothing was done.
    BadArgument = 1,
    /// The client is not logged in, or the backend has shut down or has too few links.
    NotConnected = 2,
    /// The token has no such route.
    UnknownRoute = 3,
    /// The route has no backend at present.
    RouteDown = 4,
    /// The payload is over the gateway's limit.
    TooLarge = 5,
    /// A queue is full and nothing was taken. Try again later.
    Full = 6,
    /// A flush left out commands that a gateway would not take, and sent the rest.
    Rejected = 7,
    /// The object is closed, but the gateway may not have received all that was queued.
    Unsent = 8,
    /// The system could not create a thread or a descriptor.
    System = 9,
    /// A bug in this library. Close the object.
    Internal = 10,
}

pub(crate) struct Failure(FangateStatus, String);

impl FangateStatus {
    pub(crate) fn because(self, cause: impl Display) -> Failure {
        Failure(self, cause.to_string())
    }

    /// The outcome of a close.
    pub(crate) fn require_sent(all_sent: bool) -> Result<(), Failure> {
        let failure = || Self::Unsent.because("the gateway did not confirm the close in time");
        all_sent.then_some(()).ok_or_else(failure)
    }
}

const ERROR_BYTES: usize = 512;

thread_local! {
    // A plain array needs no destructor, which would keep the library from being unloaded.
    static LAST_ERROR: Cell<[u8; ERROR_BYTES]> = const { Cell::new([0; ERROR_BYTES]) };
}

/// Returns the cause of this thread's last failed call. The text is valid until another call on
/// this thread fails.
#[unsafe(no_mangle)]
pub extern "C" fn fangate_last_error() -> *const c_char {
    LAST_ERROR.with(|error| error.as_ptr().cast_const().cast())
}

/// Runs the body of an exported function.
pub(crate) fn guard(body: impl FnOnce() -> Result<(), Failure>) -> FangateStatus {
    let Failure(status, cause) = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => return FangateStatus::Ok,
        Ok(Err(failure)) => failure,
        Err(_) => FangateStatus::Internal.because("the library panicked; see standard error"),
    };
    let length = cause.floor_char_boundary(ERROR_BYTES - 1);
    let mut error = [0; ERROR_BYTES];
    error[..length].copy_from_slice(&cause.as_bytes()[..length]);
    LAST_ERROR.set(error);
    status
}

/// Like [`guard`], for a function whose failure is a NULL.
pub(crate) fn guard_option<T>(body: impl FnOnce() -> Result<Option<T>, Failure>) -> Option<T> {
    let mut value = None;
    guard(|| body().map(|result| value = result));
    value
}

/// Runs set-up on a thread of its own. The standard library leaves a handle with any thread that
/// makes a runtime or waits on a channel, and the host's leak checker would report it.
pub(crate) fn on_own_thread<T: Send + 'static>(
    set_up: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Failure> {
    let thread = std::thread::Builder::new().spawn(set_up);
    let outcome = thread.map_err(|error| FangateStatus::System.because(error))?.join();
    outcome.map_err(|panic| std::panic::resume_unwind(panic))
}

#[cfg(test)]
mod tests {
    use std::ffi::CStr;

    use super::*;

    fn last_error() -> String {
        CStr::from_bytes_until_nul(&LAST_ERROR.get()).unwrap().to_str().unwrap().into()
    }

    #[test]
    fn a_panic_becomes_a_status() {
        assert_eq!(guard(|| panic!("on purpose")), FangateStatus::Internal);
        assert!(last_error().contains("panicked"));
    }

    #[test]
    fn a_long_cause_is_cut_between_characters() {
        guard(|| Err(FangateStatus::BadArgument.because("é".repeat(400))));
        assert_eq!(last_error(), "é".repeat(255));
    }
}

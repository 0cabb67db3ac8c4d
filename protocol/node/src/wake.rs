//! Lets Node's event loop be the executor of the SDK's futures.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use napi::Status;
use napi::bindgen_prelude::Function;
use napi::threadsafe_function::{ThreadsafeFunction, ThreadsafeFunctionCallMode};

/// A weak callback, so that JavaScript decides whether the process stays alive.
struct Callback(ThreadsafeFunction<(), (), (), Status, false, true>);

impl Wake for Callback {
    fn wake(self: Arc<Self>) {
        // This fails only when Node is exiting, and then nobody is left to tell.
        self.0.call((), ThreadsafeFunctionCallMode::NonBlocking);
    }
}

/// A waker that has Node call `callback` on its own thread.
pub(crate) fn waker(callback: &Function<(), ()>) -> napi::Result<Waker> {
    let callback = callback.build_threadsafe_function::<()>().weak::<true>().build()?;
    Ok(Arc::new(Callback(callback)).into())
}

/// The output of `future` if it is ready. Otherwise `waker` is woken when it may be.
pub(crate) fn poll_once<T>(future: impl Future<Output = T>, waker: &Waker) -> Option<T> {
    match pin!(future).poll(&mut Context::from_waker(waker)) {
        Poll::Ready(output) => Some(output),
        Poll::Pending => None,
    }
}

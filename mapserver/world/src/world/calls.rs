//! An operator's calls, as whoever drives the world makes them.

use serde_json::Value;

use super::World;
use crate::call::{Call, CallError, Callee};

#[doc(hidden)]
impl World {
    /// Begins a call, and returns its number.
    pub fn start_call(&mut self, callee: Callee, call: Call) -> u64 {
        self.persistence.start_call(callee, call)
    }

    /// Gives each call an outcome, for a world that runs no further tick.
    pub fn end_calls(&mut self) {
        self.persistence.end_calls();
    }

    /// The outcome of the call with this number, once it has one. That takes at most 20 s of ticks.
    pub fn take_call_outcome(&mut self, number: u64) -> Option<Result<Value, CallError>> {
        self.persistence.take_call_outcome(number)
    }
}

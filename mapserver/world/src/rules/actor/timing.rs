//! Adds a hook's time to its worker's log.

use std::time::Duration;

use super::Actor;
use crate::profile::{Call, Place};

impl Actor<'_, '_> {
    /// Counts a hook under `row`. If it was slow, it is remembered as `call`, which may say more.
    #[inline]
    pub(crate) fn note_call(
        &mut self,
        row: Call,
        call: Call,
        detail: Option<&'static str>,
        took: Duration,
    ) {
        if self.cx.local.calls.add(row, took) {
            let subject = Some(self.creature().to_owned());
            let place =
                Place { instance: None, subject, user: self.user().map(str::to_owned), detail };
            self.cx.local.calls.add_slow(call, took, place);
        }
    }
}

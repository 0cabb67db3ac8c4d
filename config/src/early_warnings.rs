//! Warnings that arise before the log has started.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

static EARLY_WARNINGS: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// Settings are read before the log that they configure starts, so their warnings wait for it. A
/// command that has no log prints them when it [concludes](crate::conclude).
pub fn warn_once_installed(warning: String) {
    if tracing::dispatcher::has_been_set() {
        tracing::warn!("{warning}");
    } else {
        EARLY_WARNINGS.lock().unwrap_or_else(PoisonError::into_inner).insert(warning);
    }
}

pub(crate) fn take_early_warnings() -> BTreeSet<String> {
    std::mem::take(&mut EARLY_WARNINGS.lock().unwrap_or_else(PoisonError::into_inner))
}

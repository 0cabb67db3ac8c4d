//! Hints that load memory into the processor's cache before it is needed.
//!
//! A large world does not fit that cache, and a core that reads one cold value after another waits
//! for each in turn. A hint returns at once, so many loads are under way together.

use prefetch_index::prefetch_index;

const CACHE_LINE_BYTES: usize = 64;

/// Starts loading the cache line in which `value` begins.
#[inline]
pub(crate) fn prefetch<T>(value: &T) {
    prefetch_index(std::slice::from_ref(value), 0);
}

/// Starts loading a whole slice of values that are no larger than a cache line.
#[inline]
pub(crate) fn prefetch_all<T>(values: &[T]) {
    let stride = const { CACHE_LINE_BYTES / size_of::<T>() };
    let mut index = 0;
    // The slice may begin in the middle of a line, so this goes one step beyond its length.
    while index < values.len() + stride - 1 {
        prefetch_index(values, index);
        index += stride;
    }
}

//! Hints that load memory into the processor's cache before it is needed.
//!
//! A large world does not fit that cache, and a core that reads one cold value after another waits
//! for each in turn. A hint returns at once, so many loads are under way together. It reads nothing,
//! so any address is harmless.

const CACHE_LINE_BYTES: usize = 64;
/// The locality that asks for every level of the cache.
const ALL_LEVELS: i32 = 0;

/// Starts loading all of `value`, which may be a slice.
#[inline]
pub(crate) fn prefetch<T: ?Sized>(value: &T) {
    let start = std::ptr::from_ref(value).cast::<u8>();
    let bytes = size_of_val(value);
    let mut offset = 0;
    while offset < bytes {
        prefetch_line(start.wrapping_add(offset));
        offset += CACHE_LINE_BYTES;
    }
    // A value that does not begin a line may reach into one more.
    if bytes > align_of_val(value) {
        prefetch_line(start.wrapping_add(bytes - 1));
    }
}

/// Starts loading the beginning of an element, or of the room for one beyond the slice's end.
#[inline]
pub(crate) fn prefetch_index<T>(values: &[T], index: usize) {
    prefetch_line(values.as_ptr().wrapping_add(index).cast());
}

#[inline]
fn prefetch_line(address: *const u8) {
    branches::prefetch_read_data::<u8, ALL_LEVELS>(address);
}

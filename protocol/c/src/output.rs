//! What events point to.

use std::ffi::c_char;

/// UTF-8 text. A zero byte follows it, but a peer may have put some inside it too: compare by `len`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct FangateText {
    /// The text's first byte. Never NULL.
    pub data: *const c_char,
    /// The length in bytes, without the final zero.
    pub len: usize,
}

/// A run of bytes.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct FangateBytes {
    /// The first byte. Never NULL.
    pub data: *const u8,
    /// The number of bytes.
    pub len: usize,
}

impl Default for FangateText {
    fn default() -> Self {
        Self { data: c"".as_ptr(), len: 0 }
    }
}

impl Default for FangateBytes {
    fn default() -> Self {
        Self::lend(b"")
    }
}

impl FangateBytes {
    pub(crate) fn lend(bytes: &[u8]) -> Self {
        // An empty slice may dangle, which C does not allow even for a copy of nothing.
        let data = if bytes.is_empty() { c"".as_ptr().cast() } else { bytes.as_ptr() };
        Self { data, len: bytes.len() }
    }
}

/// Owns the texts of one event.
#[derive(Default)]
pub(crate) struct Texts(Vec<Vec<u8>>);

impl Texts {
    pub(crate) fn keep(&mut self, text: &str) -> FangateText {
        let kept = self.0.push_mut([text.as_bytes(), &[0]].concat());
        FangateText { data: kept.as_ptr().cast(), len: text.len() }
    }

    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }
}

/// Writes up to `capacity` of `items` to the caller's array, and returns their number. No further
/// item is taken from the iterator.
///
/// `array` is NULL, or has room for `capacity` items.
#[cfg(feature = "backend")]
pub(crate) unsafe fn fill<T>(
    name: &str,
    array: *mut T,
    capacity: usize,
    items: impl Iterator<Item = T>,
) -> Result<usize, crate::status::Failure> {
    if array.is_null() && capacity > 0 {
        let fault = format_args!("it is NULL, with a capacity of {capacity}");
        return Err(crate::input::bad(name, fault));
    }
    let mut count = 0;
    for item in items.take(capacity) {
        // SAFETY: `count` is below `capacity`, for which the caller vouches.
        unsafe { array.add(count).write(item) };
        count += 1;
    }
    Ok(count)
}

pub(crate) fn whole_millis(duration: std::time::Duration) -> u32 {
    duration.as_millis().try_into().unwrap_or(u32::MAX)
}

//! The buffers that the kernel picks from for multishot receives.

use std::alloc::{self, Layout};
use std::io;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU16, Ordering};

use io_uring::Submitter;
use io_uring::types::BufRingEntry;

use crate::ReceiveBuffers;

pub(super) const GROUP: u16 = 0;

/// Zeroed, page-aligned memory that the kernel shares, so no long-lived reference points into it.
struct Pages {
    start: NonNull<u8>,
    layout: Layout,
}

impl Pages {
    fn new(bytes: usize) -> io::Result<Self> {
        let page = rustix::param::page_size();
        let layout = Layout::from_size_align(bytes.max(1).next_multiple_of(page), page)
            .map_err(io::Error::other)?;
        // SAFETY: the layout's size is not zero.
        let start = NonNull::new(unsafe { alloc::alloc_zeroed(layout) })
            .ok_or(io::ErrorKind::OutOfMemory)?;
        Ok(Self { start, layout })
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: `new` allocated `start` with this layout, and nothing else frees it.
        unsafe { alloc::dealloc(self.start.as_ptr(), self.layout) }
    }
}

pub(super) struct BufferRing {
    entries: Pages,
    data: Pages,
    size: ReceiveBuffers,
    tail: u16,
}

impl BufferRing {
    /// # Safety
    ///
    /// The result must outlive every receive that is submitted to this ring.
    pub(super) unsafe fn register(
        submitter: &Submitter<'_>,
        size: ReceiveBuffers,
    ) -> io::Result<Self> {
        let count = usize::from(size.count);
        let entries = Pages::new(count * size_of::<BufRingEntry>())?;
        let data = Pages::new(count * size.bytes_each as usize)?;
        // SAFETY: `entries` is page-aligned with room for `count` entries, and the caller keeps it
        // alive. The kernel refuses a count that is not a power of two.
        unsafe {
            submitter.register_buf_ring_with_flags(
                entries.start.as_ptr() as u64,
                size.count,
                GROUP,
                0,
            )?
        };
        let mut ring = Self { entries, data, size, tail: 0 };
        (0..size.count).for_each(|id| ring.give_back(id));
        Ok(ring)
    }

    pub(super) fn count(&self) -> usize {
        self.size.count.into()
    }

    /// # Safety
    ///
    /// A completion must have handed out buffer `id`, and it must not have been given back since.
    pub(super) unsafe fn filled(&self, id: u16, length: usize) -> &[u8] {
        assert!(length <= self.size.bytes_each as usize);
        // SAFETY: the range is inside `data` and initialised, and the kernel leaves it alone until
        // `give_back`, which the borrow of `self` rules out.
        unsafe { std::slice::from_raw_parts(self.address(id), length) }
    }

    pub(super) fn give_back(&mut self, id: u16) {
        let first = self.entries.start.as_ptr().cast::<BufRingEntry>();
        // SAFETY: the index is below the count, and the kernel reads only entries before the tail.
        // The setters leave alone the bytes of the first entry that hold the tail.
        let entry = unsafe { &mut *first.add(usize::from(self.tail & (self.size.count - 1))) };
        entry.set_addr(self.address(id) as u64);
        entry.set_len(self.size.bytes_each);
        entry.set_bid(id);
        self.tail = self.tail.wrapping_add(1);
        // SAFETY: the tail is an aligned `u16` inside `entries`, which only this thread writes.
        unsafe { AtomicU16::from_ptr(BufRingEntry::tail(first).cast_mut()) }
            .store(self.tail, Ordering::Release);
    }

    fn address(&self, id: u16) -> *mut u8 {
        assert!(id < self.size.count);
        self.data.start.as_ptr().wrapping_add(usize::from(id) * self.size.bytes_each as usize)
    }
}

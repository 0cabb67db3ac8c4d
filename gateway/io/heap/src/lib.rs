//! The one call to the allocator that both servers need. It is a crate of its own so that the map server
//! can have it without `unsafe`, and without the gateway's drivers.

/// Hands freed heap memory back to the system, which glibc does not do by itself after a burst.
pub fn trim_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: `malloc_trim` takes no pointer, releases only memory that is already free, and locks
    // each arena while it works on it.
    unsafe {
        libc::malloc_trim(0);
    }
}

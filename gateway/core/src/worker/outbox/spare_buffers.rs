//! Send buffers between uses.

use fangate_wire::record::{HEADER_BYTES, MAX_PLAIN_BYTES, TAG_BYTES};

const MAX_SPARE_BYTES: usize = 2 << 20;

#[derive(Default)]
pub(super) struct SpareBuffers {
    buffers: Vec<Vec<u8>>,
    /// The sum of their capacities.
    bytes: usize,
}

impl SpareBuffers {
    /// An empty buffer with room for this many bytes of frames, sealed.
    pub(super) fn take(&mut self, frame_bytes: usize) -> Vec<u8> {
        let mut buffer = self.buffers.pop().unwrap_or_default();
        self.bytes -= buffer.capacity();
        let records = frame_bytes.div_ceil(MAX_PLAIN_BYTES);
        buffer.reserve(frame_bytes + records * (HEADER_BYTES + TAG_BYTES));
        buffer
    }

    pub(super) fn put(&mut self, mut buffer: Vec<u8>) {
        if self.bytes + buffer.capacity() <= MAX_SPARE_BYTES {
            self.bytes += buffer.capacity();
            buffer.clear();
            self.buffers.push(buffer);
        }
    }
}

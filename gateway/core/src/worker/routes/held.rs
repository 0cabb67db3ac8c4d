//! Client messages that wait for room on a link or for the outcome of a transfer.

#[derive(Debug)]
struct Header {
    kind: u32,
    /// Where its payload ends. It starts where the one before ends.
    end: u32,
}

#[derive(Debug, Default)]
pub(super) struct HeldMessages {
    headers: Vec<Header>,
    payloads: Vec<u8>,
}

impl HeldMessages {
    pub(super) fn push(&mut self, kind: u32, payload: &[u8]) {
        self.payloads.extend_from_slice(payload);
        self.headers.push(Header { kind, end: self.payloads.len() as u32 });
    }

    pub(super) fn count(&self) -> usize {
        self.headers.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.payloads.len() + size_of_val(&self.headers[..])
    }

    /// What it takes from `memory_budget`.
    pub(super) fn memory(&self) -> usize {
        self.payloads.capacity() + self.headers.capacity() * size_of::<Header>()
    }

    /// Each message's kind and payload, the oldest first.
    pub(super) fn iter(&self) -> impl Iterator<Item = (u32, &[u8])> {
        let ends = self.headers.iter().map(|header| header.end as usize);
        let starts = std::iter::once(0).chain(ends);
        starts
            .zip(&self.headers)
            .map(|(start, header)| (header.kind, &self.payloads[start..header.end as usize]))
    }
}

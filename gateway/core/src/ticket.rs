//! The secrets that a worker gives out: tickets for resumes, and challenges for addresses. Each is
//! a MAC under the worker's own secret, so none has to be stored.

use aws_lc_rs::{constant_time, hmac};
use fangate_wire::session::Challenge;

use crate::ids::Serial;

const TAG_BYTES: usize = 16;
const NAME_BYTES: usize = 1 + 4 + 8 + 4;

/// Random bytes that only one worker and its successors know.
#[derive(Clone, Copy)]
pub struct WorkerSecret(pub [u8; 32]);

/// Which session a ticket is for, and which of that session's tickets it is.
#[derive(Debug, Clone, Copy)]
pub(crate) struct TicketName {
    pub(crate) worker: u8,
    pub(crate) slot: u32,
    pub(crate) serial: Serial,
    pub(crate) generation: u32,
}

impl TicketName {
    fn encode(&self) -> Vec<u8> {
        let slot = self.slot.to_le_bytes();
        let serial = self.serial.to_le_bytes();
        [&[self.worker][..], &slot, &serial, &self.generation.to_le_bytes()].concat()
    }
}

/// What a client presents in order to resume. It may be forged.
#[derive(Clone, Copy)]
pub(crate) struct Ticket {
    pub(crate) name: TicketName,
    tag: [u8; TAG_BYTES],
}

impl Ticket {
    /// `None` unless it has a ticket's length.
    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        let (&worker, rest) = bytes.split_first()?;
        let (&slot, rest) = rest.split_first_chunk()?;
        let (&serial, rest) = rest.split_first_chunk()?;
        let (&generation, tag) = rest.split_first_chunk()?;
        let name = TicketName {
            worker,
            slot: u32::from_le_bytes(slot),
            serial: Serial::from_le_bytes(serial),
            generation: u32::from_le_bytes(generation),
        };
        Some(Self { name, tag: tag.try_into().ok()? })
    }
}

/// Written by hand to keep the tag out of logs.
impl std::fmt::Debug for Ticket {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.name.fmt(f)
    }
}

impl WorkerSecret {
    pub(crate) fn ticket(&self, name: TicketName) -> Vec<u8> {
        let mut ticket = name.encode();
        debug_assert_eq!(ticket.len(), NAME_BYTES);
        ticket.extend(self.mac::<TAG_BYTES>("ticket", &ticket));
        ticket
    }

    pub(crate) fn has_issued(&self, ticket: &Ticket) -> bool {
        let expected: [u8; TAG_BYTES] = self.mac("ticket", &ticket.name.encode());
        constant_time::verify_slices_are_equal(&expected, &ticket.tag).is_ok()
    }

    /// `subject` names the lane, its move and the address.
    pub(crate) fn challenge(&self, subject: &str) -> Challenge {
        self.mac("challenge", subject.as_bytes())
    }

    /// For the numbers that one connection's lane skips.
    pub(crate) fn lane_seed(&self, serial: Serial) -> u64 {
        u64::from_le_bytes(self.mac("lane", &serial.to_le_bytes()))
    }

    /// The start of an HMAC-SHA256.
    fn mac<const LENGTH: usize>(&self, purpose: &str, message: &[u8]) -> [u8; LENGTH] {
        let key = hmac::Key::new(hmac::HMAC_SHA256, &self.0);
        let tag = hmac::sign(&key, &[purpose.as_bytes(), b":", message].concat());
        *tag.as_ref().first_chunk().expect("no more than a whole tag is asked for")
    }
}

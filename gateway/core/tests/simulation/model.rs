//! What must happen. One link's commands alone decide what each of its handles is owed, so the
//! model needs no knowledge of workers, queues or time.

use std::collections::{BTreeMap, BTreeSet};

use fangate_wire::link::Delivery;

/// The first message on each attachment. Its number is the attachment's.
pub const GREETING: u32 = 0;
/// Any other message to an attachment. Its number is new each time.
pub const OWED: u32 = 1;
/// A message through `user/<sub>`, which may arrive at any time.
pub const WHISPER: u32 = 2;

/// A payload is three numbers and some padding.
pub fn payload(numbers: [usize; 3], padding: usize) -> Vec<u8> {
    numbers
        .iter()
        .flat_map(|&number| (number as u32).to_le_bytes())
        .chain(std::iter::repeat_n(0, padding))
        .collect()
}

pub fn numbers(payload: &[u8]) -> [usize; 3] {
    std::array::from_fn(|index| {
        u32::from_le_bytes(*payload[index * 4..].first_chunk().unwrap()) as usize
    })
}

pub struct Attachment {
    pub client: usize,
    pub link: usize,
    /// What the backend has sent it, in order.
    pub owed: Vec<(usize, Delivery)>,
    /// How far the client has come in that.
    pub reached: usize,
    /// How much was owed when the backend last asked for a transfer.
    pub owed_before_transfer: usize,
    /// Latest messages that the client never got, each a number and a key.
    pub skipped_latest: Vec<(usize, u64)>,
    pub first_heard: Option<usize>,
    pub last_heard: Option<usize>,
    /// If it follows a `RouteUp` of a client with streams: the first message written after that.
    pub first_written: Option<usize>,
}

impl Attachment {
    pub fn receive(&mut self, number: usize) {
        let distance = self.owed[self.reached..].iter().position(|&(owed, _)| owed == number);
        self.skip_to(
            self.reached + distance.expect("a message was doubled, reordered or misdelivered"),
        );
        self.reached += 1;
    }

    pub fn skip_to(&mut self, end: usize) {
        for &(number, delivery) in self.owed.get(self.reached..end).unwrap_or_default() {
            match delivery {
                Delivery::Droppable => {}
                Delivery::Latest(key) => self.skipped_latest.push((number, key)),
                _ => panic!("reliable message {number} was lost"),
            }
        }
        self.reached = self.reached.max(end);
    }
}

#[derive(Default)]
pub struct Model {
    pub attachments: Vec<Attachment>,
    pub next_message: usize,
    /// Client messages that backends heard: the client, the route and the number.
    pub heard: BTreeSet<[usize; 3]>,
    /// Links whose every command reached the gateway before they ended.
    pub links_ended_cleanly: BTreeSet<usize>,
    /// For each route, whether a backend has gone, perhaps with messages unread.
    pub lost_a_backend: [bool; 2],
    /// The name of each link's backend.
    pub names_of_links: BTreeMap<usize, usize>,
    /// Whether each backend leaves route memory on. All links of one name agree.
    pub remembers_routes: [bool; 3],
    /// Each user and token's map for which a transfer has been asked.
    pub transfers_asked: BTreeSet<(String, usize)>,
    /// The map in each client's token.
    pub token_maps: BTreeMap<usize, usize>,
    /// Whether a route may return to its token's address.
    pub falls_back: bool,
}

impl Model {
    /// A message that was written before a `RouteUp` is resent, so its backend must not hear it.
    /// One that was written afterwards is not resent, so it must not be dropped.
    pub fn check_first_messages(&self) {
        for attachment in &self.attachments {
            if let Some((heard, written)) = attachment.first_heard.zip(attachment.first_written) {
                assert_eq!(heard, written, "a message reached an attachment that it was not for");
            }
        }
    }

    /// A latest message may go missing only for a newer one with its key from the same link.
    pub fn check_skipped_latest(&self) {
        for attachment in &self.attachments {
            for &(number, key) in &attachment.skipped_latest {
                let siblings = self.attachments.iter().filter(|other| {
                    (other.client, other.link) == (attachment.client, attachment.link)
                });
                let mut owed = siblings.flat_map(|sibling| &sibling.owed);
                assert!(
                    owed.any(
                        |&(later, delivery)| later > number && delivery == Delivery::Latest(key)
                    ),
                    "latest message {number} was lost"
                );
            }
        }
    }
}

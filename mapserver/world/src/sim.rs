//! Worlds with a model gateway and model clients, on virtual time, for testing rules and content.
//!
//! A [`Stage`] runs one world:
//!
//! ```
//! use fangate_map_world::messages::{Event, ToClient, ToServer};
//! use fangate_map_world::sim::Stage;
//! use fangate_map_world::{Content, World};
//!
//! let mut stage = Stage::new(World::builder(Content::default()).workers(4).interleaved().build()?);
//! let (ada, bob) = (stage.login("ada"), stage.login("bob"));
//! stage.run(60);
//! stage.send(ada, ToServer::Say("hello"));
//! stage.run(1);
//! let said = |it| matches!(it, ToClient::Event { event: Event::Said("hello"), .. });
//! assert!(stage.client(bob).messages().any(said));
//! # Ok::<(), fangate_map_world::SettingsError>(())
//! ```
//!
//! Or it runs [a realm](Stage::realm) of several processes, which a test deploys, crashes and freezes.

mod clients;
mod gateway;
mod process;
mod realm;
mod single;
mod stage;
mod store;
mod typed;

use std::collections::BTreeMap;

use fangate_backend::{Batch, LinkId};
use fangate_map_messages::GhostId;
use fangate_wire::link::FromBackend;
use fangate_wire::record::Portable;
use fangate_wire::{Inbound, MAX_FRAME_BYTES};

pub use self::clients::Client;
pub use self::realm::StartError;
pub use self::stage::Stage;
#[doc(hidden)]
pub use crate::instance::inspection::Truth;
use crate::world::World;

/// What a realm's stage is made of. The store's simulation arranges the same parts with more faults.
#[doc(hidden)]
pub mod parts {
    pub use super::gateway::{Gateway, Timeouts};
    pub use super::process::Process;
    pub use super::store::{Answer, Fate, InFlight, ModelDatabase, Request};
}

/// Calls `each` with every command that `link` would be sent, and its size on the link.
#[doc(hidden)]
pub fn for_each_command(batch: &Batch, link: LinkId, each: impl FnMut(FromBackend, usize)) {
    decode_commands(batch.encoded(link), each);
}

fn decode_commands(encoded: &[u8], mut each: impl FnMut(FromBackend, usize)) {
    let mut frames = Inbound::<Portable>::new(None, MAX_FRAME_BYTES);
    frames.push(encoded);
    while let Some(frame) = frames.next_frame().expect("a batch holds whole frames") {
        let length_bytes = frame.len().ilog2() as usize / 7 + 1;
        each(
            FromBackend::decode(frame).expect("a batch holds commands"),
            length_bytes + frame.len(),
        );
    }
}

/// The map's name and the instance's, in `name` or `name/instance`.
fn split_address(address: &str) -> (&str, &str) {
    address.split_once('/').unwrap_or((address, ""))
}

/// Promises that a world which has not ticked yet shares no link with another. Its traffic then
/// does not depend on how many worlds the process has had.
#[doc(hidden)]
pub fn isolate(world: &mut World) {
    world.first_instance().channels().use_first();
}

/// Every creature of a world.
#[doc(hidden)]
pub fn census(world: &mut World) -> BTreeMap<GhostId, Truth> {
    world.first_instance().census()
}

/// Lets every replica catch up, and says whether all then agree with each other and the creatures.
#[doc(hidden)]
pub fn replicas_agree(world: &mut World) -> bool {
    world.first_instance().replicas_agree()
}

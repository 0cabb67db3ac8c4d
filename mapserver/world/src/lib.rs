//! The Fangate map server's world: creatures, combat and replication, run by any number of workers.
//!
//! A [`World`] takes the backend SDK's events and gives one batch of commands for each tick. It
//! touches no socket or file and reads no clock, so [`sim`] can run it on virtual time.
//! `docs/map-threading.md` explains how the workers share it.
//!
//! Its signatures use the types of [`backend`] and [`messages`], so it re-exports both. Items that
//! these pages do not show, and the `loom` feature, serve Fangate's own tests and benchmarks and may
//! change in any release.

mod bundled;
mod content;
mod context;
mod creature;
mod crew;
mod geometry;
mod id;
mod pose;
mod replica;
mod roster;
mod rules;
mod scope;
mod search;
mod settings;
pub mod sim;
mod stats;
mod succession;
mod sync;
mod table;
mod task;
mod timers;
mod transfer;
mod worker;
mod world;

pub use bundled::{BundledGame, Score};
pub use content::{Content, ContentError, Problem, Source};
pub use fangate_backend as backend;
pub use fangate_map_messages as messages;
pub use id::CreatureId;
pub use rules::{Actor, Arrival, Departure, Rules, Victim};
pub use settings::{Broadcast, Culling, Settings, SettingsError, WorkAhead};
pub use stats::Stats;
pub use world::{World, WorldBuilder};

//! Fangate's benchmarks and load generator.
//!
//! A benchmark starts what it measures as separate processes on loopback, and loads nothing else
//! unless it is given a target. This crate is internal to the `fangate` binary and its API is not
//! stable.
//!
//! Each layer imports only from itself and from those below it:
//!
//! | Layer | Modules |
//! |---|---|
//! | The command | `cli` |
//! | Scenarios | `fanout` (the gateway), `map`, `upgrade`, `flaky`, `lossy`, `cluster`, `realm` |
//! | What they drive | `systems` (each server with its clients), `bots` (players on a map), `map_client`, `traffic` |
//! | Servers and load | `site`, `gateway`, `load`, `workload` |
//! | Tools | `pool` (clients' sockets), `process`, `report`, `progress`, `options`, `host`, `namespaces` |
//!
//! The swarm, `load`, `pool`, `report`, `progress` and `options` are those of `fangate-swarm`.

pub mod bots;
pub mod cli;
mod cluster;
mod fanout;
mod flaky;
pub mod gateway;
pub mod host;
mod lossy;
mod map;
pub mod map_client;
mod namespaces;
pub mod process;
mod realm;
pub mod site;
mod systems;
mod traffic;
mod upgrade;
mod workload;

pub use fangate_swarm::{load, options, pool, progress, report};

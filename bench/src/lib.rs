//! Fangate's benchmarks and load generator.
//!
//! It starts what it measures as separate processes on loopback, and loads nothing else unless it
//! is given a target. This crate is internal to the `fangate` binary and its API is not stable.
//!
//! Each layer imports only from itself and from those below it:
//!
//! | Layer | Modules |
//! |---|---|
//! | The command | `cli` |
//! | Scenarios | `fanout` (the gateway), `map`, `upgrade`, `cluster` |
//! | What they drive | `systems` (each server with its clients), `bots` (players on a map) |
//! | Servers and load | `site`, `gateway`, `load`, `workload` |
//! | Tools | `pool` (clients' sockets), `process`, `report`, `progress`, `options`, `host` |

pub mod bots;
pub mod cli;
mod cluster;
mod fanout;
pub mod gateway;
pub mod host;
pub mod load;
mod map;
pub mod options;
pub mod pool;
pub mod process;
pub mod progress;
pub mod report;
pub mod site;
mod systems;
mod upgrade;
mod workload;

//! Fangate's benchmarks and load generator.
//!
//! It starts what it measures as separate processes on loopback, and loads nothing else unless it
//! is given a target. This crate is internal to the `fangate` binary and its API is not stable.

pub mod bots;
pub mod cli;
mod cluster;
mod fanout;
pub mod gateway;
pub mod host;
pub mod load;
mod map;
pub mod pool;
pub mod process;
pub mod progress;
pub mod report;
mod systems;
mod upgrade;

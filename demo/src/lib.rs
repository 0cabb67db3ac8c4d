//! `fangate demo`: a game client for browsers, the server of its page, and bots that play beside it.
//!
//! It starts its servers and connects its bots with `fangate-bench`, listens on loopback only, and
//! measures nothing. This crate is internal to the `fangate` binary and its API is not stable.

mod camp;
mod command;
mod fighter;
mod maps;
mod page;
pub mod web;

pub use command::Demo;

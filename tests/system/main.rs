//! The real binary on loopback, one module per story. They share one test program because each
//! further one would cost a link step.

#[macro_use]
mod support;

mod demo;
mod fan_out;
mod map_command;
mod map_play;
mod map_transfer;

//! The real binary on loopback, one module per story. They share one test program because each
//! further one would cost a link step.

#[macro_use]
mod support;

mod fan_out;

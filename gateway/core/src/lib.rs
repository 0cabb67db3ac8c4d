//! The Fangate gateway's logic, without I/O or clocks.

mod cipher;

pub use cipher::AwsLc;

//! The codec of typed messages, and the generator's errors. `.ci/types` runs what it generates.

mod codec;
mod errors;
mod samples;

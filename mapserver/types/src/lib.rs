//! Generates the client's side of a game's typed messages, in JavaScript, TypeScript and C#.
//!
//! The generator learns the shape of each type from its `Deserialize`, so a type needs no further
//! derive. This crate only makes text, and touches no file.
//!
//! `serde-reflection` does not serve here: it needs each nested enum listed by hand, takes an alias for a
//! further field, and cannot tell apart two uses of one generic type.

mod csharp;
mod probe;
mod schema;
mod script;
mod source;
mod trace;

pub use crate::schema::Schema;

/// Why a client's code cannot be generated.
#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot generate {subject}: {cause}")]
pub struct GenerateError {
    subject: String,
    cause: String,
}

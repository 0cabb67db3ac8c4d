//! What the store keeps, and who owns it.

mod characters;
mod deploys;
mod process;
mod records;
mod simulation;

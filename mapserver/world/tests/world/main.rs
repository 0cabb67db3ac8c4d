//! The world on virtual time. Its model clients check every message that they get.

mod combat;
mod content;
mod load;
mod logins;
mod movement;
mod npcs;
mod objects;
mod portals;
mod rules;
mod scoping;
mod support;

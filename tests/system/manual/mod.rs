//! The manual's links, and the samples of those pages that need no more than a folder and a server.

mod checklist;
mod links;
mod reload;
mod terrain;

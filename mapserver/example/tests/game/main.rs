//! The example game, played on a `Stage`.

mod auction;
mod calls;
mod deploys;
mod faults;
mod friends;
mod guild;
mod mail;
mod manual;
mod map;
mod messages;
mod party;
mod ranks;
mod reload;
mod saved_format;
mod selection;
mod support;
mod tip_jar;

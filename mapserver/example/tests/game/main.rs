//! The example game, played on a `Stage`.

mod auction;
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
mod selection;
mod support;
mod tip_jar;

//! Where creatures are, and which of them a volume or a line meets. It knows creatures only by
//! their entries in a replica, and changes none.

pub(crate) mod cell;
pub(crate) mod grid;
mod hidden_grid;
pub(crate) mod history;
pub(crate) mod paths;
pub(crate) mod pose;
pub(crate) mod replica;
pub(crate) mod search;
mod slope;
pub(crate) mod traffic;
pub(crate) mod visibility;

//! The Fangate map server's world, without I/O or clocks.

//! The Fangate gateway's logic, without I/O or clocks.

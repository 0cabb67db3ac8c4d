//! Client SDK for the Fangate gateway.

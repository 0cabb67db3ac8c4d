//! Backend SDK for the Fangate gateway.

//! The Fangate gateway: settings, login and threads.

//! The Fangate map server.

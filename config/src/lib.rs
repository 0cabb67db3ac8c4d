//! Settings from files, flags and variables, shared by Fangate's servers.

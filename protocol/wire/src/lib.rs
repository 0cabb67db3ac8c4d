//! Fangate's wire format: frames, handshakes and records, without I/O.

//! The bits of `capabilities`. `Hello` offers them, and `Welcome` holds those that both ends have.

/// Records change to AES-256-GCM.
pub const AES: u64 = 1;

//! Tokens: checking those of the studio's login service, and minting some for tests.

mod claim;
mod jwks;
mod key;
mod key_file;
mod key_set;
mod key_source;
mod layout;
mod minter;
mod own_rules;
mod payload;
mod rules;
mod verifier;

pub use self::claim::RequiredClaims;
pub use self::key_file::{Algorithm, TokenKeyFile};
pub(crate) use self::key_set::TrustedKeys;
pub use self::key_source::JwksSource;
pub use self::layout::DefaultRoute;
pub use self::minter::Minter;
pub use self::own_rules::OwnRules;
pub use self::payload::Claims;
pub(crate) use self::verifier::Verifier;

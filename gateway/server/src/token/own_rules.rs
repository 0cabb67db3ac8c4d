//! The rules that one entry of `token_keys` or `token_jwks` sets for itself, in place of the
//! gateway's settings.

use fangate_config::{Toml, Value};

use super::claim::RequiredClaims;
use crate::fields::Fields;

macro_rules! own_rules {
    ($($field:ident: $type:ty,)*) => {
        /// What an entry of `token_keys` or `token_jwks` says for itself. A field that it leaves out
        /// has the value of the setting of that name.
        #[derive(Debug, Clone)]
        pub struct OwnRules {
            $(pub(super) $field: Option<$type>,)*
        }

        impl OwnRules {
            pub(crate) const FIELDS: &[&str] = &[$(stringify!($field)),*];

            pub(crate) fn read(fields: &Fields) -> Result<Self, String> {
                Ok(Self { $($field: fields.optional(stringify!($field))?,)* })
            }

            /// The fields that the entry has.
            pub(crate) fn show(&self) -> Vec<(&'static str, Toml)> {
                let fields = [$((stringify!($field), self.$field.as_ref().map(Value::show))),*];
                fields.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
            }
        }
    };
}

own_rules! {
    issuer: Option<String>,
    audience: String,
    audience_claim: String,
    required_claims: RequiredClaims,
    routes_claim: Option<String>,
    channels_claim: Option<String>,
    data_claim: Option<String>,
    user_prefix: String,
}

/// Who has signed a token.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Signer {
    Studio,
    /// An identity provider. Its users may be able to edit claims, so only the claims that the
    /// operator names count.
    Provider,
}

pub(super) fn or_setting<T: Clone>(own: &Option<T>, setting: &T) -> T {
    own.as_ref().unwrap_or(setting).clone()
}

//! One line with which rules and services say how they are saved, and the mail that says that they were not.

use serde::Serialize;
use serde::de::DeserializeOwned;

/// The mail that tells a character or a service that its state was not saved. It arrives after each
/// failed attempt. Until a save succeeds, the store keeps the previous state, and the character
/// cannot take a portal.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SaveFailed {
    /// Why, in words for a log. The usual cause is that the record has grown past 1 MiB.
    pub cause: String,
}

/// Writes `save`, `load` and `json_form` through serde: `saved_with_serde!(State);` in an `impl Rules`, and
/// `saved_with_serde!(Self);` in an `impl Service`.
///
/// The bytes are MessagePack with the fields' names, so a field that has `#[serde(default)]` can be added
/// without a new version.
///
/// ```
/// struct Bounties;
///
/// impl fangate_map_world::Rules for Bounties {
///     type State = u32;
///     fangate_map_world::saved_with_serde!(State);
/// }
/// # fangate_map_world::World::builder(Default::default()).rules(Bounties).build().unwrap();
/// ```
///
/// Without that line, the same rules do not compile:
///
/// ```compile_fail,E0080
/// struct Bounties;
///
/// impl fangate_map_world::Rules for Bounties {
///     type State = u32;
/// }
/// # fangate_map_world::World::builder(Default::default()).rules(Bounties).build().unwrap();
/// ```
#[macro_export]
macro_rules! saved_with_serde {
    (State) => {
        fn save(&self, state: &Self::State) -> Vec<u8> {
            $crate::to_message_pack(state)
        }

        fn load(&self, saved: &[u8]) -> Option<Self::State> {
            // Rules that saved nothing have left empty bytes, which no serde value has.
            if saved.is_empty() {
                return Some(Default::default());
            }
            $crate::from_message_pack(saved).ok()
        }

        fn json_form(&self) -> Option<$crate::JsonForm> {
            Some($crate::JsonForm::message_pack::<Self::State>())
        }
    };
    (Self) => {
        fn save(&self) -> Option<Vec<u8>> {
            Some($crate::to_message_pack(self))
        }

        fn load(&mut self, _: &mut $crate::ServiceContext, saved: &[u8]) -> Result<(), String> {
            *self = $crate::from_message_pack(saved)?;
            Ok(())
        }

        fn json_form(&self) -> Option<$crate::JsonForm> {
            Some($crate::JsonForm::message_pack::<Self>())
        }
    };
}

/// Says that a state is meant to start afresh: `never_saved!(State);` in an `impl Rules`, for each
/// portal and login, and `never_saved!(Self);` in an `impl Service`, for each process.
#[macro_export]
macro_rules! never_saved {
    (State) => {
        fn save(&self, _: &Self::State) -> Vec<u8> {
            Vec::new()
        }

        fn load(&self, saved: &[u8]) -> Option<Self::State> {
            saved.is_empty().then(Default::default)
        }
    };
    (Self) => {
        fn save(&self) -> Option<Vec<u8>> {
            None
        }

        fn load(&mut self, _: &mut $crate::ServiceContext, _: &[u8]) -> Result<(), String> {
            Err("this service is never saved".into())
        }
    };
}

/// Encodes a value as [`saved_with_serde`] does. Use it in a `migrate` hook.
///
/// # Panics
/// If the value's own `Serialize` fails, which counts as a panic of the hook.
pub fn to_message_pack(value: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec_named(value).expect("the state's `Serialize` failed")
}

/// Decodes what [`saved_with_serde`] has written. Use it in a `migrate` hook. Bytes that follow the
/// value are an error, since the next save would overwrite them unread.
pub fn from_message_pack<T: DeserializeOwned>(mut saved: &[u8]) -> Result<T, String> {
    let value = rmp_serde::from_read(&mut saved).map_err(|error| error.to_string())?;
    if saved.is_empty() {
        Ok(value)
    } else {
        Err(format!("{} bytes follow the state", saved.len()))
    }
}

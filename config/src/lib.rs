//! Settings for Fangate's servers, each declared once and read from a TOML file, a `FANGATE_*`
//! variable or a flag, in rising order of precedence.
//!
//! This crate knows no particular setting. It is internal to the servers and its API is not stable.
//!
//! ```
//! use std::time::Duration;
//! use fangate_config::{Settings, Size, settings};
//!
//! settings! {
//!     /// What the example can be told.
//!     pub struct Example {
//!         /// How long to wait.
//!         patience: Duration = "10s", between "1ms" and "1h";
//!         /// How much to hold.
//!         room: Size = "1MiB";
//!     }
//! }
//!
//! let example = Example::from_toml("patience = '16ms'", "example.toml".as_ref())?;
//! assert_eq!((example.patience.as_millis(), example.room.0), (16, 1 << 20));
//! # Ok::<(), fangate_config::Error>(())
//! ```

pub mod credentials;
mod file;
mod logging;
mod options;
mod output;
mod sources;
mod value;

use std::collections::BTreeMap;
use std::path::Path;

pub use file::{read_key, read_text, write_new};
pub use logging::{LogFormat, LogLevel, suppressed_log_lines};
pub use options::Options;
pub use output::{announce, conclude, dropped_log_lines, flush_log};
pub use sources::{Sources, control_socket_in, suggestion};
pub use toml::Value as Toml;
pub use value::{Size, Value, text_of};

/// What was wrong, where, and what would be right.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// How one setting is declared.
#[derive(Debug, Clone, Copy)]
pub struct Setting {
    /// Its key in the file.
    pub name: &'static str,
    /// What it does.
    pub help: &'static str,
    /// Its value when nothing sets it, as a flag would give it.
    pub default: &'static str,
    /// Its least and greatest values, if it has any.
    pub bounds: Option<(&'static str, &'static str)>,
    /// What stands for its value in `--help`.
    pub placeholder: &'static str,
}

/// A server's settings. [`settings!`] implements it.
pub trait Settings: Sized {
    /// Every setting.
    const TABLE: &'static [Setting];

    /// Takes each setting from `sources`.
    fn read(sources: &Sources) -> Result<Self, Error>;

    /// Each value, in the order of the table.
    fn values(&self) -> Vec<Toml>;

    /// Reads a file, and neither flags nor variables.
    fn from_file(path: &Path) -> Result<Self, Error> {
        Self::from_toml(&read_text(path)?, path)
    }

    /// Reads `text` as if it were the file at `path`.
    fn from_toml(text: &str, path: &Path) -> Result<Self, Error> {
        Self::read(&Sources::from_toml(Self::TABLE, text, path)?)
    }

    /// The settings in force, as a file. Keys appear as their paths, so it holds no secret.
    fn to_toml(&self) -> String {
        Self::TABLE
            .iter()
            .zip(self.values())
            .map(|(setting, value)| format!("{} = {value}\n", setting.name))
            .collect()
    }

    /// Each value as a file would have it, by name.
    fn by_name(&self) -> BTreeMap<String, String> {
        let values = Self::TABLE.iter().zip(self.values());
        values.map(|(setting, value)| (setting.name.into(), value.to_string())).collect()
    }

    /// The names of the settings that have another value in `other`.
    fn differences(&self, other: &Self) -> Vec<&'static str> {
        let pairs = Self::TABLE.iter().zip(self.values().into_iter().zip(other.values()));
        pairs
            .filter(|(_, (ours, theirs))| ours != theirs)
            .map(|(setting, _)| setting.name)
            .collect()
    }

    /// The reference table for the docs.
    fn to_markdown() -> String {
        let rows = Self::TABLE.iter().map(|Setting { name, help, default, bounds, .. }| {
            let default = if default.is_empty() { "none".into() } else { format!("`{default}`") };
            let bounds =
                bounds.map_or(String::new(), |(least, most)| format!(" From {least} to {most}."));
            format!("| `{name}` | {default} | {}{bounds} |\n", help.trim())
        });
        format!("| Setting | Default | Meaning |\n|---|---|---|\n{}", rows.collect::<String>())
    }
}

/// Declares a struct of settings. A field's doc comment is its help text.
#[macro_export]
macro_rules! settings {
    (
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident {
            $(
                $(#[doc = $help:literal])+
                $field:ident: $type:ty = $default:literal $(, between $least:literal and $most:literal)?;
            )*
        }
    ) => {
        $(#[$attribute])*
        #[derive(Debug, Clone)]
        #[non_exhaustive]
        $visibility struct $name {
            $($(#[doc = $help])+ pub $field: $type,)*
        }

        impl $crate::Settings for $name {
            const TABLE: &'static [$crate::Setting] = &[$($crate::Setting {
                name: stringify!($field),
                help: concat!($($help),+),
                default: $default,
                bounds: $crate::settings!(@bounds $($least, $most)?),
                placeholder: <$type as $crate::Value>::PLACEHOLDER,
            }),*];

            fn read(sources: &$crate::Sources) -> ::std::result::Result<Self, $crate::Error> {
                $(
                    let $field: $type = sources.get(stringify!($field), $default)?;
                    $(sources.check_bounds(stringify!($field), &$field, $least, $most)?;)?
                )*
                Ok(Self { $($field),* })
            }

            fn values(&self) -> Vec<$crate::Toml> {
                vec![$($crate::Value::show(&self.$field)),*]
            }
        }
    };
    (@bounds) => { None };
    (@bounds $least:literal, $most:literal) => { Some(($least, $most)) };
}

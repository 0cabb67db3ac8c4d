//! Settings for Fangate's servers, each declared once and read from a TOML file, a `FANGATE_*`
//! variable or a flag, in rising order of precedence.
//!
//! This crate knows no particular setting but `control_socket`, which `fangate ctl` must find in
//! either server's file. It is internal to the servers, and only what `fangate-map` re-exports is stable.
//!
//! ```
//! use std::time::Duration;
//! use fangate_config::{Settings, Size, settings};
//!
//! settings! {
//!     /// What the example can be told.
//!     pub struct Example {
//!         ["Limits"]
//!         /// How long to wait.
//!         patience: Duration = "10s", between "1ms" and "1h", by Reload;
//!         /// How much to hold.
//!         room: Size = "1MiB", by Restart;
//!     }
//!     removed {
//!         timeout: "`patience` has taken its place";
//!     }
//! }
//!
//! let example = Example::from_toml("patience = '16ms'", "example.toml".as_ref())?;
//! assert_eq!((example.patience.as_millis(), example.room.0), (16, 1 << 20));
//! # Ok::<(), fangate_config::Error>(())
//! ```

pub mod credentials;
mod declaration;
mod early_warnings;
mod file;
mod logging;
mod manual;
mod notation;
mod options;
mod output;
mod paths;
mod secret;
mod sources;
mod table_options;
mod value;

pub use declaration::{Change, OutOfRange, RemovedSetting, Setting, Settings, Values};
pub use early_warnings::warn_once_installed;
pub use file::{read_key, read_text, write_new};
pub use logging::{LogFormat, LogLevel, suppressed_log_lines};
pub use manual::assert_documented;
pub use notation::{Notation, Ranged, ZeroIsNone, check_range};
pub use options::Options;
pub use output::{announce, conclude, dropped_log_lines, flush_log};
pub use paths::{ControlSocket, StateFolder, control_socket_in, state_path};
pub use secret::Secret;
pub use sources::{Sources, suggestion};
pub use table_options::TableOptions;
pub use toml::Value as Toml;
pub use value::{Size, Value, parse_duration, text_of};

/// What was wrong, where, and what would be right.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

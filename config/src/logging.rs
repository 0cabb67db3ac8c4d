//! The servers' log, on standard error.

use std::path::Path;

use tracing::level_filters::LevelFilter;

use crate::{Toml, Value, text_of};

/// How much is logged.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LogLevel(LevelFilter);

impl LogLevel {
    /// Starts logging, unless the program has already set that up.
    pub fn install(self) {
        let _ = tracing_subscriber::fmt()
            .with_max_level(self.0)
            .with_target(false)
            .with_writer(std::io::stderr)
            .try_init();
    }
}

impl Value for LogLevel {
    const PLACEHOLDER: &'static str = "LEVEL";

    fn read(value: &Toml, _: &Path) -> Result<Self, String> {
        text_of(value)?
            .parse()
            .map(Self)
            .map_err(|_| "expected off, error, warn, info or debug".into())
    }

    fn show(&self) -> Toml {
        self.0.to_string().into()
    }
}

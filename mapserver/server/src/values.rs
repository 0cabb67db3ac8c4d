//! The types of setting that only the map server has.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::Context;
use fangate_config::{Toml, Value, read_text, text_of};
use fangate_map_world::{Broadcast, Culling, SettingsError, Source, WorkAhead};

const UNIX: &str = "unix:";
const BUILTIN: &str = "builtin:";

/// `host:port` or `unix:PATH`.
#[derive(Clone, Debug)]
pub(crate) struct GatewayAddress(String);

impl GatewayAddress {
    pub fn is_local(&self) -> bool {
        self.0.starts_with(UNIX)
    }
}

impl Default for GatewayAddress {
    fn default() -> Self {
        Self("127.0.0.1:7401".into())
    }
}

impl Display for GatewayAddress {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl Value for GatewayAddress {
    const PLACEHOLDER: &'static str = "ADDRESS";

    fn read(value: &Toml, base: &Path) -> Result<Self, String> {
        let text = text_of(value)?;
        if let Some(path) = text.strip_prefix(UNIX) {
            return Ok(Self(format!("{UNIX}{}", PathBuf::read(&path.into(), base)?.display())));
        }
        match text.rsplit_once(':') {
            Some((host, port)) if !host.is_empty() && port.parse::<u16>().is_ok() => Ok(Self(text)),
            _ => Err(r#"expected "host:port" or "unix:PATH""#.into()),
        }
    }

    fn show(&self) -> Toml {
        self.0.as_str().into()
    }
}

#[derive(Clone, Debug)]
pub(crate) enum ContentFile {
    Builtin(String),
    Path(PathBuf),
}

impl ContentFile {
    pub fn load(&self) -> anyhow::Result<Source> {
        match self {
            Self::Path(path) => Ok(Source::new(path.display().to_string(), read_text(path)?)),
            Self::Builtin(name) => Source::builtin(name).with_context(|| {
                let known: Vec<_> = Source::builtin_names().collect();
                format!(
                    "`content` names {name:?}, but only these are built in: {}",
                    known.join(", ")
                )
            }),
        }
    }
}

impl Value for ContentFile {
    const PLACEHOLDER: &'static str = "FILE";

    fn read(value: &Toml, base: &Path) -> Result<Self, String> {
        match text_of(value)? {
            name if name.starts_with(BUILTIN) => Ok(Self::Builtin(name)),
            _ => PathBuf::read(value, base).map(Self::Path),
        }
    }

    fn show(&self) -> Toml {
        match self {
            Self::Builtin(name) => name.as_str().into(),
            Self::Path(path) => path.show(),
        }
    }
}

/// One of the world's modes, by name.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Mode<T>(pub T);

pub(crate) type BroadcastMode = Mode<Broadcast>;
pub(crate) type CullingMode = Mode<Culling>;
pub(crate) type WorkAheadMode = Mode<WorkAhead>;

impl<T: FromStr<Err = SettingsError> + Display> Value for Mode<T> {
    const PLACEHOLDER: &'static str = "MODE";

    fn read(value: &Toml, _: &Path) -> Result<Self, String> {
        text_of(value)?.parse().map(Self).map_err(|error| format!("expected {}", error.expected))
    }

    fn show(&self) -> Toml {
        self.0.to_string().into()
    }
}

//! The types of setting that only the map server has.

use std::fmt::{self, Display};
use std::panic::RefUnwindSafe;
use std::path::{Path, PathBuf};

use anyhow::Context;
use fangate_config::{Notation, Toml, Value, read_text, state_path, text_of};
use fangate_map_store::Location;
use fangate_map_world::{Content, Source};

const UNIX: &str = "unix:";
const BUILTIN: &str = "builtin:";
const DEFAULT_STORE: &str = "store.db";
const STORE_IN_UNIT: &str = "characters.db";
/// The size of the largest file that [`read_asset`] reads.
#[doc(hidden)]
pub const MAX_ASSET_BYTES: u64 = 1 << 30;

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
        let is_host = |host: &str| !host.is_empty() && !host.contains([' ', ';', ',', '/', '@']);
        match text.rsplit_once(':') {
            Some((host, port)) if is_host(host) && port.parse::<u16>().is_ok() => Ok(Self(text)),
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
        self.load_noting(|_| {})
    }

    /// Tells `note` of this file, and of each that is read because this one names it.
    pub fn load_noting(
        &self,
        note: impl Fn(&Path) + Send + Sync + RefUnwindSafe + 'static,
    ) -> anyhow::Result<Source> {
        match self {
            Self::Path(path) => {
                note(path);
                let folder = path.parent().unwrap_or(Path::new("")).to_owned();
                let beside = move |name: &str| {
                    let path = folder.join(name);
                    note(&path);
                    read_asset(&path).map_err(|it| format!("{it:#}"))
                };
                Ok(Source::new(path.display().to_string(), read_text(path)?).with_files(beside))
            }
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

/// Reads files as the setting `content` does, for `fangate bake`.
pub fn read_content_files(names: &[PathBuf]) -> anyhow::Result<Content> {
    let file = |path: &PathBuf| match path.to_str().filter(|name| name.starts_with(BUILTIN)) {
        Some(name) => ContentFile::Builtin(name.to_owned()),
        None => ContentFile::Path(path.clone()),
    };
    let sources: anyhow::Result<Vec<_>> = names.iter().map(|name| file(name).load()).collect();
    Ok(Content::parse_ignoring_game(&sources?)?)
}

/// Reads a mesh or a baked terrain, unless it is past the limit on their size.
pub fn read_asset(path: &Path) -> anyhow::Result<Vec<u8>> {
    let name = path.display();
    let facts = std::fs::metadata(path).with_context(|| format!("cannot read {name}"))?;
    let bytes = facts.len();
    anyhow::ensure!(facts.is_file(), "{name} is not a file");
    anyhow::ensure!(bytes <= MAX_ASSET_BYTES, "{name} has {bytes} bytes, and the limit is 1 GiB");
    std::fs::read(path).with_context(|| format!("cannot read {name}"))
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

#[derive(Clone, Debug)]
pub(crate) struct StoreLocation(pub Location);

impl Value for StoreLocation {
    const PLACEHOLDER: &'static str = "FILE|URL";

    /// An error here would quote the value, so a URL is judged only when it is opened.
    fn read(value: &Toml, base: &Path) -> Result<Self, String> {
        let base = std::path::absolute(base.join(".")).map_err(|error| error.to_string())?;
        Ok(Self(Location::new(&text_of(value)?, &base)))
    }

    fn show(&self) -> Toml {
        self.0.to_string().into()
    }
}

/// Gives `store` its default: the file that the package names in a unit's state folder, or else
/// the declared one beside the settings.
pub(crate) struct StoreNotation;

impl Notation<StoreLocation> for StoreNotation {
    const PLACEHOLDER: &'static str = <StoreLocation as Value>::PLACEHOLDER;

    /// An empty value is the default, since a map always has a store.
    fn parse(value: &Toml, base: &Path) -> Result<StoreLocation, String> {
        let named: Option<StoreLocation> = Value::read(value, base)?;
        named.map_or_else(|| Self::parse_default(DEFAULT_STORE, Some(&base.join("map.toml"))), Ok)
    }

    fn format(value: &StoreLocation) -> Toml {
        value.show()
    }

    fn parse_default(default: &str, file: Option<&Path>) -> Result<StoreLocation, String> {
        let path = std::path::absolute(state_path(file, default, STORE_IN_UNIT));
        Ok(StoreLocation(Location::File(path.map_err(|error| error.to_string())?)))
    }
}

//! Where a server keeps its state and its control socket when its settings do not say.

use std::path::{Path, PathBuf};

use crate::{Error, Notation, Toml, Value, read_text};

/// What the paths in a settings file are relative to. Without a file, that is the working folder.
pub(crate) fn folder_of(file: Option<&Path>) -> &Path {
    file.and_then(Path::parent).unwrap_or(Path::new(""))
}

/// The default place of a server's state: `name_in_unit` in the systemd unit's state folder, or else
/// `name_beside_file` beside the settings file.
pub fn state_path(file: Option<&Path>, name_beside_file: &str, name_in_unit: &str) -> PathBuf {
    // A unit can have several state folders, which systemd separates with colons.
    let folders = std::env::var_os("STATE_DIRECTORY").unwrap_or_default();
    let unit_folder = std::env::split_paths(&folders).find(|folder| folder.is_absolute());
    let in_unit = unit_folder.map(|folder| folder.join(name_in_unit));
    choose_state_path(folder_of(file).join(name_beside_file), in_unit)
}

/// A site that was first run by hand keeps its state when it moves into a unit.
fn choose_state_path(beside_file: PathBuf, in_unit: Option<PathBuf>) -> PathBuf {
    match in_unit {
        Some(in_unit) if holds_state(&in_unit) || !holds_state(&beside_file) => in_unit,
        _ => beside_file,
    }
}

fn holds_state(path: &Path) -> bool {
    path.is_file() || path.read_dir().is_ok_and(|mut entries| entries.next().is_some())
}

/// The notation of a folder whose default is the unit's state folder itself, by [`state_path`].
pub struct StateFolder;

impl Notation<Option<PathBuf>> for StateFolder {
    const PLACEHOLDER: &'static str = <PathBuf as Value>::PLACEHOLDER;

    fn parse(value: &Toml, base: &Path) -> Result<Option<PathBuf>, String> {
        Value::read(value, base)
    }

    fn format(value: &Option<PathBuf>) -> Toml {
        value.show()
    }

    fn parse_default(default: &str, file: Option<&Path>) -> Result<Option<PathBuf>, String> {
        let folder: PathBuf = state_path(file, default, "").components().collect();
        std::path::absolute(folder).map(Some).map_err(|error| error.to_string())
    }
}

/// The value of either server's `control_socket`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ControlSocket {
    /// The setting is empty, or there is neither the setting nor a settings file.
    Off,
    /// Beside the settings file, and named after it. That folder may be read-only, as in a
    /// container, so a server that cannot listen there warns and goes on.
    Default(PathBuf),
    /// The operator has named it, so a server that cannot listen there does not start.
    Named(PathBuf),
}

impl ControlSocket {
    /// The socket's path, unless it is off.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Off => None,
            Self::Default(path) | Self::Named(path) => Some(path),
        }
    }
}

impl Notation<Self> for ControlSocket {
    const PLACEHOLDER: &'static str = <PathBuf as Value>::PLACEHOLDER;

    fn parse(value: &Toml, base: &Path) -> Result<Self, String> {
        Ok(Option::<PathBuf>::read(value, base)?.map_or(Self::Off, Self::Named))
    }

    fn format(value: &Self) -> Toml {
        value.path().map(Path::to_owned).show()
    }

    fn parse_default(_: &str, file: Option<&Path>) -> Result<Self, String> {
        let Some(file) = file.filter(|file| file.file_name().is_some()) else {
            return Ok(Self::Off);
        };
        let path = std::path::absolute(file.with_extension("sock"));
        path.map(Self::Default).map_err(|error| error.to_string())
    }
}

/// The control socket of the server whose settings are in `file`. It reads that setting's line
/// alone, so that a server can be reached, and can say what is wrong, when the rest is broken.
pub fn control_socket_in(file: &Path) -> Result<PathBuf, Error> {
    let text = read_text(file)?;
    let value =
        text.lines().find_map(|line| line.parse::<toml::Table>().ok()?.remove("control_socket"));
    let socket = match value {
        Some(value) => ControlSocket::parse(&value, folder_of(Some(file))),
        None => ControlSocket::parse_default("", Some(file)),
    };
    let path = socket.ok().and_then(|socket| socket.path().map(Path::to_owned));
    path.ok_or_else(|| Error(format!("`control_socket` in {} is not a path", file.display())))
}

//! A setting that names a file, and whose value is what the file holds.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::{Toml, Value, read_text};

/// A password or a key. The setting gives the path of its file, which is read at the start and at each
/// reload. Only that path is ever printed.
#[derive(Clone)]
pub struct Secret {
    path: PathBuf,
    text: String,
}

impl Secret {
    /// Makes a secret that comes from no file, for tests.
    pub fn new(text: impl Into<String>) -> Self {
        Self { path: PathBuf::new(), text: text.into() }
    }

    /// The file's text, without the line break at its end.
    pub fn expose(&self) -> &str {
        &self.text
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Secret").field("path", &self.path).finish_non_exhaustive()
    }
}

impl Value for Secret {
    const PLACEHOLDER: &'static str = "SECRET_FILE";

    /// An error leaves the path out, since it may be the secret itself, written there by mistake.
    fn read(value: &Toml, base: &Path) -> Result<Self, String> {
        let path = PathBuf::read(value, base)?;
        let text = read_text(&path).map_err(|error| {
            let error = error.to_string().replacen(&path.display().to_string(), "that file", 1);
            format!("expected the path of a file that holds the secret; {error}")
        })?;
        match text.trim_end_matches(['\r', '\n']) {
            "" => Err("the file that it names is empty".into()),
            text => Ok(Self { path, text: text.to_owned() }),
        }
    }

    fn show(&self) -> Toml {
        self.path.show()
    }
}

//! Where a store is, and how to name it without its password.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::url::Parameters;

/// The value of the setting `store`. Neither way of formatting it shows a password.
#[derive(Clone, PartialEq, Eq)]
pub enum Location {
    /// SQLite.
    File(PathBuf),
    /// PostgreSQL, unless it turns out to be malformed.
    Url(String),
}

impl Location {
    /// A path is relative to `base`. Text that may hold a password is never taken for a path.
    pub fn new(text: &str, base: &Path) -> Self {
        if text.contains(['@', '=']) && !text.starts_with(['/', '.']) || text.contains("://") {
            Self::Url(text.to_owned())
        } else {
            Self::File(base.join(text))
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(out),
            Self::Url(text) => match Parameters::parse(text) {
                Ok(parameters) => parameters.fmt(out),
                // An unescaped character in a password can push the rest of it into any later part.
                Err(_) => out.write_str("(a malformed URL)"),
            },
        }
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_way_of_writing_a_password_shows_it() {
        let shown = |text| Location::new(text, Path::new("/etc")).to_string();
        assert_eq!(shown("postgres://ada:secret@db:5432/game"), "postgres://ada@db:5432/game");
        assert_eq!(shown("postgres://db/game?password=secret"), "postgres://db/game");
        assert_eq!(shown("postgres://ada:1/secret@db/game"), "postgres://ada@db/game");
        assert_eq!(shown("postgres://ada:s?e@c#ret@db/game"), "postgres://ada@db/game");
        for text in [
            "postgres://ada:1/sec?ret@db/game",
            "postgres://ada:1/sec?r=et@db/game",
            "postgres:/ada:secret@db/game",
            "ada:secret@db/game",
            "host=db password=secret",
        ] {
            assert_eq!(shown(text), "(a malformed URL)");
        }
        assert_eq!(shown("game.db"), "/etc/game.db");
    }
}

//! The content files that are built into the binary.

use super::definitions::Content;
use super::source::Source;

const FILES: [(&str, &str); 3] = [
    ("builtin:bestiary", include_str!("../../../maps/bestiary.toml")),
    ("builtin:oman", include_str!("../../../maps/oman.toml")),
    ("builtin:basra", include_str!("../../../maps/basra.toml")),
];

impl Source {
    /// The built-in file of this name, such as `builtin:oman`.
    pub fn builtin(name: &str) -> Option<Self> {
        FILES.iter().find(|(known, _)| *known == name).map(|(name, text)| Self::new(*name, *text))
    }

    /// The names that [`Source::builtin`] knows.
    pub fn builtin_names() -> impl Iterator<Item = &'static str> {
        FILES.iter().map(|(name, _)| *name)
    }

    /// The text of the file.
    pub fn text(&self) -> &str {
        &self.text
    }
}

impl Default for Content {
    /// The map `oman`, with the built-in bestiary.
    fn default() -> Self {
        let sources: Vec<_> = Source::builtin_names().take(2).filter_map(Source::builtin).collect();
        Self::parse(&sources).expect("the built-in content has no mistakes")
    }
}

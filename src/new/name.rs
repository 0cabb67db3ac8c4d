//! The names that a project can have.

use std::fmt;

use anyhow::{Result, bail, ensure};

use super::template;

const MAX_LENGTH: usize = 64;

const KEYWORDS: &str = "abstract as async await become box break const continue crate do dyn else \
    enum extern false final fn for gen if impl in let loop macro match mod move mut override priv \
    pub ref return self static struct super trait true try type typeof unsafe unsized use virtual \
    where while yield";

/// The crates that come with Rust, and the folders that Cargo makes beside a program.
const RESERVED: &str = "alloc core proc_macro std test build deps examples incremental";

/// The name of a project's package, library and program.
pub struct Name(String);

impl Name {
    pub fn new(text: &str) -> Result<Self> {
        let is_allowed = |letter| matches!(letter, 'a'..='z' | '0'..='9' | '-' | '_');
        ensure!(
            text.starts_with(|first: char| first.is_ascii_lowercase())
                && text.chars().all(is_allowed)
                && text.len() <= MAX_LENGTH,
            "{text:?} cannot be a game's name; use up to {MAX_LENGTH} of a-z, 0-9, `-` and `_`, and start with a letter, as in `my-game`"
        );
        let name = Self(text.to_owned());
        let identifier = name.identifier();
        let is_in = |words: &str| words.split(' ').any(|word| word == identifier);
        let clash = if is_in(KEYWORDS) {
            "it is a keyword of Rust"
        } else if is_in(RESERVED) {
            "Rust or Cargo reserves it"
        } else if template::locked_crates()?.iter().any(|it| it.replace('-', "_") == identifier) {
            "Fangate uses a crate of that name"
        } else if template::names_module(&identifier) {
            "the game's code uses a module of that name"
        } else {
            return Ok(name);
        };
        bail!(
            "{text:?} cannot be a game's name, since {clash}; choose another, such as `{text}-online`"
        )
    }

    /// How Rust code refers to the library.
    pub fn identifier(&self) -> String {
        self.0.replace('-', "_")
    }
}

impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(out)
    }
}

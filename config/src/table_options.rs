//! Settings in a table of a server's file, which are declared by the program that embeds the server.

use std::path::PathBuf;

use clap::{Arg, ArgMatches};

use crate::options::{given, setting_argument};
use crate::{Error, Setting, Sources};

/// The flags and variables of such a table. Those of the key `motd` in the table `game` are
/// `--game-motd` and `FANGATE_GAME_MOTD`.
#[derive(Debug, Clone)]
pub struct TableOptions {
    table: &'static str,
    settings: Vec<Setting>,
    config: Option<PathBuf>,
    /// Each entry is a setting's name, its text, and the flag or variable that gave it.
    overrides: Vec<(&'static str, String, String)>,
}

impl TableOptions {
    /// For the table with this name and these settings.
    pub fn new(table: &'static str, settings: Vec<Setting>) -> Self {
        Self { table, settings, config: None, overrides: Vec::new() }
    }

    /// The table's settings.
    pub fn settings(&self) -> &[Setting] {
        &self.settings
    }

    /// The arguments to add to a command that has the server's [`Options`](crate::Options).
    pub fn arguments(&self) -> impl Iterator<Item = Arg> {
        self.settings.iter().map(|setting| setting_argument(&self.full_name(setting), setting))
    }

    /// Takes what that command was given.
    pub fn take(&mut self, matches: &ArgMatches) {
        self.config = matches.get_one("config").cloned();
        let overrides = self.settings.iter().filter_map(|setting| {
            let (text, origin) = given(matches, &self.full_name(setting))?;
            Some((setting.name, text, origin))
        });
        self.overrides = overrides.collect();
    }

    /// The same table in another file, without flags or variables.
    #[must_use]
    pub fn in_file(&self, config: PathBuf) -> Self {
        Self { config: Some(config), ..Self::new(self.table, self.settings.clone()) }
    }

    /// Reads the table, and lays variables and flags over it. `removed` are the keys that it may have too.
    pub fn load(&self, removed: &[crate::RemovedSetting]) -> Result<Sources, Error> {
        let mut sources = match &self.config {
            Some(path) => Sources::from_table(path, self.table, &self.settings, removed)?,
            None => Sources::default(),
        };
        for (name, text, origin) in &self.overrides {
            sources.set(name, text, origin);
        }
        Ok(sources)
    }

    fn full_name(&self, setting: &Setting) -> String {
        format!("{}_{}", self.table, setting.name)
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::{Secret, Settings, settings};

    settings! {
        struct Shop {
            ["The shop"]
            /// Its key.
            key: Option<Secret> = "", by Reload;
            /// A price.
            price: u32 = "1", by Reload;
            /// A tax.
            tax: u32 = "1", by Reload;
        }
    }

    /// Reads the first of the files.
    fn read(files: &[(&str, &str)]) -> Result<Shop, String> {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        let options = TableOptions::new("game", Shop::table());
        let sources = options.in_file(folder.path().join(files[0].0)).load(&[]);
        sources.and_then(|sources| Shop::read(&sources)).map_err(|error| error.to_string())
    }

    #[test]
    fn a_secret_is_read_from_its_file_and_is_never_shown() {
        let files = [("a.toml", "\u{feff}[game]\r\nkey = 'k'\r\n"), ("k", "\u{feff}hunter2\r\n")];
        let shop = read(&files).unwrap();
        assert_eq!(shop.key.as_ref().unwrap().expose(), "hunter2");
        assert!(!format!("{shop:?} {}", shop.to_toml()).contains("hunter2"));
    }

    #[test]
    fn a_secret_in_place_of_its_path_is_not_quoted() {
        for value in ["'hunter2'", "['hunter2']", "hunter2"] {
            let error = read(&[("a.toml", &format!("[game]\nkey = {value}"))]).unwrap_err();
            assert!(error.contains("a.toml:2: ") && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn a_file_overrides_the_one_that_it_extends_key_by_key() {
        let own = ("a.toml", "extends = 'b.toml'\ngame.price = 5");
        let shop = read(&[own, ("b.toml", "[game]\nprice = 2\ntax = 3")]).unwrap();
        assert_eq!((shop.price, shop.tax), (5, 3));
        let error = read(&[own, ("b.toml", "[game]\ntax = 'x'")]).unwrap_err();
        assert!(error.contains("b.toml:2: tax"), "{error}");
        assert!(read(&[own]).unwrap_err().contains("a.toml:1: extends: cannot read"));
    }

    #[test]
    fn a_file_that_is_extended_extends_no_other() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let text = format!("extends = '{}'", file.path().display());
        std::fs::write(&file, &text).unwrap();
        let error = Shop::from_toml(&text, Path::new("a.toml")).unwrap_err().to_string();
        assert!(error.ends_with(":1: a file that is extended cannot have `extends`"), "{error}");
    }
}

//! The raw value of each setting, and where it came from.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use toml::de::DeTable;

use crate::paths::folder_of;
use crate::{Error, Notation, RemovedSetting, Secret, Setting, Settings, Toml, Value, read_text};

/// The key by which a file takes the settings of another, and overrides those that it sets itself.
const EXTENDS: &str = "extends";

type Entries = BTreeMap<String, Entry>;

#[derive(Debug, Clone)]
struct Entry {
    value: Toml,
    /// Such as `gateway.toml:3` or `--listen`.
    origin: String,
    /// What a path in it is relative to.
    base: PathBuf,
}

/// Raw values by setting.
#[derive(Debug, Clone, Default)]
pub struct Sources {
    entries: Entries,
    /// The settings file, beside which some defaults are.
    file: Option<PathBuf>,
}

impl Sources {
    pub(crate) fn from_toml<S: Settings>(text: &str, path: &Path) -> Result<Self, Error> {
        let mut entries = read_with_base(text, path, None)?;
        entries.retain(|name, _| !S::tables().contains(&name.as_str()));
        Self::of_known(entries, path, &S::table(), &S::removed())
    }

    /// The settings in one table of a file.
    pub(crate) fn from_table(
        path: &Path,
        table: &str,
        known: &[Setting],
        removed: &[RemovedSetting],
    ) -> Result<Self, Error> {
        let entries = read_with_base(&read_text(path)?, path, Some(table))?;
        Self::of_known(entries, path, known, removed).map_err(|Error(error)| {
            Error(format!("{error} (the line is in the table `[{table}]`)"))
        })
    }

    fn of_known(
        entries: Entries,
        path: &Path,
        known: &[Setting],
        removed: &[RemovedSetting],
    ) -> Result<Self, Error> {
        for (name, Entry { origin, .. }) in &entries {
            let is_removed = removed.iter().any(|setting| setting.name == name);
            if !is_removed && known.iter().all(|setting| setting.name != name) {
                let hint = suggestion(name, known.iter().map(|setting| setting.name));
                let name = name.escape_debug();
                return Err(Error(format!("{origin}: unknown setting `{name}`{hint}")));
            }
        }
        Ok(Self { entries, file: Some(path.to_owned()) })
    }

    pub(crate) fn set(&mut self, name: &str, text: &str, origin: &str) {
        self.entries.insert(
            name.into(),
            Entry { value: text.into(), origin: origin.into(), base: PathBuf::new() },
        );
    }

    /// The setting's value, or its default.
    pub fn get<T, N: Notation<T>>(&self, name: &str, default: &str) -> Result<T, Error> {
        match self.entries.get(name) {
            Some(entry) => N::parse(&entry.value, &entry.base),
            None => N::parse_default(default, self.file.as_deref()),
        }
        .map_err(|problem| match self.entries.get(name) {
            Some(Entry { origin, .. }) if N::PLACEHOLDER == <Secret as Value>::PLACEHOLDER => {
                Error(format!("{origin}: {name}: {problem}"))
            }
            _ => self.blame(name, &problem),
        })
    }

    /// A warning for each removed setting that is given.
    pub(crate) fn warnings(&self, removed: &[RemovedSetting]) -> Vec<String> {
        let warning = |RemovedSetting { name, reason }: &RemovedSetting| {
            let origin = &self.entries.get(*name)?.origin;
            Some(format!(
                "{origin}: the setting `{name}` has been removed, and is ignored: {reason}"
            ))
        };
        removed.iter().filter_map(warning).collect()
    }

    pub(crate) fn blame(&self, name: &str, problem: &str) -> Error {
        Error(match self.entries.get(name) {
            Some(Entry { value, origin, .. }) if may_hold_secret(value) => {
                format!("{origin}: {name}: {problem}")
            }
            Some(Entry { value, origin, .. }) => format!("{origin}: {name} = {value}: {problem}"),
            None => format!("`{name}` is not set: {problem}"),
        })
    }
}

/// The keys of a file, or of one of its tables, over those of the file that it extends.
fn read_with_base(text: &str, path: &Path, table: Option<&str>) -> Result<Entries, Error> {
    let mut own = read_entries(text, path, table)?;
    let Some(Entry { value, origin, base }) = read_entries(text, path, None)?.remove(EXTENDS)
    else {
        return Ok(own);
    };
    let fail = |problem: String| Error(format!("{origin}: {EXTENDS}: {problem}"));
    let base_path = PathBuf::read(&value, &base).map_err(fail)?;
    let base_text = read_text(&base_path).map_err(|Error(problem)| fail(problem))?;
    let mut entries = read_entries(&base_text, &base_path, table)?;
    if table.is_none() {
        own.remove(EXTENDS);
        // `fangate ctl` looks for the socket in the one file that it is given.
        for key in [EXTENDS, "control_socket"] {
            if let Some(Entry { origin, .. }) = entries.get(key) {
                return Err(Error(format!(
                    "{origin}: a file that is extended cannot have `{key}`"
                )));
            }
        }
    }
    entries.append(&mut own);
    Ok(entries)
}

fn read_entries(text: &str, path: &Path, table: Option<&str>) -> Result<Entries, Error> {
    let place = |offset: usize| {
        let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        format!("{}:{line}", path.display())
    };
    // The parser's own report quotes the line, which would leak a key file given by mistake.
    let fail = |error: toml::de::Error| {
        let offset = error.span().map_or(0, |span| span.start);
        let hint = syntax_hint(text, offset);
        Error(format!("{}: not valid TOML: {}{hint}", place(offset), error.message()))
    };
    let mut values: toml::Table = toml::from_str(text).map_err(fail)?;
    let document = DeTable::parse(text).map_err(fail)?;
    let mut keys = document.get_ref();
    if let Some(table) = table {
        let Some(found) = keys.get(table) else { return Ok(Entries::new()) };
        let (Some(inner_keys), Some(Toml::Table(inner_values))) =
            (found.get_ref().as_table(), values.remove(table))
        else {
            let origin = place(found.span().start);
            return Err(Error(format!("{origin}: `{table}` must be a table; write `[{table}]`")));
        };
        keys = inner_keys;
        values = inner_values;
    }
    let entries = keys.keys().filter_map(|key| {
        let (name, value) = values.remove_entry(&**key.get_ref())?;
        let base = folder_of(Some(path)).to_owned();
        Some((name, Entry { value, origin: place(key.span().start), base }))
    });
    Ok(entries.collect())
}

/// Whether a value might hold a secret, as a URL's password or query can.
fn may_hold_secret(value: &Toml) -> bool {
    value.to_string().split_once("://").is_some_and(|(_, rest)| rest.contains(['@', '?']))
}

/// Text pasted from a page or a word processor has spaces and quotes that only look right, and a
/// path from Windows has backslashes.
fn syntax_hint(text: &str, offset: usize) -> String {
    let before = &text[..text.floor_char_boundary(offset)];
    let line = text[before.rfind('\n').map_or(0, |end| end + 1)..].lines().next().unwrap_or("");
    let is_lookalike =
        |letter: &char| !letter.is_ascii() && (letter.is_whitespace() || "‘’“”".contains(*letter));
    if let Some(letter) = line.chars().find(is_lookalike) {
        format!("; the line has U+{:04X}, so type its spaces and quotes again", u32::from(letter))
    } else if line.contains('\\') {
        "; if the line has a path, write it with `/` in place of `\\`".into()
    } else {
        String::new()
    }
}

/// The end of an error message that offers the known word nearest to `word`, if any is near.
pub fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let word = word.to_lowercase().replace('-', "_");
    let scored = known.into_iter().map(|known| (strsim::jaro_winkler(&word, known), known));
    let nearest = scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0));
    nearest.map_or(String::new(), |(_, known)| format!("; did you mean `{known}`?"))
}

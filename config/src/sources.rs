//! The raw value of each setting, and where it came from.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use toml::Spanned;

use crate::paths::folder_of;
use crate::{Error, Notation, RemovedSetting, Settings, Toml};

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
    entries: BTreeMap<String, Entry>,
    /// The settings file, beside which some defaults are.
    file: Option<PathBuf>,
}

impl Sources {
    pub(crate) fn from_toml<S: Settings>(text: &str, path: &Path) -> Result<Self, Error> {
        let place = |offset: usize| {
            format!(
                "{}:{}",
                path.display(),
                1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
            )
        };
        // The parser's own report quotes the line, which would leak a key file given by mistake.
        let keys: BTreeMap<Spanned<String>, Toml> = toml::from_str(text).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            let place = place(offset);
            let hint = syntax_hint(text, offset);
            Error(format!("{place}: not valid TOML: {}{hint}", error.message()))
        })?;
        let base = folder_of(Some(path));
        let table = S::table();
        let removed = S::removed();
        let entries = keys.into_iter().map(|(key, value)| {
            let origin = place(key.span().start);
            let name = key.into_inner();
            let is_removed = removed.iter().any(|setting| setting.name == name);
            if !is_removed && table.iter().all(|setting| setting.name != name) {
                let hint = suggestion(&name, table.iter().map(|setting| setting.name));
                return Err(Error(format!(
                    "{origin}: unknown setting `{}`{hint}",
                    name.escape_debug()
                )));
            }
            Ok((name, Entry { value, origin, base: base.to_owned() }))
        });
        Ok(Self { entries: entries.collect::<Result<_, _>>()?, file: Some(path.to_owned()) })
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
        .map_err(|problem| self.blame(name, &problem))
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

/// A URL's password or query may be one.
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

//! The raw value of each setting, and where it came from.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use toml::Spanned;

use crate::{Error, Setting, Toml, Value, read_text};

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
pub struct Sources(BTreeMap<String, Entry>);

impl Sources {
    pub(crate) fn from_toml(table: &[Setting], text: &str, path: &Path) -> Result<Self, Error> {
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
            let hint = lookalike_near(text, offset);
            Error(format!("{place}: not valid TOML: {}{hint}", error.message()))
        })?;
        let base = path.parent().unwrap_or(path);
        let entries = keys.into_iter().map(|(key, value)| {
            let origin = place(key.span().start);
            let name = key.into_inner();
            if table.iter().all(|setting| setting.name != name) {
                let hint = suggestion(&name, table.iter().map(|setting| setting.name));
                return Err(Error(format!(
                    "{origin}: unknown setting `{}`{hint}",
                    name.escape_debug()
                )));
            }
            Ok((name, Entry { value, origin, base: base.to_owned() }))
        });
        entries.collect::<Result<_, _>>().map(Self)
    }

    pub(crate) fn set(&mut self, name: &str, text: &str, origin: &str) {
        self.0.insert(
            name.into(),
            Entry { value: text.into(), origin: origin.into(), base: PathBuf::new() },
        );
    }

    /// The setting's value, or its default.
    pub fn get<T: Value>(&self, name: &str, default: &str) -> Result<T, Error> {
        match self.0.get(name) {
            Some(entry) => T::read(&entry.value, &entry.base),
            None => T::read(&default.into(), Path::new("")),
        }
        .map_err(|problem| self.blame(name, &problem))
    }

    /// Fails unless `value` is within the bounds.
    pub fn check_bounds<T: Value + PartialOrd>(
        &self,
        name: &str,
        value: &T,
        least: &str,
        most: &str,
    ) -> Result<(), Error> {
        let bound = |text: &str| T::read(&text.into(), Path::new("")).map_err(Error);
        if (bound(least)?..=bound(most)?).contains(value) {
            Ok(())
        } else {
            Err(self.blame(name, &format!("it must be from {least} to {most}")))
        }
    }

    fn blame(&self, name: &str, problem: &str) -> Error {
        Error(match self.0.get(name) {
            Some(Entry { value, origin, .. }) => format!("{origin}: {name} = {value}: {problem}"),
            None => format!("`{name}` is not set: {problem}"),
        })
    }
}

/// Text pasted from a page or a word processor has spaces and quotes that only look right.
fn lookalike_near(text: &str, offset: usize) -> String {
    let before = &text[..text.floor_char_boundary(offset)];
    let line = text[before.rfind('\n').map_or(0, |end| end + 1)..].lines().next().unwrap_or("");
    let is_lookalike =
        |letter: &char| !letter.is_ascii() && (letter.is_whitespace() || "‘’“”".contains(*letter));
    line.chars().find(is_lookalike).map_or(String::new(), |letter| {
        format!("; the line has U+{:04X}, so type its spaces and quotes again", u32::from(letter))
    })
}

/// The `control_socket` in either server's file. It reads that line alone, so that a server can be
/// reached, and can say what is wrong, when the rest of its file is broken.
pub fn control_socket_in(path: &Path) -> Result<PathBuf, Error> {
    let text = read_text(path)?;
    let value =
        text.lines().find_map(|line| line.parse::<toml::Table>().ok()?.remove("control_socket"));
    let socket = value.and_then(|value| PathBuf::read(&value, path.parent().unwrap_or(path)).ok());
    socket.ok_or_else(|| Error(format!("{} sets no `control_socket`", path.display())))
}

/// The end of an error message that offers the known word nearest to `word`, if any is near.
pub fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let word = word.to_lowercase().replace('-', "_");
    let scored = known.into_iter().map(|known| (strsim::jaro_winkler(&word, known), known));
    let nearest = scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0));
    nearest.map_or(String::new(), |(_, known)| format!("; did you mean `{known}`?"))
}

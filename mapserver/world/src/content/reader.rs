//! Walks parsed TOML, noting each mistake with its file and line and carrying on with a stand-in
//! value, so that one run reports them all.

use std::cell::RefCell;
use std::fmt;
use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use fangate_map_messages::{MAX_NAME_BYTES, TICKS_PER_SECOND};
use glam::Vec3;
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeValue, ValueDeserializer};

use super::names::{Lookup, NameList, advice};
use super::problems::{Location, Mistake, Mistakes, lookalike_in};
use super::source::Source;

/// A leap year. Its ticks fit the 32 bits that messages have for them.
const MAX_DURATION: Duration = Duration::from_secs(366 * 24 * 3600);
const MAX_DISPLAY_NAME_BYTES: usize = 128;
const MAX_OFFSET: f32 = 1000.0;

/// A value, or the place where one is missing.
#[derive(Clone)]
pub(super) struct Node<'a> {
    /// The file's place among the sources.
    file: usize,
    source: &'a Source,
    mistakes: &'a Mistakes,
    path: String,
    /// See [`Mistake::key`].
    key: &'a str,
    span: Range<usize>,
    /// This is `None` for a missing value. That mistake has been reported, so the node reports no
    /// more.
    value: Option<&'a DeValue<'a>>,
}

impl<'a> Node<'a> {
    pub fn root(
        file: usize,
        source: &'a Source,
        value: &'a DeValue<'a>,
        mistakes: &'a Mistakes,
    ) -> Self {
        let path = String::new();
        Self { file, source, mistakes, path, key: "", span: 0..0, value: Some(value) }
    }

    fn child(&self, step: fmt::Arguments, value: &'a Spanned<DeValue<'a>>) -> Self {
        let path = format!("{}{step}", self.path).trim_start_matches('.').to_owned();
        Self { path, span: value.span(), value: Some(value.get_ref()), ..*self }
    }

    pub fn source(&self) -> &'a Source {
        self.source
    }

    /// Whether any mistake has been reported so far, in any file.
    pub fn has_mistakes(&self) -> bool {
        !self.mistakes.is_empty()
    }

    pub fn report(&self, cause: impl fmt::Display) {
        let Some(value) = self.value else { return };
        let lookalike = lookalike_in(value.as_str().unwrap_or_default());
        let cause = format!("{cause}{lookalike}");
        let mistake = Mistake { file: self.file, key: format!("{:.64}", self.key), cause };
        self.mistakes.add(mistake, Location { offset: self.span.start, path: self.path.clone() });
    }

    /// Converts the value, or reports what was `expected`.
    fn expect<T>(
        &self,
        expected: impl fmt::Display,
        convert: impl FnOnce(&'a DeValue<'a>) -> Option<T>,
    ) -> Option<T> {
        let converted = convert(self.value?);
        if converted.is_none() {
            let found = self.source.text.get(self.span.clone()).unwrap_or_default();
            let found: String = found.lines().next().unwrap_or_default().chars().take(40).collect();
            self.report(format_args!("expected {expected}, found {found}"));
        }
        converted
    }

    /// Tests the type of a key that takes several. Neither this nor [`Self::as_text`] reports a
    /// mistake.
    pub fn is_list(&self) -> bool {
        self.value.is_some_and(DeValue::is_array)
    }

    pub fn as_text(&self) -> Option<&'a str> {
        self.value?.as_str()
    }

    pub fn number(&self, range: RangeInclusive<f32>) -> f32 {
        let expected = format_args!("a number from {} to {}", range.start(), range.end());
        let number = self.expect(expected, |value| {
            let float = value.as_float().and_then(|float| float.as_str().parse().ok());
            float.or(as_integer(value).map(|it| it as f32)).filter(|it| range.contains(it))
        });
        number.unwrap_or(*range.end())
    }

    pub fn integer(&self, range: RangeInclusive<u32>) -> u32 {
        let expected = format_args!("a whole number from {} to {}", range.start(), range.end());
        let convert = |value| as_integer(value)?.try_into().ok().filter(|it| range.contains(it));
        self.expect(expected, convert).unwrap_or(*range.start())
    }

    /// Reads a studio's type. A mistake is reported at the innermost value that serde names.
    pub fn deserialize<T: DeserializeOwned>(&self) -> Option<T> {
        let value = Spanned::new(self.span.clone(), self.value?.clone());
        let report = |error: toml::de::Error| {
            let span = error.span().unwrap_or(self.span.clone());
            Self { span, ..self.clone() }.report(error.message());
        };
        T::deserialize(ValueDeserializer::from(value)).map_err(report).ok()
    }

    pub fn flag(&self) -> bool {
        self.expect("true or false", DeValue::as_bool).unwrap_or(false)
    }

    /// Reads an angle in degrees, and returns it in radians.
    pub fn angle(&self) -> f32 {
        self.number(-360.0..=360.0).to_radians()
    }

    pub fn duration(&self) -> Option<Duration> {
        self.expect(r#"a duration of at most a year, such as "50ms", "2s" or "6h""#, |value| {
            humantime::parse_duration(value.as_str()?).ok().filter(|it| *it <= MAX_DURATION)
        })
    }

    /// A duration, rounded to the nearest tick but no shorter than one.
    pub fn ticks(&self) -> u32 {
        ticks(self.duration().unwrap_or_default()).max(1)
    }

    pub fn text(&self) -> Option<&'a str> {
        self.expect("text in quotes", DeValue::as_str)
    }

    pub fn check_name(&self, name: &str) {
        let plain = |letter: char| letter.is_ascii_alphanumeric() || "_-.".contains(letter);
        if name.is_empty() || name.len() > MAX_NAME_BYTES || !name.chars().all(plain) {
            self.report(format_args!(
                "{name:?} is not a name: use 1 to {MAX_NAME_BYTES} of a-z, A-Z, 0-9, `_`, `-` and `.`"
            ));
        }
    }

    pub fn name(&self) -> String {
        let Some(name) = self.text() else { return String::new() };
        self.check_name(name);
        name.to_owned()
    }

    /// Returns the index among `names` of the name in this node, or reports an unknown `what`.
    pub fn find(&self, what: &str, names: &NameList) -> Option<usize> {
        self.find_name(self.text()?, what, names)
    }

    pub fn find_name(&self, name: &str, what: &str, names: &NameList) -> Option<usize> {
        match names.find(name) {
            Lookup::Found(index) => return Some(index),
            Lookup::BeyondLimit => {}
            Lookup::Unknown => {
                self.report(format_args!("unknown {what} {name:?}{}", names.advice(name)));
            }
        }
        None
    }

    pub fn choice<T: Copy>(&self, what: &str, choices: &[(&str, T)]) -> Option<T> {
        let names = NameList::new(choices.iter().map(|(name, _)| *name));
        self.find(what, &names).map(|index| choices[index].1)
    }

    pub fn list(&self, lengths: RangeInclusive<usize>) -> Vec<Self> {
        let Some(items) = self.expect("a list", DeValue::as_array) else { return Vec::new() };
        let fewest = lengths.start();
        let most = lengths.end();
        if !lengths.contains(&items.len()) {
            let wanted =
                if fewest == most { most.to_string() } else { format!("{fewest} to {most}") };
            self.report(format_args!("expected {wanted} entries, found {}", items.len()));
        }
        let items = items.iter().take(*most).enumerate();
        items.map(|(index, item)| self.child(format_args!("[{index}]"), item)).collect()
    }

    pub fn numbers<const N: usize>(&self, ranges: [RangeInclusive<f32>; N]) -> [f32; N] {
        let mut items = self.list(N..=N).into_iter();
        ranges.map(|range| items.next().map_or(*range.end(), |item| item.number(range)))
    }

    pub fn offset(&self) -> Vec3 {
        self.numbers([(); 3].map(|()| -MAX_OFFSET..=MAX_OFFSET)).into()
    }

    /// The entries of a table whose keys are names, sorted by name.
    pub fn entries(&self) -> Vec<(&'a str, Self)> {
        let table = self.expect("a table", DeValue::as_table).into_iter().flatten();
        let mut entries: Vec<_> = table
            .map(|(key, value)| (&**key.get_ref(), value))
            .map(|(key, value)| (key, self.child(format_args!(".{key:.64}"), value)))
            .collect();
        entries.sort_by_key(|(name, _)| *name);
        entries
    }

    pub fn table(&self) -> Table<'a> {
        let is_table = self.value.is_some_and(DeValue::is_table);
        let node = Self { value: self.value.filter(|_| is_table), ..self.clone() };
        let mut entries = self.entries();
        for (key, entry) in &mut entries {
            entry.key = key;
        }
        Table { entries, node, known: RefCell::default() }
    }
}

/// A table with fixed keys. When dropped, it reports those that nobody asked for.
pub(super) struct Table<'a> {
    pub node: Node<'a>,
    entries: Vec<(&'a str, Node<'a>)>,
    known: RefCell<Vec<&'static str>>,
}

impl<'a> Table<'a> {
    pub fn get(&self, key: &'static str) -> Option<&Node<'a>> {
        self.known.borrow_mut().push(key);
        self.entries.iter().find(|(name, _)| *name == key).map(|(_, node)| node)
    }

    pub fn need(&self, key: &'static str) -> Node<'a> {
        self.get(key).cloned().unwrap_or_else(|| {
            self.node.report(format_args!("`{key}` is missing"));
            Node { value: None, ..self.node.clone() }
        })
    }

    pub fn number_or(&self, key: &'static str, default: f32, range: RangeInclusive<f32>) -> f32 {
        self.get(key).map_or(default, |node| node.number(range))
    }

    pub fn integer_or(&self, key: &'static str, default: u32, range: RangeInclusive<u32>) -> u32 {
        self.get(key).map_or(default, |node| node.integer(range))
    }

    pub fn offset(&self) -> Vec3 {
        self.get("offset").map_or(Vec3::ZERO, Node::offset)
    }

    /// A name for people, in any script. Empty if there is none.
    pub fn display_name(&self) -> String {
        let Some(node) = self.get("display_name") else { return String::new() };
        let text = node.text().unwrap_or_default();
        if text.len() > MAX_DISPLAY_NAME_BYTES || text.contains(char::is_control) {
            node.report(format_args!(
                "expected at most {MAX_DISPLAY_NAME_BYTES} bytes on one line"
            ));
        }
        text.to_owned()
    }

    pub fn list(&self, key: &'static str, most: usize) -> Vec<Node<'a>> {
        self.get(key).map_or(Vec::new(), |node| node.list(0..=most))
    }

    /// Drops the table without reporting unknown keys. Use this when an earlier mistake leaves it
    /// open which keys belong here.
    pub fn ignore_rest(mut self) {
        self.entries.clear();
    }
}

impl Drop for Table<'_> {
    fn drop(&mut self) {
        let known = self.known.get_mut();
        known.sort();
        known.dedup();
        for (key, node) in self.entries.iter().filter(|(key, _)| !known.contains(key)) {
            node.report(format_args!("unknown key{}{}", advice(key, known), lookalike_in(key)));
        }
    }
}

/// Rounds to the nearest tick.
pub(crate) fn ticks(duration: Duration) -> u32 {
    (duration.as_secs_f64() * f64::from(TICKS_PER_SECOND)).round() as u32
}

fn as_integer(value: &DeValue) -> Option<i64> {
    value.as_integer().and_then(|it| i64::from_str_radix(it.as_str(), it.radix()).ok())
}

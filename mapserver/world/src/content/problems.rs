//! Collects the mistakes in content files, and turns them into a report whose cost is linear in
//! the files' size and whose length a person can read.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;

use super::source::Source;

/// A mistake that one file makes more often than this is listed once, with its count.
const MAX_REPEATS_LISTED: usize = 3;
/// The most problems that an error prints.
pub(super) const MAX_PRINTED: usize = 100;

/// One mistake in a content file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
#[error("{file}:{line}: {cause}")]
#[non_exhaustive]
pub struct Problem {
    /// The name of the source.
    pub file: String,
    /// The line, counted from 1.
    pub line: usize,
    /// What is wrong, and what would be right.
    pub cause: String,
}

/// Every mistake in the content, by file and line. It prints the first 100.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct ContentError(Vec<Problem>);

impl ContentError {
    /// Returns the mistakes, of which there is at least one. A mistake that a file repeats many
    /// times is listed once, with its count.
    pub fn problems(&self) -> &[Problem] {
        &self.0
    }
}

impl fmt::Display for ContentError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let plural = if self.0.len() == 1 { "" } else { "s" };
        write!(out, "the content has {} mistake{plural}:", self.0.len())?;
        for problem in self.0.iter().take(MAX_PRINTED) {
            write!(out, "\n{problem}")?;
        }
        if self.0.len() > MAX_PRINTED {
            write!(out, "\nand {} more; mend these to see them", self.0.len() - MAX_PRINTED)?;
        }
        Ok(())
    }
}

/// Where a mistake is.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Location {
    /// In bytes from the start of the file.
    pub offset: usize,
    /// The path to the value, such as `objects[7].creature`. It is empty for the file as a whole.
    pub path: String,
}

/// What the repeats of one mistake have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Mistake {
    /// The file's place among the sources.
    pub file: usize,
    /// The nearest key that is a word of the format, such as `creature`.
    pub key: String,
    pub cause: String,
}

/// The mistakes found so far.
#[derive(Default)]
pub(super) struct Mistakes(RefCell<BTreeMap<Mistake, Vec<Location>>>);

impl Mistakes {
    pub fn add(&self, mistake: Mistake, location: Location) {
        self.0.borrow_mut().entry(mistake).or_default().push(location);
    }

    /// Adds a mistake that belongs to no key.
    pub fn add_to_file(&self, file: usize, offset: usize, cause: String) {
        let mistake = Mistake { file, key: String::new(), cause };
        self.add(mistake, Location { offset, path: String::new() });
    }

    pub fn is_empty(&self) -> bool {
        self.0.borrow().is_empty()
    }

    /// Returns an error with all mistakes that were added, if there are any.
    pub fn check(&self, sources: &[Source]) -> Result<(), ContentError> {
        let mistakes = self.0.take();
        if mistakes.is_empty() {
            return Ok(());
        }
        let line_ends: Vec<_> = sources.iter().map(|source| line_ends(source.text())).collect();
        let mut problems = Vec::new();
        for (Mistake { file, mut cause, .. }, mut locations) in mistakes {
            let line = |at: &Location| 1 + line_ends[file].partition_point(|end| *end < at.offset);
            // A value that is read twice is reported twice.
            locations.sort();
            locations.dedup();
            if locations.len() > MAX_REPEATS_LISTED {
                let repeats = locations.len() - 1;
                let last = line(&locations[repeats]);
                cause += &format!(" (and {repeats} more times, the last on line {last})");
                locations.truncate(1);
            }
            for location in &locations {
                let separator = if location.path.is_empty() { "" } else { ": " };
                problems.push(Problem {
                    file: sources[file].name.clone(),
                    line: line(location),
                    cause: format!("{}{separator}{cause}", location.path)
                        .replace(char::is_control, " "),
                });
            }
        }
        problems.sort();
        problems.dedup();
        Err(ContentError(problems))
    }
}

fn line_ends(text: &str) -> Vec<usize> {
    text.match_indices('\n').map(|(offset, _)| offset).collect()
}

/// The end of a message about `text`, which names any space or quote in it that only looks right.
/// Text that was pasted from a page or a word processor has them.
pub(super) fn lookalike_in(text: &str) -> String {
    let is_lookalike =
        |letter: &char| !letter.is_ascii() && (letter.is_whitespace() || "‘’“”".contains(*letter));
    match text.chars().find(is_lookalike) {
        Some(letter) => {
            let code = u32::from(letter);
            format!("; the line has U+{code:04X}, so type its spaces and quotes again")
        }
        None => String::new(),
    }
}

/// The line of `text` that holds the byte at `offset`.
pub(super) fn line_at(text: &str, offset: usize) -> &str {
    let before = &text[..text.floor_char_boundary(offset)];
    let start = before.rfind('\n').map_or(0, |end| end + 1);
    text[start..].lines().next().unwrap_or_default()
}

//! Finds a name among those that are defined, and suggests one for a name that is not.

use std::cell::RefCell;

use fangate_map_messages::MAX_NAME_BYTES;
use hashbrown::HashMap;

use super::problems::MAX_PRINTED;

/// The names of one sort of thing, such as skills, in the order of their indices.
pub(super) struct NameList<'a> {
    names: Vec<&'a str>,
    /// `None` for a name that is defined, but beyond the limit for its sort.
    indices: HashMap<&'a str, Option<usize>>,
    /// The advice for each unknown name so far.
    advice: RefCell<HashMap<String, String>>,
}

pub(super) enum Lookup {
    Found(usize),
    /// The name is defined beyond the limit, and that mistake has already been reported.
    BeyondLimit,
    Unknown,
}

impl<'a> NameList<'a> {
    pub fn new(names: impl IntoIterator<Item = &'a str>) -> Self {
        Self::with_limit(names, usize::MAX)
    }

    /// Only the first `most` names get an index.
    pub fn with_limit(all: impl IntoIterator<Item = &'a str>, most: usize) -> Self {
        let mut list =
            Self { names: Vec::new(), indices: HashMap::new(), advice: RefCell::default() };
        for (index, name) in all.into_iter().enumerate() {
            list.indices.entry(name).or_insert((index < most).then_some(index));
            if index < most {
                list.names.push(name);
            }
        }
        list
    }

    pub fn name(&self, index: usize) -> &'a str {
        self.names[index]
    }

    pub fn find(&self, name: &str) -> Lookup {
        match self.indices.get(name) {
            Some(Some(index)) => Lookup::Found(*index),
            Some(None) => Lookup::BeyondLimit,
            None => Lookup::Unknown,
        }
    }

    /// Returns the end of the message for an unknown name. Finding a similar name takes a pass over
    /// all names, so the result is cached, and is worked out for no more names than an error
    /// prints.
    pub fn advice(&self, unknown: &str) -> String {
        let mut known = self.advice.borrow_mut();
        if !known.contains_key(unknown) && known.len() < MAX_PRINTED {
            known.insert(unknown.to_owned(), advice(unknown, &self.names));
        }
        known.get(unknown).cloned().unwrap_or_default()
    }
}

/// The end of a message that offers the nearest of `names`, or lists them if they are few.
pub(super) fn advice(unknown: &str, names: &[&str]) -> String {
    let unknown = &unknown[..unknown.floor_char_boundary(2 * MAX_NAME_BYTES)];
    let scored = names.iter().map(|name| (strsim::jaro_winkler(unknown, name), name));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        None => "; none is defined".to_owned(),
        Some((likeness, best)) if likeness > 0.8 => format!("; did you mean {best:?}?"),
        Some(_) if names.len() <= 20 => format!("; expected one of {}", names.join(", ")),
        Some(_) => String::new(),
    }
}

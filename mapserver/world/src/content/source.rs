//! A content file before it is read.

/// The text of one content file.
#[derive(Clone, Debug)]
pub struct Source {
    pub(super) name: String,
    pub(super) text: String,
}

impl Source {
    /// Mistakes in `text` are reported under `name`, such as the file's path.
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { name: name.into(), text: text.into() }
    }
}

//! A content file before it is read.

use std::fmt;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

type ReadFile = dyn Fn(&str) -> Result<Vec<u8>, String> + Send + Sync + RefUnwindSafe;

/// The text of one content file.
#[derive(Clone)]
pub struct Source {
    pub(super) name: String,
    pub(super) text: String,
    read_file: Option<Arc<ReadFile>>,
}

impl Source {
    /// Makes a source from `text`. Mistakes in it are reported under `name`, such as the file's
    /// path.
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { name: name.into(), text: text.into(), read_file: None }
    }

    /// Lets the text name a baked terrain. `read` gets the name as the text has it, and returns the
    /// file's bytes or the reason why it cannot.
    #[must_use]
    pub fn with_files(
        self,
        read: impl Fn(&str) -> Result<Vec<u8>, String> + Send + Sync + RefUnwindSafe + 'static,
    ) -> Self {
        Self { read_file: Some(Arc::new(read)), ..self }
    }

    /// Whether the text has a `[map]` table. This is `false` for a text that is not valid TOML.
    #[doc(hidden)]
    pub fn has_map(&self) -> bool {
        toml::de::DeTable::parse(&self.text).is_ok_and(|table| table.get_ref().contains_key("map"))
    }

    pub(super) fn read_file(&self, name: &str) -> Result<Vec<u8>, String> {
        let read =
            self.read_file.as_ref().ok_or("only a source made `with_files` can name a file")?;
        read(name)
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Source").field("name", &self.name).field("text", &self.text).finish()
    }
}

//! Key files that only root may read.
//!
//! `LoadCredential=keys:/etc/fangate/keys` gives a service a copy of each file there, named
//! `keys_<file>`. Those copies are made once, at start, so for a reload or an upgrade
//! `fangate ctl` lends fresh ones under the same names.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::{Error, read_text};

/// Each file's text, by its credential name.
pub type Lent = BTreeMap<String, String>;

static LENT: Mutex<Option<Lent>> = Mutex::new(None);

fn lock() -> MutexGuard<'static, Option<Lent>> {
    LENT.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The copies that this process has been lent.
pub fn lent() -> Option<Lent> {
    lock().clone()
}

/// Runs `attempt` with `files` in place of any earlier copies, and keeps them if it succeeds.
pub fn try_with<T, E>(files: Option<Lent>, attempt: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
    let Some(files) = files else { return attempt() };
    let earlier = lock().replace(files);
    attempt().inspect_err(|_| *lock() = earlier)
}

/// Every file in a folder, ready to lend. Those that are not text are no keys, and are left out.
pub fn read_folder(folder: &Path) -> Result<Lent, Error> {
    let fail = |error| Error(format!("cannot read {}: {error}", folder.display()));
    let mut files = Lent::new();
    for entry in std::path::absolute(folder).and_then(std::fs::read_dir).map_err(fail)? {
        let path = entry.map_err(fail)?.path();
        if path.is_file() {
            files.extend(name_of(&path).zip(read_text(&path).ok()));
        }
    }
    Ok(files)
}

/// The copy of a file that this process may not read.
pub(crate) fn find(path: &Path) -> Option<Vec<u8>> {
    let name = name_of(path)?;
    match &*lock() {
        Some(files) => files.get(&name).map(|text| text.clone().into_bytes()),
        None => {
            std::fs::read(PathBuf::from(std::env::var_os("CREDENTIALS_DIRECTORY")?).join(name)).ok()
        }
    }
}

fn name_of(path: &Path) -> Option<String> {
    Some(format!("{}_{}", path.parent()?.file_name()?.to_str()?, path.file_name()?.to_str()?))
}

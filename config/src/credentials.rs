//! Key files that only root may read.
//!
//! `LoadCredential=keys:/etc/fangate/keys` gives a service a copy of each file there, named
//! `keys_<file>`. Those copies are made once, at start, so for a reload or an upgrade
//! `fangate ctl` lends fresh ones under the same names.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::{Error, read_text};

/// The folder whose files the Debian package's gateway gets as credentials.
pub const PACKAGE_FOLDER: &str = "/etc/fangate/keys";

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

/// A file, or every file in a folder, ready to lend. Those that are not text are no keys, and are
/// left out.
pub fn gather(source: &Path) -> Result<Lent, Error> {
    let list = || -> std::io::Result<Vec<PathBuf>> {
        let source = std::path::absolute(source)?;
        if source.is_file() {
            return Ok(vec![source]);
        }
        source.read_dir()?.map(|entry| Ok(entry?.path())).collect()
    };
    let paths =
        list().map_err(|error| Error(format!("cannot read {}: {error}", source.display())))?;
    let files = paths.iter().filter(|path| path.is_file());
    Ok(files.filter_map(|path| name_of(path).zip(read_text(path).ok())).collect())
}

/// What to tell an operator if `path` is a symbolic link.
pub fn link_warning(path: &Path) -> Option<String> {
    path.is_symlink().then(|| {
        format!(
            "{} is a symbolic link, which systemd's LoadCredential= leaves out of a folder, \
             so a service that gets it that way fails at its next start; put a copy in its place",
            path.display()
        )
    })
}

/// A warning for each file in `folder` that [`gather`] lends and that systemd would leave out.
pub fn link_warnings(folder: &Path) -> Vec<String> {
    let paths = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| path.is_file()).filter_map(|path| link_warning(&path)).collect()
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

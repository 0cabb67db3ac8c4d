//! Copies of a whole file.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, OpenFlags};

/// Copies a store as it is at one instant into a new file, while maps go on writing to it.
pub fn back_up(store: &Path, copy: &Path) -> Result<()> {
    ensure!(
        copy.symlink_metadata().is_err(),
        "{} exists, and is never overwritten",
        copy.display()
    );
    let name = copy.to_str().context("the name of the copy must be UTF-8")?;
    let write = || -> Result<()> {
        let connection = Connection::open_with_flags(store, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        connection.execute("VACUUM INTO ?1", [name])?;
        Ok(std::fs::File::open(copy)?.sync_all()?)
    };
    write().with_context(|| format!("cannot copy {} to {name}", store.display()))
}

//! The project in the working folder, and `.fangate/`, where `fangate dev` keeps its own files.

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::Path;

use anyhow::{Context, Result, bail};
use fangate_map::project::{BUILDS, FANGATE, LOCK, STATE, missing_file};

/// These paths are relative to the project's folder, in which every child process runs too.
pub const WEB: &str = "web";
pub const MESSAGES: &str = "web/messages.js";

/// While this lives, no other `fangate dev` runs in the folder.
pub struct Project {
    lock: File,
}

impl Project {
    pub fn open() -> Result<Self> {
        let folder = std::env::current_dir().context("cannot find the working folder")?;
        if let Some(name) = missing_file() {
            bail!(
                "{} is no game's project, since it has no {name}; run this in a folder that `fangate new NAME` has made",
                folder.display()
            );
        }
        let cannot_write = || format!("cannot write to {}", folder.join(STATE).display());
        DirBuilder::new().recursive(true).mode(0o700).create(STATE).with_context(cannot_write)?;
        let lock = File::options().write(true).create(true).truncate(false).open(LOCK);
        let lock = lock.with_context(cannot_write)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!(
                "another `fangate dev` is running in this folder ({}); stop it first",
                std::fs::read_to_string(LOCK)?.escape_debug()
            ),
            locked => locked.with_context(cannot_write)?,
        }
        lock.set_len(0)?;
        lock.write_all_at(format!("process {}", std::process::id()).as_bytes(), 0)?;
        // The keys stay out of git even if the project's own list lacks this folder.
        std::fs::write(Path::new(STATE).join(".gitignore"), "*\n")?;
        // The game's `bots` command has this binary sign its tokens.
        let _ = std::fs::remove_file(FANGATE);
        std::os::unix::fs::symlink(std::env::current_exe()?, FANGATE).with_context(cannot_write)?;
        // A run that was killed has left its copies of the game.
        let _ = std::fs::remove_dir_all(BUILDS);
        std::fs::create_dir(BUILDS).with_context(cannot_write)?;
        Ok(Self { lock })
    }

    /// Lets a second `fangate dev` say where the first one is.
    pub fn note_url(&self, url: &str) -> Result<()> {
        let end = self.lock.metadata()?.len();
        Ok(self.lock.write_all_at(format!(", at {url}").as_bytes(), end)?)
    }
}

//! Building the game with Cargo, whose own output goes to the terminal.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use fangate_map::project::BUILDS;
use serde_json::Value;
use tempfile::TempDir;

use super::processes::{Group, Process};

/// A `cargo build` that is under way.
pub struct Build {
    cargo: Process,
    /// Cargo's messages, one JSON object a line.
    messages: File,
}

/// What a build has made.
pub struct Built {
    pub executable: PathBuf,
    /// The source folder of each library that Cargo takes from a path.
    pub libraries: Vec<PathBuf>,
}

impl Build {
    pub fn start(group: &Group, is_release: bool) -> Result<Self> {
        let messages = tempfile::tempfile()?;
        let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
        cargo.args(["build", "--message-format=json-render-diagnostics"]);
        cargo.args(is_release.then_some("--release")).stdout(messages.try_clone()?);
        let cargo = group.spawn(&mut cargo).context("building the game takes Rust's Cargo")?;
        Ok(Self { cargo, messages })
    }

    pub fn has_ended(&mut self) -> bool {
        self.cargo.exit_status().is_some()
    }

    /// The outcome of a build that has ended.
    pub fn finish(mut self) -> Result<Built> {
        ensure!(
            self.cargo.exit_status().is_some_and(|status| status.success()),
            "Cargo's errors are above"
        );
        self.messages.rewind()?;
        let lines = BufReader::new(self.messages).lines().map_while(Result::ok);
        let messages = lines.filter_map(|line| serde_json::from_str::<Value>(&line).ok());
        let main = std::env::current_dir()?.join("src/main.rs");
        let mut programs = Vec::new();
        let mut libraries = Vec::new();
        for artifact in messages.filter(|message| message["reason"] == "compiler-artifact") {
            let source = Path::new(artifact["target"]["src_path"].as_str().unwrap_or_default());
            let is_local = artifact["package_id"].as_str().is_some_and(|id| id.contains("path+"));
            if let Some(executable) = artifact["executable"].as_str() {
                programs.push((PathBuf::from(executable), source == main));
            } else if is_local
                && let Some(folder) = source.parent().filter(|it| it.ends_with("src"))
            {
                libraries.push(folder.to_owned());
            }
        }
        if programs.len() > 1 {
            programs.retain(|(_, is_main)| *is_main);
        }
        match programs.pop() {
            Some((executable, _)) => Ok(Built { executable, libraries }),
            None => bail!("Cargo has made no program of src/main.rs, which must be the game"),
        }
    }
}

/// A copy of one build of the game, which later builds leave alone. Dropping it deletes the copy.
pub struct Program {
    path: PathBuf,
    original: Stamp,
    _folder: TempDir,
}

/// A file's inode and the time of its last change.
type Stamp = (u64, SystemTime);

impl Program {
    pub fn copy_of(executable: &Path) -> Result<Self> {
        let folder = TempDir::with_prefix_in("", std::path::absolute(BUILDS)?)?;
        let path = folder.path().join(executable.file_name().context("the game has no name")?);
        let original = stamp(executable)?;
        std::fs::copy(executable, &path)
            .with_context(|| format!("cannot copy the game to {}", path.display()))?;
        Ok(Self { path, original, _folder: folder })
    }

    /// Whether Cargo has compiled anything does not answer this, since an editor may have run Cargo too.
    pub fn is_copy_of(&self, executable: &Path) -> bool {
        stamp(executable).is_ok_and(|stamp| stamp == self.original)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

fn stamp(file: &Path) -> Result<Stamp> {
    let facts = file.metadata().with_context(|| format!("cannot read {}", file.display()))?;
    Ok((facts.ino(), facts.modified()?))
}

//! `fangate new`: a studio's own project, made from the example game.

mod links;
mod manifest;
mod name;
mod source;
mod template;

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, bail};

use self::name::Name;
use self::source::Source;

#[derive(clap::Args)]
pub struct New {
    /// The folder to create, whose name is also that of the game's crate and program
    #[arg(value_name = "NAME")]
    folder: PathBuf,
    /// The Fangate to depend on: a clone's folder, or a git URL. The default is the one that this program was built from
    #[arg(long, value_name = "PATH|URL")]
    source: Option<String>,
    /// The commit or tag of that git URL. The default is the head of its main branch
    #[arg(long, value_name = "REV", requires = "source")]
    revision: Option<String>,
}

impl New {
    pub fn run(self) -> Result<()> {
        let folder = self.folder.as_path();
        refuse_existing(folder)?;
        let name = Name::new(&folder.file_name().unwrap_or_default().to_string_lossy())?;
        let source = match &self.source {
            Some(source) => Source::given(source, self.revision)?,
            None => Source::of_this_program()?,
        };
        create_whole(folder, |project| {
            for (path, bytes) in template::files(&name, &source)? {
                let path = project.join(path);
                fs::create_dir_all(path.parent().unwrap_or(project))?;
                fs::write(path, bytes)?;
            }
            source.copy_into(project)
        })
        .with_context(|| format!("cannot create {folder:?}"))?;
        println!("Created {name}, which depends on {source}.");
        println!("To play it, run this in {folder:?}:\n\n  fangate dev");
        Ok(())
    }
}

fn refuse_existing(folder: &Path) -> Result<()> {
    if folder.symlink_metadata().is_ok() {
        bail!("{folder:?} exists, and is never overwritten; choose another name");
    }
    Ok(())
}

/// Lets `fill` write a temporary folder, which then becomes `folder`. A failure leaves nothing.
fn create_whole(folder: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let folder = std::path::absolute(folder)?;
    let parent = folder.parent().context("it has no parent")?;
    anyhow::ensure!(parent.is_dir(), "there is no folder {parent:?}");
    let temporary = tempfile::Builder::new().prefix(".fangate-new-").tempdir_in(parent)?;
    let project = temporary.path().join("project");
    fs::create_dir(&project)?;
    fill(&project)?;
    // If somebody has taken the name meanwhile, this fails unless theirs is an empty folder.
    Ok(fs::rename(project, folder)?)
}

fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in from.read_dir()? {
        let entry = entry?;
        let name = entry.file_name();
        if entry.file_type()?.is_dir() {
            copy_folder(&entry.path(), &to.join(name))?;
        } else {
            fs::copy(entry.path(), to.join(name))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_half_way_leaves_nothing() {
        let parent = tempfile::tempdir().unwrap();
        let outcome = create_whole(&parent.path().join("game"), |project| {
            fs::write(project.join("first"), "")?;
            bail!("the disk is full")
        });
        assert_eq!(outcome.unwrap_err().to_string(), "the disk is full");
        assert_eq!(parent.path().read_dir().unwrap().count(), 0);
    }

    #[test]
    fn a_folder_that_appears_meanwhile_is_kept() {
        let parent = tempfile::tempdir().unwrap();
        let folder = parent.path().join("game");
        let outcome = create_whole(&folder, |project| {
            fs::create_dir(&folder)?;
            fs::write(folder.join("file"), "theirs")?;
            Ok(fs::write(project.join("file"), "ours")?)
        });
        assert!(outcome.is_err());
        assert_eq!(fs::read_to_string(folder.join("file")).unwrap(), "theirs");
        assert_eq!(parent.path().read_dir().unwrap().count(), 1);
    }
}

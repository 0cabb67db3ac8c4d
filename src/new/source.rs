//! Which Fangate a new project depends on.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use toml_edit::{DocumentMut, InlineTable};
use url::Url;

/// The folder of the crate `fangate-map` in Fangate's source.
const MAP_CRATE: &str = "mapserver/server";
/// Where a project keeps its own copy of the source.
const VENDORED: &str = "vendor/fangate";

#[derive(Debug, PartialEq)]
pub enum Source {
    /// A clone, which the project uses where it is.
    Clone(PathBuf),
    Git {
        url: Url,
        revision: Option<String>,
    },
    /// Source that the project gets a copy of, since the original is replaced or removed without
    /// notice: by apt at an upgrade, or by Cargo when it tidies its cache.
    Copy(PathBuf),
}

impl Source {
    /// The value of `--source`. No error quotes a URL, which may hold a password.
    pub fn given(text: &str, revision: Option<String>) -> Result<Self> {
        if text.contains("://") {
            let url = Url::parse(text).context("`--source` is not a valid URL")?;
            ensure!(
                ["https", "http", "ssh", "git", "file"].contains(&url.scheme()),
                "a git URL in `--source` starts with https://, http://, ssh://, git:// or file://"
            );
            ensure!(
                url == without_secrets(url.clone()),
                "`--source` has a login, which would end up in Cargo.toml; leave that to git's credential helper"
            );
            ensure!(
                url.query().is_none() && url.fragment().is_none(),
                "`--source` has a `?` or a `#`; name a commit or a tag with `--revision`"
            );
            return Ok(Self::Git { url, revision });
        }
        let folder = Path::new(text);
        ensure!(
            folder.exists() || !text.contains('@'),
            "`--source` is no folder; write a git address as a URL, such as ssh://git@example.com/fangate.git"
        );
        ensure!(
            holds_fangate(folder),
            "{text:?} is not Fangate's source: it has no {MAP_CRATE}/Cargo.toml"
        );
        ensure!(revision.is_none(), "`--revision` needs a git URL, and {text:?} is a folder");
        Ok(Self::Clone(folder.canonicalize()?))
    }

    pub fn of_this_program() -> Result<Self> {
        let program = std::env::current_exe().context("cannot find this program's file")?;
        Self::find(&program, env!("CARGO_MANIFEST_DIR").as_ref())
    }

    fn find(program: &Path, built_in: &Path) -> Result<Self> {
        // The program is PREFIX/bin/fangate, whether Cargo or a package installed it.
        let prefix = program.ancestors().nth(2).unwrap_or(program);
        let packaged = prefix.join("share/fangate/source");
        if let Some(git) = installed_from_git(prefix, built_in) {
            Ok(git)
        } else if holds_fangate(&packaged) {
            Ok(Self::Copy(packaged))
        } else if !holds_fangate(built_in) {
            bail!(
                "this program's source is no longer in {built_in:?}; name a clone or a git URL of Fangate with `--source`"
            )
        } else if built_in.join(".cargo-ok").exists() {
            Ok(Self::Copy(built_in.into()))
        } else {
            Ok(Self::Clone(built_in.into()))
        }
    }

    /// The keys of a dependency on the crate in this folder of Fangate's source.
    pub fn dependency(&self, crate_folder: &str) -> Result<InlineTable> {
        let root = match self {
            Self::Git { url, revision } => {
                let revision = revision.as_deref().map(|revision| ("rev", revision));
                return Ok([("git", url.as_str())].into_iter().chain(revision).collect());
            }
            Self::Clone(folder) => folder,
            Self::Copy(_) => Path::new(VENDORED),
        };
        let path = root.join(crate_folder);
        let path = path.to_str().with_context(|| format!("Cargo needs {path:?} to be UTF-8"))?;
        Ok(InlineTable::from_iter([("path", path)]))
    }

    /// Gives the project its copy, if it needs one.
    pub fn copy_into(&self, project: &Path) -> Result<()> {
        let Self::Copy(folder) = self else { return Ok(()) };
        let copy = || {
            let vendored = project.join(VENDORED);
            super::copy_folder(folder, &vendored)?;
            // Git would take a checkout for a repository of its own, and not add its files.
            let history = vendored.join(".git");
            if history.is_dir() { std::fs::remove_dir_all(history) } else { Ok(()) }
        };
        copy().with_context(|| format!("cannot copy {folder:?}"))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Clone(folder) => write!(out, "the Fangate in {folder:?}"),
            Self::Git { url, revision: Some(revision) } => write!(out, "{url} at {revision:?}"),
            Self::Git { url, revision: None } => url.fmt(out),
            Self::Copy(_) => write!(out, "its own copy of Fangate in {VENDORED}"),
        }
    }
}

fn holds_fangate(folder: &Path) -> bool {
    folder.join(MAP_CRATE).join("Cargo.toml").is_file()
}

/// Over HTTP the user's name is often a token. Over SSH it is part of the address.
fn without_secrets(mut url: Url) -> Url {
    // These fail only for a URL that cannot have a login.
    let _ = url.set_password(None);
    if url.scheme() != "ssh" {
        let _ = url.set_username("");
    }
    url
}

/// Reads the list that `cargo install` keeps, whose keys are like `fangate 0.3.0 (git+URL?tag=v1#COMMIT)`.
fn installed_from_git(prefix: &Path, built_in: &Path) -> Option<Source> {
    let list: DocumentMut =
        std::fs::read_to_string(prefix.join(".crates.toml")).ok()?.parse().ok()?;
    let start = concat!("fangate ", env!("CARGO_PKG_VERSION"), " (git+");
    let mut entries = list.get("v1")?.as_table()?.iter();
    let address = entries.find_map(|(key, _)| key.strip_prefix(start)?.strip_suffix(')'))?;
    let mut url = without_secrets(Url::parse(address).ok()?);
    let commit = url.fragment()?.to_owned();
    url.set_fragment(None);
    url.set_query(None);
    // Cargo names a checkout after the start of its commit. Another name means that the entry is
    // about a program that this one has replaced.
    let is_this_program = commit.starts_with(built_in.file_name()?.to_str()?);
    is_this_program.then_some(Source::Git { url, revision: Some(commit) })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    const COMMIT: &str = "936a279e5c0b4d1f8a7e6d5c4b3a291807f6e5d4";

    fn find_installed(address: &str, checkout: &str) -> Result<Source> {
        let prefix = tempfile::tempdir().unwrap();
        let key = format!("fangate {} (git+{address}#{COMMIT})", env!("CARGO_PKG_VERSION"));
        fs::write(prefix.path().join(".crates.toml"), format!("[v1]\n{key:?} = [\"fangate\"]\n"))
            .unwrap();
        Source::find(&prefix.path().join("bin/fangate"), &prefix.path().join(checkout))
    }

    #[test]
    fn an_install_from_git_pins_the_commit_and_keeps_no_secret() {
        for (installed, written) in [
            ("https://example.com/fangate?branch=next", "https://example.com/fangate"),
            ("https://ada:secret@example.com/fangate", "https://example.com/fangate"),
            ("https://secret@example.com/fangate", "https://example.com/fangate"),
            ("ssh://git@example.com/fangate.git", "ssh://git@example.com/fangate.git"),
        ] {
            let pinned =
                Source::Git { url: written.parse().unwrap(), revision: Some(COMMIT.into()) };
            assert_eq!(find_installed(installed, "936a279").unwrap(), pinned);
        }
    }

    #[test]
    fn a_program_without_its_source_asks_for_one() {
        let error = find_installed("https://example.com/fangate", "another-build").unwrap_err();
        assert!(error.to_string().contains("`--source`"), "{error}");
    }

    #[test]
    fn a_checkout_in_cargos_cache_is_copied_without_its_history() {
        let folder = tempfile::tempdir().unwrap();
        let (checkout, project) = (folder.path().join("936a279"), folder.path().join("game"));
        fs::create_dir_all(checkout.join(MAP_CRATE)).unwrap();
        fs::create_dir(checkout.join(".git")).unwrap();
        for file in [".cargo-ok", ".git/HEAD", "mapserver/server/Cargo.toml"] {
            fs::write(checkout.join(file), "").unwrap();
        }
        let source = Source::find(&folder.path().join("bin/fangate"), &checkout).unwrap();
        source.copy_into(&project).unwrap();
        assert!(holds_fangate(&project.join(VENDORED)));
        assert!(!project.join(VENDORED).join(".git").exists());
    }
}

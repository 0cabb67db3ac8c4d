//! `GAME package`: a Debian package of the running binary and its content.

mod content;
mod units;

use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use fangate_map_world::Rules;

use crate::App;

const FILE_MODE: u32 = 0o644;
const PROGRAM_MODE: u32 = 0o755;

/// The name and the version of a game, as Cargo has them.
#[derive(Clone, Copy)]
pub(crate) struct Release {
    name: &'static str,
    pub version: &'static str,
}

impl<R> App<R> {
    /// Gives the subcommand `package` its name and version. Usually they are `env!("CARGO_PKG_NAME")` and
    /// `env!("CARGO_PKG_VERSION")`. `fangate ctl status` and `upgrade` show the version too.
    pub fn package(mut self, name: &'static str, version: &'static str) -> Self {
        self.release = Some(Release { name, version });
        self
    }
}

#[derive(clap::Args)]
pub(crate) struct PackageCommand {
    /// The game's settings, which name its content
    #[arg(long, value_name = "FILE", default_value = crate::project::SETTINGS)]
    config: PathBuf,
    /// Where the package goes
    #[arg(long, value_name = "FOLDER", default_value = "target")]
    out: PathBuf,
    /// The name of the package, its program and its units [default: the game's]
    #[arg(long)]
    name: Option<String>,
    /// Its version [default: the game's]
    #[arg(long)]
    version: Option<String>,
    /// Raise it to ship the same version again
    #[arg(long, value_name = "N", default_value = "1")]
    revision: u32,
    /// Such as "Studio <ops@example.com>"
    #[arg(long, value_name = "TEXT")]
    maintainer: Option<String>,
}

impl PackageCommand {
    /// Writes the package, and prints its path.
    pub fn run(&self, app: &App<impl Rules>) -> Result<()> {
        let name = self.name.as_deref().or(app.release.map(|it| it.name));
        let name = debian_name(name.unwrap_or(app.rules.game()))?;
        let version = self.version.as_deref().or(app.release.map(|it| it.version));
        let version = version.context(
            "the game has no version; give `--version`, or call `App::package` in its `main`",
        )?;
        let version = format!("{}-{}", debian_version(version)?, self.revision);
        let maintainer = self.maintainer.clone().unwrap_or(format!("{name} <root@localhost>"));
        ensure!(!maintainer.contains(char::is_control), "`--maintainer` must be one line");

        if cfg!(debug_assertions) {
            eprintln!(
                "this is a debug build, which is many times slower; for a live game, use \
                 `cargo run --release -- package`"
            );
        }

        std::fs::create_dir_all(&self.out)
            .with_context(|| format!("cannot create {}", self.out.display()))?;
        let out = std::path::absolute(&self.out)?;
        let work = tempfile::tempdir_in(&out)?;
        let tree = Tree(work.path().join("root"));
        let settings = content::add(&tree, &name, &self.config, app)?;
        units::add(&tree, &name, &settings)?;
        let glibc = add_binary(&tree, &name)?;
        let architecture = output_of(Command::new("dpkg").arg("--print-architecture"), "dpkg")?;
        let control = format!(
            "Package: {name}\n\
             Version: {version}\n\
             Architecture: {architecture}\n\
             Maintainer: {maintainer}\n\
             Depends: fangate (>= {}), libc6 (>= {glibc}), libgcc-s1\n\
             Section: games\n\
             Priority: optional\n\
             Description: map server of the game {name}\n \
             Its rules and content. Upgrading the package keeps players connected.\n",
            debian_version(env!("CARGO_PKG_VERSION"))?,
        );
        tree.write("DEBIAN/control", control, FILE_MODE)?;

        // The package gets its name only once it is whole.
        let built = work.path().join("package.deb");
        let mut build = Command::new("dpkg-deb");
        build.args(["--root-owner-group", "-Zgzip", "-z6", "--build"]).args([&tree.0, &built]);
        output_of(&mut build, "dpkg")?;
        let package = self.out.join(format!("{name}_{version}_{architecture}.deb"));
        std::fs::rename(built, &package)
            .with_context(|| format!("cannot write {}", package.display()))?;
        Ok(writeln!(std::io::stdout(), "{}", package.display())?)
    }
}

/// The folder that holds the package's files at their paths.
struct Tree(PathBuf);

impl Tree {
    /// Sets the modes of the file and its folders, so that the umask does not reach the package.
    fn write(&self, path: impl AsRef<Path>, bytes: impl AsRef<[u8]>, mode: u32) -> Result<()> {
        let path = self.0.join(path);
        let write = || {
            let folder = path.parent().expect("a file is in a folder");
            std::fs::create_dir_all(folder)?;
            for folder in folder.ancestors().take_while(|folder| folder.starts_with(&self.0)) {
                std::fs::set_permissions(folder, Permissions::from_mode(PROGRAM_MODE))?;
            }
            std::fs::write(&path, bytes)?;
            std::fs::set_permissions(&path, Permissions::from_mode(mode))
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }
}

/// Adds the running binary, and returns the version of the C library that it needs.
fn add_binary(tree: &Tree, name: &str) -> Result<String> {
    let path = format!("usr/bin/{name}");
    tree.write(&path, std::fs::read(std::env::current_exe()?)?, PROGRAM_MODE)?;
    let binary = tree.0.join(path);
    // The symbols stay, so that the backtrace of a hook's panic has names.
    output_of(Command::new("strip").arg("--strip-debug").arg(&binary), "binutils")?;
    let headers = output_of(Command::new("objdump").arg("-p").arg(&binary), "binutils")?;
    let versions = headers.split_whitespace().filter_map(|word| {
        let (major, rest) = word.strip_prefix("GLIBC_")?.split_once('.')?;
        Some((major.parse::<u32>().ok()?, rest.split('.').next()?.parse::<u32>().ok()?))
    });
    let (major, minor) = versions.max().unwrap_or((2, 0));
    Ok(format!("{major}.{minor}"))
}

/// Runs a program that comes with this Debian package.
fn output_of(command: &mut Command, package: &str) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command
        .output()
        .with_context(|| format!("cannot run `{program}`; install the package {package}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "`{program}` failed: {}", complaint.trim());
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// The name goes into scripts, paths and units as it is, so it may hold nothing that they would act on.
fn debian_name(name: &str) -> Result<String> {
    let debian = name.to_ascii_lowercase().replace('_', "-");
    ensure!(
        (2..=31).contains(&debian.len())
            && debian.starts_with(|first: char| first.is_ascii_lowercase())
            && debian.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '-'),
        "{name:?} cannot name a package; give `--name` 2 to 31 letters, digits or `-`, with a letter first"
    );
    ensure!(
        !["fangate", "fangate-map", "fangate-gateway"].contains(&debian.as_str()),
        "{name:?} is a name of Fangate's own; give another `--name`"
    );
    Ok(debian)
}

/// Debian sorts `~` before the end of a version, as Cargo does with the `-` of a pre-release.
fn debian_version(version: &str) -> Result<String> {
    ensure!(
        version.starts_with(|first: char| first.is_ascii_digit())
            && version
                .chars()
                .all(|letter| letter.is_ascii_alphanumeric() || ".+~-".contains(letter)),
        "{version:?} cannot be a package's version; give one such as 1.2.0"
    );
    Ok(version.replace('-', "~"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cargos_names_and_versions_become_debians() {
        assert_eq!(debian_name("My_Game2").unwrap(), "my-game2");
        assert_eq!(debian_version("1.0.0-beta.1").unwrap(), "1.0.0~beta.1");
    }

    #[test]
    fn a_name_or_version_that_is_not_plain_is_refused() {
        for name in ["", "a", "my game", "../game", "2game", "game@x", "fangate", "fangate_map"] {
            assert!(debian_name(name).is_err(), "{name}");
        }
        for version in ["", "v1", "1/2", "1\nDepends: x"] {
            assert!(debian_version(version).is_err(), "{version}");
        }
    }
}

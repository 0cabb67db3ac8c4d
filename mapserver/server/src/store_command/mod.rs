//! `fangate store`.

mod changes;
mod characters;
mod check;
mod export;
mod import;
mod show;
mod snapshot;
mod target;
mod whole_store;

use std::io::Write as _;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use fangate_config::Options;
use fangate_map_store::{Access, Location, Progress, index_old_commits};
use fangate_map_world::{Inspector, Rules, printable};

use self::import::Import;
use self::show::History;
use self::target::Target;
use self::whole_store::Copy;
use crate::settings::MapSettings;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

/// The arguments of `fangate store`.
#[derive(clap::Args)]
pub struct StoreCommand {
    /// The TOML file of a map that uses the store
    #[arg(long, global = true, value_name = "FILE", env = "FANGATE_CONFIG")]
    config: Option<PathBuf>,
    /// The store, in place of that in --config
    #[arg(
        long,
        global = true,
        value_name = "FILE|URL",
        env = "FANGATE_STORE",
        hide_env_values = true
    )]
    store: Option<String>,
    /// The realm, in place of that in --config
    #[arg(long, global = true, value_name = "NAME", env = "FANGATE_REALM")]
    realm: Option<String>,
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show a user's characters or a service, as last written, and the mail that waits
    Show(Target),
    /// List the commits, calls and imports of a user, a character or a service, oldest first
    History(History),
    /// Print a character or a service as JSON
    Export {
        #[command(flatten)]
        target: Target,
        /// Give the game's state as the bytes that are stored, which any later rules can import
        #[arg(long)]
        raw: bool,
    },
    /// Replace a character or a service with an export. A map that has it lets it go, and a player is kicked
    Import(Import),
    /// Load every character and service with this binary's rules, and change nothing
    Check {
        /// The stored fields that the rules may drop, in place of those in --config
        #[arg(long, value_name = "FIELD,...", env = "FANGATE_DROP_FIELDS")]
        drop_fields: Option<String>,
    },
    /// Delete a user's characters for good, and take the user's name out of the audit and the mail
    Erase {
        /// The name in the user's tokens
        user: String,
    },
    /// Copy a SQLite store into a new, private file, while the maps run
    Backup {
        /// The new file
        file: PathBuf,
    },
    /// Put a backup in a SQLite store's place, and keep the former file beside it
    Restore {
        /// What `backup` wrote
        file: PathBuf,
    },
    /// Move or merge a realm between two stores of either kind, while their maps are stopped
    Copy(Copy),
    /// Create or update the tables, for maps whose role in PostgreSQL may not
    Migrate,
}

impl StoreCommand {
    /// Carries the action out. These rules read and check the game's state.
    pub fn run(self, rules: impl Rules) -> Result<()> {
        // Whatever is printed may quote a player.
        let outcome = self.carry_out(&mut Inspector::new(rules));
        let text = outcome.map_err(|error| anyhow!(printable(&format!("{error:#}"))))?;
        if text.is_empty() {
            return Ok(());
        }
        Ok(writeln!(std::io::stdout(), "{}", printable(&text))?)
    }

    fn carry_out(self, inspector: &mut Inspector) -> Result<String> {
        let mut options =
            Options::new(self.config).with("store", self.store).with("realm", self.realm);
        if let Action::Check { drop_fields } = &self.action {
            options = options.with("drop_fields", drop_fields.clone());
        }
        let settings: MapSettings = options.load()?;
        let access = &settings.store_access()?;
        let lease = settings.world_settings.claim_timeout;
        let report = &mut progress_printer();
        Ok(match self.action {
            Action::Show(target) => show::show(existing(access)?, &target, inspector)?,
            Action::History(history) => history.run(existing(access)?, inspector, report)?,
            Action::Export { target, raw } => {
                let key = target.key(existing(access)?, inspector)?;
                characters::export(access, &key, (!raw).then_some(inspector))?
            }
            Action::Import(import) => import.run(existing(access)?, inspector, lease, report)?,
            Action::Check { .. } => {
                let drop_fields = &settings.world_settings.drop_fields;
                check::check(existing(access)?, inspector, drop_fields, report)?
            }
            Action::Erase { user } => {
                check_user(&user)?;
                characters::erase(existing(access)?, &user, lease, report)?
            }
            Action::Backup { file } => whole_store::back_up(access, &file, report)?,
            Action::Restore { file } => whole_store::restore(access, &file, report)?,
            Action::Copy(copy) => copy.run(access, report)?,
            Action::Migrate => {
                index_old_commits(access, report)?;
                format!("The tables of {} are up to date.", access.location)
            }
        })
    }
}

/// The records of services and instances are kept under the empty user.
fn check_user(user: &str) -> Result<()> {
    ensure!(!user.is_empty(), "the user is empty");
    Ok(())
}

/// Opening a mistyped path would make an empty store there.
fn existing(access: &Access) -> Result<&Access> {
    if let Location::File(path) = &access.location {
        ensure!(path.exists(), "the store {} does not exist; a map creates it", path.display());
    }
    Ok(access)
}

/// Prints a line to standard error for each second that some work takes.
fn progress_printer() -> impl FnMut(Progress) {
    let mut last_line = Instant::now();
    move |progress| {
        if last_line.elapsed() >= PROGRESS_INTERVAL {
            last_line = Instant::now();
            // A closed terminal must not stop the work.
            let _ = writeln!(std::io::stderr(), "{progress}");
        }
    }
}

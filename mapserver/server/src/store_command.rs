//! `fangate store`.

use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use fangate_config::{Options, read_text};
use fangate_map_store::{Access, Location};
use fangate_map_world::records::{
    Change, CommitRow, Contents, Database, Filter, Found, Hold, Key, MAX_RECORD_BYTES, Read, Round,
    Search, Store, Write,
};
use fangate_map_world::{Rules, SingleClaim, StoredCharacter, check_character, check_game};
use serde::{Deserialize, Serialize};

use crate::settings::MapSettings;

const EXPORT_VERSION: u32 = 1;
const CLAIM_RETRY: Duration = Duration::from_millis(50);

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
    /// List a user's characters, as they were last written
    Show { user: String },
    /// Print a character as JSON
    Export(Character),
    /// Replace a character with an export. A map that has it lets it go, and its player is kicked
    Import {
        #[command(flatten)]
        character: Character,
        /// What `export` printed
        file: PathBuf,
    },
    /// Copy a SQLite store into a new file, while the maps run
    Backup { file: PathBuf },
}

#[derive(clap::Args)]
struct Character {
    user: String,
    /// Which of the user's characters, if the game has several
    #[arg(long, value_name = "NAME", default_value = "")]
    character: String,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Export {
    version: u32,
    place: String,
    character: StoredCharacter,
}

impl StoreCommand {
    /// Carries the action out. An import is checked against these rules.
    pub fn run(self, rules: &impl Rules) -> Result<()> {
        let options = Options::new(self.config).with("store", self.store).with("realm", self.realm);
        let settings: MapSettings = options.load()?;
        let access = settings.store_access()?;
        if let Location::File(path) = &access.location {
            ensure!(path.exists(), "the store {} does not exist; a map creates it", path.display());
        }
        let text = match self.action {
            Action::Show { user } => show(&list(&access, &user)?),
            Action::Export(character) => export(&access, &character.key()?)?,
            Action::Import { character, file } => {
                let key = character.key()?;
                let contents = read_export(&file, &key)?;
                let mut database = access.connect()?;
                check_game(&mut *database, rules)?;
                check_character(&contents.bytes, rules)?;
                let lease = settings.world_settings.claim_timeout;
                import(&mut *database, key, contents, lease, access.reconnect_time())?
            }
            Action::Backup { file } => {
                let Location::File(store) = &access.location else {
                    bail!("back up PostgreSQL with pg_dump")
                };
                fangate_map_store::back_up(store, &file)?;
                format!("Copied the store to {}.", file.display())
            }
        };
        Ok(writeln!(std::io::stdout(), "{text}")?)
    }
}

impl Character {
    fn key(&self) -> Result<Key> {
        ensure!(!self.user.is_empty(), "the user is empty");
        Ok(Key { user: self.user[..].into(), name: self.character[..].into() })
    }
}

/// A user's characters.
fn list(access: &Access, user: &str) -> Result<Vec<(Found, Contents)>> {
    let mut database = access.connect()?;
    let search = Search { filter: Filter::User(user.into()), after: None, limit: 100_000 };
    let found =
        database.run(&Round { searches: vec![search], ..Round::default() })?.found.remove(0);
    let reads = found.iter().map(|record| record.key.clone()).collect();
    let read = database.run(&Round { reads, ..Round::default() })?.read;
    let mut listings = Vec::new();
    for (record, read) in found.into_iter().zip(read) {
        match read {
            Read::Contents(contents) => listings.push((record, contents)),
            Read::Absent => {}
            Read::Failed(cause) => bail!("{} cannot be read: {cause}", record.key),
        }
    }
    Ok(listings)
}

/// Players choose names, so each is quoted and escaped.
fn show(listings: &[(Found, Contents)]) -> String {
    let line = |(Found { key, epoch, holder, .. }, contents): &(Found, Contents)| {
        let state = if holder.is_some() { "held by a map" } else { "free" };
        let summary = match StoredCharacter::decode(&contents.bytes) {
            Ok(character) => character.summary(),
            Err(cause) => format!("unreadable: {cause}"),
        };
        format!(
            "character {:?} on {:?}: {summary}; {state}, epoch {epoch}",
            key.name, contents.place
        )
    };
    if listings.is_empty() {
        return "The store has no character of this user.".into();
    }
    listings.iter().map(line).collect::<Vec<_>>().join("\n")
}

fn export(access: &Access, key: &Key) -> Result<String> {
    let listing = list(access, &key.user)?.into_iter().find(|(it, _)| it.key == *key);
    let Contents { place, bytes } =
        listing.context("the store has no such character; see `show`")?.1;
    let character =
        StoredCharacter::decode(&bytes).map_err(|cause| anyhow!("it cannot be read: {cause}"))?;
    Ok(serde_json::to_string_pretty(&Export { version: EXPORT_VERSION, place, character })?)
}

fn read_export(file: &Path, key: &Key) -> Result<Contents> {
    let parse = |text: &str| {
        let Export { version, place, mut character } = serde_json::from_str(text)?;
        ensure!(
            version == EXPORT_VERSION,
            "it has version {version}, and this build reads {EXPORT_VERSION}"
        );
        ensure!(!place.is_empty(), "its `place` is empty");
        character.set_character(&key.name);
        let bytes = character.encode();
        ensure!(
            bytes.len() <= MAX_RECORD_BYTES,
            "it has {} bytes, and the limit is 1 MiB",
            bytes.len()
        );
        StoredCharacter::decode(&bytes).map_err(anyhow::Error::msg)?;
        Ok(Contents { place, bytes })
    };
    parse(&read_text(file)?).with_context(|| format!("{} is no exported character", file.display()))
}

/// It claims the record as a map would, and writes it as a commit, so the audit has the import.
fn import(
    database: &mut dyn Database,
    key: Key,
    contents: Contents,
    lease: Duration,
    reconnect_time: Duration,
) -> Result<String> {
    let holder = fangate_map_store::new_holder();
    let mut claim = SingleClaim::new(key.clone(), holder, lease, reconnect_time);
    let start = Instant::now();
    let epoch = loop {
        if let Some(epoch) = claim.poll(database, start.elapsed())? {
            break epoch;
        }
        std::thread::sleep(CLAIM_RETRY);
    };
    let id = format!("{holder:016x}-import");
    let write = Write {
        key,
        epoch,
        sequence: SingleClaim::FIRST_FREE_SEQUENCE,
        change: Change::Put(contents),
        hold: Hold::Release,
        is_online: None,
    };
    let commits = vec![CommitRow { id: id.clone(), memo: "import".into(), writes: vec![write] }];
    let outcome = database.run(&Round { holder, commits, ..Round::default() })?;
    ensure!(outcome.committed[0], "a map took the character meanwhile, and nothing has changed");
    Ok(format!("Imported, as the commit {id}."))
}

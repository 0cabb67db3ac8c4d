//! Which record a command is about.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use fangate_map_store::{Access, records_of};
use fangate_map_world::records::{Key, Query, QueryAnswer, Round, Store};
use fangate_map_world::{CHARACTER_NAMES, Inspector, fold_name, record_key};

#[derive(clap::Args)]
pub(super) struct Target {
    /// The name in the user's tokens
    user: Option<String>,
    /// Which of the user's characters, if the game has several
    #[arg(long, value_name = "ID", conflicts_with_all = ["name", "service", "record"])]
    character: Option<String>,
    /// The character that has this unique name, in place of a user
    #[arg(long, value_name = "NAME", group = "record_of")]
    name: Option<String>,
    /// A service, in place of a user
    #[arg(long, value_name = "NAME", group = "record_of")]
    service: Option<String>,
    /// Which one, of a keyed service
    #[arg(long, value_name = "KEY", requires = "service", conflicts_with_all = ["name", "record"])]
    key: Option<String>,
    /// Which process's, of a service that each process has
    #[arg(long, value_name = "MAP", requires = "service", conflicts_with_all = ["name", "record", "key"])]
    map: Option<String>,
    /// A record that a service or a commit opens, in place of a user
    #[arg(long, value_name = "NAME", group = "record_of")]
    record: Option<String>,
}

impl Target {
    /// The user, if one was given without a character.
    pub fn whole_user(&self) -> Option<&str> {
        self.user.as_deref().filter(|_| self.character.is_none() && !self.has_flag())
    }

    /// Whether a flag names the record in place of a user.
    fn has_flag(&self) -> bool {
        self.name.is_some() || self.service.is_some() || self.record.is_some()
    }

    /// Beside such a flag, the only word of an `import` is its file, though clap has taken it for the user.
    pub fn take_file(&mut self) -> Option<PathBuf> {
        let has_flag = self.has_flag();
        self.user.take_if(|_| has_flag).map(PathBuf::from)
    }

    pub fn key(&self, access: &Access, inspector: &Inspector) -> Result<Key> {
        ensure!(
            self.user.is_some() != self.has_flag(),
            "give one of USER, --name, --service and --record"
        );
        if let Some(user) = &self.user {
            super::check_user(user)?;
            let name = self.character.as_deref().unwrap_or_default();
            return Ok(Key { user: user[..].into(), name: name.into() });
        }
        if let Some(name) = &self.name {
            return find_named(access, name);
        }
        if let Some(name) = &self.record {
            return Ok(record_key(name));
        }
        let name = self.service.as_deref().expect("it is the last of the four");
        let record = inspector.service_record(name, self.key.as_deref()).map_err(|cause| {
            anyhow!("{cause}; a game's services are known only to its own binary")
        })?;
        match (record, &self.map) {
            (Some(_), Some(_)) => bail!("{name:?} is a service of the realm, and takes no --map"),
            (Some(key), None) => Ok(key),
            (None, Some(map)) => Ok(Key::shared(&format!("service/{map}/{name}"))),
            (None, None) => find_service_of_process(access, name),
        }
    }
}

fn find_named(access: &Access, name: &str) -> Result<Key> {
    let folded = fold_name(name).with_context(|| format!("{name:?} is no valid name"))?;
    let mut round = Round::default();
    round.lookups.queries.push(Query::Named { kind: CHARACTER_NAMES.into(), folded });
    match access.connect()?.run(&round)?.looked_up.answers.remove(0) {
        QueryAnswer::Named(Some((key, _))) => Ok(key),
        QueryAnswer::Failed(cause) => bail!("the name {name:?} cannot be looked up: {cause:?}"),
        _ => bail!("no character has the name {name:?}"),
    }
}

/// Such a record is named after one of its process's maps.
fn find_service_of_process(access: &Access, name: &str) -> Result<Key> {
    let mut keys = records_of(access, "")?;
    let map_of = |key: &Key| {
        let (map, service) = key.name.strip_prefix("service/")?.split_once('/')?;
        (service == name).then(|| map.to_owned())
    };
    let maps = Vec::from_iter(keys.iter().filter_map(map_of));
    ensure!(
        maps.len() < 2,
        "several processes have the service {name:?}; give --map with one of {maps:?}"
    );
    keys.retain(|key| map_of(key).is_some());
    keys.pop().with_context(|| format!("the store has no record of the service {name:?}"))
}

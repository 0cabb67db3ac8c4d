//! What a process checks before it takes anything: that the realm is its game's, and that it can load all
//! that it is about to be handed. Both only read, so a process that fails them has changed nothing.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use fangate_map_records::{Database, Filter, Found, Holder, Identity, Key, Read, Round, Search};

use super::inspection::{Inspector, SavedState};
use super::migration;
use super::names::name_key;
use super::services::{choose, saved_state, service_keys};
use crate::address::ServiceId;
use crate::character_record::{RecordError, RulesState, StoredCharacter};
use crate::json_form::{ANY_FIELD, GIVE_DEFAULT, printable};
use crate::profile::HookTimer;
use crate::realm_mail::ServiceKind;
use crate::rules::erased::{AnyRules, catch_panic};
use crate::rules::hooks::Rules;
use crate::service_host::ServiceHost;
use crate::stats::Stats;

const KEYS_PER_SEARCH: usize = 16_384;
/// This bounds one answer at 256 MiB, even if every record has the greatest size.
const READS_PER_ROUND: usize = 256;
/// How many stored characters are tried in a deploy that finds nobody in play.
const OFFLINE_SAMPLE_SIZE: usize = 100;
/// The most dropped fields that a deploy names. The keys of a map are in their paths, so there can be many.
const MAX_DROPPED_FIELDS: usize = 100;
const USE_MIGRATE: &str =
    "if the saved format has changed, raise `Rules::version` and convert it in `migrate`";

/// A record's character, and its state as these rules have it.
fn load<R: Rules + ?Sized>(
    bytes: &[u8],
    rules: &R,
    droppable: &[String],
) -> Result<(StoredCharacter, R::State), RecordError> {
    let character = StoredCharacter::read(bytes)?;
    let version = character.continuity.rules_version;
    let load_bytes = |saved: &[u8]| {
        rules.load(saved).ok_or_else(|| {
            match rules.json_form().and_then(|form| form.cause_of_refusal(saved)) {
                Some(cause) => RecordError::Unreadable(version, printable(&cause)),
                None => RecordError::Rules(version),
            }
        })
    };
    let load_state = || {
        let saved = character.rules_bytes();
        if version != rules.version() {
            // A migration drops fields on purpose, so its result is not checked for dropped fields.
            return load_bytes(&rules.migrate(version, saved).ok_or(RecordError::Rules(version))?);
        }
        let state = load_bytes(saved)?;
        rules.json_form().map_or(Ok(()), |form| form.check_fields(saved, droppable))?;
        Ok(state)
    };
    let state =
        catch_panic(&mut Stats::default(), load_state).ok_or(RecordError::RulesPanicked)??;
    Ok((character, state))
}

/// Loads a character that this process may go on to save.
pub(super) fn load_character(
    bytes: &[u8],
    host: &mut ServiceHost,
) -> Result<(StoredCharacter, RulesState), RecordError> {
    count_panic(load(bytes, &*host.rules, &host.drop_fields), &mut host.stats)
}

/// Loads a character that is only looked at, so that no field of it can be lost.
pub(super) fn view_character(
    bytes: &[u8],
    host: &mut ServiceHost,
) -> Result<(StoredCharacter, RulesState), RecordError> {
    count_panic(load(bytes, &*host.rules, &[ANY_FIELD.into()]), &mut host.stats)
}

fn count_panic<T>(loaded: Result<T, RecordError>, stats: &mut Stats) -> Result<T, RecordError> {
    stats.hook_panics += u64::from(matches!(loaded, Err(RecordError::RulesPanicked)));
    loaded
}

/// Says why these rules cannot read a character's record, if they cannot. A stored field that the rules
/// lack is no error.
pub(super) fn check_character(bytes: &[u8], rules: &(impl Rules + ?Sized)) -> Result<()> {
    Ok(load(bytes, rules, &[ANY_FIELD.into()]).map(drop)?)
}

/// The cause, and the general remedy unless the cause has its own.
fn explain(cause: &RecordError) -> String {
    match cause {
        RecordError::Drops(_) => cause.to_string(),
        RecordError::Unreadable(_, detail) if detail.ends_with(GIVE_DEFAULT) => cause.to_string(),
        _ => format!("{cause}; {USE_MIGRATE}"),
    }
}

/// Makes sure that the realm is these rules' game's, and gives it that game if it has none.
pub fn check_game(database: &mut dyn Database, rules: &(impl Rules + ?Sized)) -> Result<Identity> {
    let game = rules.game();
    let mut identity = database.identity()?;
    let realm = identity.realm.clone();
    if identity.game.is_none() {
        let sample = search(database, Filter::Characters, None, migration::SAMPLE_SIZE)?;
        let keys = Vec::from_iter(sample.into_iter().map(|found| found.key));
        let records = read(database, &keys)?;
        let failures = Vec::from_iter(records.iter().filter_map(|it| check_read(it, rules).err()));
        if !migration::is_own_game(keys.len() - failures.len(), keys.len()) {
            bail!(
                "the realm {realm:?} holds the characters of another game: the rules of {game:?} cannot \
                 load {} of {} that were tried ({}); give this map another `realm` or `store`. Its own \
                 characters would stay behind, so if two games have shared this realm, first split it as \
                 the changelog says",
                failures.len(),
                keys.len(),
                failures[0],
            );
        }
        database.name_game(game)?;
        identity = database.identity()?;
    }
    let stored_game = identity.game.as_deref().unwrap_or_default();
    ensure!(
        stored_game == game,
        "the realm {realm:?} belongs to the game {stored_game:?}, and these are the rules of {game:?}; \
         give this map another `realm` or `store`, or if it is the same game, have `Rules::game` return \
         {stored_game:?}"
    );
    Ok(identity)
}

/// What a process has found in the records that it has tried to load before a takeover.
pub struct Proof {
    /// How many characters are in play.
    pub characters: usize,
    /// The stored fields that the rules lack, and that `drop_fields` lets them drop.
    pub dropped_fields: BTreeSet<String>,
}

/// Reads records, and notes the fields of theirs that the rules will drop.
struct RecordReader {
    /// `None` if `drop_fields` is empty, since a record with such a field is then refused.
    inspector: Option<Inspector>,
    dropped_fields: BTreeSet<String>,
}

impl RecordReader {
    fn read(&mut self, database: &mut dyn Database, keys: &[Key]) -> Result<Vec<Read>> {
        let records = read(database, keys)?;
        for (key, record) in keys.iter().zip(&records) {
            if let (Some(inspector), Read::Contents(contents)) = (&self.inspector, record)
                && let Ok(state) = SavedState::of(key, contents)
            {
                let room = MAX_DROPPED_FIELDS - self.dropped_fields.len();
                let needs_listing = inspector.refused_fields(key, &state, &[]);
                self.dropped_fields.extend(needs_listing.into_iter().take(room));
            }
        }
        Ok(records)
    }
}

/// Loads every character and service that is live on these maps, without claiming any.
pub(crate) fn prove(
    database: &mut dyn Database,
    maps: &[String],
    rules: &AnyRules,
    drop_fields: &[String],
) -> Result<Proof> {
    let inspector = (!drop_fields.is_empty()).then(|| Inspector::of_erased(rules.clone()));
    let mut reader = RecordReader { inspector, dropped_fields: BTreeSet::new() };
    let mut count = 0;
    for map in maps {
        let keys = live_characters(database, map)?;
        count += keys.len();
        for keys in keys.chunks(READS_PER_ROUND) {
            for (key, record) in keys.iter().zip(reader.read(database, keys)?) {
                let cause = match record {
                    Read::Contents(contents) => {
                        load(&contents.bytes, &**rules, drop_fields).err().as_ref().map(explain)
                    }
                    Read::Absent => None,
                    Read::Failed(cause) => Some(cause.to_string()),
                };
                if let Some(cause) = cause {
                    bail!("{key} is in play, and cannot be loaded: {cause}");
                }
            }
        }
    }
    if count == 0 {
        prove_on_offline_characters(database, &mut reader, rules, drop_fields)?;
    } else if !drop_fields.is_empty() {
        // A character who is offline may have filled a field that is empty in all who are in play.
        let sample = offline_sample(database)?;
        reader.read(database, &sample)?;
    }
    let timer = Arc::new(HookTimer::new(|| Duration::ZERO));
    let mut trial = ServiceHost::new(rules, timer, drop_fields);
    for name in trial.hold_saved_services() {
        let keys = service_keys(maps, name);
        let mut records = Vec::new();
        for (key, record) in keys.iter().zip(reader.read(database, &keys)?) {
            match record {
                Read::Contents(contents) => records.push((key.clone(), Some(contents))),
                Read::Absent => records.push((key.clone(), None)),
                Read::Failed(cause) => bail!("{key} cannot be read: {cause}"),
            }
        }
        let (key, contents) = &records[choose(&records)];
        trial
            .load(&ServiceId::named(name), contents.as_ref().map(saved_state))
            .map_err(|cause| anyhow!("the service {name:?} cannot load {key}: {cause}"))?;
    }
    prove_on_realm_services(database, &mut reader, &mut trial)?;
    Ok(Proof { characters: count, dropped_fields: reader.dropped_fields })
}

/// Any process may come to run any service of the realm. So this loads each one that is not keyed, each
/// keyed one that runs, and a sample of those that do not.
fn prove_on_realm_services(
    database: &mut dyn Database,
    reader: &mut RecordReader,
    trial: &mut ServiceHost,
) -> Result<()> {
    let mut keys = Vec::from_iter(trial.single_realm_services().map(|id| id.record_key()));
    for (name, _) in trial.directory.0.iter().filter(|(_, kind)| **kind == ServiceKind::Keyed) {
        let prefix = ServiceId { name: (*name).into(), key: Some("".into()) }.record_key().name;
        let all = search_all(database, Filter::SharedWithPrefix(prefix.to_string()))?;
        let is_tried = |(index, found): &(usize, Found)| {
            *index < OFFLINE_SAMPLE_SIZE || found.holder.is_some()
        };
        keys.extend(all.into_iter().enumerate().filter(is_tried).map(|(_, found)| found.key));
    }
    for keys in keys.chunks(READS_PER_ROUND) {
        for (key, record) in keys.iter().zip(reader.read(database, keys)?) {
            let id = ServiceId::of_record(key).expect("it is a service's record");
            match record {
                Read::Contents(contents) => {
                    trial
                        .load_realm_service(&id, saved_state(&contents))
                        .map_err(|cause| anyhow!("{id} cannot load {key}: {cause}"))?
                }
                Read::Absent => {}
                Read::Failed(cause) => bail!("{key} cannot be read: {cause}"),
            }
            trial.stop_realm_service(&id);
        }
    }
    Ok(())
}

/// Fails if the rules refuse every character of a sample, or would drop a field of any. Without this, an
/// empty map would take rules that turn returning players away. A damaged record says nothing about the
/// rules, and is passed over.
fn prove_on_offline_characters(
    database: &mut dyn Database,
    reader: &mut RecordReader,
    rules: &AnyRules,
    drop_fields: &[String],
) -> Result<()> {
    let keys = offline_sample(database)?;
    let mut refusals = Vec::new();
    let mut loads_any = false;
    for (key, record) in keys.iter().zip(reader.read(database, &keys)?) {
        let Read::Contents(contents) = record else { continue };
        match load(&contents.bytes, &**rules, drop_fields) {
            Ok(_) => loads_any = true,
            Err(cause @ RecordError::Drops(_)) => bail!("{key} cannot be loaded: {cause}"),
            Err(
                cause @ (RecordError::Rules(_)
                | RecordError::Unreadable(..)
                | RecordError::RulesPanicked),
            ) => {
                refusals.push((key, cause));
            }
            Err(_) => {}
        }
    }
    let Some((key, cause)) = refusals.first().filter(|_| !loads_any) else { return Ok(()) };
    bail!(
        "none of {} stored characters that were tried can be loaded, such as {key}: {}",
        refusals.len(),
        explain(cause)
    )
}

fn offline_sample(database: &mut dyn Database) -> Result<Vec<Key>> {
    let sample = search(database, Filter::Characters, None, OFFLINE_SAMPLE_SIZE)?;
    Ok(sample.into_iter().map(|found| found.key).collect())
}

/// The characters that the process which has a map holds there.
fn live_characters(database: &mut dyn Database, map: &str) -> Result<Vec<Key>> {
    let name = name_key(map);
    let found = search(database, Filter::SharedWithPrefix(name.name.to_string()), None, 1)?;
    let owner: Option<Holder> = found.first().filter(|it| it.key == name).and_then(|it| it.holder);
    let filter = match owner {
        Some(_) => Filter::OnlineOn(map.into()),
        None => migration::live_characters(map),
    };
    let is_live = |found: &Found| owner.is_none() || found.holder == owner;
    Ok(search_all(database, filter)?.into_iter().filter(is_live).map(|found| found.key).collect())
}

fn search_all(database: &mut dyn Database, filter: Filter) -> Result<Vec<Found>> {
    let mut all: Vec<Found> = Vec::new();
    loop {
        let after = all.last().map(|found| found.key.clone());
        let page = search(database, filter.clone(), after, KEYS_PER_SEARCH)?;
        if page.is_empty() {
            return Ok(all);
        }
        all.extend(page);
    }
}

fn check_read(record: &Read, rules: &(impl Rules + ?Sized)) -> Result<()> {
    match record {
        Read::Contents(contents) => check_character(&contents.bytes, rules),
        Read::Absent => Ok(()),
        Read::Failed(cause) => bail!("{cause}"),
    }
}

fn search(
    database: &mut dyn Database,
    filter: Filter,
    after: Option<Key>,
    limit: usize,
) -> Result<Vec<Found>> {
    let round = Round { searches: vec![Search { filter, after, limit }], ..Round::default() };
    Ok(database.run(&round)?.found.into_iter().flatten().collect())
}

fn read(database: &mut dyn Database, keys: &[Key]) -> Result<Vec<Read>> {
    Ok(database.run(&Round { reads: keys.into(), ..Round::default() })?.read)
}

//! Stored records as the rules see them, for the commands that show, export, import and check them. Nothing
//! here changes a store.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use fangate_map_records::{Contents, Key, StoredMail};
use serde_json::{Value, json};

use super::deploy::check_character;
use super::names::name_key;
use super::record_name;
use super::services::{contents_of, saved_state};
use crate::address::ServiceId;
use crate::character_record::StoredCharacter;
use crate::json_form::{ANY_FIELD, JsonForm, message_pack_to_json, printable};
use crate::profile::HookTimer;
use crate::realm_mail::{Addressed, Payload, ServiceKind};
use crate::rules::erased::{AnyRules, catch_panic, erase};
use crate::rules::hooks::Rules;
use crate::rules::service::{Service, Services};
use crate::service_host::ServiceHost;
use crate::stats::Stats;

/// Whose state a record holds.
enum RecordKind {
    Character,
    Service(ServiceId),
    /// A record that a service or a commit opens.
    Opened,
}

/// The part of a record that a game has saved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SavedState {
    /// What `version` returned.
    pub version: u32,
    /// What `save` returned.
    pub bytes: Vec<u8>,
}

impl SavedState {
    /// Extracts the saved state from a record.
    pub fn of(key: &Key, contents: &Contents) -> Result<Self, String> {
        if key.is_character() {
            let StoredCharacter { record, continuity, .. } =
                StoredCharacter::decode(&contents.bytes)?;
            return Ok(Self { version: continuity.rules_version, bytes: record.rules_bytes });
        }
        let (version, bytes) = saved_state(contents);
        Ok(Self { version, bytes: bytes.into() })
    }

    /// The contents of a record that is no character.
    pub fn into_contents(self, key: &Key) -> Contents {
        match kind_of(key) {
            Some(RecordKind::Service(_)) => contents_of((self.version, self.bytes)),
            _ => Contents { place: String::new(), bytes: self.bytes },
        }
    }
}

/// A game's rules and services, apart from any world.
pub struct Inspector {
    rules: AnyRules,
    /// These services are never loaded. They only supply their versions, forms and migrations.
    services: Services,
    /// The services into which [`Self::check`] loads records.
    trial: ServiceHost,
}

fn kind_of(key: &Key) -> Option<RecordKind> {
    if key.is_character() {
        return Some(RecordKind::Character);
    }
    if let Some((_map, name)) = key.name.strip_prefix("service/").and_then(|it| it.split_once('/'))
    {
        return Some(RecordKind::Service(ServiceId { name: name.to_owned().into(), key: None }));
    }
    let opened = (record_name(key) != &*key.name).then_some(RecordKind::Opened);
    ServiceId::of_record(key).map(RecordKind::Service).or(opened)
}

/// A panic of the studio's code counts as its refusal.
fn refuse_on_panic<T>(run: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    catch_panic(&mut Stats::default(), run).unwrap_or(Err("the game's code panicked".into()))
}

impl Inspector {
    /// Makes the rules' services, and starts none.
    pub fn new(rules: impl Rules) -> Self {
        Self::of_erased(erase(rules))
    }

    pub(super) fn of_erased(rules: AnyRules) -> Self {
        let mut services = Services::new();
        rules.services(&mut services);
        for (name, make) in &services.keyed {
            services.single.insert(name, make());
        }
        // The commands list the fields that would be dropped, and so must be able to load past them.
        let timer = Arc::new(HookTimer::new(|| Duration::ZERO));
        let trial = ServiceHost::new(&rules, timer, &[ANY_FIELD.into()]);
        Self { rules, services, trial }
    }

    /// The rules, with the type of their state hidden.
    pub fn rules(&self) -> &(impl Rules + ?Sized) {
        &*self.rules
    }

    /// The record of a service of the realm. `None` for a service of the process, whose record is named
    /// after a map. An error lists the services that the rules have.
    pub fn service_record(&self, name: &str, key: Option<&str>) -> Result<Option<Key>, String> {
        let id = ServiceId { name: name.to_owned().into(), key: key.map(Into::into) };
        let kind = self.services.directory.find(&id)?;
        Ok((kind != ServiceKind::Process).then(|| id.record_key()))
    }

    /// What stands before a map's name in the name of the record that the map's process holds.
    pub fn map_record_prefix() -> String {
        name_key("").name.to_string()
    }

    /// Whether a record holds any state of a game, as a map's name or an instance does not.
    pub fn holds_state(key: &Key) -> bool {
        kind_of(key).is_some()
    }

    /// Whether this is the record of a service that the rules do not have, and so leave as it is.
    pub fn is_orphan(&self, key: &Key) -> bool {
        let Some(RecordKind::Service(id)) = kind_of(key) else { return false };
        let is_of_process = ServiceId::of_record(key).is_none();
        let kind = self.services.directory.kind_of(&id);
        kind.is_none_or(|kind| (kind == ServiceKind::Process) != is_of_process)
    }

    fn service(&self, id: &ServiceId) -> Option<&dyn Service> {
        self.services.single.get(&*id.name).map(|service| &**service)
    }

    /// The version that the rules write into this record, and its form if they give one.
    pub fn format_of(&self, key: &Key) -> (u32, Option<JsonForm>) {
        match kind_of(key) {
            Some(RecordKind::Character) => (self.rules.version(), self.rules.json_form()),
            Some(RecordKind::Service(id)) => {
                self.service(&id).map_or((0, None), |it| (it.version(), it.json_form()))
            }
            Some(RecordKind::Opened) => (0, self.rules.record_form(record_name(key))),
            None => (0, None),
        }
    }

    /// The bytes in the version that the rules write.
    fn migrate(
        &self,
        key: &Key,
        SavedState { version, bytes }: &SavedState,
    ) -> Result<Vec<u8>, String> {
        if *version == self.format_of(key).0 {
            return Ok(bytes.clone());
        }
        let migrated = match kind_of(key) {
            Some(RecordKind::Character) => self.rules.migrate(*version, bytes),
            Some(RecordKind::Service(id)) => {
                self.service(&id).and_then(|it| it.migrate(*version, bytes))
            }
            Some(RecordKind::Opened) | None => None,
        };
        migrated.ok_or_else(|| format!("`migrate` does not convert version {version}"))
    }

    fn form(&self, key: &Key) -> Result<JsonForm, String> {
        let game = self.rules.game();
        self.format_of(key)
            .1
            .ok_or_else(|| format!("the rules of {game:?} give no JSON form for it"))
    }

    /// A state as JSON, in the version that the rules write.
    pub fn to_json(&self, key: &Key, state: &SavedState) -> Result<Value, String> {
        let form = self.form(key)?;
        refuse_on_panic(|| {
            let mut bytes = self.migrate(key, state)?;
            // Rules that saved nothing have left empty bytes, from which later ones make a new state.
            if key.is_character() && bytes.is_empty() {
                bytes = self.rules.load(&bytes).map_or(bytes, |state| self.rules.save(&state));
            }
            form.to_json(&bytes)
        })
    }

    /// The bytes of an edited state that was exported in this version.
    pub fn from_json(&self, key: &Key, version: u32, json: &Value) -> Result<Vec<u8>, String> {
        let form = self.form(key)?;
        let own = self.format_of(key).0;
        if version != own {
            return Err(format!(
                "it has version {version}, and these rules write {own}; use the binary that exported it"
            ));
        }
        refuse_on_panic(|| form.from_json(json))
    }

    /// The fields of this state that hold a value, and that the rules' types lack.
    pub fn dropped_fields(&self, key: &Key, state: &SavedState) -> BTreeSet<String> {
        let fields = || Ok(self.form(key)?.dropped_fields(&self.migrate(key, state)?, &[]));
        refuse_on_panic(fields).unwrap_or_default()
    }

    /// Those of the [dropped fields](Self::dropped_fields) for which a map with this value of `drop_fields`
    /// refuses the record. A map checks neither what `migrate` returns nor a record that a hook opens.
    pub fn refused_fields(
        &self,
        key: &Key,
        state: &SavedState,
        drop_fields: &[String],
    ) -> BTreeSet<String> {
        if matches!(kind_of(key), Some(RecordKind::Opened))
            || state.version != self.format_of(key).0
        {
            return BTreeSet::new();
        }
        let fields = || Ok(self.form(key)?.dropped_fields(&state.bytes, drop_fields));
        refuse_on_panic(fields).unwrap_or_default()
    }

    /// Loads a record as a map would, and says why that fails if it does. A stored field that the rules
    /// lack is no error here; see [`Self::refused_fields`].
    pub fn check(&mut self, key: &Key, contents: &Contents) -> Result<(), String> {
        let loaded = match kind_of(key) {
            _ if self.is_orphan(key) => return Err("the rules do not have its service".into()),
            Some(RecordKind::Character) => {
                check_character(&contents.bytes, &*self.rules).map_err(|error| error.to_string())
            }
            Some(RecordKind::Service(id)) if self.services.directory.is_realm_service(&id) => {
                let loaded = self.trial.load_realm_service(&id, saved_state(contents));
                self.trial.stop_realm_service(&id);
                loaded
            }
            Some(RecordKind::Service(id)) => self.trial.load(&id, Some(saved_state(contents))),
            Some(RecordKind::Opened)
                if let Ok(form) = self.form(key)
                    && !contents.bytes.is_empty() =>
            {
                refuse_on_panic(|| form.cause_of_refusal(&contents.bytes).map_or(Ok(()), Err))
            }
            Some(RecordKind::Opened) | None => Ok(()),
        };
        // A service's `load` gives no path, and a `migrate` gives no cause.
        loaded.map_err(|cause| {
            let state = SavedState::of(key, contents).ok().filter(|_| self.form(key).is_ok());
            match state.and_then(|state| self.to_json(key, &state).err()) {
                Some(detail) if key.is_character() && cause.contains(&printable(&detail)) => cause,
                Some(detail) if key.is_character() => format!("{cause}: {detail}"),
                detail => detail.unwrap_or(cause),
            }
        })
    }
}

/// The kind and the value of a note or a letter. Mail that cannot be read is returned as its bytes.
pub fn describe_mail(mail: &StoredMail) -> (String, Value) {
    let as_bytes = |bytes: &[u8]| json!({ "$bytes": hex::encode(bytes) });
    match Addressed::decode(&mail.bytes).map(|mail| mail.payload) {
        Some(Payload::Value { kind, bytes }) => {
            (kind.into(), message_pack_to_json(&bytes).unwrap_or_else(|_| as_bytes(&bytes)))
        }
        Some(Payload::ForClient { kind, bytes }) => (format!("message {kind}"), as_bytes(&bytes)),
        None => ("unreadable".into(), as_bytes(&mail.bytes)),
    }
}

#[cfg(test)]
mod tests {
    use serde::{Deserialize, Serialize};

    use super::*;
    use crate::to_message_pack;

    #[derive(Default, Serialize, Deserialize)]
    struct Hero {
        gold: u32,
    }

    /// Its `migrate` hands the bytes on as they are.
    struct Game;

    impl Rules for Game {
        type State = Hero;
        crate::saved_with_serde!(State);

        fn migrate(&self, _: u32, saved: &[u8]) -> Option<Vec<u8>> {
            Some(saved.into())
        }
    }

    #[test]
    fn a_dropped_field_is_refused_unless_it_is_listed_or_migrated() {
        let inspector = Inspector::new(Game);
        let key = Key { user: "ada".into(), name: "mage".into() };
        let bytes = to_message_pack(&json!({ "gold": 1, "gems": 2 }));
        for (version, listed, is_refused) in
            [(0, "title", true), (0, "gems", false), (1, "title", false)]
        {
            let state = SavedState { version, bytes: bytes.clone() };
            assert_eq!(Vec::from_iter(inspector.dropped_fields(&key, &state)), ["gems"]);
            let refused = inspector.refused_fields(&key, &state, &[listed.into()]);
            assert_eq!(refused.contains("gems"), is_refused, "{version} {listed}");
        }
    }
}

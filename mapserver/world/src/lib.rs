//! The Fangate map server's world: creatures, combat and replication, run by any number of workers.
//!
//! A [`World`] takes the backend SDK's events and gives one batch of commands for each tick. It
//! touches no socket or file and reads no clock, so [`sim`] can run it on virtual time.
//! `docs/internals/map-threading.md` explains how the workers share it, and `docs/contributing/map-server.md`
//! how its code is arranged.
//!
//! Its signatures use the types of [`backend`], [`messages`] and [`records`], so it re-exports them. Items that
//! these pages do not show, and the `loom` feature, serve Fangate's own tests and benchmarks and may
//! change in any release.

mod address;
mod call;
mod character_record;
mod characters;
mod commit;
mod content;
mod creature;
mod geometry;
mod handlers;
mod id;
mod instance;
mod json_form;
mod lookups;
mod mail;
mod newcomer;
mod persistence;
mod prefetch;
mod presence;
mod profile;
mod realm_mail;
mod replication;
mod rule_limits;
mod rules;
mod scheduling;
mod service_host;
mod settings;
pub mod sim;
mod space;
mod stats;
mod survivors;
mod sync;
mod task;
mod world;

pub use address::Address;
pub use call::{Call, CallError, CallResult, Callee};
#[doc(hidden)]
pub use character_record::StoredCharacter;
pub use commit::{Commit, CommitError, Settled, Share};
pub use content::{Content, ContentError, GameKeys, Problem, Source};
pub use creature::npc::Steering;
pub use fangate_backend as backend;
pub use fangate_map_messages as messages;
pub use fangate_map_records as records;
pub use fangate_map_records::ReturnCause;
pub use id::CreatureId;
pub use instance::Instance;
pub use json_form::JsonForm;
#[doc(hidden)]
pub use json_form::{parse_json, printable};
pub use lookups::{
    CHARACTER_NAMES, CharacterView, Deleted, Description, LookupError, NameOwner, Named, NewId,
    Presence, Rank, Realm, RecordView, Reply, Standing, Subject, Unrecorded, Whereabouts,
    fold_name,
};
pub use mail::{Answer, Mail, Timer, Unanswered};
#[doc(hidden)]
pub use persistence::{Ending, Proof, SingleClaim, StoreOptions, StoreReport, check_game};
#[doc(hidden)]
pub use persistence::{Inspector, SavedState, describe_mail, record_key};
pub use presence::{Arrival, Departure};
#[doc(hidden)]
pub use profile::{Call as ProfiledCall, CallTimes, Place, Profile, SlowCall, Tally, Variants};
pub use realm_mail::{Portable, SendError, readdress_mail};
pub use rules::actor::{Actor, Blow, HidingError, Sighting, UnknownName, Viewer};
pub use rules::bundled::{BundledGame, Score};
pub use rules::hooks::{Rules, Victim};
pub use rules::impact::{Impact, Verdict};
pub use rules::login::{Admission, CharacterRequest, Login};
pub use rules::saving::SaveFailed;
pub use rules::saving::{from_message_pack, to_message_pack};
pub use rules::service::{RecordClosed, RecordOpened, Scope, Service, ServiceContext, Services};
pub use serde_json::json;
pub use settings::{Broadcast, Culling, Settings, SettingsError};
pub use space::paths::PathError;
pub use stats::Stats;
pub use world::World;
pub use world::builder::WorldBuilder;
pub use world::reload::ReloadError;
#[doc(hidden)]
pub use world::reload::{PreparedReload, Reloader};
#[doc(hidden)]
pub use world::reports::{InstanceReport, PlayerReport};

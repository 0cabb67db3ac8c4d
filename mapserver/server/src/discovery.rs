//! Finding gateways through NATS. `discovery/absent.rs` takes this file's place in a build without the feature `nats`.

use anyhow::Result;
use fangate_backend::Builder;
pub(crate) use fangate_backend::cluster::{Directory, Nats};

use crate::settings::MapSettings;

/// Reads the files that the `nats_*` settings name. `None` without `nats_url`.
pub(crate) fn load(settings: &MapSettings) -> Result<Option<Nats>> {
    fangate_service::nats_settings!(settings).load()
}

/// Makes a backend dial every gateway in the directory.
pub(crate) fn discover(builder: Builder, directory: &Directory) -> Builder {
    builder.discover(directory)
}

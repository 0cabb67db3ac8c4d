//! Stands in for `discovery.rs` in a build without the feature `nats`. The settings that ask for
//! NATS are refused, so no value of these types exists, and their callers need no `cfg`.

use anyhow::{Result, ensure};
use fangate_backend::Builder;

use crate::settings::MapSettings;

pub(crate) enum Nats {}

pub(crate) enum Directory {}

impl Directory {
    pub fn open(nats: Nats) -> Result<Self> {
        match nats {}
    }

    pub fn set_nats(&self, nats: Nats) {
        match nats {}
    }

    pub fn problem(&self) -> Option<String> {
        match *self {}
    }

    pub fn gateways(&self) -> Vec<String> {
        match *self {}
    }
}

pub(crate) fn load(settings: &MapSettings) -> Result<Option<Nats>> {
    for (name, is_set) in [
        ("nats_url", !settings.nats_url.is_empty()),
        ("nats_credentials", settings.nats_credentials.is_some()),
        ("nats_ca", settings.nats_ca.is_some()),
        ("nats_certificate", settings.nats_certificate.is_some()),
        ("nats_key", settings.nats_key.is_some()),
    ] {
        ensure!(
            !is_set,
            "`{name}` is set, but this program was built without NATS; add \"nats\" to the `features` of fangate-map in Cargo.toml"
        );
    }
    Ok(None)
}

pub(crate) fn discover(_: Builder, directory: &Directory) -> Builder {
    match *directory {}
}

//! The settings of a backend and of a directory. `js/options.js` has checked their names and ranges.

use std::time::Duration;

use fangate_backend::cluster::{self, Nats};
use fangate_backend::{Backend, Builder, NameClaim};
use napi::bindgen_prelude::BigInt;
use napi_derive::napi;

use crate::exception;

#[napi(object, object_to_js = false)]
pub struct BackendOptions {
    pub name: String,
    pub gateways: Vec<String>,
    pub key: Option<String>,
    pub takeover: bool,
    pub claim: Option<ClaimOptions>,
    pub remember_routes: bool,
    pub io_uring: bool,
    pub min_redial_ms: u32,
    pub max_redial_ms: u32,
    pub max_event_bytes: u32,
    pub max_command_bytes: u32,
    pub drop_slow_links: bool,
    pub away_events: bool,
    pub lag_events: bool,
}

#[napi(object, object_to_js = false)]
pub struct ClaimOptions {
    pub authority: BigInt,
    pub epoch: BigInt,
}

impl BackendOptions {
    pub(crate) fn into_builder(self) -> napi::Result<Builder> {
        let mut builder = Backend::builder(self.name)
            .gateways(self.gateways)
            .takeover(self.takeover)
            .remember_routes(self.remember_routes)
            .io_uring(self.io_uring)
            .redial(milliseconds(self.min_redial_ms), milliseconds(self.max_redial_ms))
            .max_event_bytes(self.max_event_bytes as usize)
            .max_command_bytes(self.max_command_bytes as usize)
            .drop_slow_links(self.drop_slow_links)
            .away_events(self.away_events)
            .lag_events(self.lag_events);
        if let Some(key) = self.key {
            builder = builder.key(key.parse().map_err(exception)?);
        }
        if let Some(claim) = self.claim {
            let (_, authority, _) = claim.authority.get_u64();
            let (_, epoch, _) = claim.epoch.get_u64();
            builder = builder.claim(NameClaim { authority, epoch });
        }
        Ok(builder)
    }
}

#[napi(object, object_to_js = false)]
pub struct NatsOptions {
    pub urls: Vec<String>,
    pub cluster: Option<String>,
    pub credentials: Option<String>,
    pub ca: Option<String>,
    pub certificate: Option<CertificateOptions>,
}

#[napi(object, object_to_js = false)]
pub struct CertificateOptions {
    pub chain: String,
    pub key: String,
}

impl NatsOptions {
    pub(crate) fn into_nats(self) -> napi::Result<Nats> {
        let in_option = |name: &'static str| {
            move |error: cluster::Error| exception(format!("the NATS option `{name}`: {error}"))
        };
        let mut nats = Nats::new(self.urls).map_err(in_option("urls"))?;
        if let Some(name) = self.cluster {
            nats = nats.cluster(&name).map_err(in_option("cluster"))?;
        }
        if let Some(text) = self.credentials {
            nats = nats.credentials(&text).map_err(in_option("credentials"))?;
        }
        if let Some(pem) = self.ca {
            nats = nats.ca(&pem).map_err(in_option("ca"))?;
        }
        if let Some(pem) = self.certificate {
            nats = nats.certificate(&pem.chain, &pem.key).map_err(in_option("certificate"))?;
        }
        Ok(nats)
    }
}

pub(crate) fn milliseconds(count: u32) -> Duration {
    Duration::from_millis(count.into())
}

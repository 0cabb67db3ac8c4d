//! The gateways that NATS lists, for `js/directory.js`.

use std::pin::Pin;
use std::task::Waker;

use fangate_backend::cluster::Directory;
use napi::bindgen_prelude::Function;
use napi_derive::napi;

use crate::exception;
use crate::options::NatsOptions;
use crate::wake::{poll_once, waker};

/// The future returns the clone that it waits on, since each clone remembers which change it has
/// seen.
type NextChange = Pin<Box<dyn Future<Output = Directory>>>;

/// A directory, until it is closed.
#[napi]
pub struct NativeDirectory(Option<Open>);

struct Open {
    directory: Directory,
    next_change: NextChange,
    waker: Waker,
}

fn next_change(mut directory: Directory) -> NextChange {
    Box::pin(async move {
        directory.changed().await;
        directory
    })
}

#[napi]
impl NativeDirectory {
    /// `wake` is called when `has_changed` may have another answer.
    #[napi(constructor)]
    pub fn new(options: NatsOptions, wake: Function<(), ()>) -> napi::Result<Self> {
        let directory = Directory::open(options.into_nats()?).map_err(exception)?;
        let next_change = next_change(directory.clone());
        Ok(Self(Some(Open { directory, next_change, waker: waker(&wake)? })))
    }

    /// Every gateway, as JSON.
    #[napi]
    pub fn gateways(&self) -> napi::Result<String> {
        serde_json::to_string(&self.directory()?.gateways()).map_err(exception)
    }

    /// The gateways for one login, as JSON.
    #[napi]
    pub fn choose(&self, backends: Vec<String>) -> napi::Result<String> {
        let backends: Vec<_> = backends.iter().map(String::as_str).collect();
        serde_json::to_string(&self.directory()?.choose(&backends)).map_err(exception)
    }

    /// Why the list may be out of date.
    #[napi]
    pub fn problem(&self) -> napi::Result<Option<String>> {
        Ok(self.directory()?.problem())
    }

    /// Connects again if the options differ.
    #[napi]
    pub fn set_nats(&self, options: NatsOptions) -> napi::Result<()> {
        self.directory()?.set_nats(options.into_nats()?);
        Ok(())
    }

    /// Whether the list has changed since this was last true.
    #[napi]
    pub fn has_changed(&mut self) -> bool {
        let Some(open) = &mut self.0 else { return false };
        let Some(directory) = poll_once(&mut open.next_change, &open.waker) else { return false };
        open.next_change = next_change(directory);
        true
    }

    /// Leaves NATS, as soon as no backend discovers through this directory.
    #[napi]
    pub fn close(&mut self) {
        self.0 = None;
    }
}

impl NativeDirectory {
    pub(crate) fn directory(&self) -> napi::Result<&Directory> {
        let open = self.0.as_ref().ok_or_else(|| exception("the directory has been closed"))?;
        Ok(&open.directory)
    }
}

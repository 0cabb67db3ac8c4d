//! The listeners for monitoring and for `fangate ctl`.
//!
//! A map that takes over starts while the one before it still has them. So an address in use is
//! only a warning, and is tried again until it is free.

use std::io::{self, ErrorKind};
use std::net::TcpListener;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use crossbeam_channel::Receiver;
use fangate_service::control::{self, Caller, Request};
use fangate_service::{Acceptor, listen_unix, serve_http};

use crate::metrics::Monitor;
use crate::settings::MapSettings;

const RETRY_PERIOD: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(crate) struct Ports {
    http: Option<(Acceptor, std::net::SocketAddr)>,
    control: Option<(Acceptor, Receiver<(Request, Caller)>)>,
    last_try: Option<Instant>,
}

impl Ports {
    /// Opens those that are not open yet. Only the first call can fail.
    pub fn open(&mut self, settings: &MapSettings, monitor: &Arc<Monitor>) -> Result<()> {
        if self.last_try.is_some_and(|last_try| last_try.elapsed() < RETRY_PERIOD) {
            return Ok(());
        }
        let is_first = self.last_try.replace(Instant::now()).is_none();
        if let (None, Some(address)) = (&self.http, settings.metrics_listen) {
            let opened = TcpListener::bind(address).and_then(|listener| {
                let address = listener.local_addr()?;
                Ok((serve_http(listener.into(), monitor.clone())?, address))
            });
            self.http =
                judge(opened, is_first, format!("metrics_listen: cannot listen on {address}"))?;
        }
        if let (None, Some(path)) = (&self.control, &settings.control_socket) {
            let opened = listen_unix(path, control::SOCKET_MODE).and_then(control::serve);
            let failure = format!("control_socket: cannot listen on {}", path.display());
            self.control = judge(opened, is_first, failure)?;
        }
        Ok(())
    }

    pub fn metrics_address(&self) -> Option<std::net::SocketAddr> {
        self.http.as_ref().map(|(_, address)| *address)
    }

    pub fn next_call(&self) -> Option<(Request, Caller)> {
        self.control.as_ref()?.1.try_recv().ok()
    }
}

fn judge<T>(opened: io::Result<T>, is_first: bool, failure: String) -> Result<Option<T>> {
    match opened {
        Err(_) if !is_first => Ok(None),
        Err(error) if error.kind() == ErrorKind::AddrInUse => {
            tracing::warn!("{failure}: {error}; it is tried again until it is free");
            Ok(None)
        }
        opened => opened.map(Some).context(failure),
    }
}

//! The keys that handshakes may ask for.

use std::sync::Arc;

use fangate_wire::handshake::{Preamble, ResponderKey};

#[derive(Debug, Clone)]
pub(super) struct Key {
    preamble: Preamble,
    pub(super) responder: ResponderKey,
    /// The backend names that a link key is limited to. Empty for any.
    names: Vec<String>,
}

impl Key {
    /// A pattern that ends in `*` allows every name that starts like it.
    pub(super) fn allows(&self, name: &str) -> bool {
        self.names.is_empty()
            || self.names.iter().any(|pattern| match pattern.strip_suffix('*') {
                Some(prefix) => name.starts_with(prefix),
                None => name == pattern,
            })
    }
}

/// The gateway's secret keys and link keys. Several of each can be live during a rotation.
#[derive(Debug, Clone, Default)]
pub struct Keyring {
    keys: Vec<Arc<Key>>,
    /// The certificate for WebSockets. Without one they are cleartext.
    pub tls: Option<Arc<rustls::ServerConfig>>,
}

impl Keyring {
    /// Adds a key. `names` limits a link key to those backend names, unless it is empty.
    /// False if a key with the same id is already there.
    #[must_use]
    pub fn add(&mut self, responder: ResponderKey, names: Vec<String>) -> bool {
        let preamble = responder.preamble();
        let is_new = self.find(preamble).is_none();
        if is_new {
            self.keys.push(Arc::new(Key { preamble, responder, names }));
        }
        is_new
    }

    pub(super) fn find(&self, preamble: Preamble) -> Option<&Arc<Key>> {
        self.keys.iter().find(|key| key.preamble == preamble)
    }
}

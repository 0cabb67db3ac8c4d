//! The gateways that a directory lists. Without the feature `nats` there are none.

#[cfg(feature = "nats")]
use fangate_cluster::{Directory, State};

#[derive(Debug, Clone, Default)]
pub(crate) struct Discovery {
    #[cfg(feature = "nats")]
    pub(crate) directory: Option<Directory>,
}

#[cfg(feature = "nats")]
impl Discovery {
    /// Returns the link addresses of the listed gateways that are not draining.
    pub(crate) fn gateways(&self) -> Vec<String> {
        let listed = self.directory.iter().flat_map(Directory::gateways);
        listed.filter(|it| it.state != State::Draining).map(|it| it.link_address).collect()
    }

    pub(crate) async fn changed(&mut self) {
        match &mut self.directory {
            Some(directory) => directory.changed().await,
            None => std::future::pending().await,
        }
    }
}

#[cfg(not(feature = "nats"))]
impl Discovery {
    pub(crate) fn gateways(&self) -> Vec<String> {
        Vec::new()
    }

    pub(crate) async fn changed(&mut self) {
        std::future::pending().await
    }
}

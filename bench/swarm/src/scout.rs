//! One bot that stands still and fetches a map's catalog.

use std::time::Instant;

use fangate_map_messages::catalog::Catalog;
use fangate_map_messages::{Ghost, ToClient, ToServer, View, Violation};

use crate::{Behaviour, Outbox};

/// The behaviour of a swarm with a single bot, which fetches the catalog.
#[derive(Default)]
pub struct Scout {
    view: View,
    catalog: Option<Catalog>,
    /// The parts of the catalog that have come, until the last one does.
    catalog_text: Vec<u8>,
}

impl Scout {
    /// The map's catalog and the bot's own ghost, once both have come.
    pub fn findings(&self) -> Option<(&Catalog, &Ghost)> {
        self.catalog.as_ref().zip(self.view.own())
    }
}

impl Behaviour for Scout {
    fn hear(&mut self, _: usize, message: &ToClient, _: Instant) -> Result<(), Violation> {
        if let ToClient::Catalog { last, part, .. } = message {
            self.catalog_text.extend_from_slice(part);
            if *last {
                self.catalog = Catalog::from_json(&self.catalog_text).ok();
                self.catalog_text.clear();
            }
        }
        self.view.apply(message)
    }

    fn act(&mut self, _: usize, _: Instant, outbox: &mut Outbox) {
        if self.catalog.is_none() {
            outbox.send(ToServer::GetCatalog);
        }
    }
}

//! Opening a store of either kind.

use std::time::Duration;

use anyhow::{Context, Result};
use fangate_map_records::{Database, Store};

use crate::backend::Backend;
use crate::connection::Connection;
use crate::location::Location;
#[cfg(feature = "postgres")]
use crate::postgres;
use crate::sqlite;

#[cfg(not(feature = "postgres"))]
const NO_POSTGRES: &str = "this program was built without PostgreSQL; add \"postgres\" to the `features` of fangate-map in Cargo.toml";

/// All that it takes to open a store.
#[derive(Clone)]
pub struct Access {
    /// Where the store is.
    pub location: Location,
    /// The realm to open. Several realms can share a database, but they share no record.
    pub realm: String,
    /// The password for PostgreSQL, which overrides any in the URL.
    pub password: Option<String>,
    /// For PostgreSQL: PEM certificates to trust in place of the system's.
    pub authorities: Option<String>,
}

impl Access {
    /// Checks the URL, its parameters and the certificates, without connecting.
    pub fn check(&self) -> Result<()> {
        let checked = match &self.location {
            Location::File(_) => Ok(()),
            #[cfg(feature = "postgres")]
            Location::Url(url) => postgres::check(url, self),
            #[cfg(not(feature = "postgres"))]
            Location::Url(_) => Err(anyhow::anyhow!(NO_POSTGRES)),
        };
        checked.with_context(|| format!("cannot use the store {}", self.location))
    }

    /// Makes the background work of connections that are already open use this password and these
    /// authorities.
    pub fn note_reload(&self) {
        crate::pruner::note_reload(self);
    }

    /// Connects, and brings the schema up to date.
    pub(crate) fn open(&self) -> Result<Box<dyn Backend>> {
        let open = || -> Result<Box<dyn Backend>> {
            match &self.location {
                Location::File(path) => Ok(Box::new(sqlite::Sqlite::open(path, &self.realm)?)),
                #[cfg(feature = "postgres")]
                Location::Url(url) => Ok(Box::new(postgres::Postgres::open(url, self)?)),
                #[cfg(not(feature = "postgres"))]
                Location::Url(_) => anyhow::bail!(NO_POSTGRES),
            }
        };
        open().with_context(|| format!("cannot open the store {}", self.location))
    }
}

impl Store for Access {
    fn connect(&self) -> Result<Box<dyn Database>> {
        Ok(Box::new(Connection::open(self)?))
    }

    fn reconnect_time(&self) -> Duration {
        match &self.location {
            #[cfg(feature = "postgres")]
            Location::Url(url) => postgres::reconnect_time(url),
            _ => sqlite::LOCK_TIMEOUT,
        }
    }
}

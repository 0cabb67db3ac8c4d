//! Both databases through the store's own interface. The stories on PostgreSQL need the URL of a
//! superuser in `FANGATE_TEST_POSTGRES`, and `psql`.

#[macro_use]
mod support;

mod belongings;
mod contract;
mod copy;
mod history;
mod postgres;
mod scale;
mod sqlite;
mod upkeep;

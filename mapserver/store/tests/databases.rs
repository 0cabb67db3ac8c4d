//! One suite for both databases. Those on PostgreSQL need its URL in `FANGATE_TEST_POSTGRES`.

use std::path::Path;

use fangate_map_records::check_conformance;
use fangate_map_store::{Access, Location, new_holder};

fn access(text: &str) -> Access {
    let location = Location::new(text, Path::new(""));
    Access { location, realm: format!("test-{}", new_holder()), password: None, authorities: None }
}

#[test]
fn sqlite_answers_as_the_model_does() {
    let folder = tempfile::tempdir().unwrap();
    check_conformance(&access(folder.path().join("store.db").to_str().unwrap()), 1).unwrap();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_answers_as_the_model_does() {
    check_conformance(&access(&std::env::var("FANGATE_TEST_POSTGRES").unwrap()), 1).unwrap();
}

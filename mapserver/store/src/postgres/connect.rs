//! Reaching PostgreSQL, and bringing its schema up to date.

use anyhow::{Context, Result, anyhow, ensure};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::TIMEOUT;
use crate::Access;

/// Each only adds to those before it, so an earlier release runs on a later schema.
const MIGRATIONS: &[&str] = &[include_str!("schema-1.sql")];
/// The advisory lock that a migration holds: "fangate" in ASCII.
const MIGRATION_LOCK: i64 = 0x66_61_6e_67_61_74_65;

pub(super) async fn connect(url: &str, access: &Access) -> Result<Client> {
    let (client, connection) = config(url, access)?.connect(tls(access)?).await.map_err(explain)?;
    tokio::spawn(connection);
    // The tables are small when the plans are made, and every lookup is by key.
    let timeout = TIMEOUT.as_millis();
    client
        .batch_execute(&format!(
            "SET statement_timeout = {timeout}; SET enable_seqscan = off; SET jit = off"
        ))
        .await?;
    migrate(&client).await.context("cannot create the tables")?;
    Ok(client)
}

fn config(url: &str, access: &Access) -> Result<Config> {
    // TLS always checks the certificate and the name here, which is what these modes ask for.
    let url = url
        .replace("sslmode=verify-full", "sslmode=require")
        .replace("sslmode=verify-ca", "sslmode=require");
    // The parser's own error could quote the password.
    let mut config: Config = url.parse().ok().filter(|_| url.contains("://")).context(
        "expected postgres://USER@HOST/DATABASE, with any special character percent-encoded",
    )?;
    if let Some(password) = &access.password {
        config.password(password);
    }
    if config.get_application_name().is_none() {
        config.application_name("fangate");
    }
    Ok(config)
}

fn tls(access: &Access) -> Result<MakeRustlsConnect> {
    let mut roots = RootCertStore::empty();
    match &access.authorities {
        Some(pem) => {
            roots.add_parsable_certificates(
                CertificateDer::pem_slice_iter(pem.as_bytes()).flatten(),
            );
            ensure!(!roots.is_empty(), "`store_ca` holds no PEM certificate");
        }
        None => {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
    }
    let config = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(MakeRustlsConnect::new(config))
}

fn explain(error: tokio_postgres::Error) -> anyhow::Error {
    let error = anyhow::Error::from(error);
    match format!("{error:#}") {
        text if text.contains("certificate") => {
            anyhow!("{text}; set `store_ca`, or on a trusted network add ?sslmode=disable")
        }
        _ => error,
    }
}

async fn schema_version(client: &Client) -> Result<usize> {
    match client.query_one("SELECT coalesce(max(version), 0) FROM fangate_schema", &[]).await {
        Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => Ok(0),
        row => Ok(row?.get::<_, i32>(0) as usize),
    }
}

/// A role that may not create tables can use a schema that is up to date.
async fn migrate(client: &Client) -> Result<()> {
    for (index, migration) in MIGRATIONS.iter().enumerate().skip(schema_version(client).await?) {
        let version = index + 1;
        let statement = format!(
            "DO $migration$ BEGIN
                 PERFORM pg_advisory_xact_lock({MIGRATION_LOCK});
                 CREATE TABLE IF NOT EXISTS fangate_schema (version integer PRIMARY KEY);
                 INSERT INTO fangate_schema VALUES ({version}) ON CONFLICT DO NOTHING;
                 IF FOUND THEN
                     {migration}
                 END IF;
             END $migration$"
        );
        client.batch_execute(&statement).await?;
    }
    Ok(())
}

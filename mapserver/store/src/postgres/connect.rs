//! Finds the primary among the servers of a URL, and logs in.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream, lookup_host};
use tokio::time::timeout;
use tokio_postgres::config::SslMode;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::activity::{Activity, Watched};
use super::settings::{Server, Settings};
use super::tls;

/// The kernel takes only this much more than it has sent, so that writes show the link's progress.
const MAX_UNSENT_BYTES: u32 = 128 << 10;

/// Tries the servers in their order. The error has the cause for each of them.
pub(super) async fn to_primary(
    settings: &Settings,
    tls: &MakeRustlsConnect,
    activity: &Activity,
) -> Result<Client> {
    let limit = settings.connect_timeout;
    let mut causes = Vec::new();
    for server in &settings.servers {
        let error = match timeout(limit, to_server(server, settings, tls, activity)).await {
            Ok(Ok(client)) => return Ok(client),
            Ok(Err(error)) => error,
            Err(_) => anyhow!("it did not answer within {limit:?}"),
        };
        causes.push(match tls::advice(&error) {
            Some(advice) => format!("{server}: {error:#}; {advice}"),
            None => format!("{server}: {error:#}"),
        });
    }
    bail!("{}", causes.join(". "))
}

async fn to_server(
    server: &Server,
    settings: &Settings,
    tls: &MakeRustlsConnect,
    activity: &Activity,
) -> Result<Client> {
    let activity = activity.clone();
    let client = match server {
        Server::Tcp { name, address, port } => {
            let socket = dial(address, *port, settings.connect_timeout).await?;
            log_in(Watched { socket, activity }, &settings.login, tls, name).await?
        }
        Server::Unix(path) => {
            let socket = UnixStream::connect(path).await?;
            let mut login = settings.login.clone();
            login.ssl_mode(SslMode::Disable);
            log_in(Watched { socket, activity }, &login, tls, "").await?
        }
    };
    let row = client
        .query_typed_one(
            "SELECT pg_is_in_recovery(), current_setting('transaction_read_only')::boolean",
            &[],
        )
        .await?;
    ensure!(
        !row.try_get::<_, bool>(0)?,
        "it is a read-only standby; name the primary, or list both"
    );
    ensure!(!row.try_get::<_, bool>(1)?, "it is read-only, by its `default_transaction_read_only`");
    Ok(client)
}

/// Connects to a host. Each of its addresses gets an equal share of the time, so that a dead one hides no
/// other.
async fn dial(host: &str, port: u16, limit: Duration) -> Result<TcpStream> {
    let addresses: Vec<_> = lookup_host((host, port)).await?.collect();
    let mut last_error = anyhow!("the name has no address");
    for address in &addresses {
        let attempt = timeout(limit / addresses.len() as u32, TcpStream::connect(address)).await;
        match attempt.context("it did not answer").and_then(|socket| Ok(socket?)) {
            Ok(socket) => {
                socket.set_nodelay(true)?;
                SockRef::from(&socket).set_tcp_notsent_lowat(MAX_UNSENT_BYTES)?;
                return Ok(socket);
            }
            Err(error) => last_error = error,
        }
    }
    Err(last_error)
}

async fn log_in<S>(socket: S, login: &Config, tls: &MakeRustlsConnect, name: &str) -> Result<Client>
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let tls = MakeTlsConnect::<S>::make_tls_connect(&mut tls.clone(), name)?;
    let (client, connection) = login.connect_raw(socket, tls).await?;
    tokio::spawn(connection);
    Ok(client)
}

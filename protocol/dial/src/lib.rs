//! Opens a TCP connection to a name, racing its addresses as RFC 8305 describes. It knows nothing
//! of the protocol and uses nothing that only Linux has.
//!
//! This crate is internal to `fangate-client` and `fangate-backend`, and may change in any release.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use tokio::net::{TcpStream, lookup_host};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

/// How long an address is given before the next one joins the race (RFC 8305, section 5).
const HEAD_START: Duration = Duration::from_millis(250);
/// The most addresses of one name that are tried, which bounds the sockets of a race.
const MAX_ADDRESSES: usize = 32;

/// Connects to `address`, which is `host:port`, and turns Nagle's algorithm off.
///
/// The name look-up and the race together have `limit`. It needs a tokio runtime with I/O and time.
///
/// # Errors
///
/// The error names the step that failed and what became of each address. Its kind is
/// [`ErrorKind::TimedOut`] if the limit passed, and [`ErrorKind::ConnectionRefused`] only if every
/// address that could be reached refused.
pub async fn connect(address: &str, limit: Duration) -> io::Result<TcpStream> {
    let deadline = Instant::now() + limit;
    let addresses = look_up(lookup_host(address), deadline).await?;
    let stream = race(alternate_families(addresses), deadline, TcpStream::connect).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

async fn look_up<A>(
    answer: impl Future<Output = io::Result<A>>,
    deadline: Instant,
) -> io::Result<A> {
    match timeout_at(deadline, answer).await {
        Ok(answer) => answer,
        Err(_) => Err(io::Error::new(ErrorKind::TimedOut, "the name look-up timed out")),
    }
}

/// Takes from IPv6 and IPv4 in turn, beginning with the family that the system prefers and keeping
/// its order within each (RFC 8305, section 4).
fn alternate_families(addresses: impl IntoIterator<Item = SocketAddr>) -> VecDeque<SocketAddr> {
    let mut addresses = addresses.into_iter().peekable();
    let prefers_ipv6 = addresses.peek().is_some_and(SocketAddr::is_ipv6);
    let (mut preferred, mut others): (VecDeque<_>, VecDeque<_>) =
        addresses.partition(|address| address.is_ipv6() == prefers_ipv6);
    let mut ordered = VecDeque::new();
    while !preferred.is_empty() || !others.is_empty() {
        ordered.extend(preferred.pop_front());
        ordered.extend(others.pop_front());
    }
    ordered.truncate(MAX_ADDRESSES);
    ordered
}

/// Starts each address when the one before has had its head start, or any has failed. The first to
/// connect wins, and the others are cancelled.
async fn race<S, F>(
    mut waiting: VecDeque<SocketAddr>,
    deadline: Instant,
    connect: impl Fn(SocketAddr) -> F,
) -> io::Result<S>
where
    S: Send + 'static,
    F: Future<Output = io::Result<S>> + Send + 'static,
{
    let mut attempts = JoinSet::new();
    let mut unanswered = Vec::new();
    let mut failures = Vec::new();
    loop {
        if let Some(address) = waiting.pop_front() {
            let attempt = connect(address);
            attempts.spawn(async move { (address, attempt.await) });
            unanswered.push(address);
        }
        tokio::select! {
            biased;
            finished = attempts.join_next() => {
                let Some(finished) = finished else { break };
                match finished? {
                    (_, Ok(stream)) => return Ok(stream),
                    (address, Err(error)) => {
                        unanswered.retain(|other| *other != address);
                        failures.push((address, error));
                    }
                }
            }
            () = sleep_until(deadline) => break,
            () = sleep(HEAD_START), if !waiting.is_empty() => {}
        }
    }
    for address in unanswered {
        failures.push((address, io::Error::new(ErrorKind::TimedOut, "connecting timed out")));
    }
    Err(sum_up(failures))
}

/// How much an address's failure says about the whole name, from least to most.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Weight {
    /// There is no way to the address, as to an IPv6 one from a host without IPv6.
    Unreachable,
    Refused,
    /// A server may be listening there, so this outweighs another address's refusal.
    Unexplained,
    TimedOut,
}

/// Whether an error of [`connect`] says that this host has no way to the address. Systems differ in
/// which error they give for a missing address family.
pub fn is_unreachable(error: &io::Error) -> bool {
    weight_of(error) == Weight::Unreachable
}

fn weight_of(error: &io::Error) -> Weight {
    match error.kind() {
        ErrorKind::TimedOut => Weight::TimedOut,
        ErrorKind::ConnectionRefused => Weight::Refused,
        ErrorKind::NetworkUnreachable
        | ErrorKind::HostUnreachable
        | ErrorKind::AddrNotAvailable => Weight::Unreachable,
        // A kernel without IPv6 gives this, and it has no `ErrorKind`.
        _ if error.raw_os_error() == Some(libc::EAFNOSUPPORT) => Weight::Unreachable,
        _ => Weight::Unexplained,
    }
}

/// One error for a race that nobody won, of the same kind as the weightiest failure.
fn sum_up(mut failures: Vec<(SocketAddr, io::Error)>) -> io::Error {
    if failures.len() == 1 {
        return failures.remove(0).1;
    }
    let errors = failures.iter().map(|(_, error)| error);
    let Some(weightiest) = errors.max_by_key(|error| weight_of(error)) else {
        return io::Error::new(ErrorKind::NotFound, "the name has no address");
    };
    let each: Vec<_> =
        failures.iter().map(|(address, error)| format!("{error} at {address}")).collect();
    io::Error::new(weightiest.kind(), each.join("; "))
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use super::*;

    const ANSWERS: u16 = 1;
    const REFUSES: u16 = 2;
    const SWALLOWS: u16 = 3;
    const ANSWERS_SLOWLY: u16 = 4;
    const PATIENCE: Duration = Duration::from_secs(60);

    /// Races made-up addresses, whose ports say how they behave, and gives the winner's port.
    async fn winner(ports: &[u16], limit: Duration) -> io::Result<u16> {
        let addresses = ports.iter().map(|port| SocketAddr::from(([127, 0, 0, 1], *port)));
        let connect = |address: SocketAddr| async move {
            match address.port() {
                REFUSES => return Err(ErrorKind::ConnectionRefused.into()),
                SWALLOWS => pending().await,
                ANSWERS_SLOWLY => sleep(HEAD_START * 2).await,
                _ => {}
            }
            Ok(address.port())
        };
        race(addresses.collect(), Instant::now() + limit, connect).await
    }

    #[tokio::test]
    async fn an_address_that_swallows_or_refuses_does_not_stop_the_next() {
        assert_eq!(winner(&[SWALLOWS, REFUSES, ANSWERS], PATIENCE).await.unwrap(), ANSWERS);
    }

    #[tokio::test]
    async fn a_slow_address_stays_in_the_race() {
        let ports = [ANSWERS_SLOWLY, SWALLOWS, REFUSES];
        assert_eq!(winner(&ports, PATIENCE).await.unwrap(), ANSWERS_SLOWLY);
    }

    #[tokio::test]
    async fn a_lost_race_names_each_address() {
        let error = winner(&[REFUSES, SWALLOWS], HEAD_START * 2).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TimedOut);
        assert_eq!(
            error.to_string(),
            "connection refused at 127.0.0.1:2; connecting timed out at 127.0.0.1:3"
        );
        let error = winner(&[REFUSES], PATIENCE).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ConnectionRefused);
        assert_eq!(winner(&[], PATIENCE).await.unwrap_err().kind(), ErrorKind::NotFound);
    }

    #[test]
    fn a_name_refuses_only_if_every_address_that_can_be_reached_does() {
        use ErrorKind::*;
        let kind_of = |errors: [io::Error; 2]| {
            let address = SocketAddr::from(([127, 0, 0, 1], 1));
            sum_up(errors.map(|error| (address, error)).into()).kind()
        };
        for (one, other, expected) in [
            (ConnectionRefused, ConnectionRefused, ConnectionRefused),
            (ConnectionRefused, NetworkUnreachable, ConnectionRefused),
            (ConnectionRefused, HostUnreachable, ConnectionRefused),
            (ConnectionRefused, AddrNotAvailable, ConnectionRefused),
            (ConnectionRefused, TimedOut, TimedOut),
            (ConnectionRefused, PermissionDenied, PermissionDenied),
            (PermissionDenied, TimedOut, TimedOut),
            (NetworkUnreachable, NetworkUnreachable, NetworkUnreachable),
        ] {
            assert_eq!(kind_of([one.into(), other.into()]), expected, "{one}, then {other}");
            assert_eq!(kind_of([other.into(), one.into()]), expected, "{other}, then {one}");
        }
        let no_ipv6 = io::Error::from_raw_os_error(libc::EAFNOSUPPORT);
        assert_eq!(kind_of([ConnectionRefused.into(), no_ipv6]), ConnectionRefused);
    }

    #[tokio::test]
    async fn a_look_up_has_a_deadline() {
        let error = look_up::<()>(pending(), Instant::now()).await.unwrap_err();
        assert_eq!(error.to_string(), "the name look-up timed out");
    }

    #[tokio::test]
    async fn it_connects_by_name() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let stream = connect(&format!("localhost:{}", address.port()), PATIENCE).await.unwrap();
        assert_eq!(stream.peer_addr().unwrap(), address);
        assert!(stream.nodelay().unwrap());
    }

    #[test]
    fn the_families_take_turns() {
        let parse = |text: &str| -> VecDeque<SocketAddr> {
            text.split(' ').map(|address| address.parse().unwrap()).collect()
        };
        assert_eq!(
            alternate_families(parse("[::1]:1 [::1]:2 [::1]:3 127.0.0.1:4")),
            parse("[::1]:1 127.0.0.1:4 [::1]:2 [::1]:3")
        );
        assert_eq!(
            alternate_families(parse("127.0.0.1:1 127.0.0.1:2 [::1]:3")),
            parse("127.0.0.1:1 [::1]:3 127.0.0.1:2")
        );
    }
}

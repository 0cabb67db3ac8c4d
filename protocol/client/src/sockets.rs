//! A session's sockets: its connection, those that race to replace it, and its lane's.

use std::future::pending;
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::{Duration, Instant};

use tokio::io::Interest;
use tokio::net::{TcpStream, UdpSocket, lookup_host};
use tokio::task::JoinSet;

use crate::interruption::BURST_TIME;
use crate::{Closed, Reason};

/// How long one of the overlapping dials may take, which bounds their number.
const DIAL_TIMEOUT: Duration = Duration::from_secs(3);
/// How long the session's own address is given once another of its name has answered.
const LAST_CHANCE: Duration = Duration::from_secs(1);

/// What a task has found.
enum Outcome {
    Dialled(io::Result<TcpStream>),
    /// Another gateway can be reached, and the session's own cannot.
    OnlyOthersAnswer,
    Lane(io::Result<(UdpSocket, SocketAddr)>),
}

/// What the session must hear of.
pub(crate) enum News {
    /// [`Sockets::stream`] is a new one.
    Connected,
    LaneReady,
    /// The session's gateway is gone, so the client should not wait out the resume window.
    CannotResume(Closed),
}

pub(crate) struct Sockets {
    pub(crate) stream: Option<TcpStream>,
    /// With the address that its datagrams go to.
    pub(crate) lane: Option<(UdpSocket, SocketAddr)>,
    /// What was dialled for the login, and the addresses of the other gateways.
    name: String,
    others: Vec<String>,
    /// Where the last stream led. A name may stand for several gateways.
    peer: SocketAddr,
    tasks: JoinSet<Outcome>,
    has_sought_lane: bool,
    /// When the stream was lost, and the dials since then.
    lost_at: Instant,
    dials: usize,
}

impl Sockets {
    pub(crate) fn new(stream: TcpStream, name: &str, addresses: &[String]) -> io::Result<Self> {
        Ok(Self {
            peer: stream.peer_addr()?,
            stream: Some(stream),
            lane: None,
            name: name.into(),
            others: addresses.iter().filter(|other| *other != name).cloned().collect(),
            tasks: JoinSet::new(),
            has_sought_lane: false,
            lost_at: Instant::now(),
            dials: 0,
        })
    }

    /// The session has resumed, so the next loss of its stream is a new one.
    pub(crate) fn note_resumed(&mut self) {
        self.dials = 0;
        self.lane = None;
        self.has_sought_lane = false;
    }

    /// Starts a further dial, to `advertised` if the gateway has named an address.
    pub(crate) fn dial(&mut self, now: Instant, advertised: Option<&str>) {
        if self.dials == 0 {
            self.lost_at = now;
        }
        self.dials += 1;
        let home = advertised.map_or_else(|| self.peer.to_string(), str::to_owned);
        let name = Some(self.name.clone()).filter(|name| advertised.is_none() && *name != home);
        let is_late = now >= self.lost_at + BURST_TIME;
        let other = self.others.iter().cycle().nth(self.dials).filter(|_| is_late).cloned();
        self.tasks.spawn(async move {
            // The other is tried first, so that a network which has just come back is not mistaken
            // for a gateway that has died.
            let has_network = match &other {
                Some(other) => fangate_dial::connect(other, DIAL_TIMEOUT).await.is_ok(),
                None => false,
            };
            match dial_home(&home, name.as_deref(), is_late).await {
                Err(_) if has_network => Outcome::OnlyOthersAnswer,
                dialled => Outcome::Dialled(dialled),
            }
        });
    }

    /// Starts to set up the lane's socket, once for each stream. An empty address is the stream's.
    pub(crate) fn seek_lane(&mut self, address: &str) {
        if !std::mem::replace(&mut self.has_sought_lane, true) {
            let address = if address.is_empty() { self.peer.to_string() } else { address.into() };
            let peer = self.peer;
            self.tasks.spawn(async move { Outcome::Lane(open_lane(&address, peer).await) });
        }
    }

    /// Waits until a socket is ready as asked, or a task has finished. Cancelling it loses nothing.
    pub(crate) async fn wait(&mut self, read: bool, write: bool) -> Option<News> {
        let Self { stream, lane, tasks, .. } = self;
        let ready = async |interest| match &stream {
            Some(stream) => drop(stream.ready(interest).await),
            None => pending().await,
        };
        let datagrams = async {
            match &lane {
                Some((socket, _)) => drop(socket.readable().await),
                None => pending().await,
            }
        };
        let outcome = tokio::select! {
            () = ready(Interest::READABLE), if read => None,
            () = ready(Interest::WRITABLE), if write => None,
            () = datagrams, if read => None,
            Some(finished) = tasks.join_next() => finished.ok(),
            else => pending().await,
        };
        self.take(outcome?)
    }

    fn take(&mut self, outcome: Outcome) -> Option<News> {
        match outcome {
            Outcome::Dialled(Ok(stream)) => {
                self.peer = stream.peer_addr().ok()?;
                self.stream = Some(stream);
                self.tasks = JoinSet::new();
                Some(News::Connected)
            }
            // Even a refusal may come from a firewall or a proxy that restarts, so dials go on.
            Outcome::Dialled(Err(_)) => None,
            Outcome::OnlyOthersAnswer => {
                let detail = format!("{} cannot be reached", self.name);
                Some(News::CannotResume(Closed::new(Reason::CONNECTION_LOST, detail)))
            }
            // The session does without a lane that cannot be set up.
            Outcome::Lane(lane) => {
                self.lane = Some(lane.ok()?);
                Some(News::LaneReady)
            }
        }
    }
}

/// Dials the address that the session had, or failing that the name that it came from, since a new
/// network may lack the old one's address family.
///
/// The name may also stand for other gateways, where a resume would end the session. So it is used
/// only if the address has no route or has failed for long, and the address is then tried once more.
async fn dial_home(address: &str, name: Option<&str>, is_late: bool) -> io::Result<TcpStream> {
    let error = match fangate_dial::connect(address, DIAL_TIMEOUT).await {
        Ok(stream) => return Ok(stream),
        Err(error) => error,
    };
    let Some(name) = name.filter(|_| is_late || fangate_dial::is_unreachable(&error)) else {
        return Err(error);
    };
    let by_name = fangate_dial::connect(name, DIAL_TIMEOUT).await?;
    Ok(fangate_dial::connect(address, LAST_CHANCE).await.unwrap_or(by_name))
}

/// Opens a lane's socket. The address family of `peer` is preferred, since it is known to work.
async fn open_lane(address: &str, peer: SocketAddr) -> io::Result<(UdpSocket, SocketAddr)> {
    let found = lookup_host(address).await?.min_by_key(|it| it.is_ipv4() != peer.is_ipv4());
    let target = found.ok_or(ErrorKind::NotFound)?;
    let any: SocketAddr = if target.is_ipv4() {
        (Ipv4Addr::UNSPECIFIED, 0).into()
    } else {
        (Ipv6Addr::UNSPECIFIED, 0).into()
    };
    let socket = UdpSocket::bind(any).await?;
    // Until tokio has seen that, it would not try the first send.
    socket.writable().await?;
    Ok((socket, target))
}

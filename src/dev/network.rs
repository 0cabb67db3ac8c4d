//! Relays between players and the gateway, which delay and lose packets as a real network does.

use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use fangate_path::{Conditions, Packet, Path, UDP_HEADER_BYTES};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::gateway::Entrances;
use super::ports::NativePort;
use super::tcp_model::{SEGMENT_BYTES, TcpModel};

/// With this much under way in one direction, a connection's sender waits, as for TCP's window.
const MAX_BYTES_IN_FLIGHT: usize = 4 << 20;
/// Datagrams beyond this many in one direction of a lane are dropped, as by a router's queue.
const MAX_DATAGRAMS_IN_FLIGHT: usize = 4096;
/// This is more than the longest datagram of a lane.
const MAX_DATAGRAM_BYTES: usize = 2048;
/// Further clients get no lane, and play by TCP.
const MAX_LANES: usize = 1024;
/// A lane on which the gateway has sent nothing for this long is forgotten, as by a NAT.
const LANE_TIMEOUT: Duration = Duration::from_secs(60);

/// Relays to `gateway` until the process ends. Returns the addresses at which players connect in its place.
pub fn start(conditions: Conditions, native: NativePort, gateway: Entrances) -> Result<Entrances> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let websocket = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let entrances =
        Entrances { native: native.tcp.local_addr()?, websocket: websocket.local_addr()? };
    {
        let _context = runtime.enter();
        for (listener, target) in [(native.tcp, gateway.native), (websocket, gateway.websocket)] {
            listener.set_nonblocking(true)?;
            tokio::spawn(relay_connections(TcpListener::from_std(listener)?, target, conditions));
        }
        native.udp.set_nonblocking(true)?;
        tokio::spawn(relay_lanes(UdpSocket::from_std(native.udp)?, gateway.native, conditions));
    }
    let run = move || runtime.block_on(std::future::pending::<()>());
    std::thread::Builder::new().name("network".into()).spawn(run)?;
    Ok(entrances)
}

async fn relay_connections(listener: TcpListener, gateway: SocketAddr, conditions: Conditions) {
    loop {
        match listener.accept().await {
            Ok((client, _)) => drop(tokio::spawn(relay_connection(client, gateway, conditions))),
            // Trying again at once when descriptors have run out would spin.
            Err(_) => sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn relay_connection(
    mut client: TcpStream,
    gateway: SocketAddr,
    conditions: Conditions,
) -> io::Result<()> {
    let mut gateway = TcpStream::connect(gateway).await?;
    client.set_nodelay(true)?;
    gateway.set_nodelay(true)?;
    let (from_client, to_client) = client.split();
    let (from_gateway, to_gateway) = gateway.split();
    // A direction that fails must not cut off the other's last bytes, which may say why.
    let (up, down) = tokio::join!(
        relay_stream(from_client, to_gateway, conditions),
        relay_stream(from_gateway, to_client, conditions)
    );
    up.and(down)
}

async fn relay_stream(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    conditions: Conditions,
) -> io::Result<()> {
    let start = Instant::now();
    let mut model = TcpModel::new(conditions, fastrand::u64(..));
    let mut segment = [0; SEGMENT_BYTES];
    let mut is_open = true;
    loop {
        while let Some(bytes) = model.receive(start.elapsed()) {
            to.write_all(&bytes).await?;
        }
        let arrival = model.next_arrival();
        let has_room = model.bytes_in_flight() < MAX_BYTES_IN_FLIGHT;
        tokio::select! {
            read = from.read(&mut segment), if is_open && has_room => match read {
                Ok(0) | Err(_) => is_open = false,
                Ok(length) => model.send(start.elapsed(), segment[..length].into()),
            },
            () = sleep_until(start + arrival.unwrap_or_default()), if arrival.is_some() => {}
            else => return to.shutdown().await,
        }
    }
}

async fn relay_lanes(front: UdpSocket, gateway: SocketAddr, conditions: Conditions) {
    let front = Arc::new(front);
    let mut lanes = HashMap::<SocketAddr, (DatagramPath, tokio::task::JoinHandle<()>)>::new();
    let mut datagram = [0; MAX_DATAGRAM_BYTES];
    loop {
        let Ok((length, client)) = front.recv_from(&mut datagram).await else { continue };
        lanes.retain(|_, (_, answers)| !answers.is_finished());
        // Each client gets a socket of its own, by which the gateway tells it from the others.
        if !lanes.contains_key(&client)
            && lanes.len() < MAX_LANES
            && let Ok(back) = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).await
            && back.connect(gateway).await.is_ok()
        {
            let back = Arc::new(back);
            let up = DatagramPath::new(back.clone(), gateway, conditions);
            let down = DatagramPath::new(front.clone(), client, conditions);
            lanes.insert(client, (up, tokio::spawn(relay_answers(back, down))));
        }
        if let Some((up, _)) = lanes.get_mut(&client) {
            up.send(&datagram[..length]);
        }
    }
}

async fn relay_answers(back: Arc<UdpSocket>, mut down: DatagramPath) {
    let mut datagram = [0; MAX_DATAGRAM_BYTES];
    while let Ok(Ok(length)) = timeout(LANE_TIMEOUT, back.recv(&mut datagram)).await {
        down.send(&datagram[..length]);
    }
}

/// One direction of a lane.
struct DatagramPath {
    path: Path,
    start: Instant,
    in_flight: mpsc::Sender<(Instant, Vec<u8>)>,
}

impl DatagramPath {
    fn new(socket: Arc<UdpSocket>, to: SocketAddr, conditions: Conditions) -> Self {
        let (in_flight, mut arrivals) = mpsc::channel::<(_, Vec<u8>)>(MAX_DATAGRAMS_IN_FLIGHT);
        tokio::spawn(async move {
            while let Some((arrival, datagram)) = arrivals.recv().await {
                sleep_until(arrival).await;
                // A datagram that the kernel refuses is one more that is lost.
                let _ = socket.send_to(&datagram, to).await;
            }
        });
        Self { path: Path::new(conditions, fastrand::u64(..)), start: Instant::now(), in_flight }
    }

    fn send(&mut self, datagram: &[u8]) {
        let bytes = datagram.len() + UDP_HEADER_BYTES;
        if let Ok(arrival) = self.path.send(self.start.elapsed(), Packet::Datagram, bytes) {
            let _ = self.in_flight.try_send((self.start + arrival, datagram.into()));
        }
    }
}

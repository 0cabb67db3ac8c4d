//! A program of its own, since the limit on descriptors holds for a whole process.

use std::fs::File;
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};

use fangate_gateway_io::{Driver, Epoll, Event, ReceiveBuffers, Uring, Waker};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

const PATIENCE: Duration = Duration::from_secs(30);

#[test]
fn a_connection_waits_until_a_descriptor_is_free() {
    let limit = Rlimit { current: Some(64), ..getrlimit(Resource::Nofile) };
    setrlimit(Resource::Nofile, limit).unwrap();
    let buffers = ReceiveBuffers { count: 4, bytes_each: 16 };
    run_out(&mut Uring::new(Waker::new().unwrap(), buffers).unwrap());
    run_out(&mut Epoll::new(Waker::new().unwrap()).unwrap());
}

fn run_out(driver: &mut dyn Driver) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let far = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    driver.listen(listener.into()).unwrap();
    let mut hoard: Vec<_> = std::iter::from_fn(|| File::open("/dev/null").ok()).collect();

    let deadline = Instant::now() + PATIENCE;
    let mut failures = 0;
    let mut accepted = None;
    while accepted.is_none() {
        let mut report = |event: Event<'_>| match event {
            Event::AcceptFailed(error) if error.raw_os_error() == Some(libc::EMFILE) => {
                failures += 1
            }
            Event::Accepted(0, socket) => accepted = Some(TcpStream::from(socket)),
            other => panic!("{other:?}"),
        };
        driver.wait(PATIENCE, &mut report).unwrap();
        assert!(Instant::now() < deadline, "the listener did not try again");
        if failures == 2 {
            hoard.clear();
        }
    }
    assert_eq!(failures, 2);
    assert_eq!(accepted.unwrap().peer_addr().unwrap(), far.local_addr().unwrap());
}

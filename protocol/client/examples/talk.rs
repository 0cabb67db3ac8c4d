//! A terminal for the chat example: it sends each line that you type on the `chat` route, and
//! prints what comes. `docs/backend/rust.md` shows how to try it.

use std::sync::mpsc::{self, TryRecvError};
use std::time::Duration;

use fangate_client::{Client, Event};

const LINE: u32 = 1;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let (key_file, token, address) = match &arguments[..] {
        [key_file, token] => (key_file, token, "127.0.0.1:7400"),
        [key_file, token, address] => (key_file, token, address.as_str()),
        _ => return Err("usage: talk PUBLIC_KEY_FILE TOKEN [HOST:PORT]".into()),
    };
    let key = std::fs::read_to_string(key_file).map_err(|error| format!("{key_file}: {error}"))?;
    let mut client =
        Client::connect(address, key.parse()?, token).map_err(|closed| closed.to_string())?;
    let (typed, lines) = mpsc::sync_channel(1);
    std::thread::spawn(move || {
        std::io::stdin().lines().map_while(Result::ok).try_for_each(|line| typed.send(line))
    });
    loop {
        match client.wait(Duration::from_millis(50)) {
            // Other players' text must not reach the terminal as control codes.
            Some(Event::Message { payload, .. }) => {
                println!("{}", String::from_utf8_lossy(&payload).replace(char::is_control, " "));
            }
            Some(Event::Connected(welcome)) => {
                eprintln!("logged in as {:?}; /help lists the commands", welcome.user)
            }
            Some(Event::Closed(closed)) => return Err(closed.to_string().into()),
            Some(other) => eprintln!("{other:?}"),
            None => {}
        }
        match lines.try_recv().map(|line| client.send("chat", LINE, line.as_bytes())) {
            Ok(Err(error)) => eprintln!("{error}"),
            Err(TryRecvError::Disconnected) => break,
            _ => {}
        }
    }
    client.close(Duration::from_secs(1));
    Ok(())
}

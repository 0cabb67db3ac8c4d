//! The heart of a login service: it mints a token and picks the least loaded gateway. Type a user's
//! name, and it prints what a client needs.
//!
//! ```sh
//! cargo run -p fangate-cluster --example login -- nats://127.0.0.1:4222 game/token.key
//! ```

use std::error::Error;
use std::time::{Duration, Instant, UNIX_EPOCH};

use fangate_cluster::{Directory, Nats};
use jsonwebtoken::{EncodingKey, Header};
use serde_json::{Value, json};

const FIRST_MAP: &str = "oman";
const TOKEN_SECONDS: u64 = 60;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, url, secret] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("give the NATS URL and the path of token.key".into());
    };
    let secret = std::fs::read_to_string(secret)?;
    let directory = Directory::open(Nats::new(url.split(','))?)?;
    // The list is empty until NATS has answered.
    let started = Instant::now();
    while directory.problem().is_some() && started.elapsed() < Duration::from_secs(2) {
        std::thread::sleep(Duration::from_millis(10));
    }
    // A real service checks the user's password here, behind HTTPS.
    for user in std::io::stdin().lines() {
        match log_in(&directory, secret.trim(), &user?) {
            Ok(answer) => println!("{answer}"),
            Err(error) => eprintln!("{error}"),
        }
    }
    Ok(())
}

/// A token, and up to three gateways to try in turn.
pub fn log_in(directory: &Directory, secret: &str, user: &str) -> Result<Value, Box<dyn Error>> {
    let choices = directory.choose(&[FIRST_MAP]);
    if choices.is_empty() {
        let why = directory.problem().unwrap_or(format!("none is ready and has {FIRST_MAP}"));
        return Err(format!("there is no gateway: {why}").into());
    }
    let gateways = choices.iter().take(3).map(|gateway| {
        json!({
            "addresses": gateway.addresses,
            "websocket_urls": gateway.websocket_urls,
            "public_key": gateway.public_key.to_string(),
        })
    });
    // The gateway prefers the map that the user was last on to this one.
    let claims = json!({
        "sub": user,
        "aud": "fangate",
        "exp": UNIX_EPOCH.elapsed()?.as_secs() + TOKEN_SECONDS,
        "routes": { "world": FIRST_MAP },
    });
    let key = EncodingKey::from_secret(secret.as_bytes())?;
    let token = jsonwebtoken::encode(&Header::default(), &claims, &key)?;
    Ok(json!({ "token": token, "gateways": gateways.collect::<Vec<_>>() }))
}

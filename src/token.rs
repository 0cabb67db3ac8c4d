//! `fangate token`.

use std::path::PathBuf;
use std::time::Duration;

use fangate_config::{Settings, read_key};
use fangate_gateway::{Claims, GatewaySettings, Minter};
use fangate_wire::SecretKey;
use fangate_wire::link::split_address;
use serde_json::json;

#[derive(clap::Args)]
pub struct Token {
    /// The gateway's TOML file
    #[arg(long, value_name = "FILE", env = "FANGATE_CONFIG")]
    config: PathBuf,
    /// The user, as `sub`
    #[arg(long, required_unless_present = "for_bots", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    user: Option<String>,
    /// A route and its backend; repeat it for more
    #[arg(long = "route", value_name = "NAME=BACKEND", value_parser = route, default_values = ["world=oman", "chat=chat"])]
    routes: Vec<(String, String)>,
    /// A named channel to start in; repeat it for more
    #[arg(long = "channel", value_name = "NAME")]
    channels: Option<Vec<String>>,
    /// What the backends are told about the user
    #[arg(long, value_name = "JSON", value_parser = |text: &str| text.parse::<serde_json::Value>())]
    data: Option<serde_json::Value>,
    /// How long the token can be used to log in
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = fangate_config::parse_duration)]
    lifetime: Duration,
    /// A PEM private key, when the gateway has only public ones
    #[arg(long, value_name = "FILE")]
    signing_key: Option<PathBuf>,
    /// For a game's `bots` command: sign the JSON list of claims on standard input
    #[arg(long, hide = true, conflicts_with = "user")]
    for_bots: bool,
}

fn route(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .filter(|(_, address)| split_address(address).is_some())
        .map(|(name, address)| (name.into(), address.into()))
        .ok_or("expected NAME=BACKEND or NAME=BACKEND/INSTANCE, such as world=oman")
}

impl Token {
    pub fn run(self) -> anyhow::Result<()> {
        let settings = GatewaySettings::from_file(&self.config)?;
        let Some(user) = self.user.clone() else { return self.mint_for_bots(&settings) };
        let minter = self.minter(&settings)?;
        let routes = self.routes.into_iter().collect();
        let claims = Claims { sub: user, routes, channels: self.channels, data: self.data };
        println!("{}", minter.mint(&claims, self.lifetime)?);
        Ok(())
    }

    fn minter(&self, settings: &GatewaySettings) -> anyhow::Result<Minter> {
        match &self.signing_key {
            Some(file) => Minter::with_private_key(settings, file),
            None => Minter::new(settings),
        }
    }

    /// Prints the tokens with the gateway's address and key, so that a game never reads a gateway's
    /// settings itself. `mapserver/server/src/bots/tokens.rs` is the other end.
    fn mint_for_bots(&self, settings: &GatewaySettings) -> anyhow::Result<()> {
        let all_claims: Vec<Claims> = serde_json::from_reader(std::io::stdin().lock())?;
        let mut tokens = Vec::new();
        // Bots that bring their own tokens ask for none, and then no signing key is needed.
        if !all_claims.is_empty() {
            let minter = self.minter(settings)?;
            for claims in &all_claims {
                tokens.push(minter.mint(claims, self.lifetime)?);
            }
        }
        let secret_key = settings.secret_keys.first().map(|file| read_key::<SecretKey>(file));
        let public_key = secret_key.transpose()?.map(|key| key.public().to_text());
        let listen = settings.listen.first();
        println!("{}", json!({ "listen": listen, "public_key": public_key, "tokens": tokens }));
        Ok(())
    }
}

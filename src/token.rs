//! `fangate token`.

use std::path::PathBuf;
use std::time::Duration;

use fangate_config::Settings;
use fangate_gateway::{Claims, GatewaySettings, Minter};
use fangate_wire::link::split_address;

#[derive(clap::Args)]
pub struct Token {
    /// The gateway's TOML file
    #[arg(long, value_name = "FILE", env = "FANGATE_CONFIG")]
    config: PathBuf,
    /// The user, as `sub`
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    user: String,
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
        let minter = match &self.signing_key {
            Some(file) => Minter::with_private_key(&settings, file)?,
            None => Minter::new(&settings)?,
        };
        let routes = self.routes.into_iter().collect();
        let claims = Claims { sub: self.user, routes, channels: self.channels, data: self.data };
        println!("{}", minter.mint(&claims, self.lifetime)?);
        Ok(())
    }
}

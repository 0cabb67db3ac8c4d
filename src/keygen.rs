//! `fangate keygen`.

use std::path::PathBuf;

use fangate_config::{read_key, write_new};
use fangate_wire::{LinkKey, SecretKey};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    /// A gateway's secret key, for `secret_keys`. Its public key goes to standard error
    Gateway,
    /// A key that backends share with the gateway, for `link_keys`
    Link,
    /// An HS256 secret that the login service shares with the gateway, for `token_keys`
    Token,
}

#[derive(clap::Args)]
pub struct Keygen {
    /// What the key is for
    #[arg(default_value = "gateway")]
    kind: Kind,
    /// Write it to a new file with mode 0600, and not to standard output
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Make no key, and print the public key of this secret key
    #[arg(long, value_name = "FILE", conflicts_with_all = ["kind", "out"])]
    public_of: Option<PathBuf>,
}

impl Keygen {
    pub fn run(self) -> anyhow::Result<()> {
        if let Some(path) = self.public_of {
            println!("{}", read_key::<SecretKey>(&path)?.public());
            return Ok(());
        }
        let (secret, public) = match self.kind {
            Kind::Gateway => {
                SecretKey::generate().map(|key| (key.to_text(), Some(key.public())))?
            }
            Kind::Link => (LinkKey::generate()?.to_text(), None),
            Kind::Token => (fangate_gateway::new_token_secret()?, None),
        };
        match self.out {
            Some(path) => write_new(&path, &(secret + "\n"), 0o600)?,
            None => println!("{secret}"),
        }
        if let Some(public) = public {
            eprintln!("Clients connect with {public}");
        }
        Ok(())
    }
}

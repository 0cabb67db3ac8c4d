//! `fangate init`.

use std::net::IpAddr;
use std::path::PathBuf;

use fangate_gateway::Starter;

#[derive(clap::Args)]
pub struct Init {
    /// The folder. It is created if need be, and nothing in it is overwritten
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The address that players reach this host at. Without it they connect on loopback
    #[arg(long, value_name = "IP")]
    public_address: Option<IpAddr>,
}

impl Init {
    pub fn run(self) -> anyhow::Result<()> {
        let map = self.folder.join("map.toml");
        anyhow::ensure!(
            map.symlink_metadata().is_err(),
            "{} exists, and is never overwritten",
            map.display()
        );
        let starter = Starter::write(&self.folder, self.public_address)?;
        fangate_config::write_new(&map, fangate_map::STARTER_CONFIG, 0o644)?;
        println!("Wrote keys and settings to {}.", self.folder.display());
        println!("Clients connect with {}", starter.public_key);
        println!("\n  fangate gateway --config {}", starter.config.display());
        println!("  fangate map --config {}", map.display());
        Ok(())
    }
}

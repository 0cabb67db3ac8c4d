//! `fangate manual`: man pages and shell completions, for packagers.

use std::path::PathBuf;

use clap::CommandFactory;
use clap_complete::Shell;

use crate::cli::Command;

#[derive(clap::Args)]
pub struct Manual {
    /// A folder that exists
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

impl Manual {
    pub fn run(self) -> anyhow::Result<()> {
        clap_mangen::generate_to(Command::command().disable_help_subcommand(true), &self.folder)?;
        for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
            clap_complete::generate_to(shell, &mut Command::command(), "fangate", &self.folder)?;
        }
        Ok(())
    }
}

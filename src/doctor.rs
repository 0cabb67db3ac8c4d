//! `fangate doctor`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use fangate_config::Settings;
use fangate_gateway::GatewaySettings;
use fangate_gateway::doctor::{Finding, Verdict, examine};

const PACKAGE_CONFIG: &str = "/etc/fangate/gateway.toml";

#[derive(clap::Args)]
pub struct Doctor {
    /// The gateway's TOML file [default: /etc/fangate/gateway.toml, if it exists]
    #[arg(long, value_name = "FILE", env = "FANGATE_CONFIG")]
    config: Option<PathBuf>,
    /// Judge for this many clients [default: max_clients]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    clients: Option<u32>,
    /// Print one JSON object in place of the list
    #[arg(long)]
    json: bool,
}

impl Doctor {
    pub fn run(self) -> Result<()> {
        let packaged = Some(Path::new(PACKAGE_CONFIG)).filter(|path| path.exists());
        let mut settings = match self.config.as_deref().or(packaged) {
            Some(path) => GatewaySettings::from_file(path)?,
            None => GatewaySettings::from_toml("", Path::new(""))?,
        };
        let clients = self.clients.map_or(settings.max_clients, |clients| clients as usize);
        settings.max_clients = clients;
        let findings = examine(&settings);
        let text = if self.json {
            format!("{}\n", serde_json::json!({ "clients": clients, "findings": findings }))
        } else {
            format!("For {clients} clients:\n\n{}", findings.iter().map(show).collect::<String>())
        };
        crate::ctl::print(&text)?;
        let failures = findings.iter().filter(|it| it.verdict == Verdict::Fail).count();
        ensure!(failures == 0, "{failures} of {} checks failed", findings.len());
        Ok(())
    }
}

fn show(Finding { check, verdict, found, fix }: &Finding) -> String {
    let verdict = match verdict {
        Verdict::Ok => "ok",
        Verdict::Warn => "WARN",
        Verdict::Fail => "FAIL",
    };
    let fix = fix.as_ref().map_or(String::new(), |fix| format!("      fix: {fix}\n"));
    format!("{verdict:4}  {check}: {found}\n{fix}")
}

//! The flags that every scenario has.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

/// The flags that every scenario has.
#[derive(Debug, Clone, Args)]
pub struct Options {
    /// The length of each measured step, such as 500ms or 10s
    #[arg(long, global = true, value_name = "TIME", value_parser = parse_duration)]
    pub duration: Option<Duration>,
    /// Print one JSON object in place of the tables
    #[arg(long, global = true)]
    pub json: bool,
    /// Also write a self-contained HTML page with charts, as DIR/SCENARIO.html
    #[arg(long, global = true, value_name = "DIR")]
    pub report: Option<PathBuf>,
}

/// A time from 1 ms to a day, for clap.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let allowed = Duration::from_millis(1)..=Duration::from_secs(86_400);
    allowed.contains(&duration).then_some(duration).ok_or("give a time from 1ms to 24h".into())
}

//! `fangate doctor`: whether this host can serve the configured number of clients. It changes nothing.

mod files;
mod host;
mod judge;

use std::time::SystemTime;

use crate::GatewaySettings;
use crate::lanes::xdp_thread;

/// How a check came out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Nothing to do.
    Ok,
    /// The gateway will run, but will have trouble at peak load or before long.
    Warn,
    /// The gateway cannot start, or cannot hold that many clients.
    Fail,
}

/// One check.
#[derive(Debug, Clone, serde::Serialize)]
pub struct Finding {
    /// What was checked.
    pub check: String,
    /// Whether the host passed the check.
    pub verdict: Verdict,
    /// What was found, and what is needed.
    pub found: String,
    /// The command that mends the problem. `None` if the verdict is `Ok`.
    pub fix: Option<String>,
}

impl Finding {
    fn ok(check: &str, found: String) -> Self {
        Self { check: check.into(), verdict: Verdict::Ok, found, fix: None }
    }

    fn unless(self, is_fine: bool, verdict: Verdict, fix: impl Into<String>) -> Self {
        if is_fine { self } else { self.with_problem(verdict, fix) }
    }

    fn with_problem(self, verdict: Verdict, fix: impl Into<String>) -> Self {
        Self { verdict, fix: Some(fix.into()), ..self }
    }
}

/// Judges this host for `settings`. Keys and certificates are checked if there are any.
pub fn examine(settings: &GatewaySettings) -> Vec<Finding> {
    let mut findings = judge::host(&host::Host::read(settings), settings);
    if !settings.secret_keys.is_empty() {
        findings.extend(files::judge(settings, SystemTime::now()));
    }
    findings.extend(settings.xdp_interface.as_ref().map(|name| judge_xdp(name, settings)));
    findings
}

/// This check binds a socket to the interface for a moment, and sends nothing.
fn judge_xdp(name: &str, settings: &GatewaySettings) -> Finding {
    let outcome = xdp_thread::check(name, settings.worker_count());
    let found = match &outcome {
        Ok(()) => format!("the lane can send through {name:?}"),
        Err(error) => format!("{error:#}"),
    };
    let fix = "check `xdp_interface` and its queues (`ethtool -l`), and install /usr/share/fangate/xdp.conf as a drop-in of fangate-gateway";
    Finding::ok("AF_XDP", found).unless(outcome.is_ok(), Verdict::Warn, fix)
}

//! Reads a PostgreSQL URL as libpq does. No error quotes a part that may hold a password.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::percent_decode_str;

const FORM: &str =
    "expected postgres://USER@HOST/DATABASE, with any special character percent-encoded";

/// The parameters that shape a connection.
const USED: &[&str] = &[
    "application_name",
    "channel_binding",
    "connect_timeout",
    "dbname",
    "fallback_application_name",
    "gssencmode",
    "host",
    "hostaddr",
    "options",
    "password",
    "port",
    "ssl",
    "ssl_min_protocol_version",
    "sslcert",
    "sslkey",
    "sslmode",
    "sslnegotiation",
    "sslrootcert",
    "target_session_attrs",
    "user",
];

/// The parameters that have nothing to change. A map always speaks UTF-8, looks for the one primary,
/// notices a dead connection by its own time-outs, and works behind a pooler.
const IGNORED: &[&str] = &[
    "client_encoding",
    "connection_limit",
    "keepalives",
    "keepalives_count",
    "keepalives_idle",
    "keepalives_interval",
    "keepalives_retries",
    "load_balance_hosts",
    "pgbouncer",
    "pool_timeout",
    "sslcompression",
    "sslsni",
    "tcp_user_timeout",
];

/// A URL as libpq's parameters. The query overrides the parts before it.
pub(crate) struct Parameters(BTreeMap<String, String>);

impl Parameters {
    pub fn parse(url: &str) -> Result<Self> {
        let rest = url.strip_prefix("postgres://").or_else(|| url.strip_prefix("postgresql://"));
        let (credentials, rest) = split_credentials(rest.context(FORM)?);
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (hosts, database) = rest.split_once('/').unwrap_or((rest, ""));
        ensure!(!rest.contains('@'), FORM);

        let mut parameters = Self(BTreeMap::new());
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        parameters.set("user", user)?;
        parameters.set("password", password)?;
        parameters.set("dbname", database)?;
        parameters.set_hosts(hosts)?;
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').context(FORM)?;
            if USED.contains(&name) {
                parameters.set(name, value)?;
            } else if !IGNORED.contains(&name) {
                // Such a name may be a piece of a password that was not percent-encoded.
                ensure!(!query.contains('@') && !follows_password(query, name), FORM);
                bail!("the URL's parameter {name:?} is not supported; remove it");
            }
        }
        Ok(parameters)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// The items of a parameter that has one for each host.
    pub fn list(&self, name: &str) -> Vec<&str> {
        self.get(name).map(|list| list.split(',').collect()).unwrap_or_default()
    }

    fn set(&mut self, name: &str, encoded: &str) -> Result<()> {
        let value = percent_decode_str(encoded).decode_utf8();
        let value = value.ok().with_context(|| format!("the URL's `{name}` is not UTF-8"))?;
        if !value.is_empty() {
            self.0.insert(name.to_owned(), value.into_owned());
        }
        Ok(())
    }

    fn set_hosts(&mut self, list: &str) -> Result<()> {
        let mut hosts = Vec::new();
        let mut ports = Vec::new();
        for item in list.split(',') {
            let (host, port) = match item.strip_prefix('[') {
                Some(bracketed) => {
                    let (host, rest) = bracketed.split_once(']').context(FORM)?;
                    (host, rest.strip_prefix(':').unwrap_or(rest))
                }
                None => item.split_once(':').unwrap_or((item, "")),
            };
            ensure!(port.is_empty() || port.parse::<u16>().is_ok(), FORM);
            hosts.push(host);
            ports.push(port);
        }
        self.set("host", &hosts.join(","))?;
        self.set("port", &ports.join(","))
    }
}

/// Splits at the `@` that ends the user and the password. An `@` in the query belongs to a value.
fn split_credentials(text: &str) -> (&str, &str) {
    let slash = text.find('/').unwrap_or(0);
    let question_mark = text.find('?').unwrap_or(text.len());
    match text[..slash.max(question_mark)].rfind('@') {
        Some(at) => (&text[..at], &text[at + 1..]),
        None => ("", text),
    }
}

/// Whether a name comes after the parameter `password`, whose value may hold an `&`.
fn follows_password(query: &str, name: &str) -> bool {
    query.split_once("password=").is_some_and(|(_, rest)| rest.contains(name))
}

/// Shows the user, the hosts and the database.
impl fmt::Display for Parameters {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("postgres://")?;
        if let Some(user) = self.get("user") {
            write!(out, "{}@", user.escape_debug())?;
        }
        let ports = self.list("port");
        for (index, host) in self.list("host").into_iter().enumerate() {
            let separator = if index == 0 { "" } else { "," };
            if host.contains([':', '/']) {
                write!(out, "{separator}[{}]", host.escape_debug())?;
            } else {
                write!(out, "{separator}{}", host.escape_debug())?;
            }
            if let Some(port) = ports.get(index).filter(|port| !port.is_empty()) {
                write!(out, ":{}", port.escape_debug())?;
            }
        }
        write!(out, "/{}", self.get("dbname").unwrap_or_default().escape_debug())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The input picks from pieces that mean something in a URL, so that most of it is nearly valid.
    #[test]
    fn fuzz_urls() {
        const PIECES: [&str; 16] = [
            "a", "é", "1", ":", "@", "/", "?", "&", "=", ",", "[", "]", "%", "%ff", "host", "port",
        ];
        bolero::check!().for_each(|picks: &[u8]| {
            let rest: String = picks.iter().map(|pick| PIECES[usize::from(pick % 16)]).collect();
            let shown = match Parameters::parse(&format!("postgres://ada:secret@db/{rest}")) {
                Ok(parameters) => parameters.to_string(),
                Err(error) => error.to_string(),
            };
            assert!(!shown.contains("secret"), "{shown}");
            let _ = Parameters::parse(&format!("postgres://{rest}")).map(|it| it.to_string());
        });
    }
}

//! `websocket_origins` as people write it, and as browsers send it.

use url::Url;

/// Each entry as it is written, and also as a browser spells that origin: in lower case and
/// Punycode, with the shortest form of an IP address, and without a default port or a path.
pub(crate) fn spellings(entries: &[String]) -> Vec<String> {
    let mut spellings = entries.to_vec();
    for url in entries.iter().filter_map(|entry| Url::parse(entry).ok()) {
        // An app's own scheme, such as `capacitor://localhost`, has no other spelling.
        if url.origin().is_tuple() {
            spellings.push(url.origin().ascii_serialization());
        }
    }
    spellings
}

/// Logs each entry that no page can have as its origin.
pub(crate) fn warn_of_mistakes(entries: &[String]) {
    for entry in entries.iter().filter(|entry| *entry != "*") {
        let problem = match Url::parse(entry) {
            _ if entry.contains('*') => "`*` works only alone, so list each host".into(),
            Ok(url) if matches!(url.scheme(), "ws" | "wss") => {
                "name the page's address, which starts with https://, and not the gateway's".into()
            }
            Ok(_) => continue,
            Err(error) => error.to_string(),
        };
        tracing::warn!("`websocket_origins` has {entry:?}, which matches no page: {problem}");
    }
}

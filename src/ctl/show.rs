//! A server's answers, for people.

use fangate_service::control::Request;
use serde_json::Value;

const CLIENT_COLUMNS: &[&str] = &[
    "user",
    "address",
    "transport",
    "cipher",
    "worker",
    "backlog_bytes",
    "channels",
    "carrier",
    "round_trip_ms",
    "loss_percent",
    "repairs",
    "unacknowledged_bytes",
    "last_heard_ms",
    "resumes",
    "routes",
];
const CHANNEL_COLUMNS: &[&str] =
    &["channel", "backend", "members", "messages_per_s", "deliveries_per_s"];
const GATEWAY_COLUMNS: &[&str] =
    &["link_address", "host", "state", "clients", "cpu", "version", "addresses", "backends"];

pub fn answer(request: &Request, answer: &Value) -> String {
    let field = |name: &str| cell(&answer[name]);
    match request {
        Request::Status => {
            let fields = answer.as_object().into_iter().flatten();
            aligned(
                &fields.map(|(name, value)| vec![name.clone(), cell(value)]).collect::<Vec<_>>(),
            )
        }
        Request::Cluster => {
            format!("NATS: {}\n{}", field("nats"), table(GATEWAY_COLUMNS, &answer["gateways"]))
        }
        Request::Clients { .. } => table(CLIENT_COLUMNS, answer),
        Request::Channels { .. } => table(CHANNEL_COLUMNS, answer),
        Request::Instances { .. } => table(&["address", "players", "creatures", "empty_s"], answer),
        Request::Profile { .. } => profile(answer),
        Request::Players { .. } => table(&["user", "address", "state", "position"], answer),
        Request::Call(_) => fangate_map::world::printable(&format!("{answer:#}\n")),
        Request::Kick { .. } => format!("Kicked {}.\n", field("kicked")),
        Request::Ban { seconds: None, .. } => format!("Banned {}.\n", field("user")),
        Request::Ban { .. } => format!("Banned {} until {}.\n", field("user"), field("until")),
        Request::Unban { .. } => format!("Unbanned {}.\n", field("user")),
        Request::Bans { .. } => table(&["user", "until", "detail"], answer),
        Request::Publish { .. } => format!("Clients sent to: {}.\n", field("deliveries")),
        Request::Members { .. } => members(answer),
        Request::Keep { .. } => format!("Kept. Clients sent to: {}.\n", field("deliveries")),
        Request::Forget { .. } => "Forgotten.\n".into(),
        Request::Drain => {
            format!("Draining; clients have {} ms to leave.\n", field("drain_timeout_ms"))
        }
        Request::Reload { .. } => reloaded(answer),
        Request::Upgrade { .. } if answer.get("characters").is_some() => map_upgraded(answer),
        Request::Upgrade { .. } => {
            let [pid, version, clients, links, pause] =
                ["pid", "version", "clients", "links", "pause_ms"].map(field);
            format!(
                "Process {pid} (version {version}) took over in {pause} ms. Native clients: {clients}. Links: {links}. \
                 WebSocket clients are not counted, and connect again.\n"
            )
        }
    }
}

/// A game has a version only if its program gives one to `App::package`.
fn map_upgraded(answer: &Value) -> String {
    let [pid, version, characters] = ["pid", "version", "characters"].map(|it| cell(&answer[it]));
    let versions = match &answer["game_version"] {
        Value::Null => format!("Fangate {version}"),
        game => format!("version {}, on Fangate {version}", cell(game)),
    };
    let mut text = format!("Process {pid} ({versions}) took over. Characters: {characters}.\n");
    let dropped = &answer["dropped_fields"];
    if dropped.as_array().is_some_and(|fields| !fields.is_empty()) {
        text += &format!("Stored fields that its rules drop: {}.\n", cell(dropped));
    }
    text
}

/// The answer has `content` only if it is a map's.
fn reloaded(answer: &Value) -> String {
    let settings = format!("Reloaded. Settings changed: {}\n", cell(&answer["changed"]));
    match answer["content"].as_array() {
        None => settings,
        Some(changes) if changes.is_empty() => settings + "Content changed: -\n",
        Some(changes) => changes.iter().fold(settings + "Content changed:\n", |text, change| {
            format!("{text}  {}\n", cell(change))
        }),
    }
}

fn profile(profile: &Value) -> String {
    let calls = ["kind", "name", "calls", "slow_calls", "total_ms", "ms_per_tick", "longest_ms"];
    let slow = ["kind", "name", "took_ms", "ago_s", "instance", "subject", "user", "detail"];
    format!(
        "The last {} ticks, with {} more left out.\n\nThe game's code:\n{}\nIts slowest calls:\n{}\n\
         Instances:\n{}\nThe engine's phases, which include the game's code:\n{}",
        profile["ticks"],
        profile["ticks_lost"],
        table(&calls, &profile["calls"]),
        table(&slow, &profile["slow_calls"]),
        table(&["address", "players", "ms_per_tick", "longest_ms"], &profile["instances"]),
        table(&["phase", "ms_per_tick"], &profile["phases"]),
    )
}

fn members(page: &Value) -> String {
    let members = page["members"].as_array().into_iter().flatten();
    let rows = members.map(|member| {
        let data = Some(&member["data"]).filter(|data| !data.is_null()).map(Value::to_string);
        // JSON escapes only some of the characters that a terminal acts on.
        vec![cell(&member["user"]), cell(&data.into())]
    });
    let head = vec!["USER".into(), "DATA".into()];
    let table = aligned(&std::iter::once(head).chain(rows).collect::<Vec<_>>());
    let more = match &page["next"] {
        Value::Null => String::new(),
        next => format!(" More follow with --after {}", cell(next)),
    };
    format!("{table}Members on this gateway: {}.{more}\n", page["total"])
}

fn table(columns: &[&str], rows: &Value) -> String {
    let rows = rows.as_array().into_iter().flatten();
    let rows = rows.map(|row| columns.iter().map(|&column| cell(&row[column])).collect());
    let head = columns.iter().map(|column| column.to_uppercase()).collect();
    aligned(&std::iter::once(head).chain(rows).collect::<Vec<_>>())
}

fn aligned(rows: &[Vec<String>]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).filter_map(width).collect();
    let lines = rows.iter().map(|row| {
        let cells = row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned() + "\n"
    });
    lines.collect()
}

/// Players choose names, so nothing in one may act on the terminal.
fn cell(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::String(text) => {
            text.escape_debug().to_string().replace("\\'", "'").replace("\\\"", "\"")
        }
        // The servers keep fractions in 32 bits, and JSON's 64 would show 0.01 as 0.009999999776482582.
        Value::Number(number)
            if let Some(value) = number.as_f64()
                && number.is_f64()
                && f64::from(value as f32) == value =>
        {
            format!("{:?}", value as f32)
        }
        Value::Array(items) if items.is_empty() => "-".into(),
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(", "),
        Value::Object(route) if let Some(up) = route.get("up") => {
            let state = if *up == true { "" } else { " (down)" };
            format!("{}={}{state}", cell(&value["name"]), cell(&value["address"]))
        }
        Value::Object(_) => cell(&value["name"]),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_fraction_is_shown_with_the_digits_that_the_server_meant() {
        let numbers = json!([0.01_f32, 0.01, 2.0, 16_777_217]);
        assert_eq!(cell(&numbers), "0.01, 0.01, 2.0, 16777217");
    }

    #[test]
    fn text_keeps_its_quotes_and_cannot_act_on_the_terminal() {
        assert_eq!(cell(&json!("the \"ann's\" \u{1b}[2J\n")), r#"the "ann's" \u{1b}[2J\n"#);
    }
}

//! What an import has replaced, in words for the audit.

use serde_json::Value;

/// The audit keeps this much of all the changes, and counts the rest.
const MAX_TOTAL_BYTES: usize = 16 << 10;
/// The audit keeps this much of one value or path, so that a large one leaves room for the others.
const MAX_VALUE_BYTES: usize = 2 << 10;

/// Lists each value that differs, as `path: old -> new`.
pub(super) fn describe(old: &Value, new: &Value) -> String {
    let mut changes = Vec::new();
    collect("", Some(old), Some(new), &mut changes);
    if changes.is_empty() {
        return "no change".into();
    }
    let mut length = 0;
    let fitting = changes.iter().take_while(|change| {
        length += change.len() + "; ".len();
        length <= MAX_TOTAL_BYTES
    });
    let kept = fitting.count();
    let text = changes[..kept].join("; ");
    match changes.len() - kept {
        0 => text,
        further => format!("{text}; and {further} more"),
    }
}

fn collect(path: &str, old: Option<&Value>, new: Option<&Value>, changes: &mut Vec<String>) {
    match (old, new) {
        _ if old == new => {}
        (Some(Value::Object(old)), Some(Value::Object(new))) => {
            for key in old.keys().chain(new.keys().filter(|key| !old.contains_key(*key))) {
                let dot = if path.is_empty() { "" } else { "." };
                let path = format!("{path}{dot}{}", key.escape_debug());
                collect(&path, old.get(key), new.get(key), changes);
            }
        }
        (Some(Value::Array(old)), Some(Value::Array(new))) if old.len() == new.len() => {
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                collect(&format!("{path}[{index}]"), Some(old), Some(new), changes);
            }
        }
        // Only the stretch that differs is given, since one item that is put in moves all the later ones.
        (Some(Value::Array(old)), Some(Value::Array(new))) => {
            let start = old.iter().zip(new).take_while(|(old, new)| old == new).count();
            let from_end = old[start..].iter().rev().zip(new[start..].iter().rev());
            let same_end = from_end.take_while(|(old, new)| old == new).count();
            let [old, new] = [old, new].map(|it| Value::from(&it[start..it.len() - same_end]));
            changes.push(change(&format!("{path}[{start}..]"), Some(&old), Some(&new)));
        }
        _ => changes.push(change(path, old, new)),
    }
}

fn change(path: &str, old: Option<&Value>, new: Option<&Value>) -> String {
    let [old, new] = [old, new].map(|value| value.map_or("none".into(), Value::to_string));
    format!("{}: {} -> {}", shorten(path), shorten(&old), shorten(&new))
}

fn shorten(text: &str) -> String {
    let end = text.floor_char_boundary(MAX_VALUE_BYTES);
    format!("{}{}", &text[..end], if end < text.len() { "..." } else { "" })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_change_is_listed_with_its_old_value() {
        let old = json!({ "bag": [1, 2, 3], "gold": 5, "pets": [{ "age": 1 }], "same": 1 });
        let new = json!({ "bag": [1, 3], "pets": [{ "age": 2 }], "same": 1, "x\0": "a" });
        let expected =
            r#"bag[1..]: [2] -> []; gold: 5 -> none; pets[0].age: 1 -> 2; x\0: none -> "a""#;
        assert_eq!(describe(&old, &new), expected);
    }

    #[test]
    fn changes_beyond_the_limit_are_counted() {
        let text = describe(&json!(vec!["é".repeat(5000); 100]), &json!(vec![0; 100]));
        assert!(text.len() < MAX_TOTAL_BYTES && text.ends_with("... -> 0; and 93 more"), "{text}");
    }
}

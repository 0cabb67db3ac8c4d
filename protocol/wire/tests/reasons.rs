//! Each copy of the table of reasons is generated from `src/reason.rs`. To rewrite the copies, run
//! `FANGATE_WRITE=1 cargo test --test reasons`.

use std::fs;
use std::path::Path;

use fangate_wire::Reason;

/// Checks or rewrites the lines of a file that lie between the first `before` and the next `after`.
fn keep_fresh(path: &str, before: &str, after: &str, row: impl Fn(Reason) -> String) {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path);
    let mut text = fs::read_to_string(&file).unwrap();
    let start = text.find(before).expect("the table's beginning") + before.len();
    let end = start + text[start..].find(after).expect("the table's end");
    let rows: Vec<_> = Reason::ALL.iter().copied().map(row).collect();
    let fresh = rows.join("\n");
    if std::env::var_os("FANGATE_WRITE").is_some() {
        text.replace_range(start..end, &fresh);
        fs::write(file, text).unwrap();
    } else {
        let advice = "run FANGATE_WRITE=1 cargo test --test reasons";
        assert!(text[start..end] == fresh, "the reasons in {path} are stale: {advice}");
    }
}

fn pascal_case(name: &str) -> String {
    name.split('_').map(|word| word[..1].to_uppercase() + &word[1..]).collect()
}

#[test]
fn the_protocol_page_has_every_reason() {
    keep_fresh(
        "docs/reference/protocol.md",
        "| Code | Name | Meaning |\n|---|---|---|\n",
        "\n\n",
        |it| format!("| {} | `{}` | {} |", it.code(), it.name(), it.meaning()),
    );
}

#[test]
fn the_javascript_packages_have_every_reason() {
    for path in ["protocol/js/src/reasons.js", "protocol/node/js/reasons.js"] {
        keep_fresh(path, "Object.freeze({\n", "\n});", |it| {
            format!("  /** {} */\n  {}: {},", it.meaning(), it.name().to_uppercase(), it.code())
        });
    }
}

#[test]
fn the_csharp_client_has_every_reason() {
    keep_fresh("protocol/csharp/Runtime/Reason.cs", "None = 0,\n", "\n    }", |it| {
        let summary = format!("        /// <summary>{}</summary>", it.meaning());
        format!("{summary}\n        {} = {},", pascal_case(it.name()), it.code())
    });
}

/// The C header is generated from this copy, and `.ci/c` checks that.
#[test]
fn the_c_api_has_every_reason() {
    keep_fresh("protocol/c/src/reason.rs", "pub enum FangateReason {\n", "\n}", |it| {
        format!("    /// {}\n    {} = {},", it.meaning(), pascal_case(it.name()), it.code())
    });
}

//! The tables of settings in the manual.

use std::fmt::Write;
use std::path::Path;

use crate::{Setting, Settings};

const START: &str = "<!-- The tables below are generated from the settings' declarations. -->\n";
const END: &str = "<!-- End of the generated tables. -->\n";
const REWRITE: &str = "FANGATE_WRITE_DOCS";

/// For a test: panics unless the page has the tables of `S` between its two markers. With the
/// variable `FANGATE_WRITE_DOCS` set, it writes them there.
#[track_caller]
pub fn assert_documented<S: Settings>(page: &Path) {
    let text = std::fs::read_to_string(page).expect("the page can be read");
    let (before, rest) = text.split_once(START).expect("the page has the first marker");
    let (found, after) = rest.split_once(END).expect("the page has the second marker");
    let wanted = tables::<S>();
    if std::env::var_os(REWRITE).is_some() {
        let text = [before, START, &wanted, END, after].concat();
        std::fs::write(page, text).expect("the page can be written");
    } else {
        assert!(
            found == wanted,
            "{} is out of date; run this test with {REWRITE}=1",
            page.display()
        );
    }
}

fn tables<S: Settings>() -> String {
    let mut text = String::new();
    for section in S::table().chunk_by(|first, second| first.section == second.section) {
        let _ = write!(text, "\n### {}\n\n", section[0].section);
        text += "| Setting | Default | Range | Changed by | Meaning |\n|---|---|---|---|---|\n";
        text.extend(section.iter().map(row));
    }
    let removed = S::removed();
    if !removed.is_empty() {
        text += "\n### Removed settings\n\nThese are ignored, with a warning.\n\n";
        text += "| Setting | In its place |\n|---|---|\n";
        text.extend(removed.iter().map(|it| format!("| `{}` | {} |\n", it.name, it.reason)));
    }
    text + "\n"
}

fn row(setting: &Setting) -> String {
    let Setting { name, help, default, range, change, .. } = setting;
    let default = if default.is_empty() { "none".into() } else { format!("`{default}`") };
    let range = range.map_or(String::new(), |(least, most)| format!("{least} to {most}"));
    format!("| `{name}` | {default} | {range} | {} | {help} |\n", change.name())
}

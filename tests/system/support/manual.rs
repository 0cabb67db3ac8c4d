//! Takes samples out of the manual's pages, and runs their commands.

use std::path::Path;
use std::process::Command;

use super::binary;

/// The page's first block of code that has this text, without the name of its language.
#[track_caller]
pub fn block_with<'a>(page: &'a str, text: &str) -> &'a str {
    let block = page.split("```").skip(1).step_by(2).find(|block| block.contains(text));
    let Some(block) = block else { panic!("no sample on the page has {text:?}") };
    block.split_once('\n').unwrap().1
}

/// The page's first code between backticks that starts with this text.
#[track_caller]
pub fn span_from<'a>(page: &'a str, start: &str) -> &'a str {
    let Some(at) = page.find(&format!("`{start}")) else { panic!("the page has no `{start}`") };
    page[at + 1..].split_once('`').unwrap().0
}

/// A shell that runs `script` in `folder` until a command fails. `fangate` is the binary under test.
pub fn shell(folder: &Path, script: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.current_dir(folder).env("BINARY", binary()).env_remove("STATE_DIRECTORY");
    shell.arg("-ec").arg(format!("fangate() {{ \"$BINARY\" \"$@\"; }}\n{script}"));
    shell
}

//! Each `fangate` command that the manual shows is one that this program understands.

use std::sync::LazyLock;

use clap::CommandFactory;
use clap::error::ErrorKind;
use regex::Regex;
use walkdir::WalkDir;

use super::Command;

/// A block of code with its language, or code between backticks.
static CODE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?ms)^ *```([a-z]*)(.*?)^ *```|`([^`\n]*)`").unwrap());

/// A command's arguments, up to a comment, a redirection or the next command.
static ARGUMENTS: LazyLock<Regex> = LazyLock::new(|| {
    let before = r"(?m)(?:^ *|\$ |\$\(|&& |sudo |/bin/|/release/)fangate ";
    Regex::new(&format!(r#"{before}((?:"[^"\n]*"|'[^'\n]*'|[^"'#|&;<>)\n])+)"#)).unwrap()
});

/// These start as a command does, but one has a placeholder for its subcommand, and the protocol hashes the other.
const NOT_COMMANDS: [&str; 2] = ["bench SCENARIO", "key id"];

/// The commands on a page, in blocks for a shell or between backticks, without the program's name.
fn commands_on(page: &str) -> Vec<String> {
    let mut commands = Vec::new();
    for code in CODE.captures_iter(page) {
        let script = match code.get(1).map(|language| language.as_str()) {
            Some("sh" | "console") => code[2].replace("\\\n", " "),
            Some(_) => continue,
            None => code[3].to_owned(),
        };
        commands.extend(ARGUMENTS.captures_iter(&script).map(|found| found[1].trim().to_owned()));
    }
    commands.retain(|command| !NOT_COMMANDS.iter().any(|start| command.starts_with(start)));
    commands
}

#[test]
fn each_subcommand_and_flag_in_the_manual_exists() {
    let word = Regex::new(r#"(?:"[^"]*"|'[^']*'|\S)+"#).unwrap();
    let repository = env!("CARGO_MANIFEST_DIR");
    let files = ["README.md", "docs"].map(|path| WalkDir::new(format!("{repository}/{path}")));
    let mut parser = Command::command();
    let (mut checked, mut unknown) = (0, Vec::new());
    for file in files.into_iter().flatten().map(|entry| entry.unwrap().into_path()) {
        if file.extension().is_none_or(|extension| extension != "md") {
            continue;
        }
        for command in commands_on(&std::fs::read_to_string(&file).unwrap()) {
            checked += 1;
            let words = word.find_iter(&command).map(|it| it.as_str().trim_matches(['"', '\'']));
            // The prose may leave arguments out, and have placeholders for values.
            if let Err(error) =
                parser.try_get_matches_from_mut(["fangate"].into_iter().chain(words))
                && matches!(error.kind(), ErrorKind::UnknownArgument | ErrorKind::InvalidSubcommand)
            {
                unknown.push(format!("{}: fangate {command}\n{error}", file.display()));
            }
        }
    }
    assert!(checked > 100, "only {checked} commands were found");
    assert!(unknown.is_empty(), "{}", unknown.join("\n"));
}

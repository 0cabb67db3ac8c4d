//! A server's command line: `--config`, `--check`, and a flag and a variable for each setting.

use std::marker::PhantomData;
use std::path::PathBuf;

use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};

use crate::{Error, Setting, Settings, Sources, read_text};

/// The arguments of a server whose settings are `S`.
#[derive(Debug, Clone)]
pub struct Options<S> {
    /// Whether to validate, print the settings in force and exit.
    pub check: bool,
    config: Option<PathBuf>,
    /// Each entry is a setting's name, its text, and the flag or variable that gave it.
    overrides: Vec<(&'static str, String, String)>,
    settings: PhantomData<S>,
}

impl<S: Settings> Options<S> {
    /// For a tool that reads a server's file, and has flags for only a few of its settings.
    pub fn new(config: Option<PathBuf>) -> Self {
        Self { check: false, config, overrides: Vec::new(), settings: PhantomData }
    }

    /// Reads this file if `--config` has named none.
    #[must_use]
    pub fn or_config(mut self, file: &str) -> Self {
        self.config.get_or_insert_with(|| file.into());
        self
    }

    /// Lays such a flag over the file, if it was given.
    #[must_use]
    pub fn with(mut self, name: &'static str, text: Option<String>) -> Self {
        self.overrides.extend(text.map(|text| (name, text, format!("--{}", flag(name)))));
        self
    }

    /// Reads the file, and lays variables and flags over it.
    pub fn load(&self) -> Result<S, Error> {
        let mut sources = match &self.config {
            Some(path) => Sources::from_toml::<S>(&read_text(path)?, path)?,
            None => Sources::default(),
        };
        for (name, text, origin) in &self.overrides {
            sources.set(name, text, origin);
        }
        S::read(&sources)
    }
}

fn flag(name: &str) -> String {
    name.replace('_', "-")
}

fn variable(name: &str) -> String {
    format!("FANGATE_{}", name.to_uppercase())
}

pub(crate) fn setting_argument(name: &str, setting: &Setting) -> Arg {
    argument(name).value_name(setting.placeholder).help_heading(setting.section).help(help(setting))
}

/// The text that a flag or a variable gives a setting, and which of them gave it.
pub(crate) fn given(matches: &ArgMatches, name: &str) -> Option<(String, String)> {
    let texts: Vec<&str> = matches.get_many::<String>(name)?.map(String::as_str).collect();
    let origin = match matches.value_source(name)? {
        ValueSource::EnvVariable => variable(name),
        _ => format!("--{}", flag(name)),
    };
    Some((texts.join(","), origin))
}

fn argument(name: &str) -> Arg {
    Arg::new(name.to_owned())
        .long(flag(name))
        .env(variable(name))
        .hide_env_values(true)
        .action(ArgAction::Append)
}

fn help(setting: &Setting) -> String {
    let Setting { help, default, range, change, .. } = setting;
    let default = if default.is_empty() { "none" } else { default };
    let range = range.map_or(String::new(), |(least, most)| format!(" [range: {least} to {most}]"));
    format!("{help} [default: {default}]{range} [changed by: {}]", change.name())
}

impl<S: Settings> clap::Args for Options<S> {
    fn augment_args(command: Command) -> Command {
        let config = Arg::new("config").long("config").env(variable("config")).value_name("FILE");
        let check = Arg::new("check").long("check").action(ArgAction::SetTrue);
        let settings =
            S::table().into_iter().map(|setting| setting_argument(setting.name, &setting));
        command
            .arg(
                config
                    .value_parser(value_parser!(PathBuf))
                    .help("The TOML file; variables and flags override it"),
            )
            .arg(check.help("Validate, print the settings in force and exit"))
            .args(settings)
            .args(S::removed().iter().map(|setting| argument(setting.name).hide(true)))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<S: Settings> clap::FromArgMatches for Options<S> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let current = S::table().into_iter().map(|setting| setting.name);
        let removed = S::removed().into_iter().map(|setting| setting.name);
        let overrides = current.chain(removed).filter_map(|name| {
            let (text, origin) = given(matches, name)?;
            Some((name, text, origin))
        });
        Ok(Self {
            check: matches.get_flag("check"),
            config: matches.get_one("config").cloned(),
            overrides: overrides.collect(),
            settings: PhantomData,
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

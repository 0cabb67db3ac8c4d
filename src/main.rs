//! The `fangate` command. This file only dispatches to the subcommands.

mod bake;
mod cli;
mod ctl;
mod dev;
mod doctor;
mod init;
mod keygen;
mod manual;
mod new;
mod token;

use std::process::ExitCode;

use clap::Parser;

use crate::cli::Command;

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Demo(arguments) => arguments.run(),
        Command::New(arguments) => arguments.run(),
        Command::Dev(arguments) => arguments.run(),
        Command::Init(arguments) => arguments.run(),
        Command::Keygen(arguments) => arguments.run(),
        Command::Token(arguments) => arguments.run(),
        Command::Gateway(options) => fangate_gateway::run(&options),
        Command::Map(arguments) => arguments.run(fangate_map::BundledGame),
        Command::Bake(arguments) => arguments.run(),
        Command::Ctl(arguments) => arguments.run(),
        Command::Store(arguments) => arguments.run(fangate_map::BundledGame),
        Command::Doctor(arguments) => arguments.run(),
        Command::Manual(arguments) => arguments.run(),
        Command::Bench(bench) => bench.run(),
    };
    fangate_config::conclude(outcome)
}

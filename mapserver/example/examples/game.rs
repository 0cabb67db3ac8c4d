//! The game's server. It takes every flag of `fangate map`.

fn main() -> std::process::ExitCode {
    fangate_map::main(fangate_example_game::Game)
}

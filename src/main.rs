//! The `fangate` command.

fn main() {}

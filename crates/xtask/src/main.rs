//! The project's demo, test, bench and dist commands.

fn main() {}

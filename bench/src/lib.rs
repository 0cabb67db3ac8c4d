//! Fangate's bots, benchmarks and demo.

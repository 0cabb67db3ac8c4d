//! The real binary on loopback, one module per story. They share one test program because each
//! further one would cost a link step.

#[macro_use]
mod support;

mod absence;
mod backend_links;
mod backend_sdk;
mod bad_peers;
mod bake;
mod balancers;
mod bans;
mod bench_tool;
mod chat_example;
mod ciphers;
mod client_sdk;
mod cluster;
mod compat;
mod control;
mod demo;
mod doctor;
mod fan_out;
mod lane;
mod lifecycle;
mod limits;
mod many_channels;
mod map_command;
mod map_content;
mod map_fights;
mod map_links;
mod map_play;
mod map_stops;
mod map_store;
mod map_transfer;
mod monitoring;
mod name_claims;
mod networks;
mod overload;
mod providers;
mod proxies;
mod restart;
mod resume;
mod route_memory;
mod saved_files;
mod second_map;
mod slow_operators;
mod slow_peers;
mod soak;
mod start_up;
mod stored;
mod tokens;
mod transfer;
mod upgrade;
mod websocket;

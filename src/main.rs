//! truetail: a latency sidecar whose p99 is the one your clients saw. ARCHITECTURE.md is the map.

mod admin;
mod admit;
mod app;
mod body;
mod capacity;
mod cli;
mod clock;
mod config;
mod export;
mod host;
mod load;
mod measure;
mod net;
mod proxy;
mod report;
mod route;
mod spool;
mod text;
mod upstream;
mod web;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::main()
}

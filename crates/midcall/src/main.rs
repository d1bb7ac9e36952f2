//! The `midcall` command: thin layers over `midcall-engine`.

mod api;
mod commands;
mod console;
mod declarations;
mod options;
mod receiver;
mod shutdown;
mod telemetry;
mod terminal;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Under load, a longer run lets many requests pass through each stage while its code is still in the cache.
const TASKS_BETWEEN_POLLS: u32 = 255;

/// Turns a voice agent's tool calls into signed HTTP requests, and makes each booking once.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    let matches = options::ignoring_empty_variables(Cli::command()).get_matches();
    let command = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()).command;
    // On one core, a scheduler that can share work between threads only costs time.
    let mut builder = match std::thread::available_parallelism().map_or(1, usize::from) {
        1 => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    let finished =
        builder.event_interval(TASKS_BETWEEN_POLLS).enable_all().build().map_err(Into::into).and_then(|runtime| {
            let finished = runtime.block_on(command.run());
            // A read of standard input cannot be interrupted, and must not be waited for.
            runtime.shutdown_background();
            finished
        });
    finished.unwrap_or_else(|error| {
        terminal::error(&error);
        ExitCode::from(2)
    })
}

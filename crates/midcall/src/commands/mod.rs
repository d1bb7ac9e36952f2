//! One module for each command. An `Err` ends the process with status 2.

mod apply;
mod call;
mod check;
mod demo;
mod export;
mod import;
mod listen;
mod logs;
mod mcp;
mod remote;
mod serve;
mod setup;
mod store;
mod test;

use std::process::ExitCode;

use crate::options::Fatal;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Play a booking conversation against a built-in clinic
    Demo(demo::Demo),
    /// Write a starter tools file
    Init(setup::Init),
    /// Run the service
    Serve(serve::Serve),
    /// Use one tool once, with no server
    Call(call::CallTool),
    /// Report every fault in a tools file, and advise
    Check(check::Check),
    /// Print a tools file's tools in a model provider's format
    Export(export::Export),
    /// Print a tools file for an existing API, another platform's tools or an MCP server
    #[command(subcommand)]
    Import(import::Import),
    /// Make a running server's tenant match a tools file
    Apply(apply::Apply),
    /// Serve a tools file over MCP on standard input and output
    Mcp(mcp::Mcp),
    /// Receive requests, print them and check their signatures
    Listen(listen::Listen),
    /// Play scenarios against canned answers or live endpoints
    Test(test::Test),
    /// Print the latest invocations from the store
    Logs(logs::Logs),
    /// Write a consistent copy of the store to a new SQLite file
    Backup(store::Backup),
    /// Move a store, or restore a backup, into an empty database
    Migrate(store::Migrate),
    /// Seal the store with a new encryption key
    RotateKey(store::RotateKey),
    /// Print the JSON Schema of tools files, for editors
    Schema,
    /// Print a shell's completion script
    Completions(setup::Completions),
}

impl Command {
    /// Runs the command to its end.
    pub async fn run(self) -> Result<ExitCode, Fatal> {
        match self {
            Self::Demo(command) => command.run().await,
            Self::Init(command) => command.run(),
            Self::Serve(command) => command.run().await,
            Self::Call(command) => command.run().await,
            Self::Check(command) => command.run(),
            Self::Export(command) => command.run(),
            Self::Import(command) => command.run().await,
            Self::Apply(command) => command.run().await,
            Self::Mcp(command) => command.run().await,
            Self::Listen(command) => command.run().await,
            Self::Test(command) => command.run().await,
            Self::Logs(command) => command.run().await,
            Self::Schema => setup::schema(),
            Self::Completions(command) => command.run(),
            Self::Backup(command) => command.run().await,
            Self::Migrate(command) => command.run().await,
            Self::RotateKey(command) => command.run().await,
        }
    }
}

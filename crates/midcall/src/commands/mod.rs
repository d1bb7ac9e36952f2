//! One module for each command. An `Err` ends the process with status 2.

mod call;
mod check;
mod export;
mod import;
mod mcp;
mod serve;
mod store;

use std::process::ExitCode;

use crate::options::Fatal;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run the service
    Serve(serve::Serve),
    /// Use one tool once, with no server
    Call(call::Call),
    /// Report every fault in a tools file, and advise
    Check(check::Check),
    /// Print a tools file's tools in a model provider's format
    Export(export::Export),
    /// Print a tools file for an existing API
    #[command(subcommand)]
    Import(import::Import),
    /// Serve a tools file over MCP on standard input and output
    Mcp(mcp::Mcp),
    /// Write a consistent copy of the store to a new SQLite file
    Backup(store::Backup),
    /// Move a store, or restore a backup, into an empty database
    Migrate(store::Migrate),
    /// Seal the store with a new encryption key
    RotateKey(store::RotateKey),
}

impl Command {
    pub async fn run(self) -> Result<ExitCode, Fatal> {
        match self {
            Self::Serve(command) => command.run().await,
            Self::Call(command) => command.run().await,
            Self::Check(command) => command.run(),
            Self::Export(command) => command.run(),
            Self::Import(command) => command.run(),
            Self::Mcp(command) => command.run().await,
            Self::Backup(command) => command.run().await,
            Self::Migrate(command) => command.run().await,
            Self::RotateKey(command) => command.run().await,
        }
    }
}

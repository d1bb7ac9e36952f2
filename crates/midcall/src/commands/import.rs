//! `midcall import`

use std::path::PathBuf;
use std::process::ExitCode;

use midcall_formats::openapi::{self, Note, Options};

use crate::options::{Fatal, read_document};
use crate::terminal::{self, CAUTION, paint, safe};

const _: () = assert!(openapi::MAX_TOOLS == midcall_core::catalog::MAX_TOOLS);

#[derive(clap::Subcommand)]
pub enum Import {
    /// From an OpenAPI 3.0 or 3.1 description, in JSON or YAML
    Openapi(Openapi),
}

#[derive(clap::Args)]
pub struct Openapi {
    file: PathBuf,
    /// Import the operations with this tag
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,
    /// Import the operation with this operationId or tool name
    #[arg(long = "operation", value_name = "ID")]
    operations: Vec<String>,
    /// Use this in place of the description's server. It may hold a ${NAME}
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// Begins the name of each credential's environment variable
    #[arg(long, value_name = "NAME", default_value_t = Options::default().env_prefix)]
    env_prefix: String,
}

impl Import {
    pub fn run(self) -> Result<ExitCode, Fatal> {
        let Self::Openapi(Openapi { file, tags, operations, base_url, env_prefix }) = self;
        let import = openapi::import(&read_document(&file)?.value, &Options { base_url, tags, operations, env_prefix })
            .map_err(|error| format!("{}: {error}", file.display()))?;
        for Note { operation, skipped, reason } in &import.notes {
            let label = paint(CAUTION, if *skipped { "skipped" } else { "note" });
            terminal::note(format_args!("{label}: {}: {}", safe(operation), safe(reason)));
        }
        let summary = format!("imported {} of {} operations", import.imported, import.chosen);
        if import.imported == 0 {
            return Err(summary.into());
        }
        terminal::json_file(&import.file)?;
        terminal::note(summary);
        if !import.environment.is_empty() {
            terminal::note(format_args!("set the credentials in {}", Vec::from_iter(import.environment).join(", ")));
        }
        Ok(ExitCode::SUCCESS)
    }
}

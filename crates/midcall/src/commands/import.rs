//! `midcall import`

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use midcall_core::load::{self, Fallbacks};
use midcall_core::mask;
use midcall_core::template::Environment;
use midcall_engine::Catalog;
use midcall_formats::import::{self, Note};
use midcall_formats::openapi::{self, Options};
use midcall_formats::platforms::{self, LoaderRules, McpServer, Platform, SecretRules};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::remote;
use crate::options::{Fatal, NetworkFlags, read_document};
use crate::terminal::{self, CAUTION, paint, safe};

const _: () = assert!(import::MAX_TOOLS == midcall_core::catalog::MAX_TOOLS);
const LISTING_TIMEOUT: Duration = Duration::from_secs(60);
const RULES: LoaderRules = LoaderRules {
    secrets: SecretRules {
        header: mask::is_secret_name,
        parameter: mask::is_secret_parameter,
        field: mask::is_secret_field,
    },
    check: &check,
};

#[derive(clap::Subcommand)]
pub enum Import {
    /// From an OpenAPI 3 or Swagger 2.0 description, in JSON or YAML
    Openapi(Openapi),
    /// From a Vapi tool, list of tools, assistant or squad
    Vapi(PlatformFile),
    /// From a Retell tool, list of tools, LLM, conversation flow or agent
    Retell(PlatformFile),
    /// From an ElevenLabs tool, list of tools or agent
    Elevenlabs(PlatformFile),
    /// From the list of an MCP server that speaks streamable HTTP
    Mcp(McpSource),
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

#[derive(clap::Args)]
pub struct PlatformFile {
    file: PathBuf,
}

#[derive(clap::Args)]
pub struct McpSource {
    /// It may hold a ${NAME}
    url: String,
    /// Send this with every request. It may hold a ${NAME}
    #[arg(long = "header", value_name = "NAME: VALUE")]
    headers: Vec<String>,
    #[command(flatten)]
    network: NetworkFlags,
}

impl Import {
    pub async fn run(self) -> Result<ExitCode, Fatal> {
        let (import, counted) = match self {
            Self::Openapi(command) => (command.import()?, "operations"),
            Self::Vapi(PlatformFile { file }) => (from_export(&platforms::VAPI, &file)?, "tools"),
            Self::Retell(PlatformFile { file }) => (from_export(&platforms::RETELL, &file)?, "tools"),
            Self::Elevenlabs(PlatformFile { file }) => (from_export(&platforms::ELEVENLABS, &file)?, "tools"),
            Self::Mcp(command) => (command.import().await?, "tools"),
        };
        for Note { subject, skipped, reason } in &import.notes {
            let label = paint(CAUTION, if *skipped { "skipped" } else { "note" });
            terminal::note(format_args!("{label}: {}: {}", safe(subject), safe(reason)));
        }
        let summary = format!("imported {} of {} {counted}", import.imported, import.chosen);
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

impl Openapi {
    fn import(self) -> Result<import::Import, Fatal> {
        let Self { file, tags, operations, base_url, env_prefix } = self;
        let options = Options { base_url, tags, operations, env_prefix };
        let imported = openapi::import(&read_document(&file)?.value, &options);
        Ok(imported.map_err(|error| format!("{}: {error}", file.display()))?)
    }
}

impl McpSource {
    async fn import(self) -> Result<import::Import, Fatal> {
        // Split here, since clap would repeat a faulty header with its secret.
        let split =
            |header: &String| header.split_once(':').map(|(name, value)| (name.trim().into(), value.trim().into()));
        let headers: Option<Vec<(String, String)>> = self.headers.iter().map(split).collect();
        let headers = headers.ok_or("--header is written 'Name: value'")?;

        let tool =
            json!({"name": "list", "profile": "mcp", "url": self.url, "headers": Value::from_iter(headers.clone())});
        let catalog = load_one(&tool, &|name| std::env::var(name).ok())?;
        let endpoint = catalog.tools().first().and_then(|tool| tool.endpoint.clone()).ok_or("the URL is empty")?;
        let listing = midcall_engine::list_mcp_tools(remote::client(&self.network, &endpoint.url.origin)?, endpoint);
        let listed =
            timeout(LISTING_TIMEOUT, listing).await.map_err(|_| "the server did not list its tools in time")??;
        Ok(platforms::import_mcp(&McpServer { url: &self.url, headers: &headers }, &listed, RULES))
    }
}

fn from_export(platform: &'static Platform, file: &Path) -> Result<import::Import, Fatal> {
    Ok(platform.import(&read_document(file)?.value, RULES))
}

/// Loads a tool as `midcall check` would. Each `${NAME}` is a text that serves as both a URL and a secret.
fn check(tool: &Value) -> Result<(), String> {
    load_one(tool, &|_| Some("https://unset.invalid".to_owned())).map(drop)
}

fn load_one(tool: &Value, environment: Environment) -> Result<Catalog, String> {
    let loaded = load::file(&tool.clone().into(), environment, &Fallbacks::default());
    loaded.map_err(|faults| Vec::from_iter(faults.0.iter().map(ToString::to_string)).join("; "))
}

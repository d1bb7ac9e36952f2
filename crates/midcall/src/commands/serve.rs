//! `midcall serve`

use std::io::IsTerminal;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use midcall_engine::{Engine, GeneratedKeys, Options};
use serde_json::json;
use tokio::time::sleep;

use crate::api::{App, Server};
use crate::options::{DatabaseFlag, Fatal, FileDefaults, NetworkFlags, encryption_key, variable};
use crate::shutdown::{stdin_closed, stop_signal};
use crate::telemetry::{Telemetry, TelemetryFlags};
use crate::terminal;

const FILE_POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Serve {
    /// The default tenant's tools. The file is reloaded when it changes
    #[arg(long, env = "MIDCALL_TOOLS", value_name = "FILE")]
    tools: Option<PathBuf>,
    #[arg(long, env = "MIDCALL_LISTEN", value_name = "ADDRESS", default_value = "127.0.0.1:7400")]
    listen: String,
    #[command(flatten)]
    database: DatabaseFlag,
    #[command(flatten)]
    network: NetworkFlags,
    #[command(flatten)]
    defaults: FileDefaults,
    #[command(flatten)]
    telemetry: TelemetryFlags,
    /// The most memory that endpoints' answers may take at once. Default: 256
    #[arg(long, env = "MIDCALL_ANSWER_MEMORY_MIB", value_name = "N", value_parser = clap::value_parser!(u16).range(64..))]
    answer_memory_mib: Option<u16>,
    /// How long work in flight has to finish after SIGTERM
    #[arg(long, env = "MIDCALL_GRACE_SECONDS", value_name = "N", default_value_t = 25)]
    grace_seconds: u64,
    /// Stop when standard input closes, as it does when the parent process dies
    #[arg(long, env = "MIDCALL_EXIT_WITH_STDIN", value_parser = clap::builder::FalseyValueParser::new())]
    exit_with_stdin: bool,
}

impl Serve {
    pub async fn run(self) -> Result<ExitCode, Fatal> {
        let signalled = stop_signal()?;
        let egress = self.network.egress()?;
        let telemetry = Arc::new(Telemetry::start(&self.telemetry, egress.extra_roots.clone())?);
        let loaded = self.tools.as_deref().and_then(version_of);
        let tools = match &self.tools {
            Some(file) => self.defaults.load(file)?,
            None => self.defaults.compile(&json!([]).into(), None)?,
        };
        // Each waiting invocation holds two sockets, and the usual soft limit is 1,024.
        let _ = rlimit::increase_nofile_limit(u64::MAX);
        let database = self.database.location()?;
        let encryption_key = encryption_key("MIDCALL_ENCRYPTION_KEY")?;
        let engine = Engine::start(Options {
            tools,
            database,
            encryption_key,
            egress,
            observer: Some(telemetry.clone()),
            answer_bytes: self.answer_memory_mib.map(|mib| usize::from(mib) << 20),
            calendar: None,
        })
        .await?;
        let api_key = variable("MIDCALL_API_KEY");
        let admin_key = variable("MIDCALL_ADMIN_KEY");
        show_keys(engine.enable_keys(api_key.as_deref(), admin_key.as_deref()).await?);
        let server = Server::bind(&self.listen).await?;
        announce(server.address());
        let reloading = self.tools.map(|file| tokio::spawn(reload(engine.clone(), file, self.defaults, loaded)));
        let stopped = async {
            tokio::select! { () = signalled => {}, () = stdin_closed(), if self.exit_with_stdin => {} }
            tracing::info!("stopping");
            if let Some(task) = &reloading {
                task.abort();
            }
            engine.stop(Duration::from_secs(self.grace_seconds)).await
        };
        server.run(App { engine: engine.clone(), metrics: telemetry.metrics.clone() }, stopped).await?;
        telemetry.finish().await;
        Ok(ExitCode::SUCCESS)
    }
}

fn announce(address: SocketAddr) {
    terminal::out(format_args!("midcall listening on http://{address}"));
    if std::io::stderr().is_terminal() {
        terminal::note(format_args!("The console is at http://{address}/console"));
    }
}

fn show_keys(generated: GeneratedKeys) {
    for (what, name, key) in [
        ("API key", "MIDCALL_API_KEY", generated.api_key),
        ("operator's key", "MIDCALL_ADMIN_KEY", generated.admin_key),
    ] {
        if let Some(key) = key {
            terminal::note(format_args!("Your {what}, shown this once: {name}={key}"));
        }
    }
}

/// What shows that a file has changed.
#[derive(Clone, Copy, PartialEq)]
struct FileVersion {
    modified: SystemTime,
    bytes: u64,
}

fn version_of(file: &Path) -> Option<FileVersion> {
    let metadata = std::fs::metadata(file).ok()?;
    Some(FileVersion { modified: metadata.modified().ok()?, bytes: metadata.len() })
}

/// Reloads the tools file when it changes. Polling also works through symbolic links, renames and network mounts.
async fn reload(engine: Engine, file: PathBuf, defaults: FileDefaults, mut loaded: Option<FileVersion>) {
    let mut previous = loaded;
    loop {
        sleep(FILE_POLL_INTERVAL).await;
        let current = version_of(&file);
        // A file that is still changing may be half written, and half of a YAML file is often valid.
        let is_still_changing = current != previous;
        previous = current;
        if is_still_changing || current == loaded {
            continue;
        }
        loaded = current;
        let file = file.clone();
        let defaults = defaults.clone();
        let reloaded = async {
            let tools = tokio::task::spawn_blocking(move || defaults.load(&file)).await??;
            let count = tools.tools().len();
            Ok::<_, Fatal>(engine.set_tools(tools).await.map(|()| count)?)
        };
        match reloaded.await {
            Ok(tools) => tracing::info!(tools, "the tools file was reloaded"),
            Err(error) => {
                for fault in error.to_string().lines() {
                    tracing::error!(?fault, "the tools file was not reloaded; the old tools stay");
                }
            }
        }
    }
}

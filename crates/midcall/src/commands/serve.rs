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
use crate::telemetry::{Telemetry, TelemetryFlags};
use crate::terminal;

const LOOK_AT_FILE: Duration = Duration::from_millis(100);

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
        let stop = stop_signal(self.exit_with_stdin)?;
        let egress = self.network.egress()?;
        let telemetry = Arc::new(Telemetry::start(&self.telemetry, egress.extra_roots.clone())?);
        let loaded = self.tools.as_deref().and_then(stamp);
        let tools = match &self.tools {
            Some(file) => self.defaults.load(file)?,
            None => self.defaults.compile(&json!([]).into(), None)?,
        };
        // Each waiting invocation holds two sockets, and the usual soft limit is 1,024.
        let _ = rlimit::increase_nofile_limit(u64::MAX);
        let (database, encryption_key) = (self.database.location()?, encryption_key("MIDCALL_ENCRYPTION_KEY")?);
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
        show_keys(
            engine
                .enable_keys(variable("MIDCALL_API_KEY").as_deref(), variable("MIDCALL_ADMIN_KEY").as_deref())
                .await?,
        );
        let server = Server::bind(&self.listen).await?;
        announce(server.address());
        let reloading = self.tools.map(|file| tokio::spawn(reload(engine.clone(), file, self.defaults, loaded)));
        let stopped = async {
            stop.await;
            tracing::info!("stopping");
            reloading.iter().for_each(|task| task.abort());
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
        key.iter().for_each(|key| terminal::note(format_args!("Your {what}, shown this once: {name}={key}")));
    }
}

/// Listens from now on, so that a signal during start-up is a clean stop too.
pub fn stop_signal(or_stdin: bool) -> std::io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    let signalled = {
        use tokio::signal::unix::{SignalKind, signal};
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        async move {
            tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        }
    };
    #[cfg(not(unix))]
    let signalled = async { drop(tokio::signal::ctrl_c().await) };
    Ok(async move {
        let closed = async { tokio::io::copy(&mut tokio::io::stdin(), &mut tokio::io::sink()).await };
        tokio::select! { () = signalled => {}, _ = closed, if or_stdin => {} }
    })
}

type Stamp = Option<(SystemTime, u64)>;

fn stamp(file: &Path) -> Stamp {
    let metadata = std::fs::metadata(file).ok()?;
    Some((metadata.modified().ok()?, metadata.len()))
}

/// Looking, unlike being notified, also works through symbolic links, renames and network mounts.
async fn reload(engine: Engine, file: PathBuf, defaults: FileDefaults, mut loaded: Stamp) {
    let mut previous = loaded;
    loop {
        sleep(LOOK_AT_FILE).await;
        let current = stamp(&file);
        // A file that is still changing may be half written, and half of a YAML file is often valid.
        if std::mem::replace(&mut previous, current) != current || std::mem::replace(&mut loaded, current) == current {
            continue;
        }
        let (file, defaults) = (file.clone(), defaults.clone());
        let reloaded = async {
            let tools = tokio::task::spawn_blocking(move || defaults.load(&file)).await??;
            let count = tools.tools().len();
            Ok::<_, Fatal>(engine.set_tools(tools).await.map(|()| count)?)
        };
        match reloaded.await {
            Ok(tools) => tracing::info!(tools, "the tools file was reloaded"),
            Err(error) => error
                .to_string()
                .lines()
                .for_each(|fault| tracing::error!(?fault, "the tools file was not reloaded; the old tools stay")),
        }
    }
}

//! `midcall call`

use std::path::PathBuf;
use std::process::ExitCode;

use futures_util::TryStreamExt;
use midcall_core::address::allow_flag;
use midcall_core::json;
use midcall_core::log::LogEntry;
use midcall_core::outcome::{Code, Outcome};
use midcall_core::request::ShownRequest;
use midcall_engine::{CallEvent, Catalog, Engine, Invocation, Options, Status};

use crate::options::{Fatal, FileDefaults, NetworkFlags, VarFlags};
use crate::terminal::{self, FAINT, STRONG, paint, safe};

#[derive(clap::Args)]
pub struct CallTool {
    file: PathBuf,
    /// The tool's name
    name: String,
    /// A JSON object, as a model would give it
    arguments: Option<String>,
    #[command(flatten)]
    vars: VarFlags,
    /// Answer the tool's `confirm` with a yes
    #[arg(long)]
    yes: bool,
    /// Print the request, and open no connection
    #[arg(long)]
    dry_run: bool,
    /// Print the result alone, as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    network: NetworkFlags,
    #[command(flatten)]
    defaults: FileDefaults,
}

impl CallTool {
    pub async fn run(self) -> Result<ExitCode, Fatal> {
        let mut tools = self.defaults.load(&self.file)?;
        if self.dry_run {
            return self.dry_run(&tools);
        }
        // This is a trial, not a call, so no event endpoint hears of it.
        tools.webhooks.clear();
        let origin =
            tools.tool(&self.name).and_then(|tool| tool.endpoint.as_ref()).map(|endpoint| endpoint.url.origin.clone());
        let engine = Engine::start(Options { tools, egress: self.network.egress()?, ..Options::default() }).await?;
        let tenant = engine.default_tenant();
        let call = tenant.start_quiet_call(self.vars.new_call()).await?.call;
        let mut result = call.invoke(self.invocation(1)).await?;
        let needs_confirmation = result.error.as_ref().is_some_and(|failure| failure.code == Code::NeedsConfirmation);
        if self.yes && needs_confirmation {
            result = call.invoke(self.invocation(2)).await?;
        }
        if result.status == Status::Pending {
            let mut events = Box::pin(call.events(0).await?);
            if let Some(CallEvent::Result(_, finished)) = events.try_next().await? {
                result = *finished;
            }
        }
        let entry = tenant.invocation(result.id).await?;
        if self.json {
            terminal::out(safe(json::text(&result)));
        } else {
            print_attempts(&entry);
            terminal::out(safe(&result.output));
            for (name, value) in &result.vars {
                terminal::note(format_args!("set {} = {}", safe(name), safe(value)));
            }
        }
        match (result.error.map(|failure| failure.code), origin, entry.hint) {
            (Some(Code::BlockedAddress), Some(origin), _) => {
                terminal::note(format_args!("hint: the address is not public; `{}` permits it", allow_flag(&origin)))
            }
            (Some(Code::NeedsConfirmation), ..) => terminal::note("hint: `--yes` answers the question"),
            (_, _, Some(hint)) => terminal::note(format_args!("hint: {hint}")),
            _ => {}
        }
        Ok(if result.status == Status::Ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    /// A person may try an internal tool too.
    fn invocation(&self, turn: u32) -> Invocation {
        Invocation { internal: true, turn: Some(turn), ..Invocation::new(&self.name, self.arguments.clone().into()) }
    }

    fn dry_run(&self, catalog: &Catalog) -> Result<ExitCode, Fatal> {
        let with_usual_case = |mut request: ShownRequest| {
            let headers = request.headers.into_iter();
            request.headers = headers.map(|(name, value)| (terminal::header_name(&name), value)).collect();
            request
        };
        match midcall_engine::preview(catalog, self.vars.new_call(), self.invocation(1))?.map(with_usual_case) {
            Ok(request) if self.json => terminal::out(safe(json::text(&request))),
            Ok(request) => {
                terminal::out(paint(STRONG, safe(format_args!("{} {}", request.method, request.url))));
                for (name, value) in &request.headers {
                    terminal::out(format_args!("{}: {}", paint(FAINT, name), safe(json::as_text(value))));
                }
                terminal::out(format_args!("\n{}", safe(&request.body)));
            }
            Err(refusal) => {
                terminal::out(safe(Outcome::error(refusal).output));
                return Ok(ExitCode::FAILURE);
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn print_attempts(entry: &LogEntry) {
    for (number, attempt) in (1..).zip(&entry.attempt_log) {
        let ending = attempt.error.clone().or(attempt.http_status.map(|status| format!("answered {status}")));
        terminal::note(paint(FAINT, format_args!("attempt {number}: {}", safe(ending.unwrap_or_default()))));
    }
    terminal::note(format_args!("{} in {:.1} ms", terminal::status(entry.status), entry.duration_ms));
}

//! `midcall call`

use std::path::PathBuf;
use std::process::ExitCode;

use midcall_core::address::allow_flag;
use midcall_core::id::Id;
use midcall_core::log::Entry;
use midcall_core::mask::MASK;
use midcall_core::outcome::{Code, Failure, Outcome};
use midcall_core::request::{Input, ShownRequest};
use midcall_core::signature::Message;
use midcall_core::{call, json, path};
use midcall_engine::{CallEvent, Catalog, Engine, Invocation, Options, Status};
use midcall_store::now;
use serde_json::Value;

use crate::options::{Fatal, FileDefaults, NetworkFlags, VarFlags};
use crate::terminal::{self, FAINT, STRONG, paint, safe};

#[derive(clap::Args)]
pub struct Call {
    file: PathBuf,
    /// The tool's name
    name: String,
    /// A JSON object, as a model would give it
    arguments: Option<String>,
    #[command(flatten)]
    vars: VarFlags,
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

impl Call {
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
        let mut result = call.invoke(Invocation::new(&self.name, self.arguments())).await?;
        if result.status == Status::Pending
            && let Some(CallEvent::Result(_, finished)) =
                futures_util::TryStreamExt::try_next(&mut Box::pin(call.events(0).await?)).await?
        {
            result = *finished;
        }
        let entry = tenant.invocation(result.id).await?;
        if self.json {
            terminal::out(safe(json::text(&result)));
        } else {
            print_attempts(&entry);
            terminal::out(safe(&result.output));
            result
                .vars
                .iter()
                .for_each(|(name, value)| terminal::note(format_args!("set {} = {}", safe(name), safe(value))));
        }
        match (result.error.map(|failure| failure.code), origin, entry.hint) {
            (Some(Code::BlockedAddress), Some(origin), _) => {
                terminal::note(format_args!("hint: the address is not public; `{}` permits it", allow_flag(&origin)))
            }
            (_, _, Some(hint)) => terminal::note(format_args!("hint: {hint}")),
            _ => {}
        }
        Ok(if result.status == Status::Ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    fn arguments(&self) -> Value {
        self.arguments.clone().into()
    }

    fn dry_run(&self, catalog: &Catalog) -> Result<ExitCode, Fatal> {
        let tenant_id = catalog.settings.tenant_id.clone().unwrap_or_else(|| uuid::Uuid::nil().to_string());
        let call =
            call::Call::start(Id::first_at(now()), &tenant_id, self.vars.new_call(), midcall_engine::random_uuid())?;
        match self.describe_request(catalog, &call) {
            Ok(request) if self.json => terminal::out(safe(json::text(&request))),
            Ok(request) => {
                terminal::out(paint(STRONG, safe(format_args!("{} {}", request.method, request.url))));
                request.headers.iter().for_each(|(name, value)| {
                    terminal::out(format_args!("{}: {}", paint(FAINT, name), safe(json::as_text(value))))
                });
                terminal::out(format_args!("\n{}", safe(&request.body)));
            }
            Err(refusal) => {
                terminal::out(safe(Outcome::error(refusal).output));
                return Ok(ExitCode::FAILURE);
            }
        }
        Ok(ExitCode::SUCCESS)
    }

    fn describe_request(&self, catalog: &Catalog, call: &call::Call) -> Result<ShownRequest, Failure> {
        let tool = catalog.tool(&self.name).ok_or_else(|| catalog.unknown_tool(call, &self.name))?;
        let mut arguments = tool.parameters.accept(self.arguments())?;
        tool.parameters.complete(&mut arguments, call)?;
        let (endpoint, key) =
            (tool.endpoint.as_ref().ok_or(Code::NoEndpoint)?, midcall_engine::random_uuid().to_string());
        let input =
            Input { name: &tool.name, call, arguments: &arguments, turn: 1, tool_call_id: None, idempotency_key: &key };
        let request = endpoint.build(input)?;
        let concealed = path::conceal(&arguments.clone().into(), &tool.reading.sensitive);
        let mut shown = ShownRequest::parse(
            &endpoint.show(Input { arguments: concealed.as_object().unwrap_or(&arguments), ..input }, None)?,
        );
        let message =
            Message { now: now(), method: endpoint.method.as_str(), target: &request.target, body: &request.body };
        for (name, value) in &endpoint.sign(&request, &call.record, message) {
            let value = value
                .to_str()
                .ok()
                .filter(|value| endpoint.keys.secrets().all(|secret| secret != *value))
                .unwrap_or(MASK);
            shown.headers.entry(name.as_str()).or_insert(value.into());
        }
        shown.headers = shown.headers.into_iter().map(|(name, value)| (terminal::header_name(&name), value)).collect();
        Ok(shown)
    }
}

fn print_attempts(entry: &Entry) {
    for (number, attempt) in (1..).zip(&entry.attempt_log) {
        let ending = attempt.error.clone().or(attempt.http_status.map(|status| format!("answered {status}")));
        terminal::note(paint(FAINT, format_args!("attempt {number}: {}", safe(ending.unwrap_or_default()))));
    }
    terminal::note(format_args!("{} in {:.1} ms", terminal::status(entry.status), entry.duration_ms));
}

//! `midcall demo`

mod clinic;
mod conversation;
mod traffic;

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use midcall_core::document::{ParsedFile, Syntax};
use midcall_core::load::{self, Fallbacks};
use midcall_engine::{Call, EgressOptions, Engine, NewCall, Options, Tenant};

use self::clinic::Clinic;

use crate::api::{App, Server};
use crate::options::Fatal;
use crate::receiver;
use crate::shutdown::stop_signal;
use crate::terminal::{self, FAINT, STRONG, paint};

#[derive(clap::Args)]
pub struct Demo {
    /// Then make more calls, and show them in the console until stopped
    #[arg(long)]
    console: bool,
    /// Where the console listens. By default, on a free port
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:0", requires = "console")]
    listen: String,
}

impl Demo {
    pub async fn run(self) -> Result<ExitCode, Fatal> {
        let console = if self.console { Some(Server::bind(&self.listen).await?) } else { None };
        let clinic = Arc::new(Clinic::new());
        let engine = start_clinic_and_engine(clinic.clone()).await?;
        terminal::out(paint(
            FAINT,
            "A call to a built-in clinic. The words are scripted; the HTTP requests are real.\n",
        ));
        conversation::play(&engine.default_tenant(), &clinic).await?;
        match console {
            Some(server) => show_console(server, engine, &clinic).await?,
            None => {
                terminal::out("Next: `midcall demo --console` to look inside, or `midcall init` for tools of your own.")
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Starts the clinic, and an engine that may reach nothing else on this machine and keeps its store in memory.
async fn start_clinic_and_engine(clinic: Arc<Clinic>) -> Result<Engine, Fatal> {
    let server = Server::bind("127.0.0.1:0").await?;
    let address = server.address();
    let environment = |name: &str| match name {
        "CLINIC_URL" => Some(format!("http://{address}")),
        "CLINIC_SECRET" => Some(clinic.secret.clone()),
        _ => None,
    };
    let file = ParsedFile::parse(include_bytes!("tools.yaml"), Syntax::Yaml)?;
    let tools = load::file(&file, &environment, &Fallbacks::default())?;
    tokio::spawn(receiver::receive(server, move |request| clinic.clone().answer(request)));
    let egress = EgressOptions { allow: vec![address.to_string().parse()?], ..EgressOptions::default() };
    Ok(Engine::start(Options { tools, egress, ..Options::default() }).await?)
}

async fn show_console(server: Server, engine: Engine, clinic: &Clinic) -> Result<(), Fatal> {
    let stop = stop_signal()?;
    let tenant = engine.default_tenant();
    traffic::failing_calls(&tenant, clinic).await?;
    let key = engine.enable_keys(None, None).await?.api_key.unwrap_or_default();
    terminal::out(format_args!(
        "\nOpen the console at {}\nSign in with the key {}\nCalls keep coming until you press Ctrl-C. Nothing is \
            saved.",
        paint(STRONG, format_args!("http://{}/console", server.address())),
        paint(STRONG, key)
    ));
    let stopped = async {
        tokio::select! { () = stop => Ok(()), failed = traffic::keep_calling(&tenant) => failed }
    };
    server.run(App { engine, metrics: Arc::default() }, stopped).await
}

/// From the numbers that North America keeps for fiction.
async fn start_call(tenant: &Tenant, number: u32) -> Result<Call, Fatal> {
    let call = NewCall {
        id: Some(format!("demo-{}", number + 1)),
        from_number: Some(format!("+120255501{:02}", (42 + number * 7) % 99)),
        to_number: Some("+12025550199".into()),
        ..NewCall::default()
    };
    Ok(tenant.start_call(call).await?.call)
}

/// The date so many days from now.
fn day(ahead: u32) -> String {
    let time = (midcall_store::now() + Duration::from_hours(24) * ahead).to_string();
    time.split('T').next().unwrap_or_default().to_owned()
}

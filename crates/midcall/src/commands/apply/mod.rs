//! `midcall apply`

mod env_file;
mod environment;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method};
use midcall_core::address::Origin;
use midcall_core::json;
use midcall_core::load::{self, Fallbacks};
use midcall_core::request::header_value;
use midcall_egress::{Destination, Outgoing};
use midcall_engine::{Change, ChangeKind};
use serde_json::{Value, json};
use tokio::time::timeout;

use self::environment::Environment;
use super::remote;
use crate::api::apply::Applied;
use crate::options::{Fatal, FileError, NetworkFlags, read_document};
use crate::terminal::{self, BAD, CAUTION, FAINT, GOOD, paint, safe};

const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Apply {
    file: PathBuf,
    /// The server. Its key is read from MIDCALL_API_KEY
    #[arg(long, env = "MIDCALL_URL", value_name = "URL", hide_env_values = true)]
    url: String,
    /// Act for this tenant, with the operator's key in MIDCALL_ADMIN_KEY
    #[arg(long, value_name = "ID")]
    tenant: Option<String>,
    /// NAME=value lines, read before the environment. Of several files, the last wins
    #[arg(long = "env-file", value_name = "FILE")]
    env_files: Vec<PathBuf>,
    /// Print what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    network: NetworkFlags,
}

impl Apply {
    pub async fn run(self) -> Result<ExitCode, Fatal> {
        let environment = Environment::read(&self.env_files)?;
        let file = self.filled_file(&environment)?;
        let no_answer = || format!("no answer came in {} s; it is safe to apply again", TIMEOUT.as_secs());
        let Applied { changes } = timeout(TIMEOUT, self.send(&file, &environment)).await.map_err(|_| no_answer())??;
        changes.iter().for_each(print);
        terminal::note(match (changes.is_empty(), self.dry_run) {
            (true, _) => "no changes",
            (false, true) => "this was a dry run, so nothing was changed",
            (false, false) => "applied",
        });
        Ok(ExitCode::SUCCESS)
    }

    /// Loads the file here first, where a fault has its line.
    fn filled_file(&self, environment: &Environment) -> Result<Value, Fatal> {
        let document = read_document(&self.file)?;
        let loaded = load::file(&document, &|name| environment.get(name), &Fallbacks::default());
        let catalog = loaded.map_err(|faults| FileError::Faulty { file: self.file.clone(), faults })?;
        // Taken from the catalog, which keeps digits as the file has them. In the document, YAML has read `007` as 7.
        let complete = |definition: &Value| environment.complete(definition.clone());
        let mut file = environment.complete(catalog.settings.definition.clone().into())?;
        file["tools"] = catalog.tools().iter().map(|tool| complete(&tool.definition)).collect::<Result<_, _>>()?;
        file["agents"] = json!(catalog.agents);
        if document.value.get("webhooks").is_some() {
            let webhooks = catalog.webhooks.iter().map(|webhook| complete(&webhook.definition));
            file["webhooks"] = webhooks.collect::<Result<_, _>>()?;
        }
        Ok(file)
    }

    async fn send(&self, file: &Value, environment: &Environment) -> Result<Applied, Fatal> {
        let key_name = if self.tenant.is_some() { "MIDCALL_ADMIN_KEY" } else { "MIDCALL_API_KEY" };
        let key = environment.get(key_name).filter(|key| !key.trim().is_empty());
        let key = key.ok_or_else(|| format!("{key_name} is not set"))?;
        let mut headers = HeaderMap::new();
        headers.insert(AUTHORIZATION, header_value(&format!("Bearer {key}")));
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if let Some(tenant) = &self.tenant {
            headers.insert("midcall-tenant", header_value(tenant));
        }
        let url: url::Url = self.url.parse().map_err(|error| format!("--url: {error}"))?;
        let origin = Origin::of(&url).map_err(|error| format!("--url: {error}"))?;
        let target = format!("{}/v1/definitions?dry_run={}", url.path().trim_end_matches('/'), self.dry_run);
        let outgoing = Outgoing { method: Method::PUT, target, headers, body: json::bytes(file).into() };

        let client = remote::client(&self.network, &origin)?;
        let response = client.fetch(&Destination { origin: origin.into(), tls: None }, outgoing).await?.read().await?;
        let answer: Value = serde_json::from_slice(&response.body).unwrap_or_default();
        match answer["error"]["message"].as_str() {
            Some(message) => Err(format!("the server answered {}: {message}", response.status).into()),
            None => Ok(serde_json::from_value(answer)
                .map_err(|_| format!("the server answered {}, and not as midcall does", response.status))?),
        }
    }
}

fn print(Change { kind, name, change, fields }: &Change) {
    let verb = match change {
        ChangeKind::Added => paint(GOOD, "added"),
        ChangeKind::Changed => paint(CAUTION, "changed"),
        ChangeKind::Moved => paint(FAINT, "moved"),
        ChangeKind::Removed => paint(BAD, "removed"),
    };
    let subject = format!("{} {name}", json::as_text(&json!(kind)));
    let detail = if fields.is_empty() { String::new() } else { format!(": {}", fields.join(", ")) };
    terminal::out(format_args!("{verb} {}{}", safe(subject.trim_end()), safe(detail)));
}

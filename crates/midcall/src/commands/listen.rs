//! `midcall listen`

use std::process::ExitCode;
use std::sync::Arc;

use http::StatusCode;
use midcall_core::address::Origin;
use midcall_core::mask::{self, MASK, Masker};
use midcall_core::profile::vapi;
use midcall_core::verify::Verification;
use midcall_egress::{Client, Destination, Egress};
use serde_json::{Value, json};
use url::Url;

use crate::api::{Reply, Server, reply};
use crate::options::Fatal;
use crate::receiver::{self, Received};
use crate::shutdown::stop_signal;
use crate::terminal::{self, FAINT, STRONG, paint, safe};

#[derive(clap::Args)]
pub struct Listen {
    /// The secret that requests should be signed with
    #[arg(long, env = "MIDCALL_WEBHOOK_SECRET", hide_env_values = true)]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    secret: String,
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7401")]
    listen: String,
    /// Pass each well-signed request on to this server, and give its answer
    #[arg(long, value_name = "ORIGIN", value_parser = origin)]
    forward: Option<Origin>,
}

fn origin(text: &str) -> Result<Origin, Fatal> {
    const WANTED: &str =
        "give a scheme, a host and a port alone, as in http://localhost:3000: a request keeps its path";
    let url = Url::parse(text).ok().filter(|url| url.path() == "/" && url.query().is_none()).ok_or(WANTED)?;
    Ok(Origin::of(&url)?)
}

struct Listener {
    secret: String,
    masker: Masker,
    forward: Option<(Client, Destination)>,
}

impl Listen {
    pub async fn run(self) -> Result<ExitCode, Fatal> {
        let stop = stop_signal()?;
        let forward = |origin: Origin| {
            // Naming the server is the permission to reach it.
            let allow = vec![format!("{}:{}", origin.host, origin.port).parse()?];
            let client = Egress::new(Default::default())?.client(allow);
            Ok::<_, Fatal>((client, Destination { origin: Arc::new(origin), tls: None }))
        };
        let listener = Arc::new(Listener {
            masker: Masker::for_secrets([self.secret.as_str()]),
            secret: self.secret,
            forward: self.forward.map(forward).transpose()?,
        });
        let server = Server::bind(&self.listen).await?;
        terminal::out(format_args!("midcall listening on http://{}", server.address()));
        let receiving = receiver::receive(server, move |request| listener.clone().answer(request));
        tokio::select! { () = receiving => {}, () = stop => {} }
        Ok(ExitCode::SUCCESS)
    }
}

/// In Vapi's format, only a result under the tool call's id is a success.
fn success(request: &Received, verdict: &Verification) -> Value {
    let done = json!({"ok": true});
    if verdict.profile != Some(vapi::PROFILE.name) {
        return done;
    }
    let body: Value = serde_json::from_slice(&request.body).unwrap_or_default();
    json!({"results": [{"toolCallId": body["message"]["toolCallList"][0]["id"], "result": done.to_string()}]})
}

impl Listener {
    async fn answer(self: Arc<Self>, request: Received) -> Option<Reply> {
        let verdict = request.verify(&self.secret);
        // In one write, so that requests that come together do not mingle.
        terminal::out(self.describe(&request, &verdict).join("\n"));
        let line = safe(self.masker.text(&format!("{} {}", request.method, request.target)));
        let (reply, note) = match &self.forward {
            _ if !verdict.is_good() => (receiver::refusal(StatusCode::UNAUTHORIZED, "bad signature"), String::new()),
            None => (reply::json(StatusCode::OK, &success(&request, &verdict)), String::new()),
            Some((client, to)) => match request.forward(client, to).await {
                Ok(reply) => (reply, format!(", from {}", to.origin)),
                Err(error) => (
                    receiver::refusal(StatusCode::BAD_GATEWAY, "the request could not be forwarded"),
                    format!(", because forwarding to {} failed: {}", to.origin, safe(error)),
                ),
            },
        };
        terminal::out(format_args!("  answered {} to {line}{note}", reply.status().as_u16()));
        Some(reply)
    }

    fn describe(&self, request: &Received, verdict: &Verification) -> Vec<String> {
        let shown = |bytes: &[u8]| safe(self.masker.text(&String::from_utf8_lossy(bytes)));
        let profile = verdict.profile.map_or("unsigned".into(), |name| format!("profile: {name}"));
        let title = paint(STRONG, format_args!("{} {}", request.method, shown(request.target.as_bytes())));
        let mut lines = vec![format!("\n{} {title}  ({profile})", paint(FAINT, midcall_store::now()))];
        for (name, value) in &request.headers {
            let is_secret = mask::is_secret_name(name.as_str()) && name != midcall_core::signature::IDEMPOTENCY_KEY;
            let value = if is_secret { MASK.into() } else { shown(value.as_bytes()) };
            lines.push(paint(FAINT, format_args!("  {}: {value}", terminal::header_name(name.as_str()))));
        }
        lines.extend((!request.body.is_empty()).then(|| format!("  {}", shown(&request.body))));
        lines.extend(receiver::describe(verdict).map(|line| format!("  {line}")));
        lines
    }
}

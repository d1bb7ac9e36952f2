//! `midcall mcp`: one JSON-RPC message to a line, on standard input and output.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use midcall_engine::{Call, Engine, Error, Invocation, Options, Tenant};
use midcall_formats::mcp::{self, Message, RpcResponse};
use tokio::io::{AsyncWriteExt, stdin, stdout};
use tokio::task::{AbortHandle, JoinHandle, JoinSet};
use tokio_util::codec::{AnyDelimiterCodec, AnyDelimiterCodecError, FramedRead};

use crate::declarations;
use crate::options::{Fatal, FileDefaults, NetworkFlags, VarFlags};

const MAX_LINE: usize = 1 << 20;
/// Past this many unanswered requests, no more are read.
const MOST_RUNNING: usize = 256;
/// How long actions that are still in flight may take once the input has ended.
const GRACE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Mcp {
    file: PathBuf,
    #[command(flatten)]
    vars: VarFlags,
    #[command(flatten)]
    network: NetworkFlags,
    #[command(flatten)]
    defaults: FileDefaults,
}

struct StdioServer {
    tenant: Tenant,
    vars: VarFlags,
    call: Call,
    running: JoinSet<Option<RpcResponse>>,
    /// By the request's id.
    cancellable: HashMap<String, AbortHandle>,
}

/// What becomes of one message.
enum Handling {
    Ready(Option<RpcResponse>),
    Running(JoinHandle<RpcResponse>),
}

impl Handling {
    /// None for a notification, and for a request that was cancelled.
    async fn answer(self) -> Option<RpcResponse> {
        match self {
            Self::Ready(answer) => answer,
            Self::Running(task) => task.await.ok(),
        }
    }
}

impl Mcp {
    pub async fn run(self) -> Result<ExitCode, Fatal> {
        let tools = self.defaults.load(&self.file)?;
        let engine = Engine::start(Options { tools, egress: self.network.egress()?, ..Options::default() }).await?;
        let tenant = engine.default_tenant();
        let call = tenant.start_call(self.vars.new_call()).await?.call;
        let server =
            StdioServer { tenant, vars: self.vars, call, running: JoinSet::new(), cancellable: HashMap::new() };
        let served = server.serve().await;
        engine.stop(GRACE).await?;
        served.map(|()| ExitCode::SUCCESS)
    }
}

impl StdioServer {
    /// Returns once the input has ended and all of it has been answered.
    async fn serve(mut self) -> Result<(), Fatal> {
        let mut lines =
            FramedRead::new(stdin(), AnyDelimiterCodec::new_with_max_length(vec![b'\n'], Vec::new(), MAX_LINE));
        let mut is_open = true;
        loop {
            let answer = tokio::select! {
                line = lines.next(), if is_open && self.running.len() < MOST_RUNNING => match line {
                    Some(Ok(line)) => self.handle_line(line).await?,
                    Some(Err(AnyDelimiterCodecError::Io(error))) => return Err(error.into()),
                    Some(Err(AnyDelimiterCodecError::MaxChunkLengthExceeded)) => {
                        // After an error, the stream gives one `None` and then goes on.
                        lines.next().await;
                        Some(RpcResponse::refusal("A message is at most 1 MiB"))
                    }
                    None => {
                        is_open = false;
                        None
                    }
                },
                Some(finished) = self.running.join_next() => finished.ok().flatten(),
                else => return Ok(()),
            };
            if let Some(answer) = answer {
                write(answer).await?;
            }
        }
    }

    /// The answer to one line, if it has one now.
    async fn handle_line(&mut self, line: bytes::Bytes) -> Result<Option<RpcResponse>, Error> {
        if line.trim_ascii().is_empty() {
            return Ok(None);
        }
        let Some(messages) = mcp::batch(&line, None) else {
            match self.start(&line).await? {
                Handling::Ready(answer) => return Ok(answer),
                running => self.running.spawn(running.answer()),
            };
            return Ok(None);
        };
        let mut answering = Vec::new();
        for message in messages {
            answering.push(self.start(message).await?.answer());
        }
        self.running.spawn(async { RpcResponse::batch(join_all(answering).await.into_iter().flatten()) });
        Ok(None)
    }

    async fn start(&mut self, message: &[u8]) -> Result<Handling, Error> {
        Ok(match mcp::read(message, None) {
            Message::CallTool { responder, name, arguments } => {
                let call = self.call().await?;
                let id = responder.id().to_owned();
                let invocation = Invocation { request_id: Some(id.clone()), ..Invocation::new(&name, arguments) };
                let responder = responder.into_owned();
                let task = tokio::spawn(async move {
                    match call.invoke(invocation).await {
                        Ok(result) => responder.tool_result(&result.text_for_model(), result.status.is_failure()),
                        Err(error) => responder.failure(&error.to_string()),
                    }
                });
                self.cancellable.retain(|_, task| !task.is_finished());
                self.cancellable.insert(id, task.abort_handle());
                Handling::Running(task)
            }
            Message::ListTools(responder) => {
                Handling::Ready(Some(responder.tools(&declarations::of(&self.call().await?.tools().await?))))
            }
            Message::Cancelled(id) => {
                if let Some(task) = self.cancellable.remove(id) {
                    task.abort();
                }
                // The client ignores an answer that crossed its cancel.
                self.call().await?.cancel_request(id).await?;
                Handling::Ready(None)
            }
            Message::Answered(answer) => Handling::Ready(Some(answer)),
            Message::Accepted => Handling::Ready(None),
        })
    }

    /// The open call, which is a new one if the last has ended: a desktop client keeps this process for days.
    async fn call(&mut self) -> Result<Call, Error> {
        let is_open = self.call.record().await.is_ok_and(|record| record.ended_at.is_none());
        if !is_open {
            // Frees an id that was given with `--var call_id=…`.
            let _ = self.call.erase().await;
            self.call = self.tenant.start_call(self.vars.new_call()).await?.call;
        }
        Ok(self.call.clone())
    }
}

async fn write(RpcResponse { mut body, .. }: RpcResponse) -> io::Result<()> {
    body.push(b'\n');
    let mut output = stdout();
    output.write_all(&body).await?;
    output.flush().await
}

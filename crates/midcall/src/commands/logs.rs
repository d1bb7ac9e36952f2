//! `midcall logs`

use std::collections::BTreeMap;
use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use midcall_core::id::InvocationId;
use midcall_core::json;
use midcall_core::log::LogEntry;
use midcall_engine::Status;
use midcall_store::{Access, LogFilter, Paging, Scope, Store, now};

use crate::options::{DatabaseFlag, Fatal, encryption_key};
use crate::shutdown::stop_signal;
use crate::terminal::{self, FAINT, STRONG, paint, safe};

const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// The log is in order of starting, and a read enters it when it ends, which is at most five minutes later.
const LATEST_ARRIVAL: Duration = Duration::from_secs(330);
/// Most polls stop at the first page with nothing new. One in this many reads back to [`LATEST_ARRIVAL`].
const POLLS_PER_FULL_SCAN: usize = 40;
const PAGE: u32 = 200;
const OUTPUT_SHOWN: usize = 200;

#[derive(clap::Args)]
pub struct Logs {
    /// Keep printing invocations as they finish
    #[arg(long, short)]
    follow: bool,
    /// How many of the latest to print
    #[arg(long, short = 'n', value_name = "N", default_value_t = 20)]
    limit: usize,
    /// Only this call's
    #[arg(long, value_name = "ID")]
    call: Option<String>,
    /// Only this tool's
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// Only these: ok, error, unknown or pending
    #[arg(long, value_parser = status)]
    status: Option<Status>,
    /// Whose log. By default, the default tenant's
    #[arg(long, value_name = "ID")]
    tenant: Option<String>,
    /// Print each whole entry as a line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    database: DatabaseFlag,
}

fn status(text: &str) -> Result<Status, serde_json::Error> {
    serde_json::from_value(text.into())
}

impl Logs {
    pub async fn run(self) -> Result<ExitCode, Fatal> {
        let key = encryption_key("MIDCALL_ENCRYPTION_KEY")?;
        let store = Store::open(self.database.location()?, key, Access::Inspect).await?;
        let scope = store.scope(store.find_tenant(self.tenant.clone()).await?.ok_or("there is no such tenant")?.key);

        // One pass finds both what to print and what `follow` has seen, so that no entry falls between the two.
        let since = now() - LATEST_ARRIVAL;
        let mut latest = Vec::new();
        let mut seen = BTreeMap::new();
        self.read_back(&scope, |page| {
            let recent = page.last().is_some_and(|entry| entry.created_at >= since);
            seen.extend(page.iter().map(|entry| (entry.id, entry.status)));
            latest.extend(page.into_iter().take(self.limit - latest.len()));
            latest.len() < self.limit || (self.follow && recent)
        })
        .await?;
        if latest.is_empty() && !self.follow {
            terminal::note("no invocations");
        }
        let has_reader = self.print(latest);
        if has_reader && self.follow {
            tokio::select! { followed = self.follow(&scope, seen) => followed?, () = stop_signal()? => {} }
        }
        Ok(ExitCode::SUCCESS)
    }

    /// Gives pages to `wants_more`, newest first.
    async fn read_back(&self, scope: &Scope, mut wants_more: impl FnMut(Vec<LogEntry>) -> bool) -> Result<(), Fatal> {
        let filter = LogFilter { call_id: self.call.clone(), name: self.tool.clone(), status: self.status };
        let mut cursor = None;
        loop {
            let page = scope.entries(filter.clone(), Paging { limit: Some(PAGE), cursor }).await?;
            cursor = page.next_cursor;
            if !wants_more(page.data) || cursor.is_none() {
                return Ok(());
            }
        }
    }

    async fn follow(&self, scope: &Scope, mut seen: BTreeMap<InvocationId, Status>) -> Result<(), Fatal> {
        for poll in 1.. {
            tokio::time::sleep(POLL_INTERVAL).await;
            let since = now() - LATEST_ARRIVAL;
            let mut news = Vec::new();
            seen.retain(|id, _| id.time() >= since);
            self.read_back(scope, |mut page| {
                page.retain(|entry| entry.created_at >= since);
                let recent = !page.is_empty();
                page.retain(|entry| seen.insert(entry.id, entry.status) != Some(entry.status));
                let had_news = !page.is_empty();
                news.extend(page.into_iter().filter(|entry| entry.status != Status::Pending || self.status.is_some()));
                let is_full_scan = poll % POLLS_PER_FULL_SCAN == 0;
                had_news || (recent && is_full_scan)
            })
            .await?;
            let has_reader = self.print(news);
            if !has_reader {
                break;
            }
        }
        Ok(())
    }

    /// Oldest first. False once nobody is reading.
    fn print(&self, newest_first: Vec<LogEntry>) -> bool {
        let text = |entry: &LogEntry| if self.json { safe(json::text(entry)) } else { describe(entry) };
        newest_first.iter().rev().all(|entry| writeln!(anstream::stdout(), "{}", text(entry)).is_ok())
    }
}

fn describe(entry: &LogEntry) -> String {
    let mut line = format!(
        "{} {}{} {} {:.1} ms{} {}",
        paint(FAINT, entry.created_at),
        terminal::status(entry.status),
        " ".repeat("unknown".len() - entry.status.as_str().len()),
        paint(STRONG, safe(&entry.name)),
        entry.duration_ms,
        if entry.replayed { " replayed" } else { "" },
        paint(FAINT, format_args!("call {}", safe(&entry.call_id))),
    );
    let told = entry.error.as_ref().map(|error| format!("{}: {}", error.code, error.message));
    let cause = entry.attempt_log.last().and_then(|attempt| attempt.error.as_ref());
    let output = entry.output.as_deref().map(|output| match json::prefix(output, OUTPUT_SHOWN) {
        start if start.len() < output.len() => format!("{start}…"),
        whole => whole.to_owned(),
    });
    let hint = entry.hint.as_ref().map(|hint| format!("hint: {hint}"));
    for detail in [told.or(output), cause.map(|cause| format!("cause: {cause}")), hint].into_iter().flatten() {
        line += &format!("\n    {}", safe(detail));
    }
    line
}

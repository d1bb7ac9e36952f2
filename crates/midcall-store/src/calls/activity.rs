//! Calls beside their invocations, so that a page of either takes one request.

use midcall_core::call::{CallRecord, CallState};
use midcall_core::id::{Id, InvocationId};
use midcall_core::log::{LogEntry, Record};
use midcall_core::outcome::{Code, Status};
use schemars::JsonSchema;
use serde::Serialize;

use super::search::{self, CallFilter, Found};
use crate::database::{Mode, Transaction, params};
use crate::log::bundles::{self, Summary};
use crate::log::rows::read_record;
use crate::log::{LogFilter, shown_entry};
use crate::page::{Page, Paging};
use crate::{Result, Scope};

const LATEST_LISTED: i64 = 4;
const FAILURES_LISTED: i64 = 20;

/// A call, and what its tools did.
#[derive(Debug, Serialize, JsonSchema)]
pub struct CallActivity {
    /// The call.
    #[serde(flatten)]
    pub call: CallRecord,
    /// Its latest 4 invocations, and its first 20 that are `error` or `unknown`, oldest first.
    pub invocations: Vec<Brief>,
    /// How many invocations it has in all.
    pub invocation_count: i64,
}

/// An invocation, in few words.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Brief {
    /// Its id in the log.
    pub id: InvocationId,
    /// Its tool's name.
    pub name: String,
    /// How it ended, or `pending`.
    pub status: Status,
    /// Why it failed.
    pub code: Option<Code>,
    /// It was given an earlier invocation's result.
    pub replayed: bool,
}

/// An action that waits for a person's word, and the call that made it.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Unsettled {
    /// The action's entry in the log.
    pub invocation: LogEntry,
    /// The call that made it.
    pub call: CallRecord,
}

impl Scope {
    /// The same calls as [`calls`](Self::calls) gives, each with what its tools did.
    pub async fn activity(&self, filter: CallFilter, paging: Paging) -> Result<Found<CallActivity>> {
        self.catch_up().await;
        self.search(move |tx, tenant| {
            let Page { data, next_cursor } = match search::find(tx, tenant, &filter, &paging)? {
                Ok(page) => page,
                Err(ambiguous) => return Ok(Err(ambiguous)),
            };
            let keys: Vec<_> = data.iter().map(|(key, _)| *key).collect();
            let mut summaries = bundles::summaries(tx, tenant, &keys, LATEST_LISTED as usize)?;
            let activity = |(key, call)| activity_of(tx, tenant, key, call, summaries.remove(&key).unwrap_or_default());
            let data = data.into_iter().map(activity).collect::<Result<_>>()?;
            Ok(Ok(Page { data, next_cursor }))
        })
        .await
    }

    /// The actions in doubt, newest first: one for each, however often it was replayed or sent again.
    pub async fn unsettled(&self, paging: Paging) -> Result<Page<Unsettled>> {
        let in_doubt = LogFilter { status: Some(Status::Unknown), ..LogFilter::default() };
        let Page { data: entries, next_cursor } = self.entries(in_doubt, paging).await?;
        self.run(Mode::Read, move |tx, tenant| {
            let mut data = Vec::new();
            for invocation in entries {
                let sql = "SELECT key, sealed FROM midcall_calls WHERE tenant = ?1 AND id = ?2";
                // The call may have been erased since its entry was read.
                if let Some(mut row) = tx.one(sql, params![tenant, invocation.call_id])? {
                    let call: CallState = tx.shared.sealer.open(row.int()?, row.bytes()?)?;
                    data.push(Unsettled { invocation, call: call.shown() });
                }
            }
            Ok(Page { data, next_cursor })
        })
        .await
    }
}

fn activity_of(tx: &mut Transaction, tenant: Id, key: Id, call: CallRecord, bundled: Summary) -> Result<CallActivity> {
    // The nulls stand for the columns of a record that a brief has no use for.
    let sql = "SELECT id, NULL, name, status, detail, NULL, NULL, NULL, NULL, \
            (SELECT count(*) FROM midcall_invocations WHERE call = ?1) \
        FROM midcall_invocations WHERE id IN ( \
            SELECT id FROM (SELECT id FROM midcall_invocations WHERE call = ?1 ORDER BY id DESC LIMIT ?2) AS latest \
            UNION ALL \
            SELECT id FROM (SELECT id FROM midcall_invocations WHERE call = ?1 AND status IN ('error', 'unknown') \
                ORDER BY id LIMIT ?3) AS failures)";
    let (mut records, mut invocation_count) = (Vec::new(), 0);
    for mut row in tx.query(sql, params![key, LATEST_LISTED, FAILURES_LISTED])? {
        records.push(read_record(row.int()?, &mut row)?);
        invocation_count = row.int()?;
    }
    invocation_count += bundled.count as i64;
    records.extend(bundles::records(tx, &bundled.latest)?.into_iter().map(|(_, record)| record));
    let mut invocations = Vec::new();
    for record in listed(records) {
        let LogEntry { id, name, status, error, replayed, .. } = shown_entry(tx, tenant, record.entry(String::new()))?;
        invocations.push(Brief { id, name, status, code: error.map(|error| error.code), replayed });
    }
    Ok(CallActivity { call, invocations, invocation_count })
}

/// The first failures and the latest of all, oldest first.
fn listed(mut records: Vec<Record>) -> Vec<Record> {
    records.sort_by_key(|record| record.id);
    let latest = records.split_off(records.len().saturating_sub(LATEST_LISTED as usize));
    let failures = records.into_iter().filter(|record| matches!(record.status, Status::Error | Status::Unknown));
    failures.take(FAILURES_LISTED as usize).chain(latest).collect()
}

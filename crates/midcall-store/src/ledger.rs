//! The rows of invocations that are recorded before they run: actions, their replays, and background tools.

use std::ops::Not;
use std::sync::LazyLock;

use midcall_core::call::Vars;
use midcall_core::id::{Id, InvocationId};
use midcall_core::json;
use midcall_core::log::Record;
use midcall_core::outcome::{Outcome, Status};
use midcall_core::repeat::Bindings;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::backend::{Mode, Param, Row, ToParam, params};
use crate::transaction::Transaction;
use crate::{Result, Scope};

/// What a replay or a resend needs, in the clear. It is stored sealed, and dropped soon after the call ends.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Memo {
    /// The model's own, as mended.
    pub arguments: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Bindings::is_empty")]
    pub used: Bindings,
    #[serde(skip_serializing_if = "Bindings::is_empty")]
    pub left: Bindings,
    /// Dropped once no resend can follow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sent: Option<Sent>,
    /// Stored only where the log shows something else. A row then shrinks when it gets its result, and so splits no page.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    #[serde(skip_serializing_if = "Vars::is_empty")]
    pub vars: Vars,
    /// Its place in the call's history.
    pub order: i64,
    #[serde(skip_serializing_if = "Not::not")]
    pub background: bool,
    /// It timed out, and its node is still listening.
    #[serde(skip_serializing_if = "Not::not")]
    pub awaited: bool,
    /// It was answered `already_done`.
    #[serde(skip_serializing_if = "Not::not")]
    pub told_done: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sent {
    pub origin: String,
    pub target: String,
    pub body: String,
    pub idempotency_key: String,
}

#[derive(Clone, Debug)]
pub struct Action {
    pub record: Record,
    pub memo: Memo,
    pub(crate) call: Id,
    pub(crate) identity: Option<i64>,
    pub(crate) action: Option<i64>,
}

impl Action {
    pub fn is_running(&self) -> bool {
        self.record.status == Status::Pending || self.memo.awaited
    }
}

/// The columns that [`read_record`] takes after the id.
pub const RECORD: &str = "tool_call_id, name, status, detail, arguments, request, output";

pub fn read_record(id: InvocationId, row: &mut Row) -> Result<Record> {
    let mut record =
        Record { id, tool_call_id: row.maybe_text(), name: row.text()?, status: row.word()?, detail: row.json()? };
    record.detail.arguments = row.maybe_text().map(RawValue::from_string).transpose()?;
    (record.detail.request, record.detail.output) = (row.maybe_text(), row.maybe_text());
    Ok(record)
}

/// The columns that only rows of the ledger have.
#[derive(Default)]
pub struct Marks {
    pub identity: Option<i64>,
    pub action: Option<i64>,
    pub replay: Option<bool>,
    pub node: Option<i64>,
    pub memo: Option<Vec<u8>>,
}

pub struct NewRow<'a> {
    pub tenant: Id,
    pub call: Id,
    pub record: &'a Record,
    pub marks: Marks,
}

/// One statement opens the table and its indexes once for all its rows.
const ROWS_A_STATEMENT: usize = 32;
const COLUMNS: usize = 15;

fn insert_statement(rows: usize) -> String {
    let row = |row| (1..=COLUMNS).map(|column| format!("?{}", row * COLUMNS + column)).collect::<Vec<_>>().join(", ");
    format!(
        "INSERT INTO invocations (id, tenant, call, tool_call_id, name, status, identity, action, replay, node, memo, \
         detail, arguments, request, output) VALUES ({}) ON CONFLICT DO NOTHING",
        (0..rows).map(row).collect::<Vec<_>>().join("), (")
    )
}

impl NewRow<'_> {
    fn values<'a>(&'a self, detail_text: &'a str) -> [Param<'a>; COLUMNS] {
        let Record { id, tool_call_id, name, status, detail } = self.record;
        let Marks { identity, action, replay, node, memo } = &self.marks;
        [
            id.param(),
            self.tenant.param(),
            self.call.param(),
            tool_call_id.param(),
            name.param(),
            Param::Text(status.as_str()),
            identity.param(),
            action.param(),
            replay.param(),
            node.param(),
            memo.param(),
            Param::Text(detail_text),
            detail.arguments.as_deref().map_or(Param::Null, |arguments| Param::Text(arguments.get())),
            detail.request.param(),
            detail.output.param(),
        ]
    }
}

impl Transaction<'_> {
    pub fn action(&mut self, tenant: Id, id: InvocationId) -> Result<Option<Action>> {
        let sql =
            format!("SELECT {RECORD}, memo, call, identity, action FROM invocations WHERE id = ?1 AND tenant = ?2");
        let Some(mut row) = self.one(&sql, params![id, tenant])? else { return Ok(None) };
        let record = read_record(id, &mut row)?;
        let mut memo: Option<Memo> =
            row.maybe_bytes().map(|sealed| self.shared.sealer.open(id.0, sealed)).transpose()?;
        if let Some(memo) = memo.as_mut().filter(|_| record.status != Status::Pending) {
            memo.outcome.get_or_insert_with(|| record.outcome());
        }
        let memo = memo.unwrap_or_default();
        Ok(Some(Action { record, memo, call: row.id()?, identity: row.maybe_int(), action: row.maybe_int() }))
    }

    /// Safe to repeat.
    pub fn insert_invocations(&mut self, rows: &[NewRow]) -> Result<()> {
        static ONE: LazyLock<String> = LazyLock::new(|| insert_statement(1));
        static MANY: LazyLock<String> = LazyLock::new(|| insert_statement(ROWS_A_STATEMENT));
        let many = rows.chunks_exact(ROWS_A_STATEMENT);
        let singles = many.remainder().chunks(1).map(|row| (&*ONE, row));
        many.map(|rows| (&*MANY, rows)).chain(singles).try_for_each(|(sql, rows)| {
            let details: Vec<_> = rows.iter().map(|row| json::text(&row.record.detail)).collect();
            let values: Vec<_> = rows.iter().zip(&details).flat_map(|(row, detail)| row.values(detail)).collect();
            self.execute(sql, &values)
        })
    }

    /// A result that has changed has not been seen.
    pub fn update_invocation(&mut self, record: &Record, memo: &mut Memo) -> Result<()> {
        let Record { id, status, detail, .. } = record;
        let has_memo = memo.outcome.is_some();
        let in_log = memo.outcome.take_if(|outcome| record.shows(outcome));
        let sealed = has_memo.then(|| self.shared.sealer.seal(id.0, memo));
        memo.outcome = memo.outcome.take().or(in_log);
        let sql = "UPDATE invocations SET status = ?2, memo = ?3, detail = ?4, request = ?5, output = ?6, \
            seen_turn = CASE WHEN status = ?2 THEN seen_turn END WHERE id = ?1";
        self.execute(sql, params![id, status.as_str(), sealed, json::text(detail), detail.request, detail.output])
    }
}

impl Scope {
    pub async fn action(&self, id: InvocationId) -> Result<Option<Action>> {
        self.run(Mode::Read, move |tx, tenant| tx.action(tenant, id)).await
    }

    /// Records that the runtime was given a result of this status in a turn, if it was. With `done`, this node has
    /// nothing more to record of the invocation.
    ///
    /// This follows the answer. Were it part of the result's own commit, a crash between the two would leave a write
    /// marked as seen that the model never saw, and its repeat would be sent.
    pub async fn mark(&self, id: InvocationId, seen: Option<(Status, u32)>, done: bool) -> Result<()> {
        self.run(Mode::Write, move |tx, tenant| {
            let sql = "UPDATE invocations SET node = CASE WHEN ?3 = CAST(0 AS BIGINT) THEN node END, \
                seen_turn = CASE WHEN cancelled IS NULL AND status = ?4 THEN ?5 ELSE seen_turn END WHERE id = ?1 \
                AND tenant = ?2";
            tx.execute(
                sql,
                params![id, tenant, done, seen.map(|(status, _)| status.as_str()), seen.map(|(_, turn)| turn)],
            )
        })
        .await
    }
}

//! The results of background tools, in the order in which a call's stream gives them.

use midcall_core::call::Call;
use midcall_core::id::{Id, InvocationId};
use midcall_core::log::Record;
use midcall_core::outcome::ToolResult;

use crate::backend::{Mode, params};
use crate::ledger::Memo;
use crate::transaction::Transaction;
use crate::{Result, Scope};

impl Transaction<'_> {
    /// The call's lock makes the sequence commit in order, so a stream that resumes misses nothing.
    pub fn publish(&mut self, call: &Call, record: &Record, memo: &Memo) -> Result<()> {
        let Some(outcome) = memo.outcome.clone() else { return Ok(()) };
        let sealed = self.shared.sealer.seal(call.key.0, &record.result(&call.record.id, outcome, memo.vars.clone()));
        let sql = "INSERT INTO background_results SELECT ?1, coalesce(max(sequence), 0) + 1, ?2, ?3 \
            FROM background_results WHERE call = ?1";
        self.execute(sql, params![call.key, record.id, sealed])
    }
}

impl Scope {
    /// The next one, with its sequence number and the invocation that asked for it.
    pub async fn background_result(&self, call: Id, after: i64) -> Result<Option<(i64, InvocationId, ToolResult)>> {
        self.run(Mode::Read, move |tx, tenant| {
            let sql = "SELECT sequence, invocation, results.sealed FROM background_results AS results JOIN calls ON \
                calls.key = call \
                WHERE call = ?1 AND tenant = ?2 AND sequence > ?3 ORDER BY sequence LIMIT 1";
            let row = tx.one(sql, params![call, tenant, after])?;
            row.map(|mut row| Ok((row.int()?, row.id()?, tx.shared.sealer.open(call.0, row.bytes()?)?))).transpose()
        })
        .await
    }
}

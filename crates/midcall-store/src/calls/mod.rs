//! Finding calls, and erasing one.

mod activity;
pub(crate) mod number;
mod search;

use midcall_core::call::CallRecord;
use midcall_core::id::Id;

pub use self::activity::{Brief, CallActivity, Unsettled};
pub use self::search::{AmbiguousNumber, CallFilter, Found};
use crate::database::{Mode, Transaction, params};
use crate::log::bundles::erase_a_period;
use crate::page::{Page, Paging};
use crate::retention::Deletion;
use crate::{Result, Scope};

/// In place of the invocation that held a ticket, once its call is erased.
pub(crate) const ERASED: i64 = 0;

impl Scope {
    /// Newest first, with what is sensitive masked.
    pub async fn calls(&self, filter: CallFilter, paging: Paging) -> Result<Found<CallRecord>> {
        let found = self.search(move |tx, tenant| search::find(tx, tenant, &filter, &paging)).await?;
        Ok(found.map(|Page { data, next_cursor }| Page {
            data: data.into_iter().map(|(_key, call)| call).collect(),
            next_cursor,
        }))
    }

    /// Deletes a call that has ended, with its ledger, its log and its notices.
    pub async fn erase_call(&self, key: Id) -> Result<()> {
        self.store.flush().await?;
        self.store.run(Mode::Write, move |tx| hand_over_tickets(tx, key)).await?;
        self.store.delete_in_steps(Deletion::of("midcall_invocations", "id", "call = ?1"), &[key.0]).await?;
        while self.run(Mode::Write, move |tx, tenant| erase_a_period(tx, tenant, key)).await? {}
        self.run(Mode::Durable, move |tx, tenant| {
            // The call's own row goes first, since nothing more can be added for a call that has none.
            tx.execute("DELETE FROM midcall_calls WHERE key = ?1 AND tenant = ?2", params![key, tenant])?;
            for table in ["invocations", "notices", "streams", "shares"] {
                tx.execute(&format!("DELETE FROM midcall_{table} WHERE call = ?1"), params![key])?;
            }
            while erase_a_period(tx, tenant, key)? {}
            tx.scrub = true;
            Ok(())
        })
        .await
    }
}

/// The caller's earlier actions must not seem to stand because their undo was erased. So the call before this one takes
/// over its bare tickets, which then last no longer than that call's own.
fn hand_over_tickets(tx: &mut Transaction, call: Id) -> Result<()> {
    let earlier = "SELECT earlier.call FROM midcall_shares AS earlier \
        WHERE earlier.caller = own.caller AND earlier.ticket < own.ticket AND earlier.call <> ?1";
    let sql = format!(
        "UPDATE midcall_shares AS own SET invocation = {ERASED}, call = ({earlier} ORDER BY earlier.ticket DESC LIMIT 1) \
         WHERE own.call = ?1 AND EXISTS ({earlier})"
    );
    tx.execute(&sql, params![call])
}

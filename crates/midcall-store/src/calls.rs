//! Finding calls, and erasing one.

use midcall_core::call::{Call, CallRecord};
use midcall_core::id::Id;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::database::{Mode, params};
use crate::page::{Page, Paging, Search};
use crate::{Result, Scope};

/// Which calls to list.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct CallFilter {
    pub from_number: Option<String>,
    pub to_number: Option<String>,
    pub agent: Option<String>,
}

impl Scope {
    /// Newest first, with what is sensitive masked.
    pub async fn calls(&self, filter: CallFilter, paging: Paging) -> Result<Page<CallRecord>> {
        self.run(Mode::Read, move |tx, tenant| {
            let sealer = &tx.shared.sealer;
            let search = Search::new("SELECT key, sealed FROM midcall_calls")
                .and("tenant =", &tenant)
                .and("from_number =", &filter.from_number)
                .and("to_number =", &filter.to_number)
                .and("agent =", &filter.agent);
            search.page(&mut **tx, "key", &paging, |key, mut row| Ok(sealer.open::<Call>(key.0, row.bytes()?)?.shown()))
        })
        .await
    }

    /// Deletes a call that has ended, with its ledger, its log and its notices.
    pub async fn erase_call(&self, key: Id) -> Result<()> {
        self.store.flush().await?;
        self.store.delete_in_steps("midcall_invocations", "id", "call = ?1", vec![key.0]).await?;
        self.run(Mode::Durable, move |tx, tenant| {
            // The call's own row goes first, since nothing more can be added for a call that has none.
            tx.execute("DELETE FROM midcall_calls WHERE key = ?1 AND tenant = ?2", params![key, tenant])?;
            for table in ["invocations", "notices", "streams", "shares"] {
                tx.execute(&format!("DELETE FROM midcall_{table} WHERE call = ?1"), params![key])?;
            }
            tx.scrub = true;
            Ok(())
        })
        .await
    }
}

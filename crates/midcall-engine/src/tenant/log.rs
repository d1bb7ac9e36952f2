//! Reading a tenant's calls and its log.

use midcall_core::call::CallRecord;
use midcall_core::id::InvocationId;
use midcall_core::log::Entry;
use midcall_core::stats::Stats;
use midcall_store::{CallFilter, LogFilter, Page, Paging};

use crate::{Error, Result, Tenant};

impl Tenant {
    /// Its calls, newest first.
    pub async fn calls(&self, filter: CallFilter, paging: Paging) -> Result<Page<CallRecord>> {
        Ok(self.scope().calls(filter, paging).await?)
    }

    /// Its log, newest first.
    pub async fn invocations(&self, filter: LogFilter, paging: Paging) -> Result<Page<Entry>> {
        Ok(self.scope().entries(filter, paging).await?)
    }

    /// One entry of its log.
    pub async fn invocation(&self, id: InvocationId) -> Result<Entry> {
        self.scope().entry(id).await?.ok_or(Error::NotFound("invocation"))
    }

    /// Each tool's volume and latency over the last hours.
    pub async fn stats(&self, hours: u32) -> Result<Stats> {
        Ok(self.scope().stats(hours).await?)
    }
}

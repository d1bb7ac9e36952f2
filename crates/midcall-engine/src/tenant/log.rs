//! Reading a tenant's calls and its log.

use midcall_core::call::CallRecord;
use midcall_core::id::InvocationId;
use midcall_core::log::LogEntry;
use midcall_core::stats::Stats;
use midcall_store::{AmbiguousNumber, CallActivity, CallFilter, LogFilter, Page, Paging, Unsettled};

use crate::{Error, Result, Tenant};

impl From<AmbiguousNumber> for Error {
    fn from(ambiguous: AmbiguousNumber) -> Self {
        Self::Invalid(ambiguous.to_string())
    }
}

impl Tenant {
    /// Its calls, newest first.
    pub async fn calls(&self, filter: CallFilter, paging: Paging) -> Result<Page<CallRecord>> {
        Ok(self.scope().calls(filter, paging).await??)
    }

    /// The same, each with what its tools did.
    pub async fn activity(&self, filter: CallFilter, paging: Paging) -> Result<Page<CallActivity>> {
        Ok(self.scope().activity(filter, paging).await??)
    }

    /// Its actions in doubt, newest first, each with its call.
    pub async fn unsettled(&self, paging: Paging) -> Result<Page<Unsettled>> {
        Ok(self.scope().unsettled(paging).await?)
    }

    /// Its log, newest first.
    pub async fn invocations(&self, filter: LogFilter, paging: Paging) -> Result<Page<LogEntry>> {
        Ok(self.scope().entries(filter, paging).await?)
    }

    /// One entry of its log.
    pub async fn invocation(&self, id: InvocationId) -> Result<LogEntry> {
        self.scope().entry(id).await?.ok_or(Error::NotFound("invocation"))
    }

    /// Each tool's volume and latency over the last hours.
    pub async fn stats(&self, hours: u32) -> Result<Stats> {
        Ok(self.scope().stats(hours).await?)
    }
}

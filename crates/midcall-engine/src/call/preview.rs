//! Showing the request that an invocation would send.

use std::time::Duration;

use midcall_core::call::NewCall;
use midcall_core::catalog::Catalog;
use midcall_core::id::Id;
use midcall_core::ledger::{Ask, Context, Ledger, Lookup, Origin};
use midcall_core::mask::MASK;
use midcall_core::outcome::{Code, Failure};
use midcall_core::request::ShownRequest;
use midcall_core::signature::Message;
use midcall_store::now;

use super::start::new_call_state;
use crate::{Invocation, Result};

/// The request for this invocation in a new call, built by the steps that a real one takes, with its secrets masked.
///
/// No guard is asked, since a new call has no past. The inner error is what the model would be told.
pub fn preview(catalog: &Catalog, new: NewCall, invocation: Invocation) -> Result<Result<ShownRequest, Failure>> {
    let mut catalog = catalog.clone();
    catalog.settings.log_content = Some(true);
    let now = now();
    let tenant_id = catalog.settings.tenant_id.clone().unwrap_or_else(|| uuid::Uuid::nil().to_string());
    let ledger = Ledger::start(new_call_state(&catalog, Id::first_at(now), &tenant_id, new)?);
    let key = crate::random_uuid().to_string();
    let ask = Ask::new(&catalog, Id::first_at(now), &invocation.name, invocation.arguments, key);
    let ask = Ask { origin: if invocation.internal { Origin::Runtime } else { Origin::Model }, ..ask };
    let context = Context {
        catalog: &catalog,
        now,
        calendar: now,
        elapsed: Duration::ZERO,
        node: 0,
        new_notice_id: &Id::default,
        shared: &[],
    };
    Ok(ledger.look_up(&ask, Lookup::DryRun, &context).and_then(|dispatch| {
        let endpoint = dispatch.tool.endpoint.as_ref().ok_or(Code::NoEndpoint)?;
        let request = &dispatch.request;
        let record = dispatch.unrecorded.unwrap_or_default();
        let mut shown = ShownRequest::parse(&record.detail.request.unwrap_or_default());
        let message = Message { now, method: endpoint.method.as_str(), target: &request.target, body: &request.body };
        for (name, value) in &endpoint.sign(request, &dispatch.call.record, message) {
            let value = value.to_str().ok().filter(|value| endpoint.keys.secrets().all(|secret| secret != *value));
            shown.headers.entry(name.as_str()).or_insert(value.unwrap_or(MASK).into());
        }
        Ok(shown)
    }))
}

//! Tools used with no conversation around them: each use is in a call of its own.

use futures_util::StreamExt;
use midcall_core::call::NewCall;
use midcall_core::catalog::Catalog;
use midcall_core::outcome::{Code, Failure, Status, ToolResult};
use midcall_core::spec::Effect;
use midcall_core::tool::Tool;
use tokio::sync::oneshot;

use crate::{Invocation, ModelTool, Result, Tenant};

/// With a new call for each use, nothing could tell that a `once` had been done, nothing could count uses for
/// `at_most`, and no caller could confirm.
fn is_offered(catalog: &Catalog, tool: &Tool) -> bool {
    let mut tools = catalog.runs(tool).iter().filter_map(|name| catalog.tool(name));
    let is_counted = |tool: &Tool| tool.guard.as_ref().is_some_and(|guard| guard.at_most.is_some());
    !catalog.confirms(tool) && !tools.any(|tool| tool.effect() == Effect::Once || is_counted(tool))
}

impl Tenant {
    /// The tools that [`invoke_alone`](Self::invoke_alone) runs.
    pub async fn single_use_tools(&self) -> Result<Vec<ModelTool>> {
        let catalog = self.catalog().await?;
        let now = self.node().calendar_time();
        Ok(self.heavy(move || ModelTool::all_of(&catalog, now, |tool| is_offered(&catalog, tool))).await)
    }

    /// Runs a tool in a new call, which ends once the tool has. The inner error is for the model.
    pub async fn invoke_alone(&self, invocation: Invocation) -> Result<Result<ToolResult, Failure>> {
        let catalog = self.catalog().await?;
        if catalog.named(&invocation.name).is_some_and(|tool| !tool.internal && !is_offered(&catalog, tool)) {
            let message = format!("`{}` runs only within a call, and this is not one.", invocation.name);
            return Ok(Err(Failure::new(Code::UnknownTool, message)));
        }
        let call = self.start_quiet_call(NewCall::default()).await?.call;
        // A task ends the call, so that the answer does not wait for that, and hanging up does not prevent it.
        let (answered, status) = oneshot::channel();
        let node = self.node();
        let call_to_end = call.clone();
        let end = async move {
            if status.await == Ok(Status::Pending)
                && let Ok(results) = call_to_end.events(0).await
            {
                Box::pin(results).next().await;
            }
            // If this fails, the call ends as an idle one does.
            let _ = call_to_end.end().await;
        };
        node.work.spawn_on(end, &node.runtime);
        let result = call.invoke(invocation).await?;
        let _ = answered.send(result.status);
        Ok(Ok(result))
    }
}

//! Everything between "send this request" and "here is what came of it".
//!
//! An exchange knows nothing of the call's history or of the store. It makes the attempts that the tool's rules allow
//! within one deadline, and reads the last answer into an [`Ending`].

mod attempts;
mod breakers;
mod ending;
mod heavy;
mod outbound;
mod reply;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use midcall_core::call::CallState;
use midcall_core::catalog::Catalog;
use midcall_core::mask::Masker;
use midcall_core::outcome::{Code, Outcome};
use midcall_core::request::{Endpoint, Request};
use midcall_core::response::Ending;
use midcall_core::tool::Tool;
use midcall_egress::{Client, Destination};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::attempts::{AttemptProgress, Attempts};
use self::breakers::Health;
pub use self::outbound::{Budgets, Outbound};
use self::reply::{EndpointReply, Sending};
use crate::live::Replica;

/// How long after its deadline an action's answer is still listened for.
pub const LATE_WINDOW: Duration = Duration::from_secs(60);

/// One request to send, and all that sending it and reading its answer need.
pub struct Exchange<'a> {
    pub outbound: &'a Arc<Outbound>,
    pub client: &'a Client,
    pub catalog: &'a Arc<Catalog>,
    pub tool: &'a Arc<Tool>,
    /// The tool of the action that this request asks about, for `reconcile`.
    pub asked_about: Option<&'a Arc<Tool>>,
    pub request: &'a Request,
    pub call: &'a CallState,
    /// Finds the sensitive values of the call and of these arguments. None if there are none.
    pub sensitive: Option<&'a Arc<Masker>>,
    /// Knows the secrets that the call gets while the request is out.
    pub ledger: Option<&'a Replica>,
    pub tool_call_id: Option<&'a str>,
    pub traceparent: Option<&'a str>,
    pub tracestate: Option<&'a str>,
    pub started: Instant,
    pub deadline: Instant,
    /// Cancels a read at any time, and an action until it is sent.
    pub stop: &'a CancellationToken,
    /// Asked just before every write to a socket. False means that this node has lost its lease.
    pub may_send: &'a (dyn Fn() -> bool + Sync),
    /// Whether an earlier sending of this very request may have taken effect.
    pub in_doubt: bool,
    /// Whether to fill in [`Ending::body`].
    pub keep_body: bool,
}

/// An action that was sent, and had no answer at its deadline. Dropping it stops listening.
pub struct Overdue {
    sending: Sending,
    progress: AttemptProgress,
}

impl Exchange<'_> {
    /// Sends the request, and ends by the deadline.
    pub async fn run(&self) -> (Ending, Option<Overdue>) {
        let Some(endpoint) = &self.tool.endpoint else {
            return (Ending::unsent(Outcome::error(Code::NoEndpoint)), None);
        };
        self.outbound.heavy.note_use();
        if !self.outbound.breakers.admit(&self.tool.name, &destination(endpoint)) {
            return (Ending::unsent(Outcome::failed(Code::CircuitOpen.into(), self.in_doubt)), None);
        }
        let mut attempts = Attempts::new(self, endpoint, AttemptProgress::default());
        attempts.progress.in_doubt = self.in_doubt;
        let (reply, overdue) = match attempts.run().await {
            EndpointReply::Overdue(sending) => {
                (EndpointReply::Failed(Code::Timeout), Some(Overdue { sending, progress: attempts.progress.clone() }))
            }
            reply => (reply, None),
        };
        self.record_health(endpoint, attempts.progress.health);
        (self.ending(reply, attempts.progress, self.deadline).await, overdue)
    }

    /// Listens for the [`LATE_WINDOW`]. If nothing comes, the ending is `unknown` and sets no variable.
    pub async fn late_answer(&self, overdue: Overdue) -> Ending {
        let Some(endpoint) = &self.tool.endpoint else { return Ending::unsent(Outcome::error(Code::NoEndpoint)) };
        let until = self.deadline + LATE_WINDOW;
        let mut attempts = Attempts::new(self, endpoint, overdue.progress);
        let Some(reply) = attempts.late_reply(overdue.sending).await else {
            let ending = self.ending(EndpointReply::Failed(Code::Timeout), attempts.progress, until).await;
            return Ending { found: Vec::new(), ..ending };
        };
        // Its timeout has been counted as a failure already.
        if attempts.progress.health == Health::Alive {
            self.record_health(endpoint, Health::Alive);
        }
        self.ending(reply, attempts.progress, until).await
    }

    fn record_health(&self, endpoint: &Endpoint, health: Health) {
        self.outbound.breakers.record(&self.tool.name, &destination(endpoint), self.call.key, health);
    }
}

/// Where an endpoint's connections go.
pub fn destination(endpoint: &Endpoint) -> Destination {
    Destination { origin: endpoint.url.origin.clone(), tls: endpoint.tls.clone() }
}

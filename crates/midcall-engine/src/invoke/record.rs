//! Sending a request and turning what came of it into an outcome, a log record and an answer.

use midcall_core::call::{Found, Vars};
use midcall_core::log::Record;
use midcall_core::outcome::{Outcome, Status};
use midcall_core::response::Ending;
use midcall_store::{Conclusion, Memo};
use tokio::sync::oneshot;

use super::prepare::Prepared;
use super::{Answer, Run};
use crate::exchange::{Exchange, Overdue};
use crate::{Error, Report, Result};

pub struct Sent {
    pub outcome: Outcome,
    pub found: Vec<Found>,
    pub overdue: Option<Overdue>,
}

impl Run {
    pub(super) fn exchange<'a>(&'a self, prepared: &'a Prepared, in_doubt: bool) -> Exchange<'a> {
        Exchange {
            outbound: &self.call.tenant.0.outbound,
            client: &self.snapshot.client,
            catalog: &self.snapshot.catalog,
            tool: &prepared.tool,
            request: &prepared.request,
            call: &self.stored,
            sensitive: self.veil.as_ref(),
            tool_call_id: self.record.tool_call_id.as_deref(),
            traceparent: self.traceparent.as_deref(),
            started: self.started,
            deadline: prepared.deadline,
            stop: &self.stop,
            may_send: &|| true,
            in_doubt,
            keep_body: false,
        }
    }

    pub(super) async fn send(&mut self, prepared: &Prepared, in_doubt: bool) -> Sent {
        let exchange = self.exchange(prepared, in_doubt);
        let (ending, overdue) = exchange.run().await;
        Sent { overdue, ..self.record_ending(ending) }
    }

    /// Puts the ending into the record, in the form that the log may show.
    pub(super) fn record_ending(&mut self, ending: Ending) -> Sent {
        let Ending { outcome, shown, response, attempts, hint, found, .. } = ending;
        self.show(shown.as_ref().unwrap_or(&outcome));
        self.record.status = outcome.status;
        let detail = &mut self.record.detail;
        (detail.response, detail.hint, detail.attempts) = (response, hint, attempts);
        Sent { outcome, found, overdue: None }
    }

    pub(super) fn show(&mut self, outcome: &Outcome) {
        self.record.conclude(outcome, self.snapshot.catalog.settings.log_content());
        self.record.detail.micros = self.started.elapsed().as_micros() as u64;
    }

    /// A turn that comes with a read is stored before the read is sent, since a write's repeat may depend on it.
    pub(super) async fn keep_turn(&mut self) -> Result<()> {
        if let Some(turn) = self.turn.filter(|turn| *turn != self.stored.record.turn) {
            let change = move |call: &mut midcall_core::call::Call| Ok(std::mem::replace(&mut call.record.turn, turn));
            self.stored = Box::pin(self.call.change(self.stored.clone(), change)).await?.0;
        }
        Ok(())
    }

    /// Ends an invocation that has no row yet: a read, or anything that was refused.
    pub(super) async fn finish_read(&mut self, outcome: Outcome, found: Vec<Found>) -> Result<()> {
        if self.record.status == Status::Pending {
            self.keep_turn().await?;
            self.show(&outcome);
        }
        let undoes = outcome.status == Status::Ok && self.snapshot.catalog.undoes(&self.record.name);
        if found.is_empty() && self.releases.is_empty() && !undoes {
            self.answer(outcome, Vars::new(), None);
            let record = Record {
                tool_call_id: self.record.tool_call_id.take(),
                name: std::mem::take(&mut self.record.name),
                detail: std::mem::take(&mut self.record.detail),
                ..self.record
            };
            self.call.tenant.scope().log(&self.stored, record, &self.snapshot.catalog);
        } else {
            let concluded =
                Box::pin(self.call.tenant.scope().conclude(self.conclusion(Memo::default(), found), false)).await?;
            self.answer(outcome, concluded.vars, None);
        }
        Ok(())
    }

    pub(super) fn conclusion(&self, memo: Memo, found: Vec<Found>) -> Conclusion {
        let (call, catalog) = (self.stored.clone(), self.snapshot.catalog.clone());
        Conclusion { call, catalog, record: self.record.clone(), memo, found, releases: self.releases.clone() }
    }

    /// Reports the invocation, and gives the runtime its result if it is still owed one.
    pub(super) fn answer(&mut self, outcome: Outcome, vars: Vars, receipt: Option<oneshot::Sender<()>>) {
        self.record.detail.micros = self.started.elapsed().as_micros() as u64;
        let report = Report { tenant_id: &self.snapshot.record.id, call_id: &self.call.id, record: &self.record };
        self.call.tenant.0.node.observer.iter().for_each(|observer| observer.observe(&report));
        self.trace.take().into_iter().for_each(|trace| trace.end(&report));
        self.reply_with(outcome, vars, receipt);
    }

    pub(super) fn reply_with(&mut self, outcome: Outcome, vars: Vars, receipt: Option<oneshot::Sender<()>>) {
        if let Some(reply) = self.reply.take() {
            let _ = reply.send(Ok(Answer { result: self.record.result(&self.call.id, outcome, vars), receipt }));
        }
    }

    pub(super) fn fail(&mut self, error: Error) {
        if let Some(reply) = self.reply.take() {
            let _ = reply.send(Err(error));
        }
    }
}

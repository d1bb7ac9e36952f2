//! Sending a request and turning what came of it into an outcome, a log record and an answer.

use midcall_core::call::{Found, Vars};
use midcall_core::log::{HELD_BACK, Record};
use midcall_core::mask::Masker;
use midcall_core::outcome::{Code, Outcome, Status};
use midcall_core::response::{Context, Read, Response};
use midcall_store::{Conclusion, Memo};
use tokio::sync::oneshot;

use super::attempts::{Ending, Exchange, Progress, Sending};
use super::prepare::Prepared;
use super::{Answer, Run};
use crate::oauth::Source;
use crate::{Error, Report, Result};

pub struct Sent {
    pub outcome: Outcome,
    pub found: Vec<Found>,
    /// The wait for a late answer, with the progress that it would add to.
    pub overdue: Option<(Sending, Progress)>,
}

impl Run {
    pub(super) async fn send(&mut self, prepared: &Prepared, in_doubt: bool) -> Sent {
        let Prepared { tool, endpoint, request, deadline, .. } = prepared;
        let (tenant, client) = (&self.call.tenant, &self.snapshot.client);
        let mut progress = Progress { in_doubt, ..Progress::default() };
        if !tenant.breaker_admits(&endpoint.url.origin) {
            return self.interpret(prepared, Ending::Failed(Code::CircuitOpen), progress);
        }
        let exchange = Exchange {
            client,
            tokens: endpoint.oauth.as_ref().map(|oauth| Source { tenant, client, oauth, tls: &endpoint.tls }),
            tool,
            endpoint,
            request,
            call: &self.stored.record,
            traceparent: self.traceparent.as_deref(),
            started: self.started,
            deadline: *deadline,
            stop: &self.stop,
        };
        let ending = exchange.run(&mut progress).await;
        let sent = self.interpret(prepared, ending, progress);
        self.call.tenant.tell_breaker(&endpoint.url.origin, &sent.outcome);
        sent
    }

    /// Also puts the outcome into the record, in the form that the log may show.
    pub(super) fn interpret(&mut self, prepared: &Prepared, ending: Ending, mut progress: Progress) -> Sent {
        let mut found = if progress.sent { prepared.tool.reading.nothing_found() } else { Vec::new() };
        let (mut shown, mut overdue) = (None, None);
        let mut outcome = match ending {
            Ending::Failed(code) => Outcome::failed(code.into(), progress.in_doubt),
            Ending::Accepted(status) => Outcome { http_status: Some(status), ..Outcome::accepted() },
            Ending::Overdue(sending) => {
                overdue = Some(sending);
                Outcome::failed(Code::Timeout.into(), true)
            }
            Ending::Answered(response) => {
                let (read, for_log) = self.read(prepared, &response, &progress);
                let response = for_log.as_ref().map_or(&read.shown, |for_log| &for_log.shown).clone();
                self.record.detail.response = response.filter(|_| self.snapshot.catalog.settings.log_content());
                (found, shown) = (read.found, for_log.map(|for_log| for_log.outcome));
                read.outcome
            }
        };
        outcome.attempts = progress.attempts.len() as u8;
        self.show(shown.as_ref().unwrap_or(&outcome));
        self.record.status = outcome.status;
        self.record.detail.hint =
            (progress.held_back && outcome.status == Status::Unknown).then(|| HELD_BACK.to_owned());
        self.record.detail.attempts =
            if overdue.is_some() { progress.attempts.clone() } else { std::mem::take(&mut progress.attempts) };
        Sent { outcome, found, overdue: overdue.map(|sending| (sending, progress)) }
    }

    /// The reading for the model, and another for the log if sensitive values are in play.
    fn read(&self, prepared: &Prepared, response: &Response, progress: &Progress) -> (Read, Option<Read>) {
        let (reading, none) = (&prepared.tool.reading, Masker::default());
        let secrets = [self.snapshot.catalog.masker(), progress.token.as_ref().map_or(&none, |token| &token.masker)];
        let tool_call_id = self.record.tool_call_id.as_deref().unwrap_or(&prepared.request.idempotency_key);
        let context = Context { maskers: &secrets, tool_call_id, in_doubt: progress.in_doubt, conceal: false };
        let mut read = reading.read(response, &context);
        let Some(veil) = &self.veil else { return (read, None) };
        let answered = Masker::for_sensitive(&read.sensitive);
        let for_log = reading
            .read(response, &Context { maskers: &[secrets[0], secrets[1], veil, &answered], conceal: true, ..context });
        for (found, shown) in read.found.iter_mut().zip(&for_log.found) {
            found.sensitive |= found.value != shown.value;
        }
        (read, Some(for_log))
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

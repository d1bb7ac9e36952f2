//! An invocation that is on disk before it runs: claim it, do what the repeat rule says, record the result, answer,
//! and then record whether the runtime took the answer.

use std::time::Duration;

use midcall_core::call::{Found, Vars};
use midcall_core::id::InvocationId;
use midcall_core::log::SettledBy;
use midcall_core::outcome::{Code, Outcome, Status};
use midcall_core::template::Arguments;
use midcall_store::{Action, Claim, Claimed, Concluded, Memo, Sent as SentRequest};
use serde_json::value::{RawValue, to_raw_value};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use super::prepare::{Prepared, pause};
use super::record::Sent;
use super::{Run, short};
use crate::exchange::Overdue;
use crate::{Error, Result};

/// How long a runtime waits for a result that cannot be recorded, before it is told `unknown`.
const RECORDING_PATIENCE: Duration = Duration::from_secs(3);
/// How long a repeat waits to learn whether the model saw the earlier result. One that is still on its way by then,
/// as in a batch that this very repeat holds up, has not been seen.
const DELIVERY_PATIENCE: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(200);

impl Run {
    pub(super) async fn act(&mut self, mut prepared: Prepared) -> Result<()> {
        let mut memo = self.memo(&prepared);
        let (mut has_row, mut waits_until) = (false, None);
        let sent = loop {
            let patient = waits_until.is_none_or(|until| Instant::now() < until);
            let claimed = self.claim(&prepared, &mut memo, has_row, patient).await?;
            if memo.background && matches!(claimed, Claimed::Send | Claimed::Resend(_) | Claimed::Join(_)) {
                self.reply_with(Outcome::pending(), Vars::new(), None);
            }
            has_row |= !matches!(claimed, Claimed::Wait | Claimed::Ended);
            match claimed {
                Claimed::Send => break self.send(&prepared, false).await,
                Claimed::Resend(first) => {
                    self.repeat_request(&mut prepared, &first);
                    break self.send(&prepared, true).await;
                }
                Claimed::Replay(first) => break self.replay(*first, None, &mut memo),
                Claimed::AlreadyDone(first, since) => break self.replay(*first, Some(since), &mut memo),
                Claimed::Join(id) => match self.join(id, prepared.deadline).await {
                    Ok(Some(first)) => break self.replay(first, None, &mut memo),
                    Ok(None) => {}
                    Err(code) => break self.without_sending(Outcome::failed(code.into(), true)),
                },
                Claimed::Wait => {
                    waits_until.get_or_insert((Instant::now() + DELIVERY_PATIENCE).min(prepared.deadline));
                    sleep(Duration::from_millis(2)).await;
                }
                Claimed::Ended if has_row => break self.without_sending(Outcome::error(Code::Cancelled)),
                Claimed::Ended => return Err(Error::CallEnded),
            }
        };
        self.finish_action(&prepared, memo, sent).await;
        Ok(())
    }

    fn memo(&self, Prepared { tool, endpoint, own_arguments, request, .. }: &Prepared) -> Memo {
        let sent = SentRequest {
            origin: endpoint.url.origin.to_string(),
            target: request.target.clone(),
            body: midcall_core::json::utf8(&request.body).into_owned(),
            idempotency_key: request.idempotency_key.clone(),
        };
        let (arguments, used) = (to_raw_value(own_arguments).ok(), tool.rules.bindings(&self.stored));
        Memo { arguments, used, sent: Some(sent), background: tool.background, ..Memo::default() }
    }

    async fn claim(
        &mut self,
        Prepared { tool, own_arguments, .. }: &Prepared,
        memo: &mut Memo,
        again: bool,
        patient: bool,
    ) -> Result<Claimed> {
        let (store, scope) = (&self.call.tenant.0.node.store, self.call.tenant.scope().clone());
        let identity = tool.effect().is_action().then(|| {
            // A variable that the tool cannot set agrees only by being equal, so the index can tell it apart.
            let can_set = |name: &String| tool.reading.variables.iter().any(|(own, _)| own == name);
            let fixed = midcall_core::json::text(&Vec::from_iter(memo.used.iter().filter(|(name, _)| !can_set(name))));
            short(store.digest(&[&tool.name, &tool.rules.identity(own_arguments), &fixed].map(|part| part.as_bytes())))
        });
        let (call, tool, record) = (self.stored.clone(), tool.clone(), self.record.clone());
        match scope
            .claim(Claim { call, tool, turn: self.turn, identity, record, memo: std::mem::take(memo), again, patient })
            .await
        {
            Ok((claim, claimed)) => {
                (self.record, *memo) = (claim.record, claim.memo);
                Ok(claimed)
            }
            Err(error) => {
                // Over a network, a commit can go through although its answer is lost.
                let may_have_row = again || store.is_clustered();
                self.fail(error.clone().into());
                while may_have_row && scope.withdraw(self.stored.key, self.record.id).await.is_err() {
                    sleep(RETRY).await;
                }
                Err(error.into())
            }
        }
    }

    /// A resend has the first's exact body and key. Its address may hold a secret, and so is kept only for the same origin.
    fn repeat_request(&mut self, prepared: &mut Prepared, first: &Action) {
        let Prepared { tool, endpoint, request, .. } = prepared;
        let mut arguments: Arguments = parsed(first.memo.arguments.as_deref());
        if let Ok(rebuilt) = tool
            .parameters
            .complete(&mut arguments, &self.stored)
            .and_then(|()| endpoint.build(self.input(tool, &arguments, "")))
        {
            (request.target, request.headers) = (rebuilt.target, rebuilt.headers);
        }
        self.conceal(&arguments, &tool.reading.sensitive);
        if let Some(sent) = first.memo.sent.clone() {
            (request.body, request.idempotency_key) = (sent.body.into(), sent.idempotency_key);
            if sent.origin == endpoint.url.origin.to_string() {
                request.target = sent.target;
            }
        }
    }

    /// The action once it has ended. None if it was never sent, for a reason that is not this invocation's.
    async fn join(&self, id: InvocationId, deadline: Instant) -> Result<Option<Action>, Code> {
        loop {
            let changed = self.presence.changed.notified();
            match self.call.tenant.scope().action(id).await {
                Ok(Some(action)) if !action.is_running() => {
                    let given_up = action.record.status == Status::Error
                        && action.record.outcome().code() == Some(Code::Cancelled);
                    return Ok(Some(action).filter(|_| !given_up || self.stop.is_cancelled()));
                }
                Ok(None) => return Ok(None),
                Ok(Some(_)) | Err(_) => pause(changed, deadline).await?,
            }
        }
    }

    fn replay(&mut self, first: Action, since: Option<Vec<String>>, memo: &mut Memo) -> Sent {
        let (mut shown, Memo { arguments, outcome, vars, .. }) = (first.record.outcome(), first.memo);
        let mut outcome = outcome.unwrap_or_else(|| Outcome::failed(Code::Interrupted.into(), true));
        if let Some(since) = since {
            outcome = Outcome::already_done(&parsed(arguments.as_deref()), &outcome, &since);
            shown = Outcome::already_done(&parsed(first.record.detail.arguments.as_deref()), &shown, &since);
        }
        // A runtime that was not told `pending` gets the result as its answer, and not on the stream as well.
        memo.background &= self.reply.is_none();
        memo.vars = vars;
        Sent { outcome, ..self.without_sending(shown) }
    }

    fn without_sending(&mut self, outcome: Outcome) -> Sent {
        self.show(&outcome);
        self.record.detail.request = None;
        Sent { outcome, found: Vec::new(), overdue: None }
    }

    async fn finish_action(&mut self, prepared: &Prepared, mut memo: Memo, Sent { outcome, found, overdue }: Sent) {
        memo.awaited = overdue.is_some();
        let Concluded { vars, turn } = self.conclude(&mut memo, &outcome, found).await;
        let (status, (receipt, taken)) = (outcome.status, oneshot::channel());
        self.answer(outcome, vars, Some(receipt));
        let seen = taken.await.is_ok() && !self.stop.is_cancelled();
        self.mark(seen.then_some((status, turn)), overdue.is_none()).await;
        if let Some(overdue) = overdue {
            let late = self.late_answer(prepared, overdue).await;
            memo.awaited = false;
            self.conclude(&mut memo, &late.outcome, late.found).await;
            self.mark(None, true).await;
        }
    }

    async fn late_answer(&mut self, prepared: &Prepared, overdue: Overdue) -> Sent {
        let exchange = self.exchange(prepared, false);
        let ending = exchange.late_answer(overdue).await;
        let late = self.record_ending(ending);
        self.record.detail.settled_by = (late.outcome.status != Status::Unknown).then_some(SettledBy::LateAnswer);
        late
    }

    /// Keeps trying for as long as the store is away, since the result exists nowhere else.
    async fn conclude(&mut self, memo: &mut Memo, outcome: &Outcome, found: Vec<Found>) -> Concluded {
        memo.outcome = Some(outcome.clone());
        let patience = Instant::now() + RECORDING_PATIENCE;
        loop {
            match self.call.tenant.scope().conclude(self.conclusion(memo.clone(), found.clone()), true).await {
                Ok(concluded) => return concluded,
                Err(_) if Instant::now() < patience => {}
                Err(_) => self.reply_with(Outcome::failed(Code::Interrupted.into(), true), Vars::new(), None),
            }
            sleep(RETRY).await;
        }
    }

    async fn mark(&self, seen: Option<(Status, u32)>, done: bool) {
        while self.call.tenant.scope().mark(self.record.id, seen, done).await.is_err() {
            sleep(RETRY).await;
        }
    }
}

fn parsed<T: serde::de::DeserializeOwned + Default>(raw: Option<&RawValue>) -> T {
    raw.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
}

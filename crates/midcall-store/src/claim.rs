//! The step before an action is sent: under the call's lock, find what it repeats, apply the rule and record it.

use std::sync::Arc;

use midcall_core::call::Call;
use midcall_core::id::{Id, InvocationId};
use midcall_core::log::Record;
use midcall_core::outcome::Status;
use midcall_core::repeat::{self, Bindings, Decision, Earlier, Seen};
use midcall_core::tool::Tool;

use crate::backend::{Mode, params};
use crate::calls::Locked;
use crate::ledger::{Action, Marks, Memo, NewRow};
use crate::transaction::Transaction;
use crate::{Result, Scope};

/// How many actions that differ only in variables which their own tool sets are searched. Others wait meanwhile.
const LOOK_BACK: usize = 100;

pub struct Claim {
    pub call: Arc<Call>,
    pub tool: Arc<Tool>,
    /// The turn that the runtime gave, which stays the call's.
    pub turn: Option<u32>,
    /// A keyed hash of the tool's name and identity, but for the variables that it sets. None for a read.
    pub identity: Option<i64>,
    pub record: Record,
    pub memo: Memo,
    /// It has a row already, from joining an action that was then cancelled.
    pub again: bool,
    /// It can still wait for a result that is on its way to the runtime. Otherwise that one counts as unseen.
    pub patient: bool,
}

/// The rule's decision, with the earlier action that it names. All but `Wait` and `Ended` have made a pending row.
pub enum Claimed {
    Send,
    Resend(Box<Action>),
    Join(InvocationId),
    Replay(Box<Action>),
    AlreadyDone(Box<Action>, Vec<String>),
    Wait,
    Ended,
}

impl Scope {
    /// Takes back a claim whose commit may have gone through unheard, and on which nothing was sent.
    pub async fn withdraw(&self, call: Id, id: InvocationId) -> Result<()> {
        self.run(Mode::Durable, move |tx, tenant| {
            tx.lock_call(tenant, call, None)?;
            tx.execute("DELETE FROM invocations WHERE id = ?1 AND tenant = ?2", params![id, tenant])
        })
        .await
    }

    /// Gives the claim back, with the record and the memo as they were stored.
    pub async fn claim(&self, mut claim: Claim) -> Result<(Claim, Claimed)> {
        if let Some(tool_call_id) = &claim.record.tool_call_id {
            self.store.flush_if_waiting(claim.call.key, tool_call_id).await?;
        }
        self.run(Mode::Durable, move |tx, tenant| {
            decide_and_record(tx, tenant, &mut claim).map(|claimed| (claim, claimed))
        })
        .await
    }
}

fn decide_and_record(tx: &mut Transaction, tenant: Id, claim: &mut Claim) -> Result<Claimed> {
    let locked = tx.lock_call(tenant, claim.call.key, Some(&claim.call))?;
    let Some(Locked { mut call, history }) = locked.filter(|locked| locked.call.record.ended_at.is_none()) else {
        return Ok(Claimed::Ended);
    };
    if let Some(turn) = claim.turn.filter(|turn| *turn != call.record.turn) {
        tx.change_call(tenant, &mut call, |call| call.record.turn = turn)?;
    }
    let id = claim.record.id;
    if claim.again {
        tx.execute("DELETE FROM invocations WHERE id = ?1", params![id])?;
    }
    let mut search = Twins {
        tx,
        tenant,
        call: call.key,
        identity: claim.identity,
        bindings: &claim.memo.used,
        patient: claim.patient,
        highest: 0,
    };
    let (latest, same_id) = search.find(claim.record.tool_call_id.as_deref())?;
    let highest = search.highest;
    let summary = |found: &Option<(Earlier, Action)>| found.as_ref().map(|(earlier, _)| *earlier);
    let decision = repeat::decide(&claim.tool.rules, call.record.turn, &history, summary(&latest), summary(&same_id));
    let named = match &decision {
        Decision::Wait => return Ok(Claimed::Wait),
        Decision::Send => None,
        Decision::Resend(id) | Decision::Join(id) | Decision::Replay(id) | Decision::AlreadyDone(id, _) => Some(*id),
    };
    let earlier = latest
        .into_iter()
        .chain(same_id)
        .find(|(earlier, _)| Some(earlier.id) == named)
        .map(|(_, action)| Box::new(action));
    let (detail, memo) = (&mut claim.record.detail, &mut claim.memo);
    let mut action = Some(id.0.max(highest + 1));
    (detail.replay_of, memo.told_done) = (None, matches!(decision, Decision::AlreadyDone(..)));
    match (&decision, &earlier) {
        (Decision::Resend(_), Some(first)) => {
            detail.resend_of = named;
            detail.given = detail.given.take().or(detail.arguments.take());
            (detail.arguments, detail.request) =
                (first.record.detail.arguments.clone(), first.record.detail.request.clone());
            (memo.arguments, memo.sent, memo.used) =
                (first.memo.arguments.clone(), first.memo.sent.clone(), first.memo.used.clone());
        }
        (_, Some(first)) => (action, detail.replay_of) = (first.action, named),
        (_, None) => {}
    }
    let replay = Some(detail.replay_of.is_some());
    let memo = Some(tx.shared.sealer.seal(id.0, &claim.memo));
    let marks = Marks { identity: claim.identity, action, replay, node: Some(tx.shared.node), memo };
    tx.insert_invocations(&[NewRow { tenant, call: call.key, record: &claim.record, marks }])?;
    Ok(match (decision, earlier) {
        (Decision::Resend(_), Some(first)) => Claimed::Resend(first),
        (Decision::Replay(_), Some(first)) => Claimed::Replay(first),
        (Decision::AlreadyDone(_, since), Some(first)) => Claimed::AlreadyDone(first, since),
        (Decision::Join(id), _) => Claimed::Join(id),
        _ => Claimed::Send,
    })
}

/// The search for identical actions. Each step is one seek in an index, however long the call.
struct Twins<'s, 't> {
    tx: &'s mut Transaction<'t>,
    tenant: Id,
    call: Id,
    identity: Option<i64>,
    bindings: &'s Bindings,
    patient: bool,
    /// The latest action with these arguments, whatever its variables.
    highest: i64,
}

type Twin = Option<(Earlier, Action)>;

impl Twins<'_, '_> {
    fn find(&mut self, tool_call_id: Option<&str>) -> Result<(Twin, Twin)> {
        let Some(latest) = self.latest()? else { return Ok((None, None)) };
        Ok((Some(latest), tool_call_id.map(|id| self.under_id(id)).transpose()?.flatten()))
    }

    fn latest(&mut self) -> Result<Twin> {
        let sql = "SELECT max(action) FROM invocations WHERE call = ?1 AND identity = ?2 AND action < ?3";
        let mut before = i64::MAX;
        for _ in 0..LOOK_BACK {
            let Some(action) = self.tx.number(sql, params![self.call, self.identity, before])? else { break };
            self.highest = self.highest.max(action);
            if let Some(twin) = self.load(action)? {
                return Ok(Some(twin));
            }
            before = action;
        }
        Ok(None)
    }

    /// The action whose result went to the latest invocation with this id, if that invocation is identical.
    fn under_id(&mut self, tool_call_id: &str) -> Result<Twin> {
        let sql = "SELECT id, identity, action, memo FROM invocations WHERE call = ?1 AND tool_call_id = ?2 \
            AND action IS NOT NULL ORDER BY id DESC LIMIT 1";
        let Some(mut row) = self.tx.one(sql, params![self.call, tool_call_id])? else { return Ok(None) };
        let (id, identity, action) = (row.int()?, row.maybe_int(), row.int()?);
        // A refusal that sent nothing, such as a limit or a cancel, does not make the id another invocation's.
        let later_read =
            "SELECT id FROM invocations WHERE call = ?1 AND id > ?2 AND tool_call_id = ?3 AND status = 'ok' LIMIT 1";
        if identity != self.identity || self.tx.number(later_read, params![self.call, id, tool_call_id])?.is_some() {
            return Ok(None);
        }
        let memo: Option<Memo> = row.maybe_bytes().map(|sealed| self.tx.shared.sealer.open(id, sealed)).transpose()?;
        let told_done = memo.is_some_and(|memo| memo.told_done);
        Ok(self.load(action)?.map(|(earlier, first)| (Earlier { told_done, ..earlier }, first)))
    }

    /// None if its variables do not agree.
    fn load(&mut self, action: i64) -> Result<Twin> {
        let sql = "SELECT id, status, seen_turn, CASE WHEN cancelled IS NULL THEN node END FROM invocations \
            WHERE call = ?1 AND identity = ?2 AND action = ?3 AND replay = ?4 ORDER BY id DESC LIMIT 64";
        let Some(mut own) = self.tx.one(sql, params![self.call, self.identity, action, false])? else {
            return Ok(None);
        };
        let first = self.tx.action(self.tenant, own.id()?)?;
        let Some(first) = first.filter(|first| repeat::agrees(self.bindings, &first.memo.used, &first.memo.left))
        else {
            return Ok(None);
        };
        let mut replays = self.tx.query(sql, params![self.call, self.identity, action, true])?;
        let (mut first_seen, mut under_way) = (None::<i64>, false);
        for row in replays.iter_mut().map(|row| row.int().map(|_| row)).chain([Ok(&mut own)]) {
            let row = row?;
            // Being told `unknown` is not seeing the `ok` that came later.
            let told_the_same = row.word::<Status>()? == first.record.status;
            first_seen = first_seen.into_iter().chain(row.maybe_int().filter(|_| told_the_same)).min();
            under_way |= self.patient && row.maybe_int().is_some();
        }
        let seen = first_seen.map_or(if under_way { Seen::NotYet } else { Seen::No }, |turn| Seen::InTurn(turn as u32));
        Ok(Some((
            Earlier {
                id: first.record.id,
                running: first.is_running(),
                status: first.record.status,
                order: first.memo.order,
                seen,
                told_done: false,
            },
            first,
        )))
    }
}

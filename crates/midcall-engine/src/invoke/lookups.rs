//! Reads that midcall makes by itself: to learn what became of an action, and to have the model's next read ready.
//!
//! They are logged, and count against the tenant's limits. They set no variable and count for no guard.

use std::sync::Arc;
use std::time::Duration;

use midcall_core::call::Vars;
use midcall_core::id::InvocationId;
use midcall_core::ledger::{Ask, Dispatch, Event, Lookup, Origin};
use midcall_core::outcome::Status;
use midcall_core::response::Ending;
use midcall_core::template::Arguments;
use midcall_core::tool::Tool;
use midcall_core::{json, time};
use midcall_store::Urgency;
use serde_json::Value;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use super::session::{CallSession, SendOptions};
use crate::Call;
use crate::exchange::Exchange;
use crate::live::Haste;

const PREFETCH_LIFETIME: Duration = Duration::from_secs(30);
const MOST_PREFETCHED: usize = 64;

/// Sends a look-up's request. `hint` says what else the log should know of how it ended.
async fn send(
    session: &CallSession,
    mut dispatch: Box<Dispatch>,
    asked_about: Option<&Arc<Tool>>,
    hint: impl FnOnce(&Ending) -> Option<String>,
) -> Ending {
    let started = Instant::now();
    let stop = CancellationToken::new();
    let options = SendOptions {
        started,
        deadline: started + dispatch.tool.timeout,
        stop: &stop,
        tool_call_id: None,
        traceparent: None,
        tracestate: None,
        may_send: &|| true,
    };
    let (ending, _) = Exchange { asked_about, ..session.exchange(&dispatch, options) }.run().await;
    let hint = hint(&ending);
    if let Some(mut record) = dispatch.unrecorded.take() {
        record.end(&ending, started.elapsed(), session.catalog().settings.log_content());
        record.detail.unseen = true;
        record.detail.hint = hint.or(record.detail.hint.take());
        // The call may have met a sensitive value since the request left.
        session.live().ledger.masker().iter().for_each(|masker| record.mask(masker));
        session.scope().log(dispatch.call.key, record, Vec::new());
    }
    ending
}

/// Asks the business's own system about an action in doubt. If that fails, the ledger has it asked again later.
pub async fn reconcile(call: Call, action: InvocationId) {
    let node = call.tenant().node().clone();
    // In a task, so that what it finds is recorded even if the invocation that wanted it has stopped waiting.
    let _ = node.work.spawn_on(look_up_action(call, action), &node.runtime).await;
}

async fn look_up_action(call: Call, action: InvocationId) -> Option<()> {
    let session = CallSession::open(call.clone(), call.hold()).await.ok()?;
    let _admission = session.admit()?;
    // Brings this node's copy of the ledger up to date, for `peek`.
    call.read(|_| ()).await.ok()?;
    let id = session.store().new_id();
    let key = crate::random_uuid().to_string();
    let (dispatch, inquiry) = session.peek(|ledger, context| ledger.inquire(action, id, key, context))??;
    let mut candidates = Vec::new();
    let keep_candidates = |ending: &Ending| match inquiry.candidates(ending, session.catalog()) {
        Ok(found) => {
            candidates = found;
            None
        }
        Err(hint) => Some(hint),
    };
    send(&session, dispatch, Some(inquiry.tool()), keep_candidates).await;
    if !candidates.is_empty() {
        let event = Event::Reconciled { id: action, candidates: &candidates };
        session.apply_until_stored(event, None, Haste::Now(Urgency::Awaited)).await.ok()?;
    }
    Some(())
}

/// A read that was begun before the model asked for it.
pub struct Prefetched {
    read: ReadKey,
    began: Instant,
    ending: JoinHandle<Ending>,
}

/// What makes two reads the same.
struct ReadKey {
    tool: Arc<Tool>,
    arguments: Arguments,
    /// All of them, since most profiles send them, but for those that the read itself sets.
    variables: Vars,
    epoch: u64,
}

impl ReadKey {
    /// None while an action is running in the call, which could change the answer.
    fn of(ask: &Ask, dispatch: &Dispatch) -> Option<Self> {
        let Dispatch { tool, call, epoch, .. } = dispatch;
        let arguments = tool.comparable(ask.arguments.as_ref().ok()?, &call.record);
        let epoch = (*epoch)?;
        let mut variables = call.record.vars.clone();
        variables.retain(|name, _| tool.reading.variables.iter().all(|(own, _)| own != name));
        variables.extend(tool.needs.iter().filter_map(|name| Some((name.clone(), call.own_variable(name)?))));
        variables.retain(|name, _| !time::is_clock_variable(name));
        Some(Self { tool: tool.clone(), arguments, variables, epoch })
    }

    fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.tool, &other.tool)
            && self.epoch == other.epoch
            && self.arguments == other.arguments
            && self.variables == other.variables
    }
}

impl Prefetched {
    /// Whether it is recent enough to answer the model.
    pub fn is_fresh(&self) -> bool {
        self.began.elapsed() < PREFETCH_LIFETIME
    }

    /// None unless it succeeds in time. The read is then sent as any other.
    pub async fn ending(self, stop: &CancellationToken, deadline: Instant) -> Option<Ending> {
        let ending = stop.run_until_cancelled(timeout_at(deadline, self.ending)).await?.ok()?.ok()?;
        let ending = Ending { attempts: Vec::new(), ..ending };
        (ending.outcome.status == Status::Ok).then_some(ending)
    }
}

/// The same read, if it has been begun already and no action has come between. It serves once.
pub fn take_prefetched(session: &CallSession, ask: &Ask, dispatch: &Dispatch) -> Option<Prefetched> {
    session.live().activity.with_prefetched(|prefetched| {
        if prefetched.is_empty() {
            return None;
        }
        let read = ReadKey::of(ask, dispatch)?;
        let index = prefetched.iter().position(|ahead| ahead.read.is_same(&read))?;
        Some(prefetched.remove(index))
    })
}

/// Begins the reads that this answer of the tool's makes likely.
pub fn prefetch(session: &CallSession, tool: &Tool, ending: &Ending) {
    if tool.prefetch.is_empty() {
        return;
    }
    let Some(body) = ending.body.as_deref().and_then(json::parse) else { return };
    for rule in &tool.prefetch {
        for value in rule.each.all_in(&body, ending.shape).into_iter().take(rule.max) {
            let arguments = Arguments::from_iter([(rule.argument.clone(), value.clone())]);
            begin_prefetch(session, &rule.tool, arguments.into());
        }
    }
}

fn begin_prefetch(session: &CallSession, tool: &str, arguments: Value) -> Option<()> {
    let node = session.node();
    let key = crate::random_uuid().to_string();
    let ask = Ask { origin: Origin::Model, ..Ask::new(session.catalog(), node.store.new_id(), tool, arguments, key) };
    let dispatch = session.peek(|ledger, context| ledger.look_up(&ask, Lookup::Prefetch, context))?.ok()?;
    let read = ReadKey::of(&ask, &dispatch).filter(|read| !read.tool.effect().is_action())?;
    session.live().activity.with_prefetched(|prefetched| {
        prefetched.retain(|ahead| ahead.read.epoch == read.epoch);
        let is_full = prefetched.len() >= MOST_PREFETCHED;
        let is_begun = prefetched.iter().any(|ahead| ahead.read.is_same(&read));
        if is_full || is_begun {
            return None;
        }
        let admission = session.admit_spare()?;
        let session = session.clone();
        let sending = async move {
            let _admission = admission;
            send(&session, dispatch, None, |_| None).await
        };
        let ending = node.work.spawn_on(sending, &node.runtime);
        prefetched.push(Prefetched { read, began: Instant::now(), ending });
        Some(())
    })
}

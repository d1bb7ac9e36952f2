//! One invocation in a ledger.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ask::{Label, Origin};
use super::guards::Latest;
use super::order::FailedSetter;
use super::reconcile::Schedule;
use super::retry::RequestKey;
use super::sharing::Share;
use crate::call::{self, Found, Vars};
use crate::guard::Remembered;
use crate::id::InvocationId;
use crate::json::is_default;
use crate::log::Record;
use crate::outcome::{Outcome, Status};
use crate::template::Arguments;

/// Where an invocation is in its life. `life.rs` has the ways from each to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// Nothing has been sent, and its turn has not come.
    #[default]
    Waiting,
    /// It repeats an invocation that is in flight, and will have that one's result.
    Joined,
    /// Its request may have left.
    Sending,
    /// It is a tool with `steps`, which run as entries of their own.
    RunningSteps,
    /// Its deadline has passed, and its node is still listening.
    AwaitingLateAnswer,
    /// It may have taken effect.
    InDoubt,
    /// It ended `ok` or `error`.
    Done,
}

impl State {
    /// Of an invocation that has a result with this status.
    pub(super) fn ended(status: Status) -> Self {
        if status == Status::Unknown { Self::InDoubt } else { Self::Done }
    }
}

/// Whether the runtime has had an invocation's result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    /// The runtime is waiting for it.
    #[default]
    Owed,
    /// It was answered with this status, when the call's order had come to this position.
    OnItsWay { status: Status, position: u64, since: i64 },
    /// It is on the call's stream, which has not given it yet.
    OnStream,
    /// The model has it. For a result on which no decision rests, this is assumed until a cancel says otherwise.
    Seen { position: u64 },
    /// The runtime hung up or cancelled, or the node died.
    Missed,
}

/// A time when the model was given an action's present result.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sighting {
    /// Of the invocation that gave it. Cancelling that takes the sighting back.
    pub label: Option<Label>,
    pub turn: u32,
    /// Invocations past this position were made with the result in view.
    pub position: u64,
}

/// What a resend must repeat exactly.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SentRequest {
    pub origin: String,
    pub target: String,
    pub body: String,
    pub idempotency_key: String,
}

/// An invocation, with nothing masked. This is a stored format: fields may be added, with defaults.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    /// What the log shows of it, which is stored in the clear. The rest is sealed.
    #[serde(skip)]
    pub record: Record,
    pub state: State,
    #[serde(skip_serializing_if = "is_default")]
    pub origin: Origin,
    /// Its place in the call's order. Steps have their parent's.
    pub position: u64,
    /// The node that runs it.
    pub owner: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub label: Option<Label>,
    pub request: RequestKey,
    /// The model's own, as mended.
    pub arguments: Arguments,
    /// The variables that it names, as the setters before it left them. Null stands for unset.
    #[serde(skip_serializing_if = "is_default")]
    pub variables: Vars,
    /// Those variables whose setters it is waiting for.
    #[serde(skip_serializing_if = "is_default")]
    pub setters: BTreeMap<String, InvocationId>,
    /// For each tool that its `guard.after` names, how the latest invocation before it ended.
    #[serde(skip_serializing_if = "is_default")]
    pub after: BTreeMap<String, Latest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_setter: Option<FailedSetter>,
    /// The action whose result it shares: the one that it repeated, or the resend that took its place.
    #[serde(skip_serializing_if = "is_default")]
    pub follows: Option<InvocationId>,
    /// The invocation that it is a retry of.
    #[serde(skip_serializing_if = "is_default")]
    pub retries: Option<InvocationId>,
    /// When its request was first sent, in milliseconds.
    #[serde(skip_serializing_if = "is_default")]
    pub sent_at: Option<i64>,
    /// The arguments as the endpoint got them, for `reconcile`.
    #[serde(skip_serializing_if = "is_default")]
    pub sent_arguments: Option<Arguments>,
    /// Kept for as long as a resend may follow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sent: Option<SentRequest>,
    /// Its outcome, where the log shows something else.
    #[serde(skip_serializing_if = "is_default")]
    pub unmasked: Option<Outcome>,
    /// What it left in its tool's variables.
    #[serde(skip_serializing_if = "is_default")]
    pub found: Vec<Found>,
    /// The whole of its answer, as JSON text, if an undo or `reconcile` may have to be matched against it.
    #[serde(skip_serializing_if = "is_default")]
    pub body: Option<String>,
    /// Its place in the order in which the call's actions ended.
    #[serde(skip_serializing_if = "is_default")]
    pub finished: u64,
    /// How many of them had ended when it was sent.
    #[serde(skip_serializing_if = "is_default")]
    pub finished_before: u64,
    pub delivery: Delivery,
    /// The call's turn when the model got its result, or news of it. 0 until then.
    #[serde(skip_serializing_if = "is_default")]
    pub seen_in_turn: u32,
    /// Its runtime was told `pending`, and gets the result on the stream.
    #[serde(skip_serializing_if = "is_default")]
    pub background: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub sightings: Vec<Sighting>,
    /// The status that the call's stream was told of while the result was unseen.
    #[serde(skip_serializing_if = "is_default")]
    pub announced: Option<Status>,
    /// Whether other results are to list it under `meanwhile`.
    #[serde(skip_serializing_if = "is_default")]
    pub is_news: bool,
    /// What its own result listed under `meanwhile`.
    #[serde(skip_serializing_if = "is_default")]
    pub listed: Vec<(InvocationId, Status)>,
    /// It was answered `maybe_done`, about this action.
    #[serde(skip_serializing_if = "is_default")]
    pub warns_of: Option<InvocationId>,
    /// It was answered `needs_confirmation`, about the values with this digest, and the question is still open.
    #[serde(skip_serializing_if = "is_default")]
    pub question: Option<u64>,
    /// A digest of each line of that question.
    #[serde(skip_serializing_if = "is_default")]
    pub asked_lines: Vec<u64>,
    /// Its answer, for the guards that read it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Remembered>,
    /// Its steps so far.
    #[serde(skip_serializing_if = "is_default")]
    pub steps: Vec<InvocationId>,
    /// Digests of its steps' lines that the caller has been asked, and has had a turn to object to.
    #[serde(skip_serializing_if = "is_default")]
    pub confirmed: Vec<u64>,
    /// The variables that its steps have set.
    #[serde(skip_serializing_if = "is_default")]
    pub step_variables: Vars,
    /// The step at which the sequence that it goes on from had stopped.
    #[serde(skip_serializing_if = "is_default")]
    pub stopped_step: Option<InvocationId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reconcile: Option<Schedule>,
    /// The callers whose other calls can see it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shares: Vec<Share>,
    /// The values that its call held as sensitive when it was sent, which those other calls must not learn.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub withheld: Vec<Value>,
    /// For a step, the names of its arguments that come from what the model was not shown.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hidden_arguments: Vec<String>,
    /// Whether a rule may need it even after the model has seen it.
    #[serde(skip_serializing_if = "is_default")]
    pub lasting: bool,
}

impl Entry {
    /// What is left of an invocation once its call's ledger has been dropped.
    pub fn from_log(record: Record, follows: Option<InvocationId>) -> Self {
        let state = State::ended(record.status);
        Self { record, state, follows, delivery: Delivery::Seen { position: 0 }, ..Self::default() }
    }

    pub fn id(&self) -> InvocationId {
        self.record.id
    }

    /// Its tool's name.
    pub fn name(&self) -> &str {
        &self.record.name
    }

    pub fn status(&self) -> Status {
        self.record.status
    }

    /// Whether its tool is anything but a read.
    pub fn is_action(&self) -> bool {
        self.record.detail.effect.is_some_and(|effect| effect.is_action())
    }

    /// Whether it stands for something done at the business, which a replay or a refusal does not.
    pub fn was_sent(&self) -> bool {
        self.sent_at.is_some() && self.follows.is_none()
    }

    /// The invocation whose result it has: the one that it follows, or else itself.
    pub fn action(&self) -> InvocationId {
        self.follows.unwrap_or(self.id())
    }

    /// Whose calls share it, if any do.
    pub fn caller(&self) -> Option<&str> {
        self.shares.first().map(|share| share.key.as_str())
    }

    /// Whether it has no result yet.
    pub fn is_in_flight(&self) -> bool {
        matches!(self.state, State::Waiting | State::Joined | State::Sending | State::RunningSteps)
    }

    /// Whether those that depend on it wait. If its answer was lost, they do until `reconcile` has been tried once.
    pub fn holds_up_others(&self) -> bool {
        self.is_in_flight() || (self.reconcile.is_some() && self.delivery == Delivery::Owed)
    }

    /// Whether its result may still change by itself.
    pub fn is_running(&self) -> bool {
        self.is_in_flight() || self.state == State::AwaitingLateAnswer
    }

    /// The node that has yet to record something of it. If that node dies, another must.
    pub fn open_on(&self) -> Option<i64> {
        let awaits_receipt = matches!(self.delivery, Delivery::Owed | Delivery::OnItsWay { .. });
        (self.is_running() || awaits_receipt).then_some(self.owner)
    }

    /// Whether a rule may need it without being given its id or its label.
    pub fn is_needed(&self) -> bool {
        let may_stand = self.status() != Status::Error && self.was_sent();
        let is_unseen = may_stand && self.is_action() && self.sightings.is_empty();
        let is_remembered = self.question.is_some() || self.warns_of.is_some() || self.evidence.is_some();
        self.open_on().is_some()
            || self.state == State::InDoubt
            || self.is_news
            || is_unseen
            || is_remembered
            || self.lasting
    }

    /// How it ended, as the model is told.
    pub fn outcome(&self) -> Outcome {
        self.unmasked.clone().unwrap_or_else(|| self.record.outcome())
    }

    /// The variables that it set.
    pub fn vars(&self) -> Vars {
        self.found.iter().filter_map(|found| Some((found.name.clone(), found.value.clone()?))).collect()
    }

    /// Roughly the bytes that it takes in memory.
    pub fn weight(&self) -> usize {
        let values = self.arguments.values().chain(self.variables.values()).chain(&self.withheld);
        let values = values.map(call::weight_of).sum::<usize>();
        let texts = [
            self.sent.as_ref().map(|sent| sent.body.len()),
            self.unmasked.as_ref().map(|outcome| outcome.output.len()),
            self.body.as_ref().map(String::len),
            self.evidence.as_ref().map(Remembered::bytes),
        ];
        let own = size_of::<Self>() - size_of::<Record>();
        own + self.record.weight() + values + texts.into_iter().flatten().sum::<usize>()
    }
}

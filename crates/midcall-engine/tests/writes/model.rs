//! The two tables of docs/writes.md, over plain lists. It shares no code with the engine.

use midcall_engine::Status;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Read,
    Idempotent,
    Write,
    Once,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tool {
    pub name: &'static str,
    pub effect: Effect,
    pub retry: &'static str,
    pub undone_by: Option<&'static str>,
}

pub const TOOLS: [Tool; 7] = [
    Tool { name: "look", effect: Effect::Read, retry: "transient", undone_by: None },
    Tool { name: "move", effect: Effect::Idempotent, retry: "transient", undone_by: None },
    Tool { name: "text", effect: Effect::Write, retry: "transient", undone_by: None },
    Tool { name: "push", effect: Effect::Write, retry: "always", undone_by: None },
    Tool { name: "pay", effect: Effect::Write, retry: "safe", undone_by: Some("unbook") },
    Tool { name: "unbook", effect: Effect::Write, retry: "never", undone_by: None },
    Tool { name: "book", effect: Effect::Once, retry: "transient", undone_by: Some("unbook") },
];

/// What the endpoint does with a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Answer(u16),
    /// A 503 with `Retry-After`.
    ComeBack,
    LostBody,
    Reset,
    /// No answer by the deadline. Afterwards, perhaps this one.
    Timeout(Option<u16>),
}

impl Fate {
    pub fn succeeds(self, tool: Tool) -> bool {
        self == Self::Answer(200) || (self == Self::LostBody && tool.effect != Effect::Read)
    }

    pub fn leaves_doubt(self) -> bool {
        matches!(self, Self::Answer(302 | 303 | 500..) | Self::LostBody | Self::Reset | Self::Timeout(_))
    }

    pub fn is_retried(self, tool: Tool) -> bool {
        match (tool.retry, self) {
            ("never", _) | (_, Self::Timeout(_)) => false,
            ("always", _) | (_, Self::ComeBack | Self::Answer(408 | 425 | 429)) => true,
            (_, Self::Answer(300..400)) => false,
            (retry, Self::Answer(400..500)) => retry == "safe",
            _ => matches!(tool.effect, Effect::Read | Effect::Idempotent),
        }
    }
}

/// An invocation that sent something.
#[derive(Debug)]
pub struct Action {
    pub tool: Tool,
    pub identity: String,
    pub status: Status,
    pub resend_of: Option<usize>,
}

/// What an invocation gave, or would have given, the runtime.
#[derive(Debug)]
pub struct Telling {
    pub id: Option<String>,
    pub action: usize,
    pub status: Status,
    pub as_already_done: bool,
    pub seen_in_turn: Option<u32>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Expected {
    Send,
    Resend(usize),
    Replay(usize),
    AlreadyDone(usize),
}

/// One call. Actions are in the order in which they finished.
#[derive(Debug, Default)]
pub struct Model {
    pub actions: Vec<Action>,
    pub tellings: Vec<Telling>,
}

impl Model {
    /// The row of the table that decides, and what it says.
    pub fn expect(&self, tool: Tool, identity: &str, id: Option<&str>, turn: u32) -> (&'static str, Expected) {
        let identical = |index: &usize| {
            let undone = self.since(*index).into_iter().any(|name| Some(name) == tool.undone_by);
            self.actions[*index].tool == tool && self.actions[*index].identity == identity && !undone
        };
        let counts = |index: &usize| tool.effect != Effect::Read && self.actions[*index].status != Status::Error;
        // A read that failed does not take an id over.
        let takes_id =
            |told: &&Telling| self.actions[told.action].tool.effect != Effect::Read || told.status == Status::Ok;
        let bearer = self.tellings.iter().rev().filter(takes_id).find(|told| id.is_some() && told.id.as_deref() == id);
        match bearer.filter(|told| identical(&told.action) && counts(&told.action)) {
            Some(told) if told.as_already_done => return ("same id, already done", Expected::AlreadyDone(told.action)),
            Some(told) => return ("same id", Expected::Replay(told.action)),
            None => {}
        }
        let Some(latest) = (0..self.actions.len()).rev().find(identical) else { return ("new", Expected::Send) };
        let status = self.actions[latest].status;
        let told = self.tellings.iter().filter(|told| told.action == latest && told.status == status);
        let seen = told.filter_map(|told| told.seen_in_turn).min();
        match (tool.effect, status) {
            _ if !counts(&latest) => ("error or read", Expected::Send),
            (Effect::Idempotent, Status::Ok) => ("idempotent", Expected::Send),
            (Effect::Idempotent, _) => ("idempotent, unknown", Expected::Resend(latest)),
            (Effect::Write, Status::Unknown) if tool.retry == "always" => ("always", Expected::Resend(latest)),
            (Effect::Write, Status::Unknown) if seen.is_some_and(|seen| turn > seen) => {
                ("the caller spoke", Expected::Resend(latest))
            }
            (_, Status::Unknown) => ("unknown", Expected::Replay(latest)),
            (Effect::Write, _) if seen.is_some() => ("seen", Expected::Send),
            (Effect::Write, _) if self.since(latest).is_empty() => ("unseen", Expected::Replay(latest)),
            (Effect::Write, _) => ("unseen, and more since", Expected::AlreadyDone(latest)),
            _ => ("once", Expected::AlreadyDone(latest)),
        }
    }

    /// The tools whose actions have succeeded since, by their latest success.
    pub fn since(&self, index: usize) -> Vec<&'static str> {
        let mut names = Vec::new();
        for later in self.actions[index + 1..].iter().filter(|later| later.tool.effect != Effect::Read) {
            if later.status == Status::Ok {
                names.retain(|name| *name != later.tool.name);
                names.push(later.tool.name);
            }
        }
        names
    }

    /// It concerns the id's latest invocation, and those that were retries of that one.
    pub fn cancel(&mut self, id: &str) {
        let mut bearers = self.tellings.iter_mut().rev().filter(|told| told.id.as_deref() == Some(id)).peekable();
        let action = bearers.peek().map(|told| told.action);
        bearers.filter(|told| Some(told.action) == action).for_each(|told| told.seen_in_turn = None);
    }

    pub fn settle(&mut self, index: usize, status: Status) {
        self.actions[index].status = status;
        let is_doubted_resend = |later: &Action| later.resend_of == Some(index) && later.status == Status::Unknown;
        if let (Status::Ok, Some(resend)) = (status, self.actions.iter().position(is_doubted_resend)) {
            self.settle(resend, status);
        }
    }
}

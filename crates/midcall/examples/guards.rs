//! What all five guards add to deciding on a booking, with no network or store: `cargo run --release --example guards`.
//!
//! Each round plays a fresh call against the ledger, once with guards and once without, and times the booking's
//! invocations from their arguments to their effects.

use std::time::{Duration, Instant};

use midcall_core::call::{CallState, NewCall};
use midcall_core::catalog::Catalog;
use midcall_core::id::{Id, Time};
use midcall_core::ledger::{Ask, Context, Effect, Event, Ledger};
use midcall_core::outcome::{Outcome, Status};
use midcall_core::response::Ending;
use serde_json::{Value, json};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ROUNDS: usize = 20_000;
const SLOTS: usize = 10;
const NOW: Time = Time(1_800_000_000_000);

type Failed = Box<dyn std::error::Error>;

struct Conversation<'a> {
    catalog: &'a Catalog,
    ledger: Ledger,
    invocations: i64,
}

impl<'a> Conversation<'a> {
    /// A call in which the caller has been verified and offered some slots.
    fn prepared(catalog: &'a Catalog) -> Result<Self, Failed> {
        let mut call = CallState::start(Id(0), "tenant", NewCall::default(), Default::default())?;
        call.record.timezone = catalog.settings.timezone.clone();
        let mut conversation = Self { catalog, ledger: Ledger::start(call), invocations: 0 };
        let slots: Value = (0..SLOTS).map(|hour| json!({"start": format!("2030-01-31T1{hour}:00:00Z")})).collect();
        conversation.read("verify", &json!({"id": 17}))?;
        conversation.read("find_slots", &json!({"slots": slots}))?;
        Ok(conversation)
    }

    fn apply(&mut self, event: Event) -> Result<Vec<Effect>, Failed> {
        let context = Context {
            catalog: self.catalog,
            now: NOW,
            calendar: NOW,
            elapsed: Duration::ZERO,
            node: 0,
            new_notice_id: &Id::default,
            shared: &[],
        };
        Ok(self.ledger.apply(event, &context).map_err(|rejection| format!("{rejection:?}"))?)
    }

    fn invoke(&mut self, name: &str, arguments: Value, turn: u32) -> Result<Vec<Effect>, Failed> {
        self.invocations += 1;
        let ask = Ask::new(self.catalog, Id(self.invocations), name, arguments, "key".into());
        self.apply(Event::Requested(&[Ask { turn: Some(turn), ..ask }]))
    }

    fn read(&mut self, name: &str, body: &Value) -> Result<(), Failed> {
        if let [Effect::Send(dispatch)] = self.invoke(name, json!({}), 1)?.as_slice()
            && dispatch.unrecorded.is_none()
        {
            let ending = Ending { sent: true, body: Some(body.to_string()), ..Ending::unsent(Outcome::ok_with(body)) };
            self.apply(Event::Answered { id: Id(self.invocations), ending: &ending })?;
            self.apply(Event::Delivered { id: Id(self.invocations), status: Status::Ok })?;
        }
        Ok(())
    }

    /// Books the last slot, in another spelling than its source's.
    fn book(&mut self, turn: u32, expected: fn(&Effect) -> bool) -> Result<Duration, Failed> {
        let arguments = json!({"start": "2030-01-31T13:00:00-06:00"});
        let started = Instant::now();
        let effects = self.invoke("book", arguments, turn)?;
        let took = started.elapsed();
        if effects.first().is_some_and(expected) { Ok(took) } else { Err("the booking went another way".into()) }
    }
}

fn catalog(guard: Value) -> Result<Catalog, Failed> {
    let parameters = json!({"properties": {"start": {"type": "string", "format": "date-time"}}});
    let tools = json!([
        {"name": "verify", "effect": "read"},
        {"name": "find_slots", "effect": "read"},
        {"name": "book", "effect": "once", "identity": ["start"], "undone_by": [], "parameters": parameters, "guard": guard},
    ]);
    let file = json!({"timezone": "America/Chicago", "defaults": {"url": "https://clinic.example/"}, "tools": tools});
    Ok(midcall_engine::load_tools(&file.to_string())?)
}

fn median_microseconds(mut times: Vec<Duration>) -> f64 {
    times.sort_unstable();
    times[times.len() / 2].as_secs_f64() * 1e6
}

fn main() -> Result<(), Failed> {
    let unguarded = catalog(Value::Null)?;
    let guarded = catalog(json!({
        "after": ["verify"],
        "at_most": 3,
        "from": {"start": {"tool": "find_slots", "path": "$.slots[*].start"}},
        "rules": [{"check": "timestamp(args.start) > now + duration('2h')"}],
        "confirm": "Shall I book {start}?",
    }))?;
    let is_sent = |effect: &Effect| matches!(effect, Effect::Send(_));
    let mut plain = Vec::new();
    let mut asking = Vec::new();
    let mut sending = Vec::new();
    for _ in 0..ROUNDS {
        plain.push(Conversation::prepared(&unguarded)?.book(2, is_sent)?);
        let mut conversation = Conversation::prepared(&guarded)?;
        asking.push(conversation.book(1, |effect| matches!(effect, Effect::Answer(_)))?);
        sending.push(conversation.book(2, is_sent)?);
    }
    let [plain, asking, sending] = [plain, asking, sending].map(median_microseconds);
    println!("no guard:               {plain:5.1} µs");
    println!("five guards, to send:   {sending:5.1} µs ({:+.1} µs, {:.1} times)", sending - plain, sending / plain);
    println!("five guards, to ask:    {asking:5.1} µs ({:+.1} µs, {:.1} times)", asking - plain, asking / plain);
    Ok(())
}

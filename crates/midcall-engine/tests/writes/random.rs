//! Seeded conversations, checked step by step against the model and against what the endpoint received.
//!
//! A request that the model does not call for is a doubled write, and fails at once. MIDCALL_TEST_SEEDS sets the number
//! of conversations.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use midcall_core::log::Entry;
use midcall_engine::{Call, Invocation, Status, ToolResult};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::endpoint::Request;
use crate::model::{Action, Effect, Expected, Fate, Model, TOOLS, Telling, Tool};
use crate::rig::{LATE_WINDOW, Rig, Running, TIMEOUT, hang_up, output, set, skip, until, vars};

on_both_stores!(conversations_follow_the_tables);

const STEPS: usize = 40;
const ROWS: usize = 13;
const FAILURES: [Fate; 14] = [
    Fate::Answer(301),
    Fate::Answer(303),
    Fate::Answer(408),
    Fate::Answer(422),
    Fate::Answer(429),
    Fate::Answer(500),
    Fate::Answer(503),
    Fate::ComeBack,
    Fate::LostBody,
    Fate::Reset,
    Fate::Timeout(None),
    Fate::Timeout(Some(200)),
    Fate::Timeout(Some(422)),
    Fate::Timeout(Some(500)),
];

async fn conversations_follow_the_tables(mut rig: Rig) {
    let seeds = std::env::var("MIDCALL_TEST_SEEDS").map_or(40, |count| count.parse().unwrap());
    let (mut rows, mut logs, mut keys) = (BTreeMap::new(), Vec::new(), HashSet::new());
    for seed in 0..seeds {
        let mut talk = Conversation {
            rig: &rig,
            call: rig.call().await,
            random: StdRng::seed_from_u64(seed),
            seed,
            model: Model::default(),
            facts: Vec::new(),
            keys: &mut keys,
            rows: &mut rows,
            turn: 1,
            vars: json!({}),
            ids: 0,
        };
        // A call has a few favourite tools, so that repeats are common.
        let tools: Vec<_> = TOOLS.sample(&mut talk.random, 3).copied().collect();
        for _ in 0..STEPS {
            talk.step(&tools).await;
        }
        logs.push((talk.call.id().to_owned(), talk.finish().await));
    }
    rig.restart().await;
    for (call, before) in logs {
        assert_eq!(json!(rig.log(&rig.engine.default_tenant().call(&call), None).await), json!(before));
    }
    println!("{} invocations, by the row that decided: {rows:?}", rows.values().sum::<usize>());
    assert_eq!(rows.len(), ROWS, "a row of the table was never reached");
}

/// What really became of one of the model's actions.
#[derive(Default)]
struct Facts {
    arguments: Value,
    /// Its path, body and `Idempotency-Key`.
    request: [String; 3],
    acted: bool,
    /// The `ok` output, where the test knows it.
    output: Option<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Interruption {
    None,
    Cancel,
    HangUp,
}

struct Conversation<'a> {
    rig: &'a Rig,
    call: Call,
    random: StdRng,
    seed: u64,
    model: Model,
    facts: Vec<Facts>,
    keys: &'a mut HashSet<String>,
    rows: &'a mut BTreeMap<&'static str, usize>,
    turn: u32,
    vars: Value,
    ids: u32,
}

impl Drop for Conversation<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("seed {}, turn {}: {:#?}", self.seed, self.turn, self.model);
        }
    }
}

impl Conversation<'_> {
    async fn step(&mut self, tools: &[Tool]) {
        match self.random.random_range(0..20) {
            0..3 => {
                let back = self.random.random_range(0..3);
                if let Some(id) = self.model.tellings.iter().rev().nth(back).and_then(|told| told.id.clone()) {
                    self.call.cancel(&id).await.unwrap();
                    self.model.cancel(&id);
                }
            }
            3 => {
                self.vars["customer"] = self.random.random_range(1..3).into();
                set(&self.call, json!({"customer": self.vars["customer"]})).await;
            }
            4 => self.settle().await,
            _ => {
                let tool = *tools.choose(&mut self.random).unwrap();
                self.invoke(tool).await;
            }
        }
        assert_eq!(vars(&self.call).await, self.vars);
    }

    fn fresh_id(&mut self) -> String {
        self.ids += 1;
        format!("id-{}", self.ids)
    }

    async fn invoke(&mut self, tool: Tool) {
        let tool_call_id = [None, Some("reused".into()), Some(self.fresh_id()), Some(self.fresh_id())];
        let tool_call_id = tool_call_id.choose(&mut self.random).unwrap().clone();
        let speaks = self.random.random_bool(0.25);
        self.turn += u32::from(speaks);
        let mut arguments = json!({"slot": u8::from(self.random.random_bool(0.2))});
        let identity =
            format!("{arguments} {}", if tool.name == "text" { &self.vars["customer"] } else { &Value::Null });
        if tool.effect == Effect::Once {
            arguments["note"] = self.ids.into();
        }
        let (row, expected) = self.model.expect(tool, &identity, tool_call_id.as_deref(), self.turn);
        *self.rows.entry(row).or_default() += 1;
        let invocation =
            Invocation { tool_call_id, turn: speaks.then_some(self.turn), ..Invocation::new(tool.name, arguments) };
        let resend_of = match expected {
            Expected::Send => None,
            Expected::Resend(first) => Some(first),
            Expected::Replay(first) => return self.replay(invocation, first, false).await,
            Expected::AlreadyDone(first) => return self.replay(invocation, first, true).await,
        };
        self.model.actions.push(Action { tool, identity, status: Status::Pending, resend_of });
        self.send(tool, invocation, resend_of).await;
    }

    async fn replay(&mut self, invocation: Invocation, first: usize, as_already_done: bool) {
        let result = self.rig.unsent(&self.call, invocation).await;
        assert!(result.replayed, "{result:?}");
        let Facts { arguments, output: known, .. } = &self.facts[first];
        let mut told = output(&result);
        if as_already_done {
            let expected = json!([true, arguments, self.model.since(first)]);
            assert_eq!(json!([told["already_done"], told["arguments"], told["since"]]), expected);
            told = told["result"].take();
        }
        assert!(known.as_ref().is_none_or(|known| *known == told), "{result:?}");
        self.told(&result, first, as_already_done, true);
    }

    fn told(&mut self, result: &ToolResult, action: usize, as_already_done: bool, seen: bool) {
        assert_eq!(result.status, self.model.actions[action].status, "{result:?}");
        let (id, status, seen_in_turn) = (result.tool_call_id.clone(), result.status, seen.then_some(self.turn));
        self.model.tellings.push(Telling { id, action, status, as_already_done, seen_in_turn });
    }

    async fn send(&mut self, tool: Tool, invocation: Invocation, resend_of: Option<usize>) {
        let (index, id) = (self.facts.len(), invocation.tool_call_id.clone());
        let (running, request) = self.rig.sent(&self.call, invocation.clone()).await;
        let sent = [&request.path, &request.body, &request.key].map(String::clone);
        match resend_of {
            Some(first) => assert_eq!(sent, self.facts[first].request),
            None => assert!(self.keys.insert(request.key.clone()), "a key was used again"),
        }
        let acted = resend_of.is_some_and(|first| self.facts[first].acted);
        self.facts.push(Facts { arguments: invocation.arguments.clone(), request: sent, acted, output: None });

        let is_action = tool.effect != Effect::Read;
        let interruption = match self.random.random_range(0..8) {
            0 if is_action && id.is_some() => Interruption::Cancel,
            1 if is_action => Interruption::HangUp,
            _ => Interruption::None,
        };
        let mut running = Some(running);
        match interruption {
            Interruption::None => {}
            Interruption::Cancel => self.call.cancel(id.as_deref().unwrap()).await.unwrap(),
            Interruption::HangUp => hang_up(running.take().unwrap()).await,
        }
        let fates = [(); 3].map(|()| self.fate());
        let twin = Invocation { tool_call_id: Some(self.fresh_id()), turn: None, ..invocation };
        let joins = is_action && self.random.random_bool(0.2);
        // The clock is put forward for a timeout, which would end a joiner's wait too. That one joins afterwards.
        let times_out = fates.iter().any(|fate| matches!(fate, Fate::Timeout(_)));
        let mut joiner = if joins && !times_out { Some(self.rig.joined(&self.call, twin.clone()).await) } else { None };

        let attempts = if interruption == Interruption::None { &fates[..] } else { &fates[..1] };
        let (count, overdue) = self.attempts(tool, request, attempts, resend_of.is_some()).await;
        if let Some(running) = running {
            let result = self.rig.result(running).await;
            assert_eq!((result.replayed, usize::from(result.attempts)), (false, count), "{result:?}");
            self.told(&result, index, false, interruption == Interruption::None);
        } else {
            let status = self.model.actions[index].status;
            self.model.tellings.push(Telling { id, action: index, status, as_already_done: false, seen_in_turn: None });
        }
        if let Some((request, late, doubted_before)) = overdue.filter(|_| is_action) {
            until(async || self.rig.log(&self.call, Some(Status::Pending)).await.is_empty()).await;
            joiner = if joins { Some(self.rig.joined(&self.call, twin).await) } else { None };
            self.answer_late(tool, request, late, doubted_before).await;
        }
        self.collect(joiner, index).await;
        if interruption == Interruption::HangUp || times_out {
            self.rig.rest().await;
        }
        if self.model.actions[index].status != Status::Ok {
            // A success, so that the breaker stays closed.
            self.rig.done(&self.call, Invocation::new("look", json!({})), 0).await;
        }
    }

    async fn collect(&mut self, joiner: Option<Running>, index: usize) {
        let Some(joiner) = joiner else { return };
        let result = self.rig.result(joiner).await;
        assert!(result.replayed, "{result:?}");
        self.told(&result, index, false, true);
    }

    fn fate(&mut self) -> Fate {
        if self.random.random_bool(0.5) { Fate::Answer(200) } else { *FAILURES.choose(&mut self.random).unwrap() }
    }

    /// Gives their number, and the one that is overdue with its late answer and whether there was doubt before it.
    async fn attempts(
        &mut self,
        tool: Tool,
        mut request: Request,
        fates: &[Fate],
        mut doubt: bool,
    ) -> (usize, Option<(Request, Option<u16>, bool)>) {
        for (count, fate) in (1..).zip(fates) {
            let (doubted_before, mut overdue) = (doubt, None);
            doubt |= self.suffer(tool, *fate, doubt);
            match *fate {
                Fate::Answer(status) => request.answer(status, json!({"number": self.facts.len()})),
                Fate::ComeBack => request.answer_with(503, "Retry-After: 1\r\n", json!({})),
                Fate::LostBody => request.lose_body(),
                Fate::Reset => drop(request),
                Fate::Timeout(late) => {
                    overdue = Some((request, late, doubted_before));
                    skip(TIMEOUT).await;
                }
            }
            if fate.succeeds(tool) || !fate.is_retried(tool) || count == fates.len() {
                return (count, overdue);
            }
            until(async || {
                skip(Duration::from_millis(250)).await;
                !self.rig.endpoint.is_idle().await
            })
            .await;
            request = self.rig.endpoint.next().await;
            assert_eq!([&request.path, &request.body, &request.key], self.facts.last().unwrap().request.each_ref());
        }
        unreachable!()
    }

    async fn answer_late(&mut self, tool: Tool, request: Request, late: Option<u16>, doubted_before: bool) {
        let Some(status) = late else { return skip(LATE_WINDOW).await };
        self.suffer(tool, Fate::Answer(status), doubted_before);
        request.answer(status, json!({"number": self.facts.len()}));
    }

    /// Brings the latest action and the variables up to date with a fate. True if it leaves doubt.
    fn suffer(&mut self, tool: Tool, fate: Fate, doubted_before: bool) -> bool {
        let (number, doubt) = (self.facts.len(), fate.leaves_doubt() && tool.effect != Effect::Read);
        let facts = self.facts.last_mut().unwrap();
        let refuses_late = fate == Fate::Timeout(Some(422));
        facts.acted |= tool.effect != Effect::Read
            && (fate.succeeds(tool) || (doubt && !refuses_late && self.random.random_bool(0.5)));
        facts.output = (fate == Fate::Answer(200)).then(|| json!({"number": number}));
        self.model.actions.last_mut().unwrap().status = match fate.succeeds(tool) {
            true => Status::Ok,
            false if doubt || doubted_before => Status::Unknown,
            false => Status::Error,
        };
        if tool.name == "book" {
            let vars = self.vars.as_object_mut().unwrap();
            vars.remove("booking");
            vars.extend(facts.output.as_ref().map(|_| ("booking".into(), number.into())));
        }
        doubt
    }

    /// The entries of the model's actions, in its order.
    async fn entries(&self) -> Vec<Entry> {
        let mut log = self.rig.log(&self.call, None).await;
        log.retain(|entry| !entry.replayed && entry.arguments.as_ref().unwrap().get() != "{}");
        log.reverse();
        log
    }

    /// The business says what really happened.
    async fn settle(&mut self) {
        let Some(index) = self.model.actions.iter().rposition(|action| action.status == Status::Unknown) else {
            return;
        };
        let key = &self.facts[index].request[2];
        let index = self.random.random_range(0..=index);
        let is_open = |index: &usize| {
            self.facts[*index].request[2] == *key && self.model.actions[*index].status == Status::Unknown
        };
        let index = (index..).find(is_open).unwrap();
        let acted = self.facts.iter().any(|facts| facts.acted && facts.request[2] == *key);
        let id = self.entries().await[index].id;
        self.rig.engine.default_tenant().settle(id, acted, None).await.unwrap();
        self.model.settle(index, if acted { Status::Ok } else { Status::Error });
    }

    async fn finish(&mut self) -> Vec<Entry> {
        self.rig.rest().await;
        self.call.end().await.unwrap();
        let entries = self.entries().await;
        assert_eq!(entries.len(), self.facts.len(), "an answered result was lost");
        for ((entry, action), facts) in entries.iter().zip(&self.model.actions).zip(&self.facts) {
            assert_eq!(entry.status, action.status, "{entry:?}");
            assert!(!(facts.acted && entry.status == Status::Error), "an error, but the endpoint acted: {entry:?}");
        }
        self.rig.log(&self.call, None).await
    }
}

//! Seeded conversations against a simulated diary, with corrections, batches, retries, reused ids, interruptions, lost
//! answers, crashes, ring-backs, and sequences whose caller changes whom they are for. On PostgreSQL, each message goes
//! to either of two nodes.
//!
//! `MIDCALL_TEST_SEEDS=0..5000` plays more, and `17..18` plays one again.

mod diary;
mod model;
mod promises;
mod wish;

use std::ops::Range;
use std::time::Duration;

use midcall_engine::{Call, Engine, Invocation, NewCall, ToolResult};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::json;
use tokio::time::sleep;

use self::diary::{Diary, Fate};
use self::model::Model;
use self::promises::{Facts, Sending, Verdict};
use self::wish::Wish;
use crate::endpoint::Request;
use crate::rig::Rig;

on_both_stores!(plain_conversations_keep_the_promises, reconciled_ones_do, guarded_ones_do);
on_both_stores!(plain_sequences_do, reconciled_sequences_do, guarded_sequences_do);

const MESSAGES: usize = 25;
/// A held request is answered once nothing else has come for this long.
const HOLD: Duration = Duration::from_millis(8);

const TOOLS: &str = r#"
defaults:
  args_only: true
  execution: {timeout_ms: 60000, retry: never}
  parameters: {type: object, additionalProperties: true}
tools:
  - {name: find, url: "BASE/find/", effect: read, response_vars: [{name: patient, json_path: patient}]}
  - {name: slots, url: "BASE/slots/", effect: read}
  - {name: verify, url: "BASE/verify/", effect: read, response: {fail_when: [{path: wrong, equals: true}]}}
  - {name: list, url: "BASE/list/{{patient}}", effect: read, internal: true}
  - {name: note, url: "BASE/note/{{patient}}"}
  - {name: cancel, url: "BASE/cancel/{{patient}}", effect: idempotent}
  - name: reschedule
    parameters: {type: object, properties: {old: {type: integer}, slot: {type: integer}}}
    steps:
      - {tool: book, arguments: {slot: "{slot}"}}
      - {tool: cancel, arguments: {number: "{old}"}}
  - {name: remind, url: "BASE/remind/{{patient}}"}
  - {name: swap, steps: [{tool: cancel, arguments: {number: "{old}"}}, {tool: book, arguments: {slot: "{slot}"}}]}
  - {name: find_and_book, steps: [{tool: find, arguments: {name: "{name}"}}, {tool: book, arguments: {slot: "{slot}"}}]}
  - {name: note_and_book, steps: [{tool: note, arguments: {text: "{text}"}}, {tool: book, arguments: {slot: "{slot}"}}]}
  - {name: book_and_note, steps: [{tool: book, arguments: {slot: "{slot}"}}, {tool: note, arguments: {text: "{text}"}}]}
  - name: book_and_remind
    steps: [{tool: book, arguments: {slot: "{slot}"}}, {tool: remind, arguments: {number: "{{booking}}"}}]
  - name: admit
    steps: [{tool: find, arguments: {name: "{name}"}}, {tool: note_and_book, arguments: {text: "{text}", slot: "{slot}"}}]
  - name: book
    url: "BASE/book/{{patient}}"
    parameters: {type: object, properties: {slot: {type: integer}, reason: {type: string}}}
    response_vars: [{name: booking, json_path: number}]
    effect: once
    identity: [slot]
    undone_by: [{tool: cancel, by: [number]}]
    across_calls: {by: "{{patient}}", minutes: 60}
"#;
const RECONCILE: &str = "    reconcile: {tool: list, found: 'body.bookings.filter(b, b.slot == args.slot && timestamp(b.made) >= sent_at)'}";
const GUARD: &str =
    "    guard: {after: [verify], from: {slot: {tool: slots, path: '$.slots[*]'}}, confirm: 'Shall I book {slot}?'}";

/// What differs from one test to the next.
#[derive(Clone, Copy)]
pub struct Clinic {
    more_of_book: &'static str,
    /// Whether most of what its model asks for has `steps`.
    favours_sequences: bool,
}

impl Clinic {
    fn has_guard(self) -> bool {
        self.more_of_book == GUARD
    }
}

async fn plain_conversations_keep_the_promises(rig: Rig) {
    play_all(rig, Clinic { more_of_book: "", favours_sequences: false }).await;
}

async fn reconciled_ones_do(rig: Rig) {
    play_all(rig, Clinic { more_of_book: RECONCILE, favours_sequences: false }).await;
}

async fn guarded_ones_do(rig: Rig) {
    play_all(rig, Clinic { more_of_book: GUARD, favours_sequences: false }).await;
}

async fn plain_sequences_do(rig: Rig) {
    play_all(rig, Clinic { more_of_book: "", favours_sequences: true }).await;
}

async fn reconciled_sequences_do(rig: Rig) {
    play_all(rig, Clinic { more_of_book: RECONCILE, favours_sequences: true }).await;
}

async fn guarded_sequences_do(rig: Rig) {
    play_all(rig, Clinic { more_of_book: GUARD, favours_sequences: true }).await;
}

fn seeds() -> Range<u64> {
    let given = std::env::var("MIDCALL_TEST_SEEDS").unwrap_or("0..20".into());
    let (first, end) = given.split_once("..").unwrap();
    first.parse().unwrap()..end.parse().unwrap()
}

async fn play_all(mut rig: Rig, clinic: Clinic) {
    rig.define(&format!("{TOOLS}{}", clinic.more_of_book)).await;
    let (other_node, mut bookings) = (rig.another_node().await, 0);
    for seed in seeds() {
        let mut conversation = Conversation {
            call_id: start_call(&rig).await,
            rig: &mut rig,
            other_node: other_node.clone(),
            clinic,
            random: StdRng::seed_from_u64(seed),
            model: Model::new(seed, clinic),
            diary: Diary::default(),
            calls: 0,
            sendings: Vec::new(),
            held: Vec::new(),
            has_crashed: false,
            transcript: Vec::new(),
        };
        if let Err(broken) = conversation.play().await {
            panic!("seed {seed}: {broken}\n{}", conversation.transcript.join("\n"));
        }
        bookings += conversation.diary.deeds.iter().filter(|deed| deed.tool == "book").count();
    }
    // Sending nothing would keep every promise.
    assert!(bookings >= seeds().count(), "only {bookings} bookings were made");
}

async fn start_call(rig: &Rig) -> String {
    rig.engine.default_tenant().start_call(NewCall::default()).await.unwrap().record.id
}

/// What happens while the diary has a message's first action in hand.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Disruption {
    HangUp,
    Crash,
}

struct Conversation<'r> {
    rig: &'r mut Rig,
    other_node: Option<Engine>,
    clinic: Clinic,
    random: StdRng,
    model: Model,
    diary: Diary,
    call_id: String,
    calls: usize,
    sendings: Vec<Sending>,
    /// Requests that the diary has yet to act on.
    held: Vec<Request>,
    has_crashed: bool,
    transcript: Vec<String>,
}

impl Conversation<'_> {
    async fn play(&mut self) -> Verdict {
        for _ in 0..MESSAGES {
            let message = self.model.speak(&self.diary, &mut self.random);
            self.exchange(&message).await?;
            match self.random.random_range(0..30) {
                0 => self.retry_an_old_action().await?,
                1 | 2 => self.ring_back().await,
                _ => {}
            }
        }
        self.finish().await
    }

    async fn exchange(&mut self, message: &[Wish]) -> Verdict {
        let disruption = match self.random.random_range(0..40) {
            0..=7 => Some(Disruption::HangUp),
            8 => Some(Disruption::Crash),
            _ => None,
        };
        let mut results = self.send(message, disruption).await?;
        // The runtime heard nothing, and tries again.
        if results.is_none() && self.random.random_bool(0.5) {
            results = self.send(message, None).await?;
        }
        match results {
            Some(results) if self.random.random_bool(0.9) => {
                message.iter().zip(&results).for_each(|(wish, result)| self.model.see(wish, result));
                self.mark_seen(message.len());
            }
            _ => {
                self.transcript.push("the caller interrupts".into());
                for wish in message {
                    self.call().cancel(&wish.id).await.unwrap();
                }
                self.model.miss(message);
            }
        }
        Ok(())
    }

    fn mark_seen(&mut self, latest: usize) {
        self.sendings.iter_mut().rev().take(latest).for_each(|sending| sending.was_seen = true);
    }

    /// A copy of a request that was slow to arrive.
    async fn retry_an_old_action(&mut self) -> Verdict {
        let is_old_action = |sending: &&Sending| {
            let has_acted =
                sending.result.as_ref().is_some_and(|result| result.status != midcall_engine::Status::Error);
            sending.call == self.calls
                && sending.wish.is_action()
                && sending.wish.id.starts_with("id")
                && sending.was_seen
                && has_acted
        };
        let Some(old) = self.sendings.iter().find(is_old_action).map(|sending| sending.wish.clone()) else {
            return Ok(());
        };
        let index = self.sendings.len();
        self.send(&[old], None).await?;
        self.mark_seen(1);
        let was_sent = self.diary.deeds.iter().any(|deed| deed.sending == index);
        if was_sent { Err("a retry was sent".into()) } else { Ok(()) }
    }

    async fn ring_back(&mut self) {
        self.transcript.push("the line drops, and the caller rings back".into());
        if self.random.random_bool(0.5) {
            self.call().end().await.unwrap();
        }
        (self.call_id, self.calls) = (start_call(self.rig).await, self.calls + 1);
        self.model.ring_back();
    }

    async fn finish(&mut self) -> Verdict {
        let in_flight =
            |this: &Self| this.rig.engine.in_flight() + this.other_node.as_ref().map_or(0, Engine::in_flight);
        while in_flight(self) > 0 || !self.held.is_empty() {
            tokio::select! {
                request = self.rig.endpoint.next() => self.serve(request)?,
                () = sleep(HOLD) => self.release()?,
            }
        }
        // One result lists only so many outcomes.
        for number in [10_000, 10_001, 10_002] {
            let (id, patient) = (number.to_string(), String::new());
            self.send(&[Wish { number, tool: "slots", arguments: json!({}), id, turn: 99, patient }], None).await?;
            self.mark_seen(1);
        }
        self.facts().check_errors()?;
        self.facts().check_nothing_is_missed(self.calls)
    }

    fn call(&mut self) -> Call {
        let node = self.other_node.as_ref().filter(|_| self.random.random_bool(0.3));
        node.unwrap_or(&self.rig.engine).default_tenant().call(&self.call_id)
    }

    fn facts(&self) -> Facts<'_> {
        Facts { diary: &self.diary, sendings: &self.sendings, has_crashed: self.has_crashed }
    }

    /// None if the runtime got no answer.
    async fn send(
        &mut self,
        message: &[Wish],
        disruption: Option<Disruption>,
    ) -> Result<Option<Vec<ToolResult>>, String> {
        let (first, call) = (self.sendings.len(), self.call());
        let invocations = message.iter().map(|wish| self.note_sending(wish)).collect();
        let mut running = tokio::spawn(async move { call.invoke_all(invocations).await.unwrap() });
        let results = loop {
            tokio::select! {
                results = &mut running => break results.unwrap(),
                request = self.rig.endpoint.next() => {
                    let Some(disruption) = disruption.filter(|_| diary::is_action(&request)) else {
                        self.serve(request)?;
                        continue;
                    };
                    running.abort();
                    let _ = running.await;
                    self.disrupt(disruption, request).await;
                    return Ok(None);
                }
                () = sleep(HOLD), if !self.held.is_empty() => self.release()?,
            }
        };
        for (place, result) in results.iter().enumerate() {
            let meanwhile: Vec<_> =
                result.meanwhile.iter().map(|missed| json!([missed.name, missed.arguments])).collect();
            self.transcript.push(format!(
                "{} is told {:?} {} {}",
                first + place,
                result.status,
                result.output,
                json!(meanwhile)
            ));
            self.sendings[first + place].result = Some(result.clone());
        }
        (0..results.len()).try_for_each(|place| self.facts().check_result(first + place, &message[place + 1..]))?;
        Ok(Some(results))
    }

    /// The `traceparent` reaches the diary, and is no part of what makes two invocations the same.
    fn note_sending(&mut self, wish: &Wish) -> Invocation {
        let (index, Wish { tool, arguments, id, turn, patient, .. }) = (self.sendings.len(), wish.clone());
        self.transcript.push(format!("{index} asks {tool} {arguments} for {patient} as {id} in turn {turn}"));
        let deeds_before = self.diary.deeds.len();
        self.sendings.push(Sending {
            wish: wish.clone(),
            call: self.calls,
            deeds_before,
            result: None,
            was_seen: false,
        });
        let traceparent = Some(index.to_string());
        Invocation { tool_call_id: Some(id), turn: Some(turn), traceparent, ..Invocation::new(tool, arguments) }
    }

    async fn disrupt(&mut self, disruption: Disruption, request: Request) {
        self.transcript.push(format!("{disruption:?} while the diary has {} {}", request.path, request.body));
        self.held.push(request);
        if disruption == Disruption::Crash {
            self.has_crashed = true;
            self.rig.restart().await;
        }
    }

    fn release(&mut self) -> Verdict {
        std::mem::take(&mut self.held).into_iter().try_for_each(|request| self.serve(request))
    }

    fn serve(&mut self, request: Request) -> Verdict {
        let (fate, deeds_before) = (Fate::draw(self.clinic, &mut self.random), self.diary.deeds.len());
        self.transcript
            .push(format!("    diary: {} {} from {:?}: {fate:?}", request.path, request.body, request.traceparent));
        self.diary.serve(request, fate);
        let Some(deed) = self.diary.deeds.get(deeds_before) else { return Ok(()) };
        self.facts().check_deed(deed)?;
        if self.clinic.has_guard() && deed.tool == "book" { self.facts().check_guard(deed) } else { Ok(()) }
    }
}

//! What must hold between the diary and what the model was told. None of it knows how midcall decides.

use std::collections::BTreeSet;

use midcall_engine::{Status, ToolResult};
use serde_json::{Value, json};

use super::diary::{Booking, Deed, Diary, OFFERED_SLOTS, RIGHT_CODE};
use super::wish::Wish;
use crate::rig::output;

/// One time that the runtime sent a wish.
pub struct Sending {
    pub wish: Wish,
    /// Counts the conversation's calls.
    pub call: usize,
    /// How many deeds the diary had done by then.
    pub deeds_before: usize,
    pub result: Option<ToolResult>,
    pub was_seen: bool,
}

/// `Err` says which promise is broken.
pub type Verdict = Result<(), String>;

pub struct Facts<'a> {
    pub diary: &'a Diary,
    pub sendings: &'a [Sending],
    pub has_crashed: bool,
}

fn ensure(holds: bool, promise: &str) -> Verdict {
    if holds { Ok(()) } else { Err(promise.to_owned()) }
}

fn single_steps(step: &Value) -> Vec<Value> {
    let output = &step["output"];
    match output["steps"].as_array().or(output["result"]["steps"].as_array()) {
        Some(steps) => steps.iter().flat_map(single_steps).collect(),
        None => vec![step.clone()],
    }
}

impl Sending {
    fn told(&self) -> Value {
        self.result.as_ref().map(output).unwrap_or_default()
    }

    fn says_maybe_done(&self) -> bool {
        self.told()["error"]["code"] == "maybe_done"
            || self.told_of_parts().iter().any(|part| part["output"]["error"]["code"] == "maybe_done")
    }

    /// What it says of each of the wish's parts that it got to, as `{name, status, output}`.
    fn told_of_parts(&self) -> Vec<Value> {
        let Some(result) = &self.result else { return Vec::new() };
        single_steps(&json!({"name": self.wish.tool, "status": result.status, "output": self.told()}))
    }

    fn has_status(&self, status: Status) -> bool {
        self.result.as_ref().is_some_and(|result| result.status == status)
    }
}

impl Facts<'_> {
    /// For a deed that the diary has just done.
    pub fn check_deed(&self, deed: &Deed) -> Verdict {
        let wish = &self.sendings[deed.sending].wish;
        ensure(deed.patient == wish.patient, "it was done for another patient")?;
        match deed.tool.as_str() {
            "book" => {
                let slot = deed.arguments["slot"].as_u64().unwrap();
                let is_doubled = self.diary.standing(&deed.patient, slot) > 1;
                ensure(!is_doubled || self.was_warned(deed), "a slot was booked twice")
            }
            "remind" => {
                let booking = self.diary.booking(&deed.arguments["number"]).ok_or("a reminder of no booking")?;
                let is_meant = booking.patient == wish.patient && wish.arguments["slot"] == booking.slot;
                ensure(is_meant, "a reminder of another booking")?;
                self.check_written_once(deed)
            }
            "note" => self.check_written_once(deed),
            _ => Ok(()),
        }
    }

    /// A `write` is made again only under its old key, for another booking, or for a model that has since seen it done
    /// and so means it.
    fn check_written_once(&self, deed: &Deed) -> Verdict {
        let same = self.deeds_like(&deed.tool, &deed.patient).filter(|other| other.arguments == deed.arguments);
        let earlier: Vec<_> = same.rev().skip(1).collect();
        let has_new_key = earlier.iter().all(|before| before.idempotency_key != deed.idempotency_key);
        let Some(before) = earlier.first().filter(|_| has_new_key) else { return Ok(()) };
        // A resend carries out the wish that first had its key.
        let first_sending = self.diary.lost_sendings.get(&deed.idempotency_key).unwrap_or(&deed.sending);
        let wish = &self.sendings[*first_sending].wish;
        let has_shown_it = |sending: &Sending| {
            let is_same =
                sending.wish.patient == wish.patient && sending.wish.arguments["text"] == wish.arguments["text"];
            let is_done = |part: &Value| part["name"] == deed.tool && part["status"] == "ok";
            // Asking for a half-done sequence again means only its rest. For another slot, it may be another job.
            let is_asked_again = wish.is_sequence() && sending.wish.arguments == wish.arguments;
            let is_meant_again = !sending.has_status(Status::Unknown) || !is_asked_again;
            is_same && sending.was_seen && sending.told_of_parts().iter().any(is_done) && is_meant_again
        };
        let mut since = self.sendings[..deed.sending].iter().skip(before.sending);
        let written_before = earlier.iter().map(|deed| &deed.idempotency_key).collect::<BTreeSet<_>>().len();
        let is_for_another_booking =
            wish.is_sequence() && deed.tool == "note" && written_before <= self.other_bookings_with_its_note(wish);
        ensure(since.any(has_shown_it) || is_for_another_booking, &format!("a {} was written twice", deed.tool))
    }

    /// How many other slots stand that a sequence has asked for with this very note.
    fn other_bookings_with_its_note(&self, wish: &Wish) -> usize {
        let is_alike =
            |other: &Wish| other.patient == wish.patient && other.arguments["text"] == wish.arguments["text"];
        let alike =
            self.sendings.iter().map(|sending| &sending.wish).filter(|other| other.is_sequence() && is_alike(other));
        let slots: BTreeSet<_> = alike.filter_map(|other| other.arguments["slot"].as_u64()).collect();
        let stands = |slot: &&u64| wish.arguments["slot"] != **slot && self.diary.standing(&wish.patient, **slot) > 0;
        slots.iter().filter(stands).count()
    }

    fn deeds_like(&self, tool: &str, patient: &str) -> impl DoubleEndedIterator<Item = &Deed> {
        self.diary.deeds.iter().filter(move |deed| deed.tool == tool && deed.patient == patient)
    }

    /// A model that books again after being told that the booking may still stand does not do so by accident.
    fn was_warned(&self, deed: &Deed) -> bool {
        self.sendings[..deed.sending].iter().any(|sending| {
            let is_same =
                sending.wish.patient == deed.patient && sending.wish.arguments["slot"] == deed.arguments["slot"];
            is_same && sending.was_seen && sending.says_maybe_done()
        })
    }

    /// For a booking that the diary has just made, where `book` has its guard.
    pub fn check_guard(&self, deed: &Deed) -> Verdict {
        let Sending { wish, call, .. } = &self.sendings[deed.sending];
        let earlier = || self.sendings[..deed.sending].iter().filter(|sending| sending.call == *call);
        let is_offered = OFFERED_SLOTS.iter().any(|slot| deed.arguments["slot"] == *slot);
        ensure(is_offered && earlier().any(|sending| sending.wish.tool == "slots"), "a slot was not offered")?;
        // A step runs a moment after its parent arrives, and may by then have a later verification to go by.
        let later = self.sendings[deed.sending..]
            .iter()
            .filter(|sending| sending.call == *call && sending.wish.tool == "verify");
        let mut verifications = earlier().rfind(|sending| sending.wish.tool == "verify").into_iter().chain(later);
        ensure(verifications.any(|sending| sending.wish.arguments["code"] == RIGHT_CODE), "nobody was verified")?;
        let was_asked = |asked: &Sending| {
            let is_same = asked.wish.patient == wish.patient && asked.wish.arguments == wish.arguments;
            let question = asked.told()["error"]["say"].is_string();
            is_same && asked.wish.turn < wish.turn && asked.was_seen && question
        };
        ensure(earlier().any(was_asked), "the caller had no turn to object")
    }

    /// For a result that has just been given. `later` are the rest of its message, which may have undone it since.
    pub fn check_result(&self, index: usize, later: &[Wish]) -> Verdict {
        let sending = &self.sendings[index];
        let (wish, told) = (&sending.wish, sending.told());
        if sending.has_status(Status::Unknown) && told["error"]["code"] != "partly_done" {
            return ensure(self.diary.has_lost_one || self.has_crashed, "it is `unknown` although all was answered");
        }
        // Until the patient is found, the slot may be one that they booked in an earlier call.
        if told["error"]["say"].is_string() && !wish.has_part("find") {
            let is_offered = OFFERED_SLOTS.iter().any(|slot| wish.arguments["slot"] == *slot);
            ensure(is_offered, "the caller is asked about a slot that will be refused")?;
        }
        let is_retry = self.sendings[..index].iter().any(|earlier| earlier.wish.number == wish.number);
        let is_anothers_cancel =
            |deed: &Deed| deed.tool == "cancel" && self.sendings[deed.sending].call != sending.call;
        let may_be_undone = is_retry
            || later.iter().any(|wish| wish.has_part("cancel"))
            || self.diary.deeds[sending.deeds_before..].iter().any(is_anothers_cancel);
        let mut done = sending.told_of_parts();
        done.retain(|part| part["status"] == "ok");
        let is_all_done = done.iter().map(|part| &part["name"]).eq(wish.parts());
        ensure(is_all_done || !sending.has_status(Status::Ok), "`ok`, but not every step is done")?;
        done.iter().try_for_each(|part| self.check_done(wish, part, may_be_undone))
    }

    /// For a part of the wish that is said to be `ok`.
    fn check_done(&self, wish: &Wish, part: &Value, may_be_undone: bool) -> Verdict {
        let (tool, told) = (part["name"].as_str().unwrap(), &part["output"]);
        let arguments = wish.arguments_of(tool);
        let mut deeds = self.deeds_like(tool, &wish.patient);
        match tool {
            "find" => ensure(told["patient"] == wish.patient, "another patient was found"),
            "book" => self.check_booked(wish, told, may_be_undone),
            "cancel" => self.check_cancelled(&arguments["number"]),
            "note" => ensure(deeds.any(|deed| deed.arguments == arguments), "no such note"),
            "remind" => {
                let mut bookings = deeds.filter_map(|deed| self.diary.booking(&deed.arguments["number"]));
                let is_meant =
                    |booking: &Booking| wish.arguments["slot"] == booking.slot && (booking.stands || may_be_undone);
                ensure(bookings.any(is_meant), "no such reminder")
            }
            _ => Ok(()),
        }
    }

    fn check_booked(&self, wish: &Wish, told: &Value, may_be_undone: bool) -> Verdict {
        let is_already_done = told["already_done"] == true;
        let (result, arguments) =
            if is_already_done { (&told["result"], &told["arguments"]) } else { (told, &wish.arguments) };
        let booking = self.diary.booking(&result["number"]).ok_or("`ok` names no booking")?;
        ensure(
            booking.patient == wish.patient && wish.arguments["slot"] == booking.slot,
            "`ok` names another's booking",
        )?;
        ensure(booking.reason == arguments["reason"], "`ok` hides what was booked instead")?;
        ensure(booking.stands || may_be_undone, "`ok` names a cancelled booking")
    }

    fn check_cancelled(&self, number: &Value) -> Verdict {
        ensure(self.diary.booking(number).is_some_and(|booking| !booking.stands), "`ok`, but it is not cancelled")
    }

    /// Once the diary has had every request.
    pub fn check_errors(&self) -> Verdict {
        for (index, sending) in
            self.sendings.iter().enumerate().filter(|(_, sending)| sending.has_status(Status::Error))
        {
            let is_its_own =
                |deed: &Deed| deed.sending <= index && self.sendings[deed.sending].wish.number == sending.wish.number;
            ensure(
                !self.diary.deeds.iter().any(is_its_own),
                &format!("sending {index} was told `error`, and took effect"),
            )?;
        }
        Ok(())
    }

    /// Once the model has made one more read, it has heard of every booking that the call made.
    pub fn check_nothing_is_missed(&self, call: usize) -> Verdict {
        let seen = self.sendings.iter().filter(|sending| sending.call == call && sending.was_seen);
        let mut heard_of = Vec::new();
        for (sending, result) in seen.filter_map(|sending| Some((sending, sending.result.as_ref()?))) {
            heard_of.extend(result.meanwhile.iter().map(|missed| json!(missed.arguments)["slot"].clone()));
            // A sequence that stops at a booking shows it.
            heard_of.extend(sending.told_of_parts().iter().map(|part| part["output"]["arguments"]["slot"].clone()));
            if result.status != Status::Error || sending.says_maybe_done() {
                heard_of.push(sending.wish.arguments["slot"].clone());
            }
        }
        let mut booked =
            self.diary.deeds.iter().filter(|deed| deed.tool == "book" && self.sendings[deed.sending].call == call);
        ensure(booked.all(|deed| heard_of.contains(&deed.arguments["slot"])), "the model never heard of a booking")
    }
}

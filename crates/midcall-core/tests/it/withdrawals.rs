//! An invocation that the store kept, although its runtime was told that it had not, is taken back later.

use std::time::Duration;

use midcall_core::id::{Id, Time};
use midcall_core::ledger::{Ask, Context, Effect, Event, Label, Ledger, Reconciled};
use midcall_core::outcome::{Outcome, Status};
use midcall_core::response::Ending;
use serde_json::json;

use crate::rig::{call, file};

#[test]
fn a_retry_of_a_withdrawn_retry_gets_the_first_result() {
    let catalog = file(json!([{"name": "charge", "url": "https://shop.example/", "effect": "write"}])).unwrap();
    let context = Context {
        catalog: &catalog,
        now: Time(0),
        calendar: Time(0),
        elapsed: Duration::ZERO,
        node: 0,
        new_notice_id: &Id::default,
        shared: &[],
    };
    let [first, withdrawn, last] = [1, 2, 3].map(|id| Ask {
        tool_call_id: Some("a".into()),
        label: Some(Label::of_tool_call("a")),
        ..Ask::new(&catalog, Id(id), "charge", json!({}), format!("key {id}"))
    });
    let charged = Ending { sent: true, ..Ending::unsent(Outcome::ok("charged".into())) };
    let mut ledger = Ledger::start(call(json!({})));
    for event in [
        Event::Requested(std::slice::from_ref(&first)),
        Event::Requested(std::slice::from_ref(&withdrawn)),
        Event::Answered { id: first.id, ending: &charged },
        Event::Delivered { id: first.id, status: Status::Ok },
        Event::Requested(std::slice::from_ref(&last)),
        Event::Withdrawn(&[withdrawn.id]),
    ] {
        ledger.apply(event, &context).unwrap();
    }
    let resumed = Event::Resumed { ask: &last, gives_up: None, reconciled: Reconciled::No };
    let effects = ledger.apply(resumed, &context).unwrap();
    let [Effect::Answer(answer)] = &effects[..] else { panic!("the caller is charged again") };
    assert_eq!((answer.result.id, answer.result.output.as_str()), (first.id, "charged"));
}

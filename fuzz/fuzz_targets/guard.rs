//! A rule's CEL, the arguments, and an answer of `look` that the model was shown nothing of.
//!
//! The check ends, a refusal holds nothing of the answer, and `from` lets through only what the answer offered.
#![no_main]

use std::collections::BTreeSet;

use midcall_core::guard::{Evidence, Facts, Remembered};
use midcall_core::id::Time;
use midcall_core::json;
use midcall_core::time::Locale;
use midcall_fuzz::{MARKER, call_with, load, two_parts};
use serde_json::json;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (check, rest) = two_parts(text);
    let (given, offered) = two_parts(rest);
    let time = json!({"type": "string", "format": "date-time"});
    let guard = json!({
        "from": {"a": {"tool": "look", "path": "offered"}},
        "rules": [{"check": check}],
        "confirm": "{a} at {at}?",
    });
    let parameters = json!({"properties": {"at": time}, "additionalProperties": true});
    let tool = json!({"name": "tool", "times": "utc", "parameters": parameters, "guard": guard});
    let Ok(catalog) = load(&json!({"timezone": "UTC", "tools": [tool, {"name": "look"}]}).into()) else { return };
    let (tool, mut call) = (&catalog.tools()[0], call_with("value"));
    call.record.timezone = Some("America/Chicago".into());
    let (guard, locale) = (tool.guard.as_ref().unwrap(), Locale::of(&call.record));

    let Ok(mut arguments) = tool.parameters.accept(given.into()) else { return };
    let Ok(()) = tool.localize(&mut arguments, &locale) else { return };
    let mut outgoing = arguments.clone();
    tool.for_endpoint(&mut outgoing, &locale);
    guard.question(tool, &arguments, &call).unwrap();

    let body = json!({"offered": [MARKER, json::parse(offered)], "hidden": MARKER});
    let answer = Remembered::new(&arguments, Some(&json::text(&body)), json::Shape::Json, "{}");
    let evidence = [Evidence { tool: "look", answer: &answer, seen: true }];
    let facts = Facts { call: &call, now: Time(1_800_000_000_000), evidence: &evidence, forgotten: &BTreeSet::new() };
    match guard.check_values(tool, &arguments, &mut outgoing, &facts) {
        Err(refusal) => assert!(text.contains(MARKER) || !format!("{refusal:?}").contains(MARKER), "{refusal:?}"),
        Ok(()) => {
            let word =
                outgoing.get("a").and_then(|sent| sent.as_str()).filter(|sent| sent.starts_with(char::is_alphabetic));
            assert!(word.is_none_or(|word| body["offered"].as_array().unwrap().contains(&word.into())), "{outgoing:?}");
        }
    }
});

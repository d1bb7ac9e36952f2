use midcall_core::call::CallRecord;
use midcall_core::time::Locale;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::rig::{self, call, call_in_chicago, object};

fn chicago() -> Locale {
    Locale::of(&call_in_chicago(None).record)
}

/// What an endpoint with these `times` gets for a date-time that stands in a list, or the message for the model.
fn sent(times: &str, given: &str) -> Result<Value, String> {
    let visit = json!({"properties": {"at": {"anyOf": [{"type": "string", "format": "date-time"}, {"type": "null"}]}, "note": {}}});
    let parameters = json!({"properties": {"visits": {"items": {"$ref": "#/$defs/visit"}}}, "$defs": {"visit": visit}});
    let tools = [rig::definition(json!({"times": times, "parameters": parameters}))];
    let catalog = rig::file(json!({"timezone": "UTC", "tools": tools})).unwrap();
    let tool = &catalog.tools()[0];
    let mut arguments = tool.parameters.accept(json!({"visits": [{"at": given, "note": given}]})).unwrap();
    tool.localize(&mut arguments, &chicago()).map_err(|failure| failure.message)?;
    tool.for_endpoint(&mut arguments, &chicago());
    assert_eq!(arguments["visits"][0]["note"], given);
    Ok(arguments["visits"][0]["at"].clone())
}

#[test]
fn each_time_is_sent_the_endpoints_way() {
    for given in ["2027-07-08T14:00", "2027-07-08T21:00:00+02:00"] {
        assert_eq!(sent("utc", given), Ok(json!("2027-07-08T19:00:00Z")));
        assert_eq!(sent("local", given), Ok(json!("2027-07-08T14:00:00")));
        assert_eq!(sent("unix", given), Ok(json!(1_815_073_200)));
        assert_eq!(sent("unix_ms", given), Ok(json!(1_815_073_200_000_i64)));
    }
}

#[test]
fn a_time_that_a_clock_change_skips_or_repeats_is_refused() {
    assert!(sent("utc", "2027-03-14T02:30").unwrap_err().contains("`visits` does not exist here"));
    assert!(sent("utc", "2027-11-07T01:30").unwrap_err().contains("comes twice"));
    assert_eq!(sent("utc", "2027-11-07T01:30-06:00"), Ok(json!("2027-11-07T07:30:00Z")));
    assert!(sent("local", "2027-11-07T01:30-06:00").unwrap_err().contains("comes twice"));
}

#[test]
fn arguments_are_the_same_when_their_instants_and_numbers_are() {
    let tool = rig::tool(json!({"parameters": {"properties": {"at": {"format": "date-time"}, "text": {}, "n": {}}}}));
    let comparable = |text: &str| tool.comparable(&object(rig::parse(text)), &CallRecord::default());
    let utc = comparable(r#"{"at": "2027-01-05T19:00:00.000Z", "n": 10}"#);
    assert_eq!(utc, comparable(r#"{"at": "2027-01-05T14:00-05:00", "n": 10.0}"#));
    assert_ne!(utc, comparable(r#"{"at": "2027-01-05T19:00:00", "n": 10}"#));
    assert_eq!(comparable(r#"{"at": "2027-01-05T19:00"}"#), comparable(r#"{"at": "2027-01-05T19:00:00"}"#));
    assert_ne!(comparable(r#"{"text": "2027-01-05T19:00Z"}"#), comparable(r#"{"text": "2027-01-05T19:00:00Z"}"#));
}

#[test]
fn the_clock_is_the_calls() {
    let now = "2027-01-05T03:04:05.678Z".parse().unwrap();
    let read = |locale: Locale| ["now", "today", "weekday"].map(|name| locale.variable(name, now).unwrap());
    assert_eq!(read(Locale::default()), ["2027-01-05T03:04:05+00:00", "2027-01-05", "Tuesday"]);
    assert_eq!(read(chicago()), ["2027-01-04T21:04:05-06:00", "2027-01-04", "Monday"]);
    assert_eq!(read(Locale::of(&call_in_chicago(Some("nl_NL")).record))[2], "maandag");
}

#[test]
fn dates_are_said_in_the_calls_zone_and_language() {
    let properties = json!({"at": {"format": "date-time"}, "days": {"items": {"format": "date"}}});
    let speak_during = json!({"text": "{at}; {days}; {pause}"});
    let tool =
        rig::tool(json!({"parameters": {"properties": properties}, "execution": {"speak_during": speak_during}}));
    let arguments = object(json!({"at": "2027-01-06T01:30:00Z", "days": ["2027-01-07"]}));
    let say = |call| tool.say(&tool.lines[0].1, &arguments, &call);
    let english = "Tuesday, January 5, 2027 at 7:30 PM; Thursday, January 7, 2027; {pause}";
    assert_eq!(say(call_in_chicago(None)), english);
    assert_eq!(say(call_in_chicago(Some("qaa"))), english);
    assert_eq!(say(call_in_chicago(Some("nl"))), "dinsdag 5 januari 2027 om 19:30; donderdag 7 januari 2027; {pause}");
    assert!(say(call(json!({}))).starts_with("Wednesday, January 6, 2027 at 1:30 AM"));
}

#[test]
fn settings_name_a_real_zone_and_a_well_formed_language() {
    let faults = |file: Value| rig::file(file).err().unwrap().to_string();
    assert!(faults(json!({"timezone": "America/New York"})).contains("did you mean `America/New_York`?"));
    assert!(faults(json!({"timezone": "-05:00"})).contains("an IANA name"));
    assert!(faults(json!({"language": "English (US)"})).contains("BCP 47"));
    assert!(rig::faults(json!({"times": "utc"})).contains("needs a `timezone`"));
}

proptest! {
    #![proptest_config(rig::config())]

    #[test]
    fn a_time_that_the_model_was_shown_goes_back_as_it_came(minutes in 0..2_000_000_i64) {
        let utc = midcall_core::id::Time(1_800_000_000_000 + minutes * 60_000).to_string().replace(".000", "");
        prop_assert_eq!(sent("utc", &chicago().with_offset(utc.parse().unwrap())), Ok(json!(utc)));
    }
}

//! A template, and a value to fill it with. No value may change the shape of a request.
#![no_main]

use midcall_core::request::url::decode;
use midcall_core::template::render_within;
use midcall_fuzz::{call_with, input, load, two_parts};
use serde_json::json;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (template, value) = two_parts(text);
    let render = |value| render_within(template, &call_with(value), 1 << 30).unwrap();
    if !text.contains('\u{1}') {
        assert_eq!(render(value), render("\u{1}").replace('\u{1}', value), "not one pass");
    }

    let tool = json!({
        "name": "tool", "profile": "plain", "url": format!("https://api.example/{template}"),
        "headers": {"X-Note": template}, "parameters": {"type": "object"}, "request": {"body": {"note": template}},
    });
    let Ok(catalog) = load(&tool.into()) else { return };
    let endpoint = catalog.tools()[0].endpoint.as_ref().unwrap();
    assert_eq!(endpoint.url.origin.to_string(), "https://api.example");
    let build = |value: &str| {
        endpoint.build(input(&call_with(value), &[("a".into(), value.into())].into_iter().collect())).ok()
    };
    let (Some(request), Some(harmless)) = (build(value), build("x")) else { return };
    assert!(request.target.parse::<http::uri::PathAndQuery>().is_ok(), "{}", request.target);
    let shape = |target: &str| target.matches(['/', '?', '&', '=', '#']).collect::<String>();
    assert_eq!(shape(&request.target), shape(&harmless.target));
    let climbs = |target: &str| {
        target.split('?').next().unwrap().split('/').filter(|segment| matches!(&*decode(segment), "." | "..")).count()
    };
    assert_eq!(climbs(&request.target), climbs(&harmless.target), "{}", request.target);
    assert!(request.headers.iter().all(|(_, value)| !value.as_bytes().iter().any(u8::is_ascii_control)));
    let body: serde_json::Map<_, _> = serde_json::from_slice(&request.body).unwrap();
    assert!(body.keys().all(|key| key == "note" || key == "a"));
});

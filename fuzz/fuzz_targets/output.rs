//! A secret, and a body in which `@` swells to a long run. The output is JSON, within its budget, and free of the secret.
#![no_main]

use midcall_core::json;
use midcall_core::mask::Masker;
use midcall_core::request::query::encode;
use midcall_core::response::{Reading, ReadingContext, Response};
use midcall_fuzz::{scalars, two_parts};
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (secret, body) = two_parts(text);
    // Its letters keep it from being a part of midcall's own words, or of a mask.
    let secret = format!("Zq{secret}0Zq0Zq").replace('*', "");
    let escaped = json::text(&secret);
    let echoes = [secret.as_str(), &encode(&secret), &escaped[1..escaped.len() - 1]];
    let masker = Masker::for_secrets([secret.as_str()]);
    for echo in echoes {
        let masked = masker.text(&body.replacen('#', echo, 4)).into_owned();
        assert!(!masked.contains(echo), "{masked}");
    }

    let body = body.replacen('@', &"1".repeat(6000), 4).replacen('^', &"[1,\"é\"],".repeat(900), 3);
    let body = body.replacen('#', echoes[2], 4);
    let is_json = serde_json::from_str::<serde::de::IgnoredAny>(&body).is_ok();
    assert_eq!(
        json::Document::parse(&body).is_some(),
        is_json && json::outline(body.as_bytes()).depth <= json::MAX_DEPTH
    );
    for status in [200, 500] {
        let response = Response { status, body: body.clone().into(), ..Response::default() };
        let context = ReadingContext { secrets: &[&masker], ..ReadingContext::default() };
        let outcome = Reading::default().read(&response, &context).outcome;
        assert!(outcome.output.chars().count() <= 15_000);
        let output: Value = serde_json::from_str(&outcome.output).unwrap();
        assert!(scalars(&output).iter().all(|scalar| !json::as_text(scalar).contains(&secret)), "{output}");
        if let Some(whole) = json::parse(&body).filter(|_| status == 200 && !masker.finds(&body)) {
            assert_eq!(output != whole, outcome.truncated);
        }
    }
});

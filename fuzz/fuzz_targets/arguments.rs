//! A schema, and what a model gave. What is accepted fits the schema, and needs no more mending.
#![no_main]

use midcall_core::call::CallState;
use midcall_core::json;
use midcall_core::outcome::Outcome;
use midcall_fuzz::{load, two_parts};
use serde_json::{Value, json};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (schema, given) = two_parts(text);
    let Some(schema) = json::parse(schema) else { return };
    let Ok(catalog) = load(&json!({"name": "tool", "parameters": schema}).into()) else { return };
    let parameters = &catalog.tools()[0].parameters;
    let accepted = match parameters.accept(given.into()) {
        Ok(accepted) => accepted,
        Err(failure) => return assert!(Outcome::error(failure).output.chars().count() <= 15_000),
    };
    let sent = Value::Object(accepted.clone());
    assert_eq!(json::text(&sent), json::canonical(sent.clone()));
    assert_eq!(parameters.accept(sent.clone()).as_ref(), Ok(&accepted));
    assert_eq!(parameters.accept(format!("```json\n{sent}{{}}\n```").into()).as_ref(), Ok(&accepted));
    let options = jsonschema::options().offline().should_validate_formats(false);
    if let Ok(validator) = options.build(&parameters.for_model(&CallState::default())) {
        assert!(validator.is_valid(&sent), "{sent}");
    }
});

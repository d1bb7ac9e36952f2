//! Tools, calls and random input for the other modules.

use std::sync::Arc;

use hmac::{Hmac, KeyInit, Mac};
use midcall_core::call::CallState;
use midcall_core::catalog::Catalog;
use midcall_core::document::{ParsedFile, Syntax};
use midcall_core::fault::Faults;
use midcall_core::id::Id;
use midcall_core::load::{self, Fallbacks};
use midcall_core::outcome::Failure;
use midcall_core::request::{Input, Request};
use midcall_core::template::Arguments;
use midcall_core::tool::Tool;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

pub use crate::output::read;

pub const URL: &str = "https://api.example/t";
pub const UUID: &str = "00000000-0000-0000-0000-000000000007";

fn environment(name: &str) -> Option<String> {
    match name {
        "UNSET" => None,
        "EMPTY" => Some(String::new()),
        _ if name.ends_with("URL") => Some("https://env.example/base/".into()),
        _ => Some(format!("value-of-{name}")),
    }
}

pub fn load_with(bytes: &[u8], syntax: Syntax, fallbacks: &Fallbacks) -> Result<Catalog, Faults> {
    load::file(&ParsedFile::parse(bytes, syntax)?, &environment, fallbacks)
}

pub fn yaml(text: &str) -> Result<Catalog, Faults> {
    load_with(text.as_bytes(), Syntax::Yaml, &Fallbacks::default())
}

pub fn file(value: Value) -> Result<Catalog, Faults> {
    load::file(&value.into(), &environment, &Fallbacks::default())
}

/// A tool named `t` at [`URL`], unless `fields` say otherwise.
pub fn definition(fields: Value) -> Value {
    let mut tool = json!({"name": "t", "url": URL});
    tool.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    tool
}

pub fn tool(fields: Value) -> Arc<Tool> {
    file(definition(fields)).unwrap().tools()[0].clone()
}

pub fn faults(fields: Value) -> String {
    file(definition(fields)).err().expect("it loaded").to_string()
}

pub fn call_with(fields: Value) -> CallState {
    let mut new = json!({"id": "call-1", "number": 42, "from_number": "+15550100"});
    new.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    CallState::start(Id(0), "tenant-1", serde_json::from_value(new).unwrap(), UUID.parse().unwrap()).unwrap()
}

pub fn call(vars: Value) -> CallState {
    call_with(json!({"vars": vars}))
}

/// A call in Chicago, in this language.
pub fn call_in_chicago(language: Option<&str>) -> CallState {
    let mut call = call(json!({}));
    call.record.timezone = Some("America/Chicago".into());
    call.record.language = language.map(Into::into);
    call
}

pub fn object(value: Value) -> Arguments {
    value.as_object().unwrap().clone()
}

pub fn build(tool: &Tool, given: Value, call: &CallState) -> Result<(Request, String), Failure> {
    let mut arguments = tool.parameters.accept(given)?;
    tool.parameters.complete(&mut arguments, call)?;
    let input = Input {
        name: &tool.name,
        call,
        arguments: &arguments,
        turn: 3,
        tool_call_id: Some("tc"),
        idempotency_key: "k",
    };
    let endpoint = tool.endpoint.as_ref().unwrap();
    Ok((endpoint.build(input)?, endpoint.show(input, None)?))
}

pub fn request(tool: &Tool, given: Value, vars: Value) -> Result<Request, Failure> {
    build(tool, given, &call(vars)).map(|(request, _)| request)
}

pub fn header<'a>(request: &'a Request, name: &str) -> Option<&'a str> {
    request.headers.iter().find(|(key, _)| key == name).map(|(_, value)| str::from_utf8(value.as_bytes()).unwrap())
}

pub fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

pub fn hmac(key: &str, message: &str) -> String {
    let mac = Hmac::<sha2::Sha256>::new_from_slice(key.as_bytes()).unwrap();
    hex::encode(mac.chain_update(message).finalize().into_bytes())
}

pub fn config() -> Config {
    Config { cases: 128, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

/// Text that is rich in whatever means something in a URL, a header, JSON or a template.
pub fn awkward_text() -> impl Strategy<Value = String> {
    let pieces = &[
        "a", "2e", "n", "u0041", ".", "/", "?", "#", "&", "=", "+", "%", " ", "\"", "\\", "\r\n", "\0", "\u{8}", "{a}",
        "{{v}}", "${K}", "é", "😀",
    ];
    prop::collection::vec(prop::sample::select(pieces), 0..8).prop_map(|pieces| pieces.concat())
}

pub fn json_of(text: impl Strategy<Value = String> + 'static) -> impl Strategy<Value = Value> {
    let leaf =
        prop_oneof![3 => text.prop_map(Value::from), 1 => any::<i16>().prop_map(Value::from), 1 => Just(json!(null))];
    leaf.prop_recursive(4, 40, 5, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
            prop::collection::vec(("[a-d]", inner), 0..5).prop_map(Value::from_iter),
        ]
    })
}

//! Audact: `{name, args, call}`, with the body signed in `X-Signature`.

use std::time::Duration;

use http::HeaderName;
use serde::Serialize;
use serde_json::{Map, Value};

use super::{Envelope, Profile, plain};
use crate::call::{Direction, Vars};
use crate::spec::Retry;
use crate::template::Arguments;
use crate::{json, signature};

/// The header with the body's signature.
pub const SIGNATURE: HeaderName = HeaderName::from_static("x-signature");
static HEADERS: [HeaderName; 1] = [SIGNATURE];

/// `profile: audact`
pub static PROFILE: Profile = Profile {
    name: "audact",
    timeout: Duration::from_secs(120),
    retry: Retry::Safe,
    headers: &HEADERS,
    wrap: Some(wrap),
    sign: |headers, keys, message, _| signature::set(headers, SIGNATURE, keys.of_body(message.body)),
    ..plain::PROFILE
};

// The fields of both structs stand in sorted order, which makes the body canonical without building a tree.
#[derive(Serialize)]
struct Body<'a> {
    args: &'a Arguments,
    call: Context<'a>,
    name: &'a str,
}

#[derive(Serialize)]
struct Context<'a> {
    call_id: &'a str,
    direction: Direction,
    jurisdiction: &'a str,
    #[serde(skip_serializing_if = "Map::is_empty")]
    metadata: &'a Map<String, Value>,
    tenant_id: &'a str,
    turn: u32,
    vars: &'a Vars,
}

fn wrap(&Envelope { name, arguments, call, turn, .. }: &Envelope) -> String {
    let call = Context {
        call_id: &call.uuid,
        direction: call.direction,
        jurisdiction: call.jurisdiction.as_deref().unwrap_or_default(),
        metadata: &call.metadata,
        tenant_id: &call.tenant_id,
        turn,
        vars: &call.vars,
    };
    json::text(&Body { args: arguments, call, name })
}

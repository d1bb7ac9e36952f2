//! Wire formats. A new one is a file here, a [`ProfileName`], and a line in [`of`] and in [`PROFILES`].

pub mod audact;
pub mod mcp;
pub mod plain;
pub mod retell;
pub mod thunderphone;
pub mod vapi;

use std::time::Duration;

use http::{HeaderMap, HeaderName};

use crate::call::CallRecord;
use crate::request::graphql;
use crate::response::{Unframe, Unwrap};
use crate::signature::{Keys, Message};
use crate::spec::{self, ProfileName, Retry};
use crate::template::Arguments;

/// Every format that a tool can name.
pub static PROFILES: [&Profile; 6] =
    [&audact::PROFILE, &thunderphone::PROFILE, &plain::PROFILE, &retell::PROFILE, &vapi::PROFILE, &mcp::PROFILE];

/// A wire format: how a request is wrapped and signed, how its answer is unwrapped, and a tool's defaults.
pub struct Profile {
    pub name: &'static str,
    pub timeout: Duration,
    pub retry: Retry,
    /// Whether `webhook_secret` signs a tool that has no secret of its own.
    pub shares_secret: bool,
    /// The headers that `sign` sets, which a tool may not.
    pub headers: &'static [HeaderName],
    /// Makes a canonical body around the arguments.
    pub wrap: Option<fn(&Envelope) -> String>,
    /// Whether the endpoint understands nothing but a POST of that body.
    pub needs_wrapper: bool,
    pub sign: fn(&mut HeaderMap, &Keys, Message, &CallRecord),
    pub unframe: Option<Unframe>,
    pub unwrap: Option<Unwrap>,
}

/// What a wrapper may hold.
pub struct Envelope<'a> {
    pub name: &'a str,
    /// With their keys sorted.
    pub arguments: &'a Arguments,
    pub call: &'a CallRecord,
    pub turn: u32,
    pub tool_call_id: &'a str,
}

/// How a tool's answers are taken out of their envelope, if they come in one.
pub fn unwrap_for(spec: &spec::Tool, profile: &Profile) -> Option<Unwrap> {
    let is_graphql = spec.request.as_ref().is_some_and(|request| request.graphql.is_some());
    if is_graphql { Some(graphql::unwrap) } else { profile.unwrap }
}

/// The name of each of [`PROFILES`].
pub fn names() -> Vec<&'static str> {
    PROFILES.iter().map(|profile| profile.name).collect()
}

/// The format that a tool's `profile` names.
pub fn of(name: ProfileName) -> &'static Profile {
    match name {
        ProfileName::Audact => &audact::PROFILE,
        ProfileName::Thunderphone => &thunderphone::PROFILE,
        ProfileName::Plain => &plain::PROFILE,
        ProfileName::Retell => &retell::PROFILE,
        ProfileName::Vapi => &vapi::PROFILE,
        ProfileName::Mcp => &mcp::PROFILE,
    }
}

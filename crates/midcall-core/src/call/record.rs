//! A call as the API takes and shows it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{MAX_NUMBER, Vars};
use crate::id::Time;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Channel {
    #[default]
    Phone,
    Web,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    #[default]
    Inbound,
    Outbound,
}

/// What a runtime says of a call that it starts.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewCall {
    #[schemars(regex(pattern = r"^[A-Za-z0-9._:-]{1,128}$"))]
    pub id: Option<String>,
    #[schemars(range(min = 1, max = MAX_NUMBER))]
    pub number: Option<u64>,
    pub agent: Option<String>,
    pub channel: Option<Channel>,
    pub direction: Option<Direction>,
    pub jurisdiction: Option<String>,
    pub from_number: Option<String>,
    pub to_number: Option<String>,
    pub origin_domain: Option<String>,
    pub vars: Option<Vars>,
    pub metadata: Option<Map<String, Value>>,
    /// An IANA name. The tenant's setting by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timezone: Option<String>,
    /// A BCP 47 tag. The tenant's setting by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub language: Option<String>,
    /// False runs no `call_start` or `call_end` tool, as suits a trial of one tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub triggers: Option<bool>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CallPatch {
    /// Merged into the call's variables. Null removes one.
    pub vars: Option<Vars>,
    pub metadata: Option<Map<String, Value>>,
    #[schemars(range(min = 1))]
    pub turn: Option<u32>,
}

/// What the API shows of a call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CallRecord {
    pub id: String,
    pub uuid: String,
    pub number: u64,
    pub tenant_id: String,
    pub agent: Option<String>,
    pub channel: Channel,
    pub direction: Direction,
    pub jurisdiction: Option<String>,
    pub from_number: Option<String>,
    pub to_number: Option<String>,
    pub origin_domain: Option<String>,
    /// An IANA name.
    pub timezone: Option<String>,
    /// A BCP 47 tag.
    pub language: Option<String>,
    pub turn: u32,
    pub vars: Vars,
    /// Its keys are sorted, ready for a canonical body.
    pub metadata: Map<String, Value>,
    pub created_at: Time,
    pub ended_at: Option<Time>,
}

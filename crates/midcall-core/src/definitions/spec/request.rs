//! The fields of a tool that shape its request.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

fields! {
    /// Where the request goes, in the nested shape.
    pub struct Endpoint {
        pub url: Option<String>,
        pub method: Option<Method>,
        pub headers: Option<Headers>,
        /// ThunderPhone's name for `profile`.
        pub request_format: Option<RequestFormat>,
    }

    /// A header, in the list form.
    pub struct Header {
        pub key: String,
        pub value: String,
    }

    /// A query parameter that is always sent, or that the model may give.
    pub struct QueryParam {
        pub key: String,
        pub mode: Option<QueryMode>,
        /// The value to send (`const`), or what the model should give (`description`).
        pub value: String,
    }

    /// Where the arguments go, for `profile: plain`.
    pub struct Request {
        pub arguments: Option<BTreeMap<String, Placement>>,
        /// A structure whose strings may hold `{argument}` and `{{variable}}`, or with `encoding: xml` one such text.
        pub body: Option<Value>,
        pub encoding: Option<Encoding>,
        /// A GraphQL document, sent as it is written. The arguments are its variables.
        pub graphql: Option<String>,
    }

    /// Where one argument goes.
    pub struct Placement {
        #[serde(rename = "in")]
        pub location: Option<Location>,
        /// The name that the API knows it by.
        pub name: Option<String>,
        pub style: Option<Style>,
        pub explode: Option<bool>,
    }

    /// A credential. Which fields it takes depends on its `type`.
    #[derive(PartialEq)]
    pub struct Auth {
        #[serde(rename = "type")]
        pub kind: Option<AuthKind>,
        pub token: Option<String>,
        pub username: Option<String>,
        pub password: Option<String>,
        #[serde(rename = "in")]
        pub location: Option<Location>,
        pub name: Option<String>,
        pub value: Option<String>,
        pub token_url: Option<String>,
        pub client_id: Option<String>,
        pub client_secret: Option<String>,
        pub scope: Option<String>,
        pub audience: Option<String>,
        pub refresh_token: Option<String>,
        pub client_auth: Option<ClientAuth>,
        /// For `jwt_bearer`: who signs, such as a service account's address.
        pub issuer: Option<String>,
        /// For `jwt_bearer`: the user to act for.
        pub subject: Option<String>,
        /// For `jwt_bearer`: an RSA key, as PEM text.
        pub private_key: Option<String>,
    }

    /// PEM text.
    pub struct Tls {
        /// Replaces the trusted roots for this tool.
        pub ca: Option<String>,
        pub cert: Option<String>,
        pub key: Option<String>,
    }
}

choices! {
    /// The HTTP method.
    #[serde(rename_all = "UPPERCASE")]
    pub enum Method { Get, Post, Put, Patch, Delete }

    /// Whether a query parameter is fixed, or is an argument.
    #[serde(rename_all = "lowercase")]
    pub enum QueryMode { Const, Description }

    /// How the body is written.
    #[serde(rename_all = "lowercase")]
    pub enum Encoding { Json, Form, Xml }

    /// ThunderPhone's name for a wire format.
    #[serde(rename_all = "lowercase")]
    pub enum RequestFormat { Standard, Vapi, Retell }

    /// A part of a request.
    #[serde(rename_all = "lowercase")]
    pub enum Location { Query, Header, Body }

    /// How a list or an object is written in a query, as in OpenAPI.
    #[serde(rename_all = "camelCase")]
    pub enum Style { Form, SpaceDelimited, PipeDelimited, DeepObject }

    /// A way to authenticate.
    #[serde(rename_all = "snake_case")]
    pub enum AuthKind { Bearer, Basic, ApiKey, Oauth2, JwtBearer }

    /// Where an OAuth2 client's id and secret go.
    #[serde(rename_all = "lowercase")]
    pub enum ClientAuth { Basic, Body }
}

/// A map of names to values, or a list of `{key, value}`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Headers {
    Map(BTreeMap<String, String>),
    List(Vec<Header>),
}

impl Headers {
    /// Each name with its value.
    pub fn into_pairs(self) -> Vec<(String, String)> {
        match self {
            Self::Map(map) => map.into_iter().collect(),
            Self::List(list) => list.into_iter().map(|header| (header.key, header.value)).collect(),
        }
    }
}

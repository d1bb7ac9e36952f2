//! What a route is made of.

use futures_util::future::BoxFuture;
use http::Method;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use super::{Handled, Request};

/// The least that a request must hold, in rising order.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Access {
    Open,
    Token,
    Run,
    Manage,
    Operator,
}

impl Access {
    /// The message for a request that holds less.
    pub fn needs(self) -> &'static str {
        match self {
            Self::Open => "this needs no key",
            Self::Token => "this needs the call's token, or a `run` or `manage` key",
            Self::Run => "this needs a `run` or `manage` key",
            Self::Manage => "this needs a `manage` key",
            Self::Operator => "this needs the operator's key",
        }
    }

    /// Its name in the API's description.
    pub fn name(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Token => "token",
            Self::Run => "run",
            Self::Manage => "manage",
            Self::Operator => "operator",
        }
    }
}

/// Gives a type's JSON Schema.
pub type Describe = fn(&mut SchemaGenerator) -> Schema;

/// A method and a path, with its handler and what the API's description says of it.
pub struct Route {
    pub method: Method,
    pub path: &'static str,
    pub access: Access,
    /// Empty for a route that is left out of the description.
    pub summary: &'static str,
    /// Whether it counts against the tenant's rate limit for requests. Invocations have their own.
    pub is_metered: bool,
    pub handler: Box<dyn Fn(Request) -> BoxFuture<'static, Handled> + Send + Sync>,
    pub body: Option<Describe>,
    pub query: Vec<Describe>,
    pub responses: Vec<RouteResponse>,
}

/// One way in which a route can answer.
pub struct RouteResponse {
    pub status: u16,
    /// None if it has no body.
    pub content: Option<Content>,
}

/// The body of a response.
pub struct Content {
    pub media_type: &'static str,
    pub describe: Describe,
}

impl Route {
    /// `line` is a method and a path, as in `GET /v1/calls`.
    pub fn new<F>(
        line: &'static str,
        access: Access,
        summary: &'static str,
        handler: impl Fn(Request) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Handled> + Send + 'static,
    {
        let (method, path) = line.split_once(' ').expect("a route has a method");
        Self {
            method: method.parse().expect("a route's method is valid"),
            path,
            access,
            summary,
            is_metered: true,
            handler: Box::new(move |request| Box::pin(handler(request))),
            body: None,
            query: Vec::new(),
            responses: Vec::new(),
        }
    }

    /// Leaves it out of the tenant's rate limit for requests.
    pub fn unmetered(self) -> Self {
        Self { is_metered: false, ..self }
    }

    /// Describes its body.
    pub fn takes<T: JsonSchema>(self) -> Self {
        Self { body: Some(SchemaGenerator::subschema_for::<T>), ..self }
    }

    /// Describes some of its query's parameters.
    pub fn query<T: JsonSchema>(mut self) -> Self {
        self.query.push(T::json_schema);
        self
    }

    /// Describes a response in JSON.
    pub fn gives<T: JsonSchema>(self, status: u16) -> Self {
        let describe = SchemaGenerator::subschema_for::<T>;
        self.with_response(status, Some(Content { media_type: "application/json", describe }))
    }

    /// Describes a 200 in text.
    pub fn gives_text(self, media_type: &'static str) -> Self {
        self.with_response(200, Some(Content { media_type, describe: String::json_schema }))
    }

    /// Describes a stream. It is left untyped, since some readers apply the schema to it and others to each event.
    pub fn gives_events(self) -> Self {
        let describe: Describe = |_| json_schema!({"description": "Server-sent events, whose `data` is JSON."});
        self.with_response(200, Some(Content { media_type: "text/event-stream", describe }))
    }

    /// Describes a response with no body.
    pub fn gives_nothing(self, status: u16) -> Self {
        self.with_response(status, None)
    }

    fn with_response(mut self, status: u16, content: Option<Content>) -> Self {
        self.responses.push(RouteResponse { status, content });
        self
    }
}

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
    pub fn needs(self) -> &'static str {
        match self {
            Self::Open => "this needs no key",
            Self::Token => "this needs the call's token, or a `run` or `manage` key",
            Self::Run => "this needs a `run` or `manage` key",
            Self::Manage => "this needs a `manage` key",
            Self::Operator => "this needs the operator's key",
        }
    }

    pub fn name(self) -> &'static str {
        ["open", "token", "run", "manage", "operator"][self as usize]
    }
}

pub type Describe = fn(&mut SchemaGenerator) -> Schema;

pub struct Route {
    pub method: Method,
    pub path: &'static str,
    pub access: Access,
    /// Empty for a route that is left out of the description.
    pub summary: &'static str,
    /// Whether it counts against the tenant's allowance for requests. Invocations have their own.
    pub is_metered: bool,
    pub handler: Box<dyn Fn(Request) -> BoxFuture<'static, Handled> + Send + Sync>,
    pub body: Option<Describe>,
    pub query: Vec<Describe>,
    /// Each with its media type.
    pub answers: Vec<(u16, Option<(&'static str, Describe)>)>,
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
            answers: Vec::new(),
        }
    }

    pub fn unmetered(self) -> Self {
        Self { is_metered: false, ..self }
    }

    pub fn takes<T: JsonSchema>(self) -> Self {
        Self { body: Some(SchemaGenerator::subschema_for::<T>), ..self }
    }

    pub fn query<T: JsonSchema>(mut self) -> Self {
        self.query.push(T::json_schema);
        self
    }

    pub fn gives<T: JsonSchema>(mut self, status: u16) -> Self {
        self.answers.push((status, Some(("application/json", SchemaGenerator::subschema_for::<T>))));
        self
    }

    pub fn gives_text(mut self, media_type: &'static str) -> Self {
        self.answers.push((200, Some((media_type, String::json_schema))));
        self
    }

    /// Left untyped, since some readers apply the schema to the stream and others to each event.
    pub fn gives_events(mut self) -> Self {
        let describe: Describe = |_| json_schema!({"description": "Server-sent events, whose `data` is JSON."});
        self.answers.push((200, Some(("text/event-stream", describe))));
        self
    }

    pub fn gives_nothing(mut self, status: u16) -> Self {
        self.answers.push((status, None));
        self
    }
}

//! Where each argument goes when there is no wrapper around them.

use std::collections::{BTreeMap, BTreeSet};

use http::HeaderValue;
use serde_json::{Map, Value, json};

use super::Rendering;
use super::query::{Pairs, Styling};
use super::xml::XmlTemplate;
use crate::json;
use crate::outcome::{Code, Failure};
use crate::spec::{Location, Style};
use crate::template::{Structure, Template, Values};

/// Where one argument goes, and the name that the API knows it by.
#[derive(Debug)]
pub struct Placement {
    pub location: Location,
    pub name: String,
    pub styling: Option<Styling>,
}

/// How a body is written. The first two may have a template, to which the other arguments are added.
#[derive(Debug)]
pub enum Body {
    Json(Option<Structure>),
    Form(Option<Structure>),
    Xml(XmlTemplate),
    /// A document, whose variables are the arguments.
    Graphql(String),
}

/// Which arguments go in the query, the headers and the body.
#[derive(Debug)]
pub struct Layout {
    pub placed: BTreeMap<String, Placement>,
    /// Arguments that a template already puts somewhere.
    pub taken: BTreeSet<String>,
    /// Where the others go.
    pub rest: Location,
    pub body: Body,
    /// [`Body::shown`], worked out once.
    pub shown_body: Option<Body>,
}

impl Body {
    /// Those that the body is made from.
    pub fn templates(&self) -> Vec<&Template> {
        match self {
            Self::Json(template) | Self::Form(template) => template.iter().flat_map(Structure::templates).collect(),
            Self::Xml(template) => vec![&template.written],
            Self::Graphql(_) => Vec::new(),
        }
    }

    /// The body for logs and listings. None if it holds no secret.
    pub fn shown(&self) -> Option<Self> {
        if self.secrets().is_empty() {
            return None;
        }
        Some(match self {
            Self::Json(template) => Self::Json(template.as_ref().map(Structure::unexpanded)),
            Self::Form(template) => Self::Form(template.as_ref().map(Structure::unexpanded)),
            Self::Xml(template) => Self::Xml(template.unexpanded()),
            Self::Graphql(document) => Self::Graphql(document.clone()),
        })
    }

    /// The tenant's secrets that it names.
    pub fn secrets(&self) -> Vec<String> {
        self.templates().into_iter().flat_map(Template::secrets).map(Into::into).collect()
    }

    /// What is sent unless the tool's `headers` say otherwise.
    pub fn content_type(&self) -> HeaderValue {
        match self {
            Self::Json(_) | Self::Graphql(_) => const { HeaderValue::from_static("application/json") },
            Self::Form(_) => const { HeaderValue::from_static("application/x-www-form-urlencoded") },
            Self::Xml(_) => const { HeaderValue::from_static("application/xml; charset=utf-8") },
        }
    }
}

impl Layout {
    /// The arguments bound for `location`, under the names that the API knows.
    pub fn going_to<'a>(
        &'a self,
        location: Location,
        values: Values<'a>,
    ) -> impl Iterator<Item = (&'a str, &'a Value, Option<Styling>)> {
        values.arguments.iter().filter_map(move |(argument, value)| match self.placed.get(argument) {
            Some(placement) if placement.location == location => Some((&*placement.name, value, placement.styling)),
            Some(_) => None,
            None if self.rest != location || self.taken.contains(argument) => None,
            // An undeclared argument must not pose as a renamed one.
            None => self.placement_named(location, argument).is_none().then_some((&**argument, value, None)),
        })
    }

    fn placement_named(&self, location: Location, name: &str) -> Option<&Placement> {
        self.placed.values().find(|placement| placement.location == location && placement.name == name)
    }

    /// Whether its requests have one.
    pub fn has_body(&self) -> bool {
        self.rest == Location::Body
            || !matches!(self.body, Body::Json(None) | Body::Form(None))
            || self.placed.values().any(|placed| placed.location == Location::Body)
    }

    /// The body, with the arguments that go there.
    pub fn write_body(&self, values: Values, rendering: Rendering) -> Result<String, Failure> {
        match self.shown_body.as_ref().filter(|_| rendering == Rendering::Shown).unwrap_or(&self.body) {
            Body::Json(template) => Ok(json::text(&self.fields(template.as_ref(), values)?)),
            Body::Form(template) => self.form(&self.fields(template.as_ref(), values)?),
            Body::Graphql(document) => {
                Ok(json::text(&json!({"query": document, "variables": self.fields(None, values)?})))
            }
            Body::Xml(template) => match self.going_to(Location::Body, values).next() {
                Some((name, ..)) => Err(has_no_place(name)),
                None => template.fill(values),
            },
        }
    }

    /// The filled template and the other arguments of the body, with their keys sorted.
    fn fields(&self, template: Option<&Structure>, values: Values) -> Result<Value, Failure> {
        let filled = template.map(|template| template.fill(values)).transpose()?.flatten();
        let mut body = filled.unwrap_or_else(|| Value::Object(Map::new()));
        for (name, value, _) in self.going_to(Location::Body, values) {
            body.as_object_mut().ok_or_else(|| has_no_place(name))?.entry(name).or_insert_with(|| value.clone());
        }
        body.sort_all_objects();
        Ok(body)
    }

    fn form(&self, fields: &Value) -> Result<String, Failure> {
        let mut form = Pairs::default();
        for (name, value) in fields.as_object().into_iter().flatten() {
            match self.placement_named(Location::Body, name).and_then(|placement| placement.styling) {
                Some(styling) if styling.style != Style::Form || !styling.explode => {
                    form.add(name, value, Some(styling))?
                }
                _ => form.add_nested(name, value, super::query::Lists::RepeatedKey)?,
            }
        }
        Ok(form.text)
    }
}

fn has_no_place(argument: &str) -> Failure {
    let message = format!("`{}` has no place in this tool's request.", json::prefix(argument, 64));
    Failure::new(Code::InvalidArguments, message)
}

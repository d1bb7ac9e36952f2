//! A tool's `request`: where its arguments go, and how its body is written.

use std::collections::BTreeMap;
use std::error::Error;

use serde_json::Value;

use super::{COPIES_OF_TEXT, Loader};
use crate::fault::Place;
use crate::profile::{Profile, plain};
use crate::request::layout::{Body, Layout, Placement};
use crate::request::query::Styling;
use crate::request::xml::XmlTemplate;
use crate::spec::{self, Encoding, Location, Method, Style};
use crate::template::{Dollars, Hidden, Scope, Structure, Template};
use crate::write_only;

impl Loader<'_> {
    pub(super) fn layout(
        &mut self,
        spec: &spec::Tool,
        masked: &MaskedBody,
        method: Method,
        profile: &Profile,
        place: &Place,
    ) -> Layout {
        let mut request = spec.request.clone().unwrap_or_default();
        if spec.request.is_some() && profile.name != plain::PROFILE.name {
            self.faults.add(place.clone(), "`request` needs `profile: plain` and a `url`");
        }
        let rest = if matches!(method, Method::Get | Method::Delete) { Location::Query } else { Location::Body };
        let mut placed = BTreeMap::new();
        for (argument, written) in request.arguments.take().into_iter().flatten() {
            let placement = placement(&argument, written, rest);
            if placement.location == Location::Header {
                self.header_name(&placement.name, &place.at("arguments").at(&argument), profile);
            }
            placed.insert(argument, placement);
        }
        let implied = self.implied_xml(&request, spec, &place.at("body"));
        let body = implied.or_else(|| self.body(request, place)).unwrap_or(Body::Json(None));
        let taken = body.templates().into_iter().flat_map(Template::arguments).map(Into::into).collect();
        let layout = Layout { placed, taken, rest, shown_body: self.shown_body(masked, &body), body };
        if method == Method::Get && layout.has_body() {
            self.faults.add(place.clone(), "a GET has no body");
        }
        layout
    }

    /// The body for the log, masked as it is when the definition is read back. None if it holds no secret.
    fn shown_body(&self, MaskedBody { body: masked, secrets }: &MaskedBody, body: &Body) -> Option<Body> {
        let structure = || Structure::parse(masked, self.body_scope()).ok();
        let masked = match body {
            Body::Json(Some(_)) if !secrets.is_empty() => Body::Json(structure()),
            Body::Form(Some(_)) if !secrets.is_empty() => Body::Form(structure()),
            _ => return body.shown(),
        };
        masked.shown().or(Some(masked))
    }

    /// Text with an XML content type is XML, though no `encoding` says so.
    fn implied_xml(&mut self, request: &spec::Request, spec: &spec::Tool, place: &Place) -> Option<Body> {
        let is_unsaid = request.encoding.is_none() && request.graphql.is_none();
        let text = request.body.as_ref()?.as_str().filter(|_| is_unsaid && has_xml_content_type(spec))?;
        let body = self.xml(text);
        self.objections.note(place.clone(), body)
    }

    fn body(&mut self, request: spec::Request, place: &Place) -> Option<Body> {
        let (in_body, in_graphql) = (place.at("body"), place.at("graphql"));
        match (request.graphql, request.encoding.unwrap_or(Encoding::Json), request.body) {
            (Some(document), Encoding::Json, None) => Some(Body::Graphql(document)),
            (Some(_), ..) => {
                self.faults.note(in_graphql, Err("this makes the body, so leave out `body` and `encoding`"))
            }
            (None, Encoding::Xml, Some(Value::String(text))) => {
                let body = self.xml(&text);
                self.faults.note(in_body, body)
            }
            (None, Encoding::Xml, _) => self.faults.note(in_body, Err("with `encoding: xml`, this must be XML text")),
            (None, Encoding::Json, template) => Some(Body::Json(self.structure(template, &in_body))),
            (None, Encoding::Form, template) => Some(Body::Form(self.structure(template, &in_body))),
        }
    }

    fn structure(&mut self, template: Option<Value>, place: &Place) -> Option<Structure> {
        let template = template?;
        let structure = Structure::read(&template, &mut |text| self.body_template(text));
        self.faults.note(place.clone(), structure)
    }

    fn xml(&mut self, text: &str) -> Result<Body, Box<dyn Error>> {
        Ok(Body::Xml(XmlTemplate::new(self.body_template(text.trim_start())?)?))
    }

    fn body_template(&mut self, text: &str) -> Result<Template, Box<dyn Error>> {
        let template = Template::parse(text, self.body_scope())?;
        self.budget.spend(COPIES_OF_TEXT * template.secrets().map(str::len).sum::<usize>())?;
        Ok(template)
    }

    fn body_scope(&self) -> Scope<'_> {
        Scope { arguments: true, hidden: Some(Hidden { dollars: Dollars::Text, secrets: &self.secrets }) }
    }
}

/// The tool's `request.body` with masks, and the secrets that they stand for.
pub(super) struct MaskedBody {
    body: Value,
    pub secrets: Vec<String>,
}

impl MaskedBody {
    pub fn of(spec: &spec::Tool) -> Self {
        let mut body = spec.request.as_ref().and_then(|request| request.body.clone()).unwrap_or_default();
        let secrets = write_only::mask_body(&mut body);
        Self { body, secrets }
    }
}

fn placement(argument: &str, written: spec::Placement, usual: Location) -> Placement {
    let spec::Placement { location, name, style, explode } = written;
    let styling = (style.is_some() || explode.is_some()).then(|| {
        let style = style.unwrap_or(Style::Form);
        Styling { style, explode: explode.unwrap_or(matches!(style, Style::Form | Style::DeepObject)) }
    });
    Placement { location: location.unwrap_or(usual), name: name.as_deref().unwrap_or(argument).trim().into(), styling }
}

fn has_xml_content_type(spec: &spec::Tool) -> bool {
    let headers = spec.headers.clone().map(spec::Headers::into_pairs).unwrap_or_default();
    let content_type = headers.iter().find(|(name, _)| name.trim().eq_ignore_ascii_case("content-type"));
    let media_type = content_type.and_then(|(_, value)| value.split(';').next());
    media_type.is_some_and(|media_type| media_type.trim().to_ascii_lowercase().ends_with("xml"))
}

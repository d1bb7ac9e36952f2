//! The part of a tool that makes its request.

use http::{HeaderName, header};

use super::layout::MaskedBody;
use super::tool::Places;
use super::{Loader, plain_key};
use crate::arguments::Parameters;
use crate::catalog::Settings;
use crate::credential::{self, Secrecy};
use crate::fault::Place;
use crate::profile::Profile;
use crate::request::layout::Placement;
use crate::request::url::UrlTemplate;
use crate::request::{Endpoint, Header};
use crate::spec::{self, Location, Method, QueryMode};
use crate::template::{Scope, Template};
use crate::{json, signature};

const RESERVED: [HeaderName; 11] = [
    header::HOST,
    header::CONTENT_LENGTH,
    header::TRANSFER_ENCODING,
    header::CONNECTION,
    header::UPGRADE,
    header::TE,
    header::TRAILER,
    header::EXPECT,
    signature::IDEMPOTENCY_KEY,
    signature::CALL_ID,
    signature::SIGNATURE,
];

impl Loader<'_> {
    /// None if there is nowhere to send to.
    pub(super) fn endpoint(
        &mut self,
        spec: &spec::Tool,
        profile: &'static Profile,
        parameters: &Parameters,
        places: &Places,
        settings: &Settings,
    ) -> Option<Endpoint> {
        let method = spec.method.unwrap_or(Method::Post);
        if profile.needs_wrapper {
            self.check_wrapped(spec, method, places);
        }
        let url = match &spec.url {
            Some(url) => {
                let template = self.template_in(Scope::WITH_ARGUMENTS, url.trim(), &places.of("url"));
                template.and_then(|url| self.url(&url, &places.of("url")))
            }
            None => settings.webhook_address(),
        };
        let own_keys = self.keys(spec.secret.clone(), &places.of("secret"), plain_key);
        let falls_back = own_keys.newest().is_none() && profile.shares_secret;
        let uses_webhook_secret = spec.url.is_none() || falls_back;
        // Without a URL the rest is still checked, against a stand-in, so that every fault is reported.
        let has_url = url.is_some();
        let masked_body = MaskedBody::of(spec);
        let mut endpoint = Endpoint {
            url: url.or_else(|| UrlTemplate::new(&Template::text("http://localhost")).ok())?,
            method: json::as_text(&json::value(&method)).parse().ok()?,
            headers: Vec::new(),
            layout: self.layout(spec, &masked_body, method, profile, &places.of("request")),
            profile,
            wrapped: profile.needs_wrapper || spec.args_only != Some(true),
            keys: if uses_webhook_secret { settings.webhook_keys.clone() } else { own_keys },
            oauth: None,
            tls: spec.tls.clone().and_then(|tls| self.tls(tls, &places.of("tls"))),
            credentials: Vec::new(),
            secret_variables: Vec::new(),
            possible_secrets: Vec::new(),
            remote_name: spec.remote_name.clone(),
        };
        self.add_headers(spec, &places.of("headers"), &mut endpoint);
        self.add_query_parameters(spec, &places.of("query_params"), &mut endpoint);
        if let Some(auth) = spec.auth.clone() {
            self.auth(auth, &places.of("auth"), &mut endpoint);
        }
        endpoint.credentials.extend(endpoint.url.secrets.clone());
        endpoint.credentials.extend(endpoint.layout.body.secrets());
        endpoint.credentials.extend(masked_body.secrets);
        endpoint.secret_variables.extend(endpoint.url.secret_variables.clone());
        endpoint.possible_secrets.extend(endpoint.url.possible_secrets.clone());

        let in_url: Vec<_> = endpoint.url.templates().flat_map(Template::arguments).map(str::to_owned).collect();
        self.check_arguments(&in_url, parameters, &places.of("url"));
        let in_request = endpoint.layout.taken.iter().chain(endpoint.layout.placed.keys());
        self.check_arguments(in_request, parameters, &places.of("request"));
        endpoint.layout.taken.extend(in_url);
        has_url.then_some(endpoint)
    }

    /// For a profile whose endpoint understands nothing but a POST with a wrapper.
    fn check_wrapped(&mut self, spec: &spec::Tool, method: Method, places: &Places) {
        let field = match (method, spec.args_only) {
            (Method::Post, Some(true)) if spec.url.is_some() => "args_only",
            (Method::Post, _) => return,
            _ => "method",
        };
        let problem = "in webhook mode and the `vapi` and `mcp` profiles, the request is always a POST with a wrapper";
        self.faults.add(places.of(field), problem);
    }

    fn add_headers(&mut self, spec: &spec::Tool, place: &Place, endpoint: &mut Endpoint) {
        for (written, value) in spec.headers.clone().map(spec::Headers::into_pairs).unwrap_or_default() {
            let place = place.at(&written);
            let name = self.header_name(&written, &place, endpoint.profile);
            let Some((name, value)) = name.zip(self.template(&value, &place)) else { continue };
            endpoint.credentials.extend(credential::secrets_from_environment(&value));
            endpoint.possible_secrets.extend(credential::possible_secrets_in(&value));
            match Secrecy::of_name(&written) {
                Secrecy::Secret => endpoint.add_secret_header(name, value),
                Secrecy::Plain => endpoint.headers.push(Header::new(name, value, Secrecy::Plain)),
            }
        }
    }

    fn add_query_parameters(&mut self, spec: &spec::Tool, place: &Place, endpoint: &mut Endpoint) {
        for (index, spec::QueryParam { key, mode, value }) in spec.query_params.iter().flatten().enumerate() {
            if *mode == Some(QueryMode::Description) {
                let placement = Placement { location: Location::Query, name: key.clone(), styling: None };
                endpoint.layout.placed.insert(key.clone(), placement);
            } else if let Some(value) = self.template(value, &place.at(index)) {
                endpoint.url.add(key, &value, Secrecy::of_parameter(key, &value));
            }
        }
    }

    fn check_arguments<'n>(
        &mut self,
        names: impl IntoIterator<Item = &'n String>,
        parameters: &Parameters,
        place: &Place,
    ) {
        for name in names.into_iter().filter(|name| !parameters.admits(name)) {
            let problem =
                format!("`{name}` is not one of the tool's `parameters`; a variable is written `{{{{{name}}}}}`");
            self.faults.add(place.clone(), problem);
        }
    }

    pub(super) fn header_name(&mut self, name: &str, place: &Place, profile: &Profile) -> Option<HeaderName> {
        let name = match HeaderName::try_from(name.trim()) {
            Ok(name) if RESERVED.contains(&name) || profile.headers.contains(&name) => {
                Err("midcall sets this header itself")
            }
            name => name.map_err(|_| "this is not a valid header name"),
        };
        self.faults.note(place.clone(), name)
    }
}

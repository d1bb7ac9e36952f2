//! The part of a tool that makes its request.

use http::{HeaderName, header};

use super::tool::Places;
use super::{Loader, plain_key};
use crate::arguments::Parameters;
use crate::catalog::Settings;
use crate::fault::Place;
use crate::profile::Profile;
use crate::request::layout::Placement;
use crate::request::url::UrlTemplate;
use crate::request::{Endpoint, Header};
use crate::spec::{self, Location, Method, QueryMode};
use crate::template::Template;
use crate::{mask, signature};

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
        if profile.needs_wrapper && (method != Method::Post || (spec.url.is_some() && spec.args_only == Some(true))) {
            let field = if method == Method::Post { "args_only" } else { "method" };
            self.faults.add(
                places.of(field),
                "in webhook mode and the `vapi` and `mcp` profiles, the request is always a POST with a wrapper",
            );
        }
        let url = match &spec.url {
            Some(url) => {
                self.template(url.trim(), &places.of("url"), true).and_then(|url| self.url(&url, &places.of("url")))
            }
            None => settings.webhook_address(),
        };
        let own_keys = self.keys(spec.secret.clone(), &places.of("secret"), plain_key);
        let shared = spec.url.is_none() || (own_keys.newest().is_none() && profile.shares_secret);
        // Without a URL the rest is still checked, against a stand-in, so that every fault is reported.
        let usable = url.is_some();
        let mut endpoint = Endpoint {
            url: url.or_else(|| UrlTemplate::new(&Template::text("http://localhost")).ok())?,
            method: crate::json::as_text(&crate::json::value(&method)).parse().ok()?,
            headers: Vec::new(),
            layout: self.layout(spec, method, profile, &places.of("request")),
            profile,
            wrapped: profile.needs_wrapper || spec.args_only != Some(true),
            keys: if shared { settings.webhook_keys.clone() } else { own_keys },
            oauth: None,
            tls: spec.tls.clone().and_then(|tls| self.tls(tls, &places.of("tls"))),
            credentials: Vec::new(),
            secret_variables: Vec::new(),
            remote_name: spec.remote_name.clone(),
        };
        for (name, value) in spec.headers.clone().map(spec::Headers::into_pairs).unwrap_or_default() {
            let (place, secret) = (places.of("headers").at(&name), mask::is_secret_name(&name));
            let (Some(name), Some(value)) =
                (self.header_name(&name, &place, profile), self.template(&value, &place, false))
            else {
                continue;
            };
            if secret {
                endpoint.add_secret_header(name, value);
            } else {
                endpoint.headers.push(Header::new(name, value, false));
            }
        }
        for (index, spec::QueryParam { key, mode, value }) in spec.query_params.iter().flatten().enumerate() {
            if *mode == Some(QueryMode::Description) {
                endpoint
                    .layout
                    .placed
                    .insert(key.clone(), Placement { location: Location::Query, name: key.clone(), styling: None });
            } else if let Some(value) = self.template(value, &places.of("query_params").at(index), false) {
                endpoint.url.add(key, &value, mask::is_secret_name(key));
            }
        }
        if let Some(auth) = spec.auth.clone() {
            self.auth(auth, &places.of("auth"), &mut endpoint);
        }
        endpoint.credentials.extend(endpoint.url.secrets.clone());
        endpoint.secret_variables.extend(endpoint.url.secret_variables.clone());
        let in_url: Vec<_> = endpoint.url.templates().flat_map(Template::arguments).map(str::to_owned).collect();
        let in_request =
            endpoint.layout.taken.iter().chain(endpoint.layout.placed.keys()).map(|name| (name, "request"));
        for (name, field) in
            in_url.iter().map(|name| (name, "url")).chain(in_request).filter(|(name, _)| !parameters.admits(name))
        {
            self.faults.add(
                places.of(field),
                format!("`{name}` is not one of the tool's `parameters`; a variable is written `{{{{{name}}}}}`"),
            );
        }
        endpoint.layout.taken.extend(in_url);
        Some(endpoint).filter(|_| usable)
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

//! A tool's `auth` and `tls`.

use std::sync::Arc;

use http::HeaderName;
use http::header::AUTHORIZATION;

use super::Loader;
use crate::credential::oauth::{self, Assertion, Client, Grant};
use crate::credential::{self, OAuth, Tls};
use crate::fault::Place;
use crate::request::Endpoint;
use crate::spec::{self, AuthKind, ClientAuth, Location};
use crate::template::Template;

impl Loader<'_> {
    /// Each field is taken out of `auth` as it is used, so those left over belong to another type.
    pub(super) fn auth(&mut self, mut auth: spec::Auth, place: &Place, endpoint: &mut Endpoint) -> Option<()> {
        let kind = auth.kind.take().ok_or("`type` is missing: bearer, basic, api_key, oauth2 or jwt_bearer");
        match self.faults.note(place.clone(), kind)? {
            AuthKind::Bearer => {
                let token = self.required(&mut auth.token, "token", place)?;
                let value = self.template(&format!("Bearer {token}"), &place.at("token"))?;
                self.credential_header(AUTHORIZATION, value, place, endpoint);
            }
            AuthKind::Basic => self.basic(&mut auth, place, endpoint)?,
            AuthKind::ApiKey => self.api_key(&mut auth, place, endpoint)?,
            kind @ (AuthKind::Oauth2 | AuthKind::JwtBearer) => self.oauth(kind, &mut auth, place, endpoint)?,
        }
        if auth != spec::Auth::default() {
            self.faults.add(place.clone(), "this has a field that belongs to another `type`");
        }
        Some(())
    }

    fn required(&mut self, field: &mut Option<String>, name: &str, place: &Place) -> Option<String> {
        self.faults.note(place.clone(), field.take().ok_or(format!("`{name}` is missing")))
    }

    fn required_fixed(&mut self, field: &mut Option<String>, name: &str, place: &Place) -> Option<String> {
        self.required(field, name, place).and_then(|text| self.fixed(&text, &place.at(name)))
    }

    fn optional_fixed(&mut self, field: &mut Option<String>, name: &str, place: &Place) -> Option<String> {
        field.take().and_then(|text| self.fixed(&text, &place.at(name)))
    }

    fn credential_header(&mut self, name: HeaderName, value: Template, place: &Place, endpoint: &mut Endpoint) {
        if endpoint.headers.iter().any(|header| header.name == name) {
            self.faults.add(place.clone(), format!("`headers` sets `{name}` too"));
        }
        endpoint.add_secret_header(name, value);
    }

    fn basic(&mut self, auth: &mut spec::Auth, place: &Place, endpoint: &mut Endpoint) -> Option<()> {
        let username = self.required_fixed(&mut auth.username, "username", place);
        let password = self.optional_fixed(&mut auth.password, "password", place).unwrap_or_default();
        let username = username?;
        let value = Template::text(&credential::basic(&username, &password));
        // With no password, the user name is the key.
        endpoint.credentials.push(if password.is_empty() { username } else { password });
        self.credential_header(AUTHORIZATION, value, place, endpoint);
        Some(())
    }

    fn api_key(&mut self, auth: &mut spec::Auth, place: &Place, endpoint: &mut Endpoint) -> Option<()> {
        let name = self.required(&mut auth.name, "name", place);
        let value = self.required(&mut auth.value, "value", place);
        let (name, value) = (name?, self.template(&value?, &place.at("value"))?);
        match auth.location.take() {
            Some(Location::Query) => endpoint.url.add(&name, &value, credential::Secrecy::Secret),
            Some(Location::Body) => self.faults.add(place.at("in"), "this must be header or query"),
            Some(Location::Header) | None => {
                let name = self.header_name(&name, &place.at("name"), endpoint.profile)?;
                self.credential_header(name, value, place, endpoint);
            }
        }
        Some(())
    }

    fn oauth(&mut self, kind: AuthKind, auth: &mut spec::Auth, place: &Place, endpoint: &mut Endpoint) -> Option<()> {
        let written_url = self.required(&mut auth.token_url, "token_url", place);
        let address = written_url.as_ref().and_then(|url| self.fixed_url(url, &place.at("token_url")));
        let scope = self.optional_fixed(&mut auth.scope, "scope", place);
        let mut audience = self.optional_fixed(&mut auth.audience, "audience", place);
        let grant = if kind == AuthKind::JwtBearer {
            // An assertion is addressed to the token URL, exactly as that is written.
            if audience.is_none() && address.is_some() {
                audience = self.fixed(written_url?.trim(), &place.at("token_url"));
            }
            self.jwt_grant(auth, place, &mut endpoint.credentials)
        } else {
            self.client_grant(auth, place, &mut endpoint.credentials)
        };
        let (url, target) = address?;
        endpoint.credentials.extend(url.secrets);
        endpoint.possible_secrets.extend(url.possible_secrets);
        let oauth = OAuth { identity: String::new(), origin: url.origin, target, scope, audience, grant: grant? };
        endpoint.oauth = Some(Arc::new(oauth.identified()));
        Some(())
    }

    fn client_grant(&mut self, auth: &mut spec::Auth, place: &Place, secrets: &mut Vec<String>) -> Option<Grant> {
        let id = self.required_fixed(&mut auth.client_id, "client_id", place);
        if auth.client_secret.is_none() && auth.refresh_token.is_none() {
            self.faults.add(place.clone(), "`client_secret` or `refresh_token` is needed");
        }
        let secret = self.optional_fixed(&mut auth.client_secret, "client_secret", place);
        let refresh_token = self.optional_fixed(&mut auth.refresh_token, "refresh_token", place);
        secrets.extend(secret.iter().chain(&refresh_token).cloned());
        let client = Client { id: id?, secret, auth: auth.client_auth.take().unwrap_or(ClientAuth::Basic) };
        Some(match refresh_token {
            Some(token) => Grant::RefreshToken(client, token),
            None => Grant::ClientCredentials(client),
        })
    }

    fn jwt_grant(&mut self, auth: &mut spec::Auth, place: &Place, secrets: &mut Vec<String>) -> Option<Grant> {
        let issuer = self.required_fixed(&mut auth.issuer, "issuer", place);
        let subject = self.optional_fixed(&mut auth.subject, "subject", place);
        let pem = self.required_fixed(&mut auth.private_key, "private_key", place)?;
        let key = self.faults.note(place.at("private_key"), oauth::private_key(&pem))?;
        secrets.push(pem);
        Some(Grant::JwtBearer(Box::new(Assertion { issuer: issuer?, subject, key })))
    }

    pub(super) fn tls(&mut self, tls: spec::Tls, place: &Place) -> Option<Arc<Tls>> {
        if tls.cert.is_some() != tls.key.is_some() {
            self.faults.add(place.clone(), "`cert` and `key` go together");
        }
        let mut pem = |text: Option<String>, name: &str, label: &str| {
            let text = self.fixed(&text?, &place.at(name))?;
            let problem = format!("this must be the PEM text of a {}, not a file's name", label.to_lowercase());
            self.faults
                .note(place.at(name), if text.contains(&format!("{label}-----")) { Ok(text) } else { Err(problem) })
        };
        let ca = pem(tls.ca, "ca", "CERTIFICATE");
        let identity = pem(tls.cert, "cert", "CERTIFICATE").zip(pem(tls.key, "key", "PRIVATE KEY"));
        Some(Arc::new(Tls { ca, identity }))
    }
}

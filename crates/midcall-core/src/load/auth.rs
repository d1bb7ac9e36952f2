//! A tool's `auth` and `tls`.

use std::sync::Arc;

use http::header::AUTHORIZATION;

use super::Loader;
use crate::address::Origin;
use crate::credential::{self, OAuth, Tls};
use crate::fault::Place;
use crate::request::{Endpoint, Header};
use crate::spec::{self, AuthKind, ClientAuth, Location};
use crate::template::Template;

impl Loader<'_> {
    pub(super) fn auth(&mut self, mut auth: spec::Auth, place: &Place, endpoint: &mut Endpoint) -> Option<()> {
        let kind =
            self.faults.note(place.clone(), auth.kind.ok_or("`type` is missing: bearer, basic, api_key or oauth2"))?;
        // Each field is taken as it is used, so those left over belong to another type.
        let mut need = |field: &mut Option<String>, name: &str| {
            self.faults.note(place.clone(), field.take().ok_or(format!("`{name}` is missing")))
        };
        let (name, value) = match kind {
            AuthKind::Bearer => {
                let token = need(&mut auth.token, "token")?;
                (AUTHORIZATION, self.template(&format!("Bearer {token}"), &place.at("token"), false)?)
            }
            AuthKind::Basic => {
                let username = need(&mut auth.username, "username")?;
                let username = self.fixed(&username, &place.at("username"));
                let password = self.fixed(&auth.password.take().unwrap_or_default(), &place.at("password"));
                let (username, password) = (username?, password?);
                let header = Template::text(&credential::basic(&username, &password));
                // With no password, the user name is the key.
                endpoint.credentials.push(if password.is_empty() { username } else { password });
                (AUTHORIZATION, header)
            }
            AuthKind::ApiKey => {
                let (name, value) = (need(&mut auth.name, "name"), need(&mut auth.value, "value"));
                let (name, value) = (name?, self.template(&value?, &place.at("value"), false)?);
                match auth.location.take() {
                    Some(Location::Query) => {
                        endpoint.url.add(&name, &value, true);
                        return self.nothing_left(&auth, place);
                    }
                    Some(Location::Body) => {
                        return self.faults.note(place.at("in"), Err("this must be header or query"));
                    }
                    _ => (self.header_name(&name, &place.at("name"), endpoint.profile)?, value),
                }
            }
            AuthKind::Oauth2 => {
                let (url, client_id) = (need(&mut auth.token_url, "token_url"), need(&mut auth.client_id, "client_id"));
                let (url, target) = self.fixed_url(&url?, &place.at("token_url"))?;
                endpoint.credentials.extend(url.secrets);
                let oauth = self.oauth(url.origin, target, &client_id?, &mut auth, place)?;
                endpoint.credentials.extend(oauth.client_secret.iter().chain(&oauth.refresh_token).cloned());
                endpoint.oauth = Some(Arc::new(oauth.identified()));
                return self.nothing_left(&auth, place);
            }
        };
        if endpoint.headers.iter().any(|header| header.name == name) {
            self.faults.add(place.clone(), format!("`headers` sets `{name}` too"));
        }
        endpoint.credentials.extend(credential::secrets_in(&value));
        endpoint.headers.push(Header::new(name, value, true));
        self.nothing_left(&auth, place)
    }

    fn oauth(
        &mut self,
        origin: Arc<Origin>,
        target: String,
        client_id: &str,
        auth: &mut spec::Auth,
        place: &Place,
    ) -> Option<OAuth> {
        if auth.client_secret.is_none() && auth.refresh_token.is_none() {
            self.faults.add(place.clone(), "`client_secret` or `refresh_token` is needed");
        }
        let mut optional =
            |field: &mut Option<String>, name: &str| field.take().and_then(|text| self.fixed(&text, &place.at(name)));
        let (client_secret, refresh_token) =
            (optional(&mut auth.client_secret, "client_secret"), optional(&mut auth.refresh_token, "refresh_token"));
        let (scope, audience) = (optional(&mut auth.scope, "scope"), optional(&mut auth.audience, "audience"));
        let client_id = self.fixed(client_id, &place.at("client_id"));
        let client_auth = auth.client_auth.take().unwrap_or(ClientAuth::Basic);
        Some(OAuth {
            identity: String::new(),
            origin,
            target,
            client_id: client_id?,
            client_secret,
            client_auth,
            scope,
            audience,
            refresh_token,
        })
    }

    fn nothing_left(&mut self, auth: &spec::Auth, place: &Place) -> Option<()> {
        let stray = *auth != spec::Auth { kind: auth.kind, ..spec::Auth::default() };
        self.faults
            .note(place.clone(), if stray { Err("this has a field that belongs to another `type`") } else { Ok(()) })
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

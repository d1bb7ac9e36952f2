//! An event endpoint.

use serde_json::Value;

use super::{Loader, plain_key};
use crate::call::CallState;
use crate::catalog::Settings;
use crate::fault::Place;
use crate::notice::{self, Webhook};
use crate::request::Rendering;
use crate::request::url::UrlTemplate;
use crate::spec::{self, EventProfile};
use crate::template::{Arguments, Values};

impl Loader<'_> {
    pub(super) fn webhook(
        &mut self,
        id: String,
        mut definition: Value,
        place: &Place,
        settings: &Settings,
    ) -> Option<Webhook> {
        self.conform(&mut definition, "Webhook", place).then_some(())?;
        let spec: spec::Webhook = self.read(definition.clone(), place)?;
        let profile = spec.profile.unwrap_or(EventProfile::Standard);
        let standard_key =
            |secret: &str| notice::standard_key(secret).map_err(|_| "what follows `whsec_` must be base64");
        let keys = self.keys(
            spec.secret,
            &place.at("secret"),
            if profile == EventProfile::Standard { standard_key } else { plain_key },
        );
        let (url, target) = self.fixed_url(&spec.url, &place.at("url"))?;
        let spec::Webhook { events, tools, statuses, .. } = spec;
        let webhook = Webhook { id, url, target, profile, keys, events, tools, statuses, definition };
        self.faults.note(place.at("url"), webhook.check_against(settings));
        Some(webhook)
    }

    /// A URL that is the same for every call, with its path and query.
    pub(super) fn fixed_url(&mut self, text: &str, place: &Place) -> Option<(UrlTemplate, String)> {
        self.fixed(text, place)?;
        let template = self.template(text.trim(), place)?;
        let url = self.url(&template, place)?;
        let target = fixed_target(&url)?;
        Some((url, target))
    }
}

impl Webhook {
    /// Refuses an endpoint whose notices could be taken for tools' requests.
    pub fn check_against(&self, settings: &Settings) -> Result<(), &'static str> {
        let same_place = |tools: UrlTemplate| {
            tools.origin == self.url.origin
                && fixed_target(&tools).is_some_and(|other| path(&other) == path(&self.target))
        };
        if self.profile == EventProfile::Thunderphone && settings.webhook_address().is_some_and(same_place) {
            return Err(
                "a `thunderphone` notice at `webhook_url` would look like a second request to run the tool; use \
                    another URL",
            );
        }
        Ok(())
    }
}

fn fixed_target(url: &UrlTemplate) -> Option<String> {
    url.fill(Values { call: &CallState::default(), arguments: &Arguments::new() }, Rendering::Real, |_| Ok(())).ok()
}

fn path(target: &str) -> &str {
    target.split('?').next().unwrap_or(target).trim_end_matches('/')
}

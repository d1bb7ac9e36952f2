//! Where a definition's secrets are sent.

use std::sync::Arc;

use serde_json::Value;

use super::Fields;
use crate::address::Origin;
use crate::catalog::Settings;
use crate::load::{ENVIRONMENT, flatten, with_defaults};
use crate::request::url::UrlTemplate;
use crate::template::{Dollars, Hidden, Scope, Template};

/// The origin that one of a definition's URLs leads to.
pub(super) enum Destination {
    Nowhere,
    At(Arc<Origin>),
    /// The URL is not valid, or names a value that is not set.
    Unknown,
}

impl Destination {
    /// For a tool with no URL of its own, that is `defaults.url` or else `webhook_url`.
    pub fn of_requests(definition: &Fields, settings: &Settings) -> Self {
        match with_defaults(&settings.defaults, flatten(definition)).get("url").and_then(Value::as_str) {
            None => settings.webhook_address().map_or(Self::Nowhere, |url| Self::At(url.origin)),
            url => Self::of_url(url, definition, settings),
        }
    }

    pub fn of_tokens(definition: &Fields, settings: &Settings) -> Self {
        let fields = Value::Object(with_defaults(&settings.defaults, flatten(definition)));
        Self::of_url(fields["auth"]["token_url"].as_str(), definition, settings)
    }

    pub fn of_url(url: Option<&str>, definition: &Fields, settings: &Settings) -> Self {
        let Some(url) = url else { return Self::Nowhere };
        let own = |name: &str| definition.get(ENVIRONMENT)?.get(name)?.as_str().map(str::to_owned);
        let value_of = |name: &str| own(name).or_else(|| settings.environment.get(name).cloned());
        let hidden = Some(Hidden { dollars: Dollars::Read(&value_of), secrets: &settings.secrets });
        let template = Template::parse(url.trim(), Scope { arguments: true, hidden }).ok();
        template.and_then(|template| UrlTemplate::new(&template).ok()).map_or(Self::Unknown, |url| Self::At(url.origin))
    }

    /// Whether secrets that were sent here would be sent elsewhere.
    pub fn is_left_for(&self, next: &Self) -> bool {
        match (self, next) {
            // They were never sent anywhere, or the change is refused for a fault of its own.
            (Self::Nowhere | Self::Unknown, _) | (_, Self::Unknown) => false,
            _ => !self.is_same_as(next),
        }
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Nowhere, Self::Nowhere) => true,
            (Self::At(one), Self::At(other)) => one == other,
            _ => false,
        }
    }
}

/// Whether both versions of a tool or an event endpoint are known to send their requests to one origin.
pub fn have_same_origin(old: &Fields, new: &Fields, settings: &Settings) -> bool {
    Destination::of_requests(old, settings).is_same_as(&Destination::of_requests(new, settings))
}

pub(super) fn have_same_issuer(old: &Fields, new: &Fields, settings: &Settings) -> bool {
    Destination::of_tokens(old, settings).is_same_as(&Destination::of_tokens(new, settings))
}

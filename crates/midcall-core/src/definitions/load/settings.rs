//! A tenant's settings.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::{Fallbacks, Loader, plain_key};
use crate::catalog::Settings;
use crate::fault::Place;
use crate::signature::{Key, Keys};
use crate::spec;
use crate::template::Template;
use crate::time::Locale;

impl Loader<'_> {
    /// What is set in `over` wins.
    pub(super) fn settings(&mut self, written: Map<String, Value>, over: &Settings) -> Settings {
        let root = Place::default();
        let mut written = Value::Object(written);
        self.conform(&mut written, "File", &root);
        let spec: spec::File = self.read(written.clone(), &root).unwrap_or_default();
        if spec.tools.is_some() || spec.agents.is_some() || spec.webhooks.is_some() {
            let problem = "`tools`, `agents` and `webhooks` are not settings: they have routes of their own";
            self.faults.add(root.clone(), problem);
        }
        for (name, secret) in spec.secrets.into_iter().flatten() {
            // A faulty secret is still known, so that its uses are not reported too.
            let secret = self.fixed(&secret, &root.at("secrets").at(&name)).unwrap_or_default();
            self.secrets.entry(name).or_insert(secret);
        }
        let tenant_id = spec.tenant_id.and_then(|id| {
            self.faults.note(root.at("tenant_id"), id.trim().parse::<uuid::Uuid>().map_err(|_| "this must be a UUID"))
        });
        let timezone = spec.timezone.and_then(|name| self.fixed(name.trim(), &root.at("timezone")));
        let language = spec.language.and_then(|tag| self.fixed(tag.trim(), &root.at("language")));
        self.faults.note(root.at("timezone"), Locale::check(timezone.as_deref(), None));
        self.faults.note(root.at("language"), Locale::check(None, language.as_deref()));
        let webhook_url = spec.webhook_url.and_then(|url| self.webhook_url(&url, &root.at("webhook_url")));
        let webhook_keys = self.keys(spec.webhook_secret, &root.at("webhook_secret"), plain_key);
        let mut definition = written.as_object().cloned().unwrap_or_default();
        let defaults = definition.get("defaults").and_then(Value::as_object).cloned().unwrap_or_default();
        definition.extend(over.definition.clone());
        Settings {
            tenant_id: over.tenant_id.clone().or(tenant_id.map(|id| id.to_string())),
            webhook_url: over.webhook_url.clone().or(webhook_url),
            webhook_keys: if over.webhook_keys.newest().is_some() { over.webhook_keys.clone() } else { webhook_keys },
            secrets: self.secrets.clone(),
            environment: BTreeMap::new(),
            defaults,
            timezone: over.timezone.clone().or(timezone),
            language: over.language.clone().or(language),
            retention_days: over.retention_days.or(spec.retention_days),
            log_content: over.log_content.or(spec.log_content),
            secret_overlap_hours: over.secret_overlap_hours.or(spec.secret_overlap_hours),
            definition,
        }
    }

    pub(super) fn apply_fallbacks(&mut self, settings: &mut Settings, fallbacks: &Fallbacks) {
        if let (None, Some(url)) = (&settings.webhook_url, &fallbacks.webhook_url) {
            settings.webhook_url = self.webhook_url(url, &Place::default().at("--webhook-url"));
            settings.definition.insert("webhook_url".into(), url.as_str().into());
        }
        if let (None, Some(secret)) =
            (settings.webhook_keys.newest(), fallbacks.webhook_secret.as_deref().filter(|s| !s.is_empty()))
        {
            settings.webhook_keys = Keys(vec![Key::new(secret)]);
            settings.definition.insert("webhook_secret".into(), "${MIDCALL_WEBHOOK_SECRET}".into());
        }
        if let Some(retry) = fallbacks.retry
            && let Some(execution) = settings.defaults.entry("execution").or_insert(json!({})).as_object_mut()
        {
            execution.entry("retry").or_insert(json!(retry));
        }
    }

    fn webhook_url(&mut self, url: &str, place: &Place) -> Option<Template> {
        let template = self.template(url.trim(), place)?;
        self.url(&template, place).map(|_| template)
    }
}

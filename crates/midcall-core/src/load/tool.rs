//! A tool, in either shape.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};

use super::Loader;
use crate::arguments::Parameters;
use crate::catalog::Settings;
use crate::fault::Place;
use crate::profile::{self, Profile, audact, thunderphone};
use crate::repeat::Rules;
use crate::request::Endpoint;
use crate::spec::{self, Effect, Method, QueryMode, Retry};
use crate::template::{Part, Scope, Template};
use crate::tool::{self, Tool};
use crate::{advice, json};

const NESTED: [(&str, [&str; 3]); 2] =
    [("function", ["name", "description", "parameters"]), ("endpoint", ["url", "method", "headers"])];
/// An answer that comes sooner than this needs no line before it.
const FIRST_LINE: Duration = Duration::from_millis(100);

/// Where a tool's fields were written.
pub(super) struct Places {
    pub tool: Place,
    nested: bool,
}

impl Places {
    pub fn of(&self, field: &str) -> Place {
        let holder = NESTED.iter().find(|(_, fields)| self.nested && fields.contains(&field));
        holder.map_or_else(|| self.tool.at(field), |(holder, _)| self.tool.at(holder).at(field))
    }
}

/// A definition with the fields of `function` and `endpoint` brought to its top.
pub fn flatten(definition: &Map<String, Value>) -> Map<String, Value> {
    let mut flat = definition.clone();
    for (holder, fields) in NESTED {
        if let Some(Value::Object(held)) = flat.shift_remove(holder) {
            flat.extend(held.into_iter().filter(|(key, _)| fields.contains(&key.as_str())));
        }
    }
    flat
}

/// Lays a tool over the defaults. Headers merge by name, whichever way each side lists them.
fn with_defaults(defaults: &Map<String, Value>, tool: Map<String, Value>) -> Map<String, Value> {
    fn lay(base: &mut Map<String, Value>, over: Map<String, Value>) {
        for (key, value) in over {
            match (base.get_mut(&key), value) {
                (Some(Value::Object(inner)), Value::Object(fields))
                    if fields.get("type").is_none_or(|kind| inner.get("type").is_none_or(|own| own == kind)) =>
                {
                    lay(inner, fields);
                }
                (_, value) => drop(base.insert(key, value)),
            }
        }
    }
    let pairs = |fields: &Map<String, Value>| {
        let headers = fields.get("headers").and_then(|headers| serde_json::from_value(headers.clone()).ok());
        headers.map(spec::Headers::into_pairs).unwrap_or_default()
    };
    let mut merged = flatten(defaults);
    let (mut headers, own) = (pairs(&merged), pairs(&tool));
    headers.retain(|(name, _)| own.iter().all(|(other, _)| !other.eq_ignore_ascii_case(name)));
    lay(&mut merged, tool);
    merged.insert(
        "headers".into(),
        headers.into_iter().chain(own).map(|(key, value)| serde_json::json!({"key": key, "value": value})).collect(),
    );
    merged
}

impl Loader<'_> {
    pub(super) fn tool(&mut self, mut definition: Value, place: &Place, settings: &Settings) -> Option<Tool> {
        let spent_before = self.budget.spent();
        self.afford(0, place)?;
        self.afford(json::bytes(&definition).len() + settings.shared_bytes(), place)?;
        self.conform(&mut definition, "Tool", place).then_some(())?;
        let written = definition.as_object()?;
        let places = Places {
            tool: place.clone(),
            nested: written.contains_key("function") || written.contains_key("endpoint"),
        };
        for (holder, fields) in NESTED {
            for field in
                fields.iter().filter(|field| written.contains_key(**field) && definition[holder].get(field).is_some())
            {
                self.faults.add(place.at(field), format!("`{holder}.{field}` is set too; keep one"));
            }
        }
        let spec: spec::Tool = self.read(with_defaults(&settings.defaults, flatten(written)).into(), place)?;
        let name = spec.name.as_deref().unwrap_or_default().trim().to_owned();
        if !tool::is_name(&name) {
            self.faults.add(
                places.of("name"),
                "a tool needs a `name` of 1 to 64 letters, digits, `_` and `-`, not beginning with a digit or `-`",
            );
        }
        let profile = match spec.profile.as_deref().and_then(profile::named) {
            _ if spec.url.is_none() => &thunderphone::WEBHOOK_MODE,
            chosen => chosen.unwrap_or(if places.nested { &thunderphone::PROFILE } else { &audact::PROFILE }),
        };
        let described =
            spec.query_params.iter().flatten().filter(|parameter| parameter.mode == Some(QueryMode::Description));
        let described: Vec<_> = described.map(|parameter| (parameter.key.clone(), parameter.value.clone())).collect();
        let parameters = Parameters::compile(
            spec.parameters.clone().unwrap_or_default(),
            &described,
            &places.of("parameters"),
            &mut self.faults,
            self.budget,
        );
        let endpoint = self.endpoint(&spec, profile, &parameters, &places, settings);
        let execution = spec.execution.clone().unwrap_or_default();
        let rules = self.rules(&spec, profile, &parameters, endpoint.as_ref(), &places);
        let in_headers = endpoint.iter().flat_map(|endpoint| &endpoint.headers).map(|header| &header.template);
        let mut tool = Tool {
            name,
            description: self.words(spec.description.as_deref().unwrap_or_default(), places.of("description")),
            sensitive_variables: (spec.sensitive.iter().flatten())
                .flat_map(|name| parameters.constant_variables(name.trim_start_matches("$.")).unwrap_or_default())
                .collect(),
            needs: variables(defining(&parameters, endpoint.as_ref()).chain(in_headers)),
            parameters,
            endpoint: endpoint.map(Arc::new),
            rules,
            reading: self.reading(&spec, profile, &places),
            timeout: execution.timeout_ms.filter(|ms| *ms > 0).map_or(profile.timeout, Duration::from_millis),
            lines: execution
                .speak_during
                .map_or_else(Vec::new, |lines| self.lines(lines, places.of("execution").at("speak_during"))),
            background: execution.background.unwrap_or(false),
            runs_at_call_start: execution.trigger.is_some(),
            follows_redirects: execution.follow_redirects.unwrap_or(false),
            definition,
            cost: self.budget.spent() - spent_before,
            advice: Vec::new(),
        };
        if tool.runs_at_call_start && (tool.effect().is_action() || tool.parameters.accept(Value::Null).is_err()) {
            self.faults.add(
                places.of("execution").at("trigger"),
                "only a tool with `effect: read` and no required arguments can run at `call_start`",
            );
        }
        tool.advice = advice::advise(&spec, &tool);
        Some(tool)
    }

    /// Text for the model or the caller.
    fn words(&mut self, text: &str, place: Place) -> Template {
        self.faults.note(place, Template::parse(text, Scope::default())).unwrap_or_default()
    }

    fn lines(&mut self, lines: spec::SpeakDuring, place: Place) -> Vec<(Duration, Template)> {
        let later = lines.later.into_iter().flatten().map(|line| (Duration::from_millis(line.after_ms), line.text));
        let all = lines.text.map(|text| (FIRST_LINE, text)).into_iter().chain(later);
        let mut all: Vec<_> = all.map(|(after, text)| (after, self.words(&text, place.clone()))).collect();
        all.retain(|(_, line)| !line.0.is_empty() && lines.enabled != Some(false));
        all.sort_by_key(|(after, _)| *after);
        all
    }

    fn rules(
        &mut self,
        spec: &spec::Tool,
        profile: &Profile,
        parameters: &Parameters,
        endpoint: Option<&Endpoint>,
        places: &Places,
    ) -> Rules {
        let effect = spec.effect.unwrap_or(match spec.method {
            Some(Method::Get) => Effect::Read,
            Some(Method::Put | Method::Delete) => Effect::Idempotent,
            _ => Effect::Write,
        });
        let retry = spec.execution.as_ref().and_then(|execution| execution.retry).unwrap_or(profile.retry);
        if effect == Effect::Once && retry == Retry::Always {
            self.faults.add(
                places.of("execution").at("retry"),
                "`retry: always` could repeat an action of `effect: once`; give this tool another `retry`",
            );
        }
        for (field, set) in [("identity", spec.identity.is_some()), ("undone_by", spec.undone_by.is_some())] {
            if effect == Effect::Once && !set {
                self.faults
                    .add(places.of("effect"), format!("`effect: once` needs `{field}`, even if it is the empty list"));
            }
        }
        let undone_by = spec.undone_by.clone().unwrap_or_default();
        let Some(identity) = &spec.identity else {
            return Rules {
                effect,
                retry,
                undone_by,
                arguments: None,
                variables: variables(defining(parameters, endpoint)),
            };
        };
        let (mut arguments, mut variables) = (Vec::new(), Vec::new());
        for entry in identity.iter().collect::<BTreeSet<_>>() {
            match (Template::scan(entry, Scope::default()).0.0.as_slice(), parameters.constant_variables(entry)) {
                ([Part::Variable { name, .. }], _) => variables.push(name.clone()),
                (_, Some(within)) => variables.extend(within),
                _ if parameters.admits(entry) => arguments.push(entry.clone()),
                _ => self.faults.add(
                    places.of("identity"),
                    format!("`{entry}` is neither one of the tool's `parameters` nor a `{{{{variable}}}}`"),
                ),
            }
        }
        Rules { effect, retry, undone_by, arguments: Some(arguments), variables }
    }
}

/// The templates that say what an action is done to: its URL, its `const` values and its body.
fn defining<'a>(parameters: &'a Parameters, endpoint: Option<&'a Endpoint>) -> impl Iterator<Item = &'a Template> {
    parameters.templates().chain(endpoint.into_iter().flat_map(Endpoint::templates))
}

fn variables<'a>(templates: impl Iterator<Item = &'a Template>) -> Vec<String> {
    templates.flat_map(Template::variables).map(str::to_owned).collect::<BTreeSet<_>>().into_iter().collect()
}

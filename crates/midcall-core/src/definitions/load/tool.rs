//! A tool, in either shape.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::defaults::{NESTED, flatten, with_defaults};
use super::{Loader, quotes, variables};
use crate::arguments::Parameters;
use crate::catalog::Settings;
use crate::fault::Place;
use crate::profile::{self, Profile, audact, plain, thunderphone};
use crate::redirect::Redirects;
use crate::spec::{self, QueryMode, Trigger};
use crate::template::{Part, Scope, Template};
use crate::tool::{self, Tool};
use crate::{advice, json};

/// An answer that comes sooner than this needs no line before it.
const FIRST_LINE: Duration = Duration::from_millis(100);

/// Where a tool's fields were written.
pub(super) struct Places {
    pub tool: Place,
    nested: bool,
}

impl Places {
    /// For a definition that was written at `tool`, in either shape.
    pub fn new(tool: Place, definition: &Value) -> Self {
        Self { tool, nested: NESTED.iter().any(|(holder, _)| definition.get(holder).is_some()) }
    }

    /// The place of one of the flat shape's fields.
    pub fn of(&self, field: &str) -> Place {
        let holder = NESTED.iter().find(|(_, fields)| self.nested && fields.contains(&field));
        holder.map_or_else(|| self.tool.at(field), |(holder, _)| self.tool.at(holder).at(field))
    }

    /// The place of a value within the flat shape.
    pub fn of_path(&self, path: &[&str]) -> Place {
        let [field, rest @ ..] = path else { return self.tool.clone() };
        self.of(field).along(rest)
    }
}

impl Loader<'_> {
    pub(super) fn tool(&mut self, mut definition: Value, place: &Place, settings: &Settings) -> Option<Tool> {
        let spent_before = self.budget.spent();
        self.afford(0, place)?;
        self.afford(json::bytes(&definition).len() + settings.shared_bytes(), place)?;
        self.conform(&mut definition, "Tool", place).then_some(())?;
        let places = Places::new(place.clone(), &definition);
        self.check_shape(&definition, &places);
        let fields = Value::Object(with_defaults(&settings.defaults, flatten(definition.as_object()?)));
        let spec: spec::Tool = self.read(fields.clone(), place)?;
        let execution = spec.execution.clone().unwrap_or_default();

        let profile = profile_of(&spec, &definition, &places);
        let parameters = self.parameters(&spec, &places);
        self.check_literals(&fields, &parameters, &places);
        self.check_graphql(&fields, &places);
        quotes::check(&definition, place, &mut self.objections);
        let endpoint = match spec.steps {
            Some(_) => None,
            None => self.endpoint(&spec, profile, &parameters, &places, settings),
        };
        let lines = execution.speak_during.clone().unwrap_or_default();
        let (secret_arguments, secret_constants) =
            crate::write_only::secret_constants(spec.parameters.as_ref()).unzip();
        let mut tool = Tool {
            name: self.name(&spec, &places),
            description: self.words(spec.description.as_deref().unwrap_or_default(), places.of("description")),
            endpoint: endpoint.map(Arc::new),
            rules: self.rules(&spec, profile, &parameters, &places),
            declares_effect: spec.effect.is_some(),
            undos: self.undos(&spec, &places),
            guard: self.guard(&spec, &parameters, &places.of("guard")),
            steps: self.steps(&spec, &parameters, &places.of("steps")),
            reconcile: self.reconcile(&spec, &parameters, &places.of("reconcile")),
            across_calls: self.across_calls(&spec, &places.of("across_calls")),
            prefetch: self.prefetch(&spec, &places.of("prefetch")),
            reading: self.reading(&spec, profile, &places),
            times: spec.times,
            timeout: timeout_of(&spec, &definition).unwrap_or(profile.timeout),
            lines: self.lines(lines, &parameters, &places.of("execution").at("speak_during")),
            // A background result goes on the call's stream, which a model hears.
            background: execution.background == Some(true) && spec.internal != Some(true),
            internal: spec.internal.unwrap_or(false),
            trigger: execution.trigger,
            redirects: match execution.follow_redirects {
                Some(true) => Redirects::AnyOrigin,
                Some(false) | None => Redirects::SameOrigin,
            },
            needs: Vec::new(),
            target_variables: Vec::new(),
            sensitive_variables: Vec::new(),
            described_variables: Vec::new(),
            secret_variables: Vec::new(),
            secret_arguments,
            secret_constants,
            uses_clock: false,
            parameters,
            definition,
            cost: self.budget.spent() - spent_before,
            objections: std::mem::take(&mut self.objections),
            advice: Vec::new(),
        };
        variables::gather(&mut tool, &spec, &fields);
        self.check_combinations(&tool, &places, settings);
        tool.advice = advice::for_tool(&spec, &tool);
        Some(tool)
    }

    fn check_shape(&mut self, definition: &Value, places: &Places) {
        for (holder, fields) in NESTED {
            for field in fields {
                if definition.get(field).is_some() && definition[holder].get(field).is_some() {
                    self.faults.add(places.tool.at(field), format!("`{holder}.{field}` is set too; keep one"));
                }
            }
        }
    }

    fn name(&mut self, spec: &spec::Tool, places: &Places) -> String {
        let name = spec.name.as_deref().unwrap_or_default().trim();
        if !tool::is_name(name) {
            self.faults.add(places.of("name"), tool::NAME_RULE);
        }
        name.to_owned()
    }

    fn parameters(&mut self, spec: &spec::Tool, places: &Places) -> Parameters {
        let described: Vec<_> = (spec.query_params.iter().flatten())
            .filter(|parameter| parameter.mode == Some(QueryMode::Description))
            .map(|parameter| (parameter.key.clone(), parameter.value.clone()))
            .collect();
        let schema = spec.parameters.clone().unwrap_or_default();
        let place = places.of("parameters");
        let parameters = Parameters::compile(schema, &described, &place, &mut self.faults, self.budget);
        parameters.check_required(&place, &mut self.objections);
        parameters
    }

    /// Text for the model or the caller.
    fn words(&mut self, text: &str, place: Place) -> Template {
        self.faults.note(place, Template::parse(text, Scope::default())).unwrap_or_default()
    }

    fn lines(&mut self, lines: spec::SpeakDuring, parameters: &Parameters, place: &Place) -> Vec<(Duration, Template)> {
        let first = lines.text.map(|text| (FIRST_LINE, text));
        let later = lines.later.into_iter().flatten().map(|line| (Duration::from_millis(line.after_ms), line.text));
        let mut all = Vec::new();
        for (after, text) in first.into_iter().chain(later).filter(|(_, text)| !text.is_empty()) {
            let line = self.faults.note(place.clone(), Template::parse(&text, Scope::WITH_ARGUMENTS));
            all.extend(line.map(|line| (after, with_declared_arguments(line, parameters))));
        }
        all.retain(|_| lines.enabled != Some(false));
        all.sort_by_key(|(after, _)| *after);
        all
    }

    /// Fields that are each valid, but not together.
    fn check_combinations(&mut self, tool: &Tool, places: &Places, settings: &Settings) {
        let is_action = tool.effect().is_action();
        let has_steps = !tool.steps.is_empty();
        let needs_arguments = tool.trigger.is_some() && tool.parameters.accept(Value::Null).is_err();
        let trigger = places.of("execution").at("trigger");
        let checks = [
            (
                tool.trigger == Some(Trigger::CallStart) && (is_action || needs_arguments),
                trigger.clone(),
                "only a tool with `effect: read` and no required arguments can run at `call_start`",
            ),
            (
                tool.trigger == Some(Trigger::CallEnd) && (!tool.internal || needs_arguments),
                trigger,
                "only a tool with `internal: true` and no required arguments can run at `call_end`",
            ),
            (
                tool.times.is_some() && settings.timezone.is_none(),
                places.of("times"),
                "`times` needs a `timezone` among the settings, such as `timezone: America/Chicago`",
            ),
            (
                tool.across_calls.is_some() && (tool.effect() != spec::Effect::Once || has_steps),
                places.of("across_calls"),
                "`across_calls` is for a tool with `effect: once` and a request of its own",
            ),
            (
                tool.reconcile.is_some() && (!is_action || has_steps),
                places.of("reconcile"),
                "`reconcile` is for an action with a request of its own",
            ),
            (
                !tool.prefetch.is_empty() && (is_action || has_steps),
                places.of("prefetch"),
                "`prefetch` is for a tool with `effect: read` and a request of its own",
            ),
        ];
        for (_, place, message) in checks.into_iter().filter(|(applies, ..)| *applies) {
            self.faults.add(place, message);
        }
        let own = tool.definition.as_object().filter(|_| has_steps).map(flatten).unwrap_or_default();
        for field in ["url", "request", "response", "response_vars"].into_iter().filter(|key| own.contains_key(*key)) {
            self.faults.add(places.of(field), "a tool with `steps` makes no request itself; put this on a step's tool");
        }
    }
}

fn profile_of(spec: &spec::Tool, definition: &Value, places: &Places) -> &'static Profile {
    // ThunderPhone's `request_format` names a profile, or is `standard` for its own.
    let request_format = serde_json::from_value(definition["endpoint"]["request_format"].clone()).ok();
    match spec.profile.or(request_format).map(profile::of) {
        _ if spec.steps.is_some() => &plain::PROFILE,
        _ if spec.url.is_none() => &thunderphone::WEBHOOK_MODE,
        Some(chosen) => chosen,
        None if places.nested => &thunderphone::PROFILE,
        None => &audact::PROFILE,
    }
}

/// A tool's own `timeout` wins over an `execution.timeout_ms` that only `defaults` gives it.
fn timeout_of(spec: &spec::Tool, definition: &Value) -> Option<Duration> {
    let in_milliseconds = spec.execution.as_ref().and_then(|execution| execution.timeout_ms).map(Duration::from_millis);
    let in_seconds = spec.timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let prefers_seconds = definition.get("timeout").is_some() && definition["execution"].get("timeout_ms").is_none();
    let timeout = if prefers_seconds { in_seconds } else { in_milliseconds.or(in_seconds) };
    timeout.filter(|timeout| !timeout.is_zero())
}

/// Braces around anything but a declared argument stay text, as in a voice's `{pause}`.
fn with_declared_arguments(line: Template, parameters: &Parameters) -> Template {
    let part = |part| match part {
        Part::Argument(name) if !parameters.declares(&name) => Part::Text(format!("{{{name}}}")),
        other => other,
    };
    Template(line.0.into_iter().map(part).collect())
}

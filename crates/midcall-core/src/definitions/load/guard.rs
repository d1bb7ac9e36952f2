//! A tool's `guard`. The tools that it names are checked once all are loaded.

use std::collections::BTreeSet;

use super::Loader;
use crate::arguments::Parameters;
use crate::fault::{Place, suggestion};
use crate::guard::expression::Expression;
use crate::guard::{Guard, Offered, Rule, Source};
use crate::path::Path;
use crate::template::{Scope, Template};
use crate::{json, spec};

/// Of rules, of keys under `from`, and of one key's sources.
const MOST_ENTRIES: usize = 20;
const RULE_INPUTS: [&str; 4] = ["args", "vars", "now", "results"];
const DEFAULT_MESSAGE: &str = "This is not allowed with these values. Check them with the caller.";

impl Loader<'_> {
    pub(super) fn guard(&mut self, spec: &spec::Tool, parameters: &Parameters, place: &Place) -> Option<Guard> {
        let spec::Guard { after, at_most, from, rules, confirm } = spec.guard.clone()?;
        let from = self.within_limit(from.into_iter().flatten().collect(), MOST_ENTRIES, place.at("from"));
        let rules = self.within_limit(rules.unwrap_or_default(), MOST_ENTRIES, place.at("rules"));
        let sensitive = spec.sensitive.as_deref().unwrap_or_default();
        let confirm = confirm.filter(|line| !line.trim().is_empty());
        if confirm.as_ref().is_some_and(|line| ["true", "false", "yes", "no"].contains(&line.to_lowercase().trim())) {
            self.faults.add(place.at("confirm"), "this is the question to ask, as in \"Shall I book {slot}?\"");
        }
        let mut guard = Guard {
            after: after.iter().flatten().map(|name| name.trim().to_owned()).collect(),
            at_most,
            from: (from.into_iter())
                .filter_map(|(key, sources)| self.offered(key, sources, parameters, sensitive, place))
                .collect(),
            rules: (rules.iter().enumerate())
                .filter_map(|(index, rule)| self.rule(rule, index, parameters, place))
                .collect(),
            confirm: confirm.and_then(|line| self.line(&line, parameters, &place.at("confirm"))),
            named_tools: Vec::new(),
        };
        let named: BTreeSet<_> = guard.after.iter().map(String::as_str).chain(guard.sources()).collect();
        guard.named_tools = named.into_iter().map(Into::into).collect();
        Some(guard)
    }

    fn offered(
        &mut self,
        key: String,
        sources: spec::Sources,
        parameters: &Parameters,
        sensitive: &[String],
        guard: &Place,
    ) -> Option<Offered> {
        let place = guard.at("from").at(&key);
        let is_declared = parameters.declares(&key);
        let argument = if is_declared { Some(key.as_str()) } else { first_name(&key) };
        if let Some(argument) = argument {
            self.check_argument(argument, parameters, &place);
            // A key that matches nothing would let every value through.
            let has_only_names = !is_declared && !["..", ".*", "?", ",", ":"].iter().any(|sign| key.contains(sign));
            let names = names_in(&key).filter(|name| has_only_names && name.parse::<i64>().is_err());
            if let Some(stray) = parameters.stray_name(names).filter(|stray| *stray != argument) {
                self.faults.add(place.clone(), format!("`{argument}` has no `{stray}` there"));
            }
            if parameters.is_hidden(argument) {
                self.faults.add(place.clone(), format!("`{argument}` is a `const`, which the model cannot choose"));
            }
        }
        let query = if is_declared { format!("$[{}]", json::text(&key)) } else { key.clone() };
        let path = self.faults.note(place.clone(), Path::parse(&query));
        let listed: Vec<_> = match sources {
            spec::Sources::One(source) => vec![(source, place.clone())],
            spec::Sources::Several(sources) => sources.into_iter().zip((0..).map(|index| place.at(index))).collect(),
        };
        if listed.is_empty() {
            self.faults.add(place.clone(), "this needs at least one source");
        }
        let mut sources = Vec::new();
        for (source, place) in self.within_limit(listed, MOST_ENTRIES, place) {
            let path = self.faults.note(place.at("path"), Path::parse(&source.path));
            sources.extend(path.map(|path| Source { tool: source.tool.trim().into(), path }));
        }
        let is_sensitive =
            sensitive.iter().any(|entry| names_in(entry).any(|name| names_in(&key).any(|own| own == name)));
        Some(Offered { key, path: path?, sources, is_sensitive })
    }

    fn rule(&mut self, rule: &spec::Rule, position: usize, parameters: &Parameters, guard: &Place) -> Option<Rule> {
        let place = guard.at("rules").at(position);
        let message = self.line(rule.message.as_deref().unwrap_or(DEFAULT_MESSAGE), parameters, &place.at("message"));
        let check = self.expression(&rule.check, &RULE_INPUTS, parameters, &place.at("check"));
        Some(Rule { position, check: check?, message: message? })
    }

    /// CEL that may read the tool's arguments.
    pub(super) fn expression(
        &mut self,
        source: &str,
        inputs: &[&str],
        parameters: &Parameters,
        place: &Place,
    ) -> Option<Expression> {
        self.afford(source.len(), place)?;
        let expression = self.faults.note(place.clone(), Expression::compile(source, inputs))?;
        self.faults.note(place.clone(), self.budget.spend(expression.cost()))?;
        expression.names.arguments.iter().for_each(|name| self.check_argument(name, parameters, place));
        Some(expression)
    }

    /// Words that may hold the tool's arguments and the call's variables.
    fn line(&mut self, text: &str, parameters: &Parameters, place: &Place) -> Option<Template> {
        let line = Template::parse(text.trim(), Scope::WITH_ARGUMENTS);
        let line = self.faults.note(place.clone(), line)?;
        line.arguments().for_each(|name| self.check_argument(name, parameters, place));
        Some(line)
    }

    pub(super) fn check_argument(&mut self, name: &str, parameters: &Parameters, place: &Place) {
        if self.faults.room() > 0 && !parameters.admits(name) {
            let nearest = suggestion(name, parameters.names());
            let name = json::prefix(name, 64);
            self.faults.add(place.clone(), format!("`{name}` is not one of the tool's `parameters`{nearest}"));
        }
    }

    /// The first `most` entries. More are a fault.
    pub(super) fn within_limit<T>(&mut self, mut entries: Vec<T>, most: usize, place: Place) -> Vec<T> {
        if entries.len() > most {
            self.faults.add(place, format!("this may have at most {most} entries"));
            entries.truncate(most);
        }
        entries
    }
}

/// The names in a path, such as `items` and `id` in `$.items[*].id`.
fn names_in(path: &str) -> impl Iterator<Item = &str> {
    path.split(['$', '.', '[', ']', '\'', '"', '*']).map(str::trim).filter(|name| !name.is_empty())
}

/// The argument that a path goes into. None if it searches them all.
fn first_name(path: &str) -> Option<&str> {
    let searches = ["$..", "$.*", "$[*", "$[?", "*"].iter().any(|start| path.trim().starts_with(start));
    names_in(path).next().filter(|_| !searches)
}

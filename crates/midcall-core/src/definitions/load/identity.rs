//! What makes two of a tool's actions the same, and what reverses one.

use std::collections::BTreeSet;

use super::Loader;
use super::tool::Places;
use crate::arguments::Parameters;
use crate::fault::suggestion;
use crate::profile::Profile;
use crate::spec::{self, Effect, Method, Retry};
use crate::template::{Part, Scope, Template};
use crate::tool::{Rules, Undo};

impl Loader<'_> {
    /// The variables are only those that `identity` names: [`gather`](super::variables::gather) adds the rest.
    pub(super) fn rules(
        &mut self,
        spec: &spec::Tool,
        profile: &Profile,
        parameters: &Parameters,
        places: &Places,
    ) -> Rules {
        let effect = spec.effect.unwrap_or(match spec.method.filter(|_| spec.steps.is_none()) {
            Some(Method::Get) => Effect::Read,
            Some(Method::Put | Method::Delete) => Effect::Idempotent,
            _ => Effect::Write,
        });
        let retry = spec.execution.as_ref().and_then(|execution| execution.retry).unwrap_or(profile.retry);
        if effect == Effect::Once {
            self.check_once(spec, retry, places);
        }
        let (mut arguments, mut variables) = (Vec::new(), Vec::new());
        for entry in spec.identity.iter().flatten().collect::<BTreeSet<_>>() {
            let (template, _) = Template::scan(entry, Scope::default());
            match (template.0.as_slice(), parameters.constant_variables(entry)) {
                ([Part::Variable { name, .. }], _) => variables.push(name.clone()),
                (_, Some(within)) => variables.extend(within),
                _ if parameters.admits(entry) => arguments.push(entry.clone()),
                _ if self.faults.room() == 0 => {}
                _ => {
                    let nearest = suggestion(entry, parameters.names());
                    let problem = "is neither one of the tool's `parameters` nor a `{{variable}}`";
                    self.faults.add(places.of("identity"), format!("`{entry}` {problem}{nearest}"));
                }
            }
        }
        Rules {
            effect,
            retry,
            arguments: spec.identity.is_some().then_some(arguments),
            variables,
            header_variables: Vec::new(),
        }
    }

    fn check_once(&mut self, spec: &spec::Tool, retry: Retry, places: &Places) {
        if retry == Retry::Always {
            self.faults.add(
                places.of("execution").at("retry"),
                "`retry: always` could repeat an action of `effect: once`; give this tool another `retry`",
            );
        }
        for (field, is_set) in [("identity", spec.identity.is_some()), ("undone_by", spec.undone_by.is_some())] {
            if !is_set {
                let problem = format!("`effect: once` needs `{field}`, even if it is the empty list");
                self.faults.add(places.of("effect"), problem);
            }
        }
    }

    pub(super) fn undos(&mut self, spec: &spec::Tool, places: &Places) -> Vec<Undo> {
        let undos: Vec<_> = spec.undone_by.iter().flatten().map(undo_of).collect();
        for (index, undo) in undos.iter().enumerate() {
            if undo.by.as_ref().is_some_and(Vec::is_empty) {
                self.faults.add(places.of("undone_by").at(index).at("by"), "this needs at least one argument");
            }
        }
        undos
    }
}

fn undo_of(written: &spec::Undo) -> Undo {
    match written {
        spec::Undo::Name(tool) => Undo { tool: tool.trim().into(), by: None },
        spec::Undo::By(spec::UndoBy { tool, by }) => Undo { tool: tool.trim().into(), by: by.clone() },
    }
}

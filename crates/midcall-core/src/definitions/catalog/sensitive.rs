//! Which of a call's variables end up in a `sensitive` argument.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::Catalog;
use crate::mask::MASK;
use crate::path;
use crate::template::{Structure, Template};
use crate::tool::{Mapping, Tool};

/// Those that fill one as a `const`, or through the arguments of `steps` and `reconcile`, however deeply they nest.
pub(super) fn variables(catalog: &Catalog) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    // By a tool's name and its argument's, the other tools' templates that fill it.
    let mut fillers = BTreeMap::<(&str, &str), Vec<(&Tool, &Template)>>::new();
    let mut sensitive: Vec<(&Tool, &Template)> = Vec::new();
    for tool in catalog.tools().iter().map(|tool| &**tool) {
        found.extend(tool.sensitive_variables.iter().cloned());
        for (target, mapping) in mappings(tool).filter_map(|(name, mapping)| Some((catalog.tool(name)?, mapping))) {
            let logged = path::conceal(&outline(&mapping.0), &target.reading.sensitive);
            sensitive.extend(concealed(&mapping.0, &logged).into_iter().map(|template| (tool, template)));
            for (argument, value) in mapping.fields() {
                let templates = value.templates().into_iter().map(|template| (tool, template));
                fillers.entry((&target.name, argument)).or_default().extend(templates);
            }
        }
    }
    while let Some((tool, template)) = sensitive.pop() {
        found.extend(template.variables().map(str::to_owned));
        for argument in template.arguments() {
            found.extend(tool.parameters.constant_variables(argument).into_iter().flatten());
            sensitive.extend(fillers.remove(&(tool.name.as_str(), argument)).into_iter().flatten());
        }
    }
    found
}

/// The tools that this one gives arguments to.
fn mappings(tool: &Tool) -> impl Iterator<Item = (&str, &Mapping)> {
    let steps = tool.steps.iter().map(|step| (step.tool.as_str(), &step.mapping));
    steps.chain(tool.reconcile.iter().map(|reconcile| (reconcile.tool.as_str(), &reconcile.mapping)))
}

/// Arguments of this shape, to try paths on.
fn outline(structure: &Structure) -> Value {
    match structure {
        Structure::Fixed(value) => value.clone(),
        Structure::Text(_) => "text".into(),
        Structure::List(items) => items.iter().map(outline).collect(),
        Structure::Object(fields) => fields.iter().map(|(name, field)| (name.clone(), outline(field))).collect(),
    }
}

/// The templates at the places that `logged` has masked.
fn concealed<'s>(structure: &'s Structure, logged: &Value) -> Vec<&'s Template> {
    match structure {
        _ if logged == MASK => structure.templates(),
        Structure::Fixed(_) | Structure::Text(_) => Vec::new(),
        Structure::List(items) => {
            items.iter().enumerate().flat_map(|(index, item)| concealed(item, &logged[index])).collect()
        }
        Structure::Object(fields) => fields.iter().flat_map(|(name, field)| concealed(field, &logged[name])).collect(),
    }
}

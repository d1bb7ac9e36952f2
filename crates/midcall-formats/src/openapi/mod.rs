//! Turns an OpenAPI 3 or Swagger 2.0 description into a tools file.
//!
//! A description is someone else's text. Nothing in it can become a `{{variable}}`, or name an environment variable
//! outside [`Options::env_prefix`].

mod body;
mod examples;
mod keywords;
mod operation;
mod parameters;
mod schemas;
mod secrets;
mod security;
mod swagger;
mod tool;
mod url;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use self::keywords::Patterns;
use self::operation::Operation;
pub use crate::import::{Import, MAX_TOOLS, Note};
use crate::import::{Skip, text};
use crate::schema::Object;

/// Which operations to import, and where their requests go.
#[derive(Debug, Clone)]
pub struct Options {
    /// Stands in for the description's servers. It may hold a `${NAME}`.
    pub base_url: Option<String>,
    /// With either list set, an operation is imported if one of them names it.
    pub tags: Vec<String>,
    /// Operation ids or tool names.
    pub operations: Vec<String>,
    /// Begins the name of every credential's environment variable.
    pub env_prefix: String,
}

impl Default for Options {
    fn default() -> Self {
        Self { base_url: None, tags: Vec::new(), operations: Vec::new(), env_prefix: "API".into() }
    }
}

/// Why nothing could be imported.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ImportError {
    #[error("`openapi` should be a version 3, such as 3.0.3 or 3.1.0, or `swagger` 2.0")]
    NotOpenApi,
    #[error("`paths` has no operations")]
    NoOperations,
    #[error("no operation has the tag {0:?}; the tags are {1:?}")]
    UnknownTag(String, BTreeSet<String>),
    #[error("no operation has the id or name {0:?}")]
    UnknownOperation(String),
    #[error("`servers` has no absolute http or https URL; give --base-url")]
    NoServer,
    #[error("--base-url should be an http or https URL with no query or password")]
    BadBaseUrl,
    #[error("--env-prefix should be letters, digits and underscores, beginning with a letter")]
    BadEnvPrefix,
}

/// Makes a tool of each chosen operation. One that cannot be a tool is skipped, with a note.
pub fn import(description: &Value, options: &Options) -> Result<Import, ImportError> {
    check(options)?;
    // In YAML, an unquoted `3.1` is a number.
    let has_version = |key: &str, major: &str| text::as_text(&description[key]).split('.').next() == Some(major);
    if has_version("openapi", "3") {
        import_operations(description, options)
    } else if has_version("swagger", "2") {
        import_operations(&swagger::upgraded(description), options)
    } else {
        Err(ImportError::NotOpenApi)
    }
}

fn import_operations(description: &Value, options: &Options) -> Result<Import, ImportError> {
    let mut notes = Vec::new();
    let all = operation::list(description, &mut notes);
    if all.is_empty() && notes.is_empty() {
        return Err(ImportError::NoOperations);
    }
    let mut chosen = choose(&all, options)?;
    if !chosen.is_empty() && chosen.iter().all(|operation| url::base(operation, options).is_none()) {
        return Err(ImportError::NoServer);
    }
    if chosen.len() > MAX_TOOLS {
        chosen.sort_by_key(|operation| operation.is_deprecated());
    }

    let mut patterns = Patterns::default();
    let mut tools = Vec::new();
    let mut secrets = Object::new();
    let mut environment = BTreeSet::new();
    for operation in &chosen {
        if tools.len() == MAX_TOOLS {
            let reason = format!("a tenant has at most {MAX_TOOLS} tools; choose with --tag or --operation");
            notes.push(Note::skipped(operation, reason));
            continue;
        }
        match tool::build(operation, options, &mut patterns) {
            Ok(tool) => {
                tools.push(tool.definition);
                secrets.extend(tool.credentials.secrets);
                environment.extend(tool.credentials.environment);
                notes.extend(tool.losses.into_iter().map(|loss| Note::remark(operation, loss)));
            }
            Err(reason) => notes.push(Note::skipped(operation, reason)),
        }
    }
    let imported = tools.len();
    let mut file = if secrets.is_empty() { json!({}) } else { json!({"secrets": secrets}) };
    file["tools"] = tools.into();
    Ok(Import { file, chosen: chosen.len(), imported, notes, environment })
}

fn check(options: &Options) -> Result<(), ImportError> {
    let prefix = &options.env_prefix;
    if options.base_url.as_deref().is_some_and(|base| !url::is_usable_base(base)) {
        Err(ImportError::BadBaseUrl)
    } else if !prefix.starts_with(|c: char| c.is_ascii_alphabetic()) || text::identifier(prefix, "") != *prefix {
        Err(ImportError::BadEnvPrefix)
    } else {
        Ok(())
    }
}

fn choose<'o, 'a>(all: &'o [Operation<'a>], options: &Options) -> Result<Vec<&'o Operation<'a>>, ImportError> {
    if let Some(tag) = options.tags.iter().find(|tag| !all.iter().any(|operation| operation.has_tag(tag))) {
        let known = all.iter().flat_map(Operation::tags).map(str::to_owned).collect();
        return Err(ImportError::UnknownTag(tag.clone(), known));
    }
    if let Some(name) = options.operations.iter().find(|name| !all.iter().any(|operation| operation.is_named(name))) {
        return Err(ImportError::UnknownOperation(name.clone()));
    }
    let is_chosen = |operation: &&Operation| {
        (options.tags.is_empty() && options.operations.is_empty())
            || options.tags.iter().any(|tag| operation.has_tag(tag))
            || options.operations.iter().any(|name| operation.is_named(name))
    };
    Ok(all.iter().filter(is_chosen).collect())
}

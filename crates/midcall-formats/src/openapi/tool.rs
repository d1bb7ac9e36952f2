//! One operation as one tool.

use serde_json::{Value, json};

use super::keywords::Patterns;
use super::operation::Operation;
use super::schemas::Schemas;
use super::security::Credentials;
use super::{Options, Skip, body, parameters, url};
use crate::import::arguments::Arguments;
use crate::import::text::prose;
use crate::schema::Object;

/// The longest that every provider takes.
const MAX_DESCRIPTION: usize = 1024;

/// A tool's definition, and what its file needs for it.
pub struct ImportedTool {
    pub definition: Value,
    pub credentials: Credentials,
    /// What the tool cannot do that the operation can.
    pub losses: Vec<String>,
}

/// A tool while its parameters and body are read.
pub struct Draft<'d, 'a> {
    pub operation: &'d Operation<'a>,
    pub schemas: Schemas<'d, 'a>,
    pub arguments: Arguments,
    pub credentials: Credentials,
    pub headers: Object,
    pub request: Object,
    pub losses: Vec<String>,
}

/// Makes a tool of an operation, or says why it cannot be one.
pub fn build(operation: &Operation, options: &Options, patterns: &mut Patterns) -> Result<ImportedTool, Skip> {
    if !["GET", "POST", "PUT", "PATCH", "DELETE"].contains(&operation.method) {
        return Err(format!("a tool cannot use {}", operation.method));
    }
    if !operation.fields.is_object() || operation.fields.get("$ref").is_some() {
        return Err("it should be an operation object, written in place".into());
    }
    let base_url = url::base(operation, options).ok_or("its `servers` has no absolute URL; give --base-url")?;
    let mut losses = Vec::new();
    let credentials = Credentials::choose(operation, &base_url, &options.env_prefix).unwrap_or_else(|reason| {
        losses.push(reason);
        Credentials::none(&options.env_prefix)
    });
    let mut draft = Draft {
        operation,
        schemas: Schemas::new(operation.root, patterns),
        arguments: Arguments::new(operation.method),
        credentials,
        headers: Object::new(),
        request: Object::new(),
        losses,
    };
    let path = parameters::add(&mut draft)?;
    body::add(&mut draft)?;
    draft.finish(base_url + &path)
}

impl Draft<'_, '_> {
    fn finish(mut self, url: String) -> Result<ImportedTool, Skip> {
        let definitions = self.schemas.finish(&mut self.losses)?;
        let mut wire_names = self.arguments.placements.values().filter_map(|placement| placement["name"].as_str());
        if wire_names.any(|name| name.contains("{{") || name.contains("${")) {
            return Err("a parameter's name has a placeholder, which would be sent as text".into());
        }
        self.headers.append(&mut self.credentials.headers);
        if !self.arguments.placements.is_empty() {
            self.request.insert("arguments".into(), std::mem::take(&mut self.arguments.placements).into());
        }
        let mut definition = json!({
            "name": self.operation.name,
            "description": description(self.operation),
            "profile": "plain",
            "method": self.operation.method,
            "url": url,
        });
        let fields = [
            ("auth", self.credentials.auth.take().unwrap_or_else(|| json!({}))),
            ("headers", self.headers.into()),
            ("query_params", std::mem::take(&mut self.credentials.query_params).into()),
            ("parameters", self.arguments.into_schema(definitions)),
            ("request", self.request.into()),
        ];
        for (field, value) in fields {
            if value != json!({}) && value != json!([]) {
                definition[field] = value;
            }
        }
        Ok(ImportedTool { definition, credentials: self.credentials, losses: self.losses })
    }
}

fn description(operation: &Operation) -> String {
    let text = |field: &str| {
        let written = operation.fields[field].as_str().or(operation.path_item[field].as_str());
        written.map(str::trim).filter(|text| !text.is_empty())
    };
    let mut whole = match (text("summary"), text("description")) {
        (Some(summary), Some(details)) if !details.starts_with(summary) => format!("{summary}\n\n{details}"),
        (_, Some(text)) | (Some(text), None) => text.to_owned(),
        (None, None) => operation.to_string(),
    };
    if operation.is_deprecated() {
        whole.insert_str(0, "Deprecated. ");
    }
    prose(&whole, MAX_DESCRIPTION)
}

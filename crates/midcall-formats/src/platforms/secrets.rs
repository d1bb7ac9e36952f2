//! Keeping an export's secrets out of the tools file.

use serde_json::Value;

use super::draft::Draft;
use super::variables::{Piece, pieces, without_environment};
use super::{entries, filled};
use crate::import::text::identifier;

/// These make a value a credential, whatever its name.
const SCHEMES: [&str; 3] = ["bearer", "basic", "token"];
/// Beside a variable, shorter text is taken for a label such as `sid=`.
const SHORTEST_PART: usize = 8;
/// The keywords under which a schema may hold its property's value.
const VALUE_KEYWORDS: [&str; 6] = ["const", "default", "value", "enum", "example", "examples"];

/// The loader's rule for which fixed values are secrets.
#[derive(Clone, Copy)]
pub struct SecretRules {
    /// By a header's name.
    pub header: fn(&str) -> bool,
    /// By a query parameter's name and value.
    pub parameter: fn(&str, &str) -> bool,
    /// By the name of a body's field.
    pub field: fn(&str) -> bool,
}

impl Draft<'_> {
    /// A header's or a query key's value. A secret that is written out moves to the environment.
    pub fn named_value(
        &mut self,
        name: &str,
        is_secret: bool,
        written: &str,
        literal: &dyn Fn(&str) -> String,
    ) -> String {
        let is_scheme = |word: &str| SCHEMES.iter().any(|scheme| word.eq_ignore_ascii_case(scheme));
        let (scheme, credential) = match written.trim().split_once(' ') {
            Some((scheme, credential)) if is_scheme(scheme) => (format!("{scheme} "), credential.trim_start()),
            _ if is_secret => (String::new(), written),
            _ => return self.request_text(written, &[], literal),
        };
        scheme
            + &self.secret_text(name, credential, literal, |draft, secret| draft.environment.placeholder(name, secret))
    }

    /// A `const`. It cannot read the environment, so a secret at any depth becomes a variable of the call.
    pub fn fixed_argument(&mut self, name: &str, is_secret: bool, written: &Value) -> Value {
        match written {
            Value::String(text) if is_secret && filled(written).is_some() => self
                .secret_text(name, text, &without_environment, |draft, secret| draft.call_secret(name, secret))
                .into(),
            Value::String(text) => self.text(text).into(),
            Value::Array(items) => items.iter().map(|item| self.fixed_argument(name, is_secret, item)).collect(),
            Value::Object(_) => entries(written)
                .map(|(key, field)| {
                    (key, self.fixed_argument(&format!("{name}_{key}"), (self.secrets.field)(key), field))
                })
                .collect(),
            other => other.clone(),
        }
    }

    /// A secret with its variables translated, and with what `stand_in` gives in place of its own text.
    fn secret_text(
        &mut self,
        name: &str,
        written: &str,
        literal: &dyn Fn(&str) -> String,
        stand_in: impl Fn(&mut Self, &str) -> String,
    ) -> String {
        let pieces = pieces(written);
        let is_whole = pieces.len() == 1;
        let translate = |piece| match piece {
            Piece::Text(text) if is_whole => stand_in(self, text),
            Piece::Text(text) if text.len() < SHORTEST_PART => literal(text),
            Piece::Text(text) => {
                let stand_in = stand_in(self, text);
                self.lose(format!("in `{name}`, {stand_in} stands for all the text on one side of a variable"));
                stand_in
            }
            Piece::Expression(expression) => self.variable_known_as(true, expression),
        };
        pieces.into_iter().map(translate).collect()
    }

    fn call_secret(&mut self, name: &str, secret: &str) -> String {
        let variable = self.environment.name_for(&identifier(name, ""), secret);
        self.lose(format!("`{name}` looks like a secret, so its value is left out: set the variable `{variable}`"));
        let placeholder = format!("{{{{{variable}}}}}");
        self.secret_variables.insert(placeholder.clone());
        placeholder
    }

    /// Marks the arguments that hold a secret's variable as `sensitive`, and takes secrets out of what the model is shown.
    pub fn protect_parameters(&mut self) {
        let mut parameters = self.tool["parameters"].take();
        for (name, property) in entries(&parameters["properties"]) {
            let fixed = property["const"].to_string();
            if self.secret_variables.iter().any(|variable| fixed.contains(variable)) {
                self.append(&["sensitive"], name.into());
            }
        }
        self.remove_secrets(&mut parameters);
        self.tool["parameters"] = parameters;
    }

    /// A secret's name is either a property's, with the value in its schema, or a key within some other value.
    fn remove_secrets(&mut self, value: &mut Value) {
        let fields = match value {
            Value::Array(items) => return items.iter_mut().for_each(|item| self.remove_secrets(item)),
            Value::Object(fields) => fields,
            _ => return,
        };
        fields.retain(|name, field| {
            self.remove_secrets(field);
            if !(self.secrets.field)(name) {
                return true;
            }
            let is_secret = is_written_out(field);
            let mut was_removed = is_secret;
            if let Some(schema) = field.as_object_mut() {
                let before = schema.len();
                schema.retain(|keyword, value| !(VALUE_KEYWORDS.contains(&keyword.as_str()) && is_written_out(value)));
                was_removed = schema.len() < before;
            }
            if was_removed {
                self.lose(format!("`{name}` looks like a secret, so the model is not told its value"));
            }
            !is_secret
        });
    }
}

/// Whether this is one text with no variable in it, alone or as a list's only item.
fn is_written_out(value: &Value) -> bool {
    match value.as_array().map(Vec::as_slice) {
        Some([only]) => is_written_out(only),
        _ => filled(value).is_some_and(|text| !text.contains("{{")),
    }
}

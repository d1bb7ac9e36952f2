//! The properties of a request, of which the platform fixes some and the model gives the rest.

use serde_json::Value;

use super::draft::Draft;
use crate::import::arguments::{Argument, Arguments};
use crate::import::text::as_text;
use crate::schema::{Object, add_note};

/// One property, as its platform wrote it.
#[derive(Clone, Copy)]
pub struct Property<'a> {
    pub name: &'a str,
    pub schema: &'a Value,
    pub required: bool,
}

/// One platform's way to write properties.
pub struct Dialect {
    /// The properties of an object's schema.
    pub members: fn(&Value) -> Vec<Property<'_>>,
    /// The value that is always sent, if the model does not give it.
    pub fixed_value: fn(&Value) -> Option<Value>,
    /// The schema that the model is shown, by the property's name and its own schema.
    pub asked_schema: fn(&str, &Value, &mut Draft) -> Object,
}

impl Dialect {
    /// A hidden argument if the property is fixed, and otherwise one for the model.
    pub fn argument<'a>(&self, place: &'static str, property: Property<'a>, draft: &mut Draft) -> Argument<'a> {
        let Property { name, schema, required } = property;
        match (self.fixed_value)(schema) {
            Some(value) => Argument::optional(place, name, draft.constant(name, &schema["type"], &value)),
            None => Argument { required, ..Argument::optional(place, name, (self.asked_schema)(name, schema, draft)) },
        }
    }

    /// Only a top-level argument can be hidden from the model, so in a body an object with a fixed member becomes a
    /// template, and each of its members an argument.
    pub fn add(&self, place: &'static str, property: Property, arguments: &mut Arguments, draft: &mut Draft) {
        if place == "body" && self.has_fixed_member(property.schema) {
            draft.tool["request"]["body"][property.name] = self.spread(property, arguments, draft);
        } else {
            arguments.add(self.argument(place, property, draft));
        }
    }

    fn has_fixed_member(&self, schema: &Value) -> bool {
        let is_fixed = |schema: &Value| (self.fixed_value)(schema).is_some();
        let is_or_has_one = |member: &Property| is_fixed(member.schema) || self.has_fixed_member(member.schema);
        !is_fixed(schema) && (self.members)(schema).iter().any(is_or_has_one)
    }

    fn spread(&self, object: Property, arguments: &mut Arguments, draft: &mut Draft) -> Value {
        let mut template = Object::new();
        for member in (self.members)(object.schema) {
            let name = &format!("{}_{}", object.name, member.name);
            let renamed = Property { name, required: object.required && member.required, ..member };
            if self.has_fixed_member(member.schema) {
                template.insert(member.name.into(), self.spread(renamed, arguments, draft));
                continue;
            }
            let argument = match (self.fixed_value)(member.schema) {
                // Only the member's own name says whether it is a secret: `auth.user` is none.
                Some(value) => {
                    let is_secret = (draft.secrets.field)(member.name);
                    Argument::optional(
                        "body",
                        name,
                        draft.constant_known_as(name, is_secret, &member.schema["type"], &value),
                    )
                }
                None => self.argument("body", renamed, draft),
            };
            template.insert(member.name.into(), format!("{{{}}}", arguments.declare(argument)).into());
        }
        template.into()
    }
}

/// Tells the model of a fixed value that cannot be hidden from it.
pub fn ask_to_repeat(name: &str, value: &Value, schema: &mut Object, draft: &mut Draft) {
    if holds_secret(name, value, draft) {
        return draft
            .lose(format!("`{name}` looks like a secret, and is not sent from inside a list or a query's object"));
    }
    draft.lose("a fixed value inside a list or a query's object is left to the model to repeat");
    add_note(schema, &format!("Always {}", draft.text(&as_text(value))));
}

fn holds_secret(name: &str, value: &Value, draft: &Draft) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| holds_secret(name, item, draft)),
        Value::Object(fields) => fields.iter().any(|(key, field)| holds_secret(key, field, draft)),
        _ => (draft.secrets.field)(name),
    }
}

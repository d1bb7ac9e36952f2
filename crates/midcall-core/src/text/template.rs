//! Text with `{{variables}}`, `{arguments}`, `{{secrets.NAME}}` and `${ENVIRONMENT}` in it.
//!
//! A template is split once, when it is loaded, so whatever fills it later can never be read as template.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::call::CallState;
use crate::json;
use crate::outcome::{Code, Failure};

/// What may be filled into one template when it is loaded, and into a request's when it is built.
const MAX_FILLED_BYTES: usize = 2 << 20;
/// What variables may add to a description, a schema or a spoken line.
pub const MAX_SAID_CHARACTERS: usize = 32_000;

/// Gives the value of an environment variable.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;
/// An invocation's arguments, by name.
pub type Arguments = Map<String, Value>;

/// What a template may hold where it stands, beside variables.
#[derive(Clone, Copy, Default)]
pub struct Scope<'a> {
    pub arguments: bool,
    pub hidden: Option<Hidden<'a>>,
}

impl Scope<'_> {
    /// Where `{argument}` works too.
    pub const WITH_ARGUMENTS: Self = Self { arguments: true, hidden: None };
}

/// The sources of values that are fixed at load and never shown.
#[derive(Clone, Copy)]
pub struct Hidden<'a> {
    pub dollars: Dollars<'a>,
    pub secrets: &'a BTreeMap<String, String>,
}

/// What `${NAME}` is.
#[derive(Clone, Copy)]
pub enum Dollars<'a> {
    /// A value of this environment.
    Read(Environment<'a>),
    /// A fault, since the definition came through the API with no environment.
    Refused,
    /// Text. In a body, `${amount}` is a dollar sign before an argument.
    Text,
}

/// One piece of a template: text, or something that stands for it.
#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    Text(String),
    Environment { name: String, value: String },
    Secret { name: String, value: String },
    Variable { name: String, fallback: Option<String> },
    Argument(String),
}

/// Text, split at its placeholders.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Template(pub Vec<Part>);

/// Why a placeholder cannot stand where it does.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum TemplateError {
    #[error("the environment variable {0} is not set")]
    Unset(String),
    #[error("`${{{0}}}` reads the environment, which only a tools file may do")]
    NoEnvironment(String),
    #[error("`secrets` has no `{0}`")]
    UnknownSecret(String),
    #[error(
        "`{{{{secrets.{0}}}}}` works only in URLs, const query parameters, headers, credentials and `request.body`"
    )]
    MisplacedSecret(String),
    #[error("`${{{0}` must be followed by `}}`: the environment is read as `${{NAME}}`, with no default")]
    ShellSyntax(String),
    #[error("this is over {} MiB with its secrets filled in", MAX_FILLED_BYTES >> 20)]
    TooLong,
}

/// The values at hand when a request is built.
#[derive(Clone, Copy)]
pub struct Values<'a> {
    pub call: &'a CallState,
    pub arguments: &'a Arguments,
}

/// Splits `{name}` from what follows it, for a name made of `allowed` characters.
fn braced(text: &str, allowed: impl Fn(char) -> bool) -> Option<(&str, &str)> {
    let inner = text.strip_prefix('{')?;
    let (name, rest) = inner.split_at(inner.find(|c| !allowed(c))?);
    Some((name, rest.strip_prefix('}')?)).filter(|_| !name.is_empty())
}

fn variable_at(text: &str) -> Option<(&str, Option<&str>, &str)> {
    let (inner, rest) = braced(text.strip_prefix('{')?, |c| !matches!(c, '{' | '}'))?;
    let (name, fallback) =
        inner.split_once('|').map_or((inner, None), |(name, fallback)| (name, Some(fallback.trim())));
    let name = name.trim();
    let valid = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_.-".contains(c));
    Some((name, fallback, rest.strip_prefix('}')?)).filter(|_| valid)
}

fn part_at<'t>(text: &'t str, scope: Scope) -> Result<Option<(Part, &'t str)>, TemplateError> {
    if let Some(hidden) = scope.hidden
        && !matches!(hidden.dollars, Dollars::Text)
        && let Some(inner) = text.strip_prefix("${")
        && let (name, rest) = inner.split_at(inner.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(0))
        && !name.is_empty()
        && (rest.starts_with('}') || (matches!(hidden.dollars, Dollars::Read(_)) && rest.starts_with([':', '-'])))
    {
        let rest = rest.strip_prefix('}').ok_or_else(|| TemplateError::ShellSyntax(name.into()))?;
        let Dollars::Read(environment) = hidden.dollars else { return Err(TemplateError::NoEnvironment(name.into())) };
        let value = environment(name).ok_or_else(|| TemplateError::Unset(name.into()))?;
        return Ok(Some((Part::Environment { name: name.into(), value }, rest)));
    }
    if let Some((name, fallback, rest)) = variable_at(text) {
        let Some(name) = name.strip_prefix("secrets.") else {
            return Ok(Some((Part::Variable { name: name.into(), fallback: fallback.map(Into::into) }, rest)));
        };
        let hidden = scope.hidden.ok_or_else(|| TemplateError::MisplacedSecret(name.into()))?;
        let value = hidden.secrets.get(name).ok_or_else(|| TemplateError::UnknownSecret(name.into()))?;
        return Ok(Some((Part::Secret { name: name.into(), value: value.clone() }, rest)));
    }
    let argument = braced(text, |c| !c.is_whitespace() && !"{}\"".contains(c)).filter(|_| scope.arguments);
    Ok(argument.map(|(name, rest)| (Part::Argument(name.into()), rest)))
}

impl Template {
    /// Fails at the first placeholder that is in error.
    pub fn parse(text: &str, scope: Scope) -> Result<Self, TemplateError> {
        let (template, errors) = Self::scan(text, scope);
        errors.into_iter().next().map_or(Ok(template), Err)
    }

    /// The template without the parts that are in error, and those errors.
    pub fn scan(text: &str, scope: Scope) -> (Self, Vec<TemplateError>) {
        let (mut template, mut errors, mut rest) = (Self::default(), Vec::new(), text);
        let mut filled = 0;
        while let Some(start) = rest.find(['{', '$']) {
            template.push_text(&rest[..start]);
            rest = &rest[start..];
            match part_at(rest, scope) {
                Ok(Some((part, after))) => {
                    filled += part.fixed().map_or(0, str::len);
                    if filled > MAX_FILLED_BYTES {
                        return (template, vec![TemplateError::TooLong]);
                    }
                    template.0.push(part);
                    rest = after;
                }
                Ok(None) => {
                    template.push_text(&rest[..1]);
                    rest = &rest[1..];
                }
                Err(error) => {
                    errors.push(error);
                    let after = rest.split_once('}').map_or("", |(_, after)| after);
                    rest = if rest.starts_with('{') { after.get(1..).unwrap_or_default() } else { after };
                }
            }
        }
        template.push_text(rest);
        (template, errors)
    }

    /// A template with no placeholders, whatever braces the text has.
    pub fn text(text: &str) -> Self {
        let mut template = Self::default();
        template.push_text(text);
        template
    }

    /// Adds literal text at the end.
    pub fn push_text(&mut self, text: &str) {
        match self.0.last_mut() {
            _ if text.is_empty() => {}
            Some(Part::Text(last)) => last.push_str(text),
            _ => self.0.push(Part::Text(text.into())),
        }
    }

    /// The text, if nothing in it depends on a call.
    pub fn fixed(&self) -> Option<String> {
        self.0.iter().map(Part::fixed).collect()
    }

    /// The size of the parts that are the same for every call.
    pub fn fixed_bytes(&self) -> usize {
        self.0.iter().filter_map(Part::fixed).map(str::len).sum()
    }

    /// The value of each `{{secrets.NAME}}`.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|part| if let Part::Secret { value, .. } = part { Some(value.as_str()) } else { None })
    }

    /// The name in each `{{variable}}`.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|part| if let Part::Variable { name, .. } = part { Some(name.as_str()) } else { None })
    }

    /// The text after the bar in each `{{variable|fallback}}` that has some.
    pub fn fallbacks(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|part| match part {
            Part::Variable { fallback, .. } => fallback.as_deref().filter(|fallback| !fallback.is_empty()),
            _ => None,
        })
    }

    /// The name in each `{argument}`.
    pub fn arguments(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|part| if let Part::Argument(name) = part { Some(name.as_str()) } else { None })
    }

    /// Fills in text for a person or a model, where an unset variable is empty.
    pub fn say(&self, call: &CallState) -> String {
        self.say_within(call, &mut { MAX_SAID_CHARACTERS })
    }

    /// Variables are cut once they have used up the `room`, in characters.
    pub fn say_within(&self, call: &CallState, room: &mut usize) -> String {
        let mut said = String::new();
        self.0.iter().for_each(|part| part.say_into(&mut said, call, room));
        said
    }

    /// A lone argument or variable keeps its type; anything else is text. None if an argument is absent.
    pub fn value<'a>(&'a self, values: Values<'a>) -> Result<Option<Cow<'a, Value>>, Failure> {
        if let [part] = self.0.as_slice() {
            return part.value(values);
        }
        let mut text = String::new();
        for part in &self.0 {
            match part.value(values)? {
                Some(value) if !value.is_null() => text.push_str(&json::as_text(&value)),
                _ => return Ok(None),
            }
        }
        Ok(Some(Cow::Owned(Value::String(text))))
    }

    /// The same template with its hidden values left unexpanded.
    pub fn unexpanded(&self) -> Self {
        let mut shown = Self::default();
        for part in &self.0 {
            match part {
                Part::Text(text) => shown.push_text(text),
                Part::Environment { name, .. } => shown.push_text(&format!("${{{name}}}")),
                Part::Secret { name, .. } => shown.push_text(&format!("{{{{secrets.{name}}}}}")),
                other => shown.0.push(other.clone()),
            }
        }
        shown
    }

    /// Splits at each `separator` in the literal text, into at most `limit` templates.
    pub fn split(&self, separator: char, limit: usize) -> Vec<Self> {
        let (mut done, mut current) = (Vec::new(), Self::default());
        for part in &self.0 {
            let Part::Text(text) = part else {
                current.0.push(part.clone());
                continue;
            };
            for (index, piece) in text.splitn(limit - done.len(), separator).enumerate() {
                if index > 0 {
                    done.push(std::mem::take(&mut current));
                }
                current.push_text(piece);
            }
        }
        done.push(current);
        done
    }

    /// Splits at the first `separator` in the literal text, if there is one.
    pub fn split_once(&self, separator: char) -> (Self, Option<Self>) {
        let mut pieces = self.split(separator, 2).into_iter();
        (pieces.next().unwrap_or_default(), pieces.next())
    }
}

impl Part {
    /// Its text, unless that depends on a call.
    pub fn fixed(&self) -> Option<&str> {
        match self {
            Self::Text(text) | Self::Environment { value: text, .. } | Self::Secret { value: text, .. } => Some(text),
            Self::Variable { .. } | Self::Argument(_) => None,
        }
    }

    /// Adds its text, or as much of its variable as there is `room` for.
    pub(crate) fn say_into(&self, said: &mut String, call: &CallState, room: &mut usize) {
        if let Some(text) = self.fixed() {
            said.push_str(text);
        } else if let Ok(Some(value)) = self.value(Values { call, arguments: &Arguments::new() }) {
            said.push_str(take_within(&json::as_text(&value), room));
        }
    }

    /// None for an absent argument.
    pub fn value<'a>(&'a self, values: Values<'a>) -> Result<Option<Cow<'a, Value>>, Failure> {
        let text = |text: &str| Cow::Owned(Value::from(text));
        match self {
            Self::Argument(name) => Ok(values.arguments.get(name).map(Cow::Borrowed)),
            Self::Variable { name, fallback } => {
                let unset =
                    || Failure::new(Code::MissingVariable, format!("The tool needs `{name}`, which is not known yet."));
                values.call.variable(name).or_else(|| fallback.as_deref().map(text)).map(Some).ok_or_else(unset)
            }
            fixed => Ok(fixed.fixed().map(text)),
        }
    }
}

/// As much of `text` as there is `room` for, in characters, which it uses up.
pub(crate) fn take_within<'t>(text: &'t str, room: &mut usize) -> &'t str {
    let kept = json::prefix(text, *room);
    *room -= kept.chars().count();
    kept
}

/// Fills the variables into text that was never checked, such as a prompt.
pub fn render(text: &str, call: &CallState, room: &mut usize) -> String {
    Template::scan(text, Scope::default()).0.say_within(call, room)
}

/// None if the result would be over `limit` characters, as a long variable used many times can make it.
pub fn render_within(text: &str, call: &CallState, limit: usize) -> Option<String> {
    Some(render(text, call, &mut (limit + 1))).filter(|said| said.chars().count() <= limit)
}

/// Refuses, before any is filled, templates that use long values so often that they would fill the memory.
pub fn check_size<'t>(templates: impl Iterator<Item = &'t Template>, values: Values) -> Result<(), Failure> {
    let mut filled = 0;
    for part in templates.flat_map(|template| &template.0).filter(|part| part.fixed().is_none()) {
        filled += part.value(values)?.map_or(0, |value| json::as_text(&value).len());
        if filled > MAX_FILLED_BYTES {
            return Err(Failure::too_long());
        }
    }
    Ok(())
}

/// JSON whose strings are templates. Filling it can change values, but never the structure.
#[derive(Clone, Debug)]
pub enum Structure {
    Fixed(Value),
    Text(Template),
    List(Vec<Structure>),
    Object(Vec<(String, Structure)>),
}

impl Structure {
    /// Reads each string within `value` as a template.
    pub fn parse(value: &Value, scope: Scope) -> Result<Self, TemplateError> {
        Self::read(value, &mut |text| Template::parse(text, scope))
    }

    /// The same, with `template` to read each string.
    pub fn read<E>(value: &Value, template: &mut dyn FnMut(&str) -> Result<Template, E>) -> Result<Self, E> {
        Ok(match value {
            Value::String(text) => Self::Text(template(text)?),
            Value::Array(items) => {
                Self::List(items.iter().map(|item| Self::read(item, template)).collect::<Result<_, _>>()?)
            }
            Value::Object(fields) => {
                let field = |(key, value): (&String, _)| Ok((key.clone(), Self::read(value, template)?));
                Self::Object(fields.iter().map(field).collect::<Result<_, _>>()?)
            }
            other => Self::Fixed(other.clone()),
        })
    }

    /// A copy in which each template is [unexpanded](Template::unexpanded).
    pub fn unexpanded(&self) -> Self {
        match self {
            Self::Fixed(_) => self.clone(),
            Self::Text(template) => Self::Text(template.unexpanded()),
            Self::List(items) => Self::List(items.iter().map(Self::unexpanded).collect()),
            Self::Object(fields) => {
                Self::Object(fields.iter().map(|(key, field)| (key.clone(), field.unexpanded())).collect())
            }
        }
    }

    /// The template of each string within it.
    pub fn templates(&self) -> Vec<&Template> {
        match self {
            Self::Fixed(_) => Vec::new(),
            Self::Text(template) => vec![template],
            Self::List(items) => items.iter().flat_map(Self::templates).collect(),
            Self::Object(fields) => fields.iter().flat_map(|(_, field)| field.templates()).collect(),
        }
    }

    /// None if it holds only absent arguments, so that an unused branch is left out whole.
    pub fn fill(&self, values: Values) -> Result<Option<Value>, Failure> {
        Ok(match self {
            Self::Fixed(value) => Some(value.clone()),
            Self::Text(template) => template.value(values)?.map(Cow::into_owned),
            Self::List(items) => {
                let filled =
                    items.iter().filter_map(|item| item.fill(values).transpose()).collect::<Result<Vec<_>, _>>()?;
                (items.is_empty() || !filled.is_empty()).then_some(Value::Array(filled))
            }
            Self::Object(fields) => {
                let mut filled = Map::new();
                for (key, field) in fields {
                    filled.extend(field.fill(values)?.map(|value| (key.clone(), value)));
                }
                (fields.is_empty() || !filled.is_empty()).then_some(Value::Object(filled))
            }
        })
    }
}

//! A platform's `{{variables}}`, which may be Liquid, as midcall's.

use super::draft::Draft;
use crate::import::text::{has_placeholder, identifier};

/// A stretch of a platform's text.
pub enum Piece<'a> {
    Text(&'a str),
    /// What stands between `{{` and `}}`.
    Expression(&'a str),
}

/// Splits text at each `{{expression}}`.
pub fn pieces(mut text: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    while let Some((before, rest)) = text.split_once("{{")
        && let Some((expression, after)) = rest.split_once("}}")
    {
        pieces.extend([Piece::Text(before), Piece::Expression(expression.trim())]);
        text = after;
    }
    pieces.push(Piece::Text(text));
    pieces
}

/// The expression, if the text is one and nothing else.
pub fn lone_expression(text: &str) -> Option<&str> {
    match pieces(text.trim())[..] {
        [Piece::Text(""), Piece::Expression(expression), Piece::Text("")] => Some(expression),
        _ => None,
    }
}

/// Text in which nothing reads as `${NAME}`.
pub fn without_environment(text: &str) -> String {
    text.replace("${", "$ {")
}

fn unquoted(text: &str) -> &str {
    text.trim().trim_matches(['"', '\''])
}

impl Draft<'_> {
    /// Text for the model or the caller, or a `const`.
    pub fn text(&mut self, written: &str) -> String {
        if written.contains("{%") {
            self.lose("Liquid's `{% tags %}` are not run");
        }
        let translate = |piece| match piece {
            Piece::Text(text) => without_environment(text),
            Piece::Expression(expression) => self.variable(expression),
        };
        pieces(written).into_iter().map(translate).collect()
    }

    /// `{{name}}` or `{{name|fallback}}`.
    pub fn variable(&mut self, expression: &str) -> String {
        self.variable_known_as(false, expression)
    }

    /// The same. A secret has no fallback, since that would be the secret itself.
    pub fn variable_known_as(&mut self, is_secret: bool, expression: &str) -> String {
        let mut parts = expression.split('|');
        let written = unquoted(parts.next().unwrap_or_default());
        let mut fallback = self.default_variables.get(written).and_then(|value| value.as_str()).map(str::to_owned);
        for filter in parts {
            match filter.trim().strip_prefix("default:") {
                Some(value) => fallback = Some(unquoted(value).into()),
                None => self.lose(format!("the filter `{}` on `{written}` is not applied", filter.trim())),
            }
        }
        let built_in = self.platform.built_ins.iter().find(|(theirs, _)| *theirs == written);
        let name = match built_in {
            Some((_, ours)) => (*ours).to_owned(),
            // In a tools file, these would be the tenant's secrets.
            None if written.starts_with("secrets.") => identifier(written, "-"),
            None => identifier(written, "-."),
        };
        if built_in.is_none() && self.platform.own_variables.iter().any(|start| written.starts_with(start)) {
            self.lose(format!("the platform set `{name}` itself: have your runtime set it when it starts a call"));
        }
        if (is_secret || (self.secrets.field)(written)) && fallback.take_if(|text| !text.is_empty()).is_some() {
            self.lose(format!("the default of `{name}` looks like a secret, so it is left out: set that variable"));
        }
        match fallback.filter(|fallback| !has_placeholder(fallback)) {
            Some(fallback) => format!("{{{{{name}|{fallback}}}}}"),
            None => format!("{{{{{name}}}}}"),
        }
    }
}

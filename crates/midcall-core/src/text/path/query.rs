//! The parts of a JSONPath query (RFC 9535), and their parser.
//!
//! `serde_json_path` has accepted the text before it comes here, so this parser does not look for every mistake.
//! That library can search only a tree, and does not give out what it parsed.

use crate::json::Document;

/// The segments after `$`, or after `@` in a filter.
pub type Query = Vec<Segment>;

#[derive(Clone, Debug)]
pub struct Segment {
    /// It was written with `..`.
    pub at_any_depth: bool,
    pub selectors: Vec<Selector>,
}

#[derive(Clone, Debug)]
pub enum Selector {
    Name(String),
    Index(i64),
    Slice(Slice),
    Wildcard,
    Filter(Condition),
}

#[derive(Clone, Copy, Debug)]
pub struct Slice {
    pub start: Option<i64>,
    pub end: Option<i64>,
    pub step: i64,
}

#[derive(Clone, Debug)]
pub enum Condition {
    Any(Vec<Condition>),
    All(Vec<Condition>),
    Not(Box<Condition>),
    Exists(Query),
    Compare(Box<Operand>, Comparison, Box<Operand>),
}

#[derive(Clone, Copy, Debug)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

#[derive(Clone, Debug)]
pub enum Operand {
    Literal(Document<'static>),
    /// The one value that the query names, if it names exactly one.
    Value(Query),
    Count(Query),
    Length(Box<Operand>),
}

const COMPARISONS: [(&str, Comparison); 6] = [
    ("==", Comparison::Equal),
    ("!=", Comparison::NotEqual),
    ("<=", Comparison::LessOrEqual),
    (">=", Comparison::GreaterOrEqual),
    ("<", Comparison::Less),
    (">", Comparison::Greater),
];

pub fn parse(text: &str) -> Option<Query> {
    let mut parser = Parser { rest: text };
    let query = parser.query("$")?;
    parser.rest.is_empty().then_some(query)
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    /// Passes over any spaces, and then over `sign` if it is next.
    fn take(&mut self, sign: &str) -> bool {
        self.rest = self.rest.trim_ascii_start();
        let after = self.rest.strip_prefix(sign);
        self.rest = after.unwrap_or(self.rest);
        after.is_some()
    }

    fn expect(&mut self, sign: &str) -> Option<()> {
        self.take(sign).then_some(())
    }

    fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest.trim_ascii_start();
        let (taken, rest) = rest.split_at(rest.find(|next| !belongs(next)).unwrap_or(rest.len()));
        self.rest = rest;
        taken
    }

    fn list<T>(&mut self, separator: &str, item: fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.take(separator) {
            items.push(item(self)?);
        }
        Some(items)
    }

    fn query(&mut self, root: &str) -> Option<Query> {
        self.expect(root)?;
        let mut segments = Vec::new();
        loop {
            let at_any_depth = self.take("..");
            let selectors = if self.take("[") {
                let selectors = self.list(",", Self::selector)?;
                self.expect("]")?;
                selectors
            } else if at_any_depth || self.take(".") {
                vec![self.shorthand()]
            } else {
                return Some(segments);
            };
            segments.push(Segment { at_any_depth, selectors });
        }
    }

    fn shorthand(&mut self) -> Selector {
        if self.take("*") {
            return Selector::Wildcard;
        }
        Selector::Name(self.take_while(|next| next.is_ascii_alphanumeric() || next == '_' || !next.is_ascii()).into())
    }

    fn selector(&mut self) -> Option<Selector> {
        if self.take("*") {
            return Some(Selector::Wildcard);
        }
        if self.take("?") {
            return self.condition().map(Selector::Filter);
        }
        if let Some(name) = self.string() {
            return Some(Selector::Name(name));
        }
        let start = self.integer();
        if !self.take(":") {
            return start.map(Selector::Index);
        }
        let end = self.integer();
        let step = if self.take(":") { self.integer() } else { None };
        Some(Selector::Slice(Slice { start, end, step: step.unwrap_or(1) }))
    }

    fn integer(&mut self) -> Option<i64> {
        self.take_while(|next| next.is_ascii_digit() || next == '-').parse().ok()
    }

    /// In either kind of quotes. Its escapes are JSON's, and `\'`.
    fn string(&mut self) -> Option<String> {
        let mut characters = self.rest.trim_ascii_start().chars();
        let quote = characters.next().filter(|first| matches!(first, '"' | '\''))?;
        let mut as_json = String::from('"');
        loop {
            match characters.next()? {
                next if next == quote => break,
                '"' => as_json.push_str("\\\""),
                '\\' => match characters.next()? {
                    '\'' => as_json.push('\''),
                    escaped => as_json.extend(['\\', escaped]),
                },
                next => as_json.push(next),
            }
        }
        self.rest = characters.as_str();
        serde_json::from_str(&(as_json + "\"")).ok()
    }

    fn condition(&mut self) -> Option<Condition> {
        self.list("||", |parser| parser.list("&&", Self::test).map(Condition::All)).map(Condition::Any)
    }

    fn test(&mut self) -> Option<Condition> {
        if self.take("!") {
            return Some(Condition::Not(Box::new(self.test()?)));
        }
        if self.take("(") {
            let condition = self.condition()?;
            return self.expect(")").map(|()| condition);
        }
        let left = self.operand()?;
        let comparison = COMPARISONS.into_iter().find(|(sign, _)| self.take(sign));
        match (left, comparison) {
            (left, Some((_, comparison))) => Some(Condition::Compare(left.into(), comparison, self.operand()?.into())),
            (Operand::Value(query), None) => Some(Condition::Exists(query)),
            _ => None,
        }
    }

    fn operand(&mut self) -> Option<Operand> {
        if self.rest.trim_ascii_start().starts_with('@') {
            return self.query("@").map(Operand::Value);
        }
        if let Some(text) = self.string() {
            return Some(Operand::Literal(Document::of(&text)));
        }
        let word = self.take_while(|next| next.is_ascii_alphanumeric() || matches!(next, '+' | '-' | '.'));
        if !self.take("(") {
            return Document::parse(word).map(|_| Operand::Literal(Document::written(word.to_owned())));
        }
        let call = match word {
            "value" => Operand::Value(self.query("@")?),
            "count" => Operand::Count(self.query("@")?),
            "length" => Operand::Length(self.operand()?.into()),
            _ => return None,
        };
        self.expect(")").map(|()| call)
    }
}

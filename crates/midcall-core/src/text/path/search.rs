//! Finds the nodes that a query names in a document. It keeps no list of them, and promises no order.
//!
//! In a document made from XML, a list of one looks like a single value. So there a name also applies to each item of
//! a list, and an index, wildcard or filter also applies to a single value. Otherwise a `hide` that works on two
//! bookings would show the one.

use std::cmp::Ordering;

use super::query::{Comparison, Condition, Operand, Segment, Selector, Slice};
use crate::json::{Kind, Node};

pub fn each<'d>(query: &[Segment], node: Node<'d>, visit: &mut dyn FnMut(Node<'d>)) {
    let Some((segment, rest)) = query.split_first() else { return visit(node) };
    let mut go_on = |found| each(rest, found, visit);
    for selector in &segment.selectors {
        if segment.at_any_depth {
            for container in node.with_descendants().filter(|inner| inner.is_container()) {
                select(selector, container, &mut go_on);
            }
            continue;
        }
        select(selector, node, &mut go_on);
        if node.document().from_xml {
            select_as_xml(selector, node, rest, &mut go_on);
        }
    }
}

fn select<'d>(selector: &Selector, node: Node<'d>, visit: &mut impl FnMut(Node<'d>)) {
    let length = || node.items().count() as i64;
    match selector {
        Selector::Name(name) => node.fields().filter(|field| field.is_named(name)).for_each(|field| visit(field.value)),
        Selector::Index(index) => {
            let from_start = usize::try_from(if *index < 0 { length() + index } else { *index });
            from_start.ok().and_then(|index| node.items().nth(index)).into_iter().for_each(visit);
        }
        Selector::Slice(slice) => {
            let length = length();
            node.items().zip(0..).filter(|(_, index)| slice.holds(*index, length)).for_each(|(item, _)| visit(item));
        }
        Selector::Wildcard => node.children().for_each(visit),
        Selector::Filter(condition) => node.children().filter(|child| condition.holds(*child)).for_each(visit),
    }
}

/// What the selector names beyond [`select`], since a list and a single value stand for each other.
fn select_as_xml<'d>(selector: &Selector, node: Node<'d>, rest: &[Segment], visit: &mut impl FnMut(Node<'d>)) {
    let names_itself = match selector {
        Selector::Name(_) => return node.items().for_each(|item| select(selector, item, visit)),
        _ if node.kind() == Kind::Array => false,
        Selector::Index(index) => matches!(index, 0 | -1),
        Selector::Slice(slice) => slice.holds(0, 1),
        // A last wildcard has named all that an element holds already.
        Selector::Wildcard => !rest.is_empty() || !node.is_container(),
        Selector::Filter(condition) => condition.holds(node),
    };
    if names_itself {
        visit(node);
    }
}

impl Slice {
    fn holds(self, index: i64, length: i64) -> bool {
        let from_start = |bound: i64| if bound < 0 { bound + length } else { bound };
        let (start, end) = (self.start.map(from_start), self.end.map(from_start));
        match self.step.cmp(&0) {
            Ordering::Equal => false,
            Ordering::Greater => {
                let first = start.unwrap_or(0).max(0);
                (first..end.unwrap_or(length)).contains(&index) && (index - first) % self.step == 0
            }
            Ordering::Less => {
                let first = start.unwrap_or(length).min(length - 1);
                index <= first && index > end.unwrap_or(-1) && (first - index) % self.step == 0
            }
        }
    }
}

impl Condition {
    fn holds(&self, node: Node) -> bool {
        match self {
            Self::Any(conditions) => conditions.iter().any(|condition| condition.holds(node)),
            Self::All(conditions) => conditions.iter().all(|condition| condition.holds(node)),
            Self::Not(condition) => !condition.holds(node),
            Self::Exists(query) => count(query, node) > 0,
            Self::Compare(left, comparison, right) => {
                let order = left.evaluate(node).compare(right.evaluate(node));
                match comparison {
                    Comparison::Equal => order == Some(Ordering::Equal),
                    Comparison::NotEqual => order != Some(Ordering::Equal),
                    Comparison::Less => order == Some(Ordering::Less),
                    Comparison::LessOrEqual => order.is_some_and(Ordering::is_le),
                    Comparison::Greater => order == Some(Ordering::Greater),
                    Comparison::GreaterOrEqual => order.is_some_and(Ordering::is_ge),
                }
            }
        }
    }
}

fn count(query: &[Segment], node: Node) -> usize {
    let mut count = 0;
    each(query, node, &mut |_| count += 1);
    count
}

/// What an operand comes to.
#[derive(Clone, Copy)]
enum Term<'d> {
    Nothing,
    Node(Node<'d>),
    Count(usize),
}

impl Operand {
    fn evaluate<'d>(&'d self, node: Node<'d>) -> Term<'d> {
        match self {
            Self::Literal(literal) => Term::Node(literal.root()),
            Self::Count(query) => Term::Count(count(query, node)),
            Self::Value(query) => {
                let (mut last, mut count) = (Term::Nothing, 0);
                each(query, node, &mut |found| (last, count) = (Term::Node(found), count + 1));
                if count == 1 { last } else { Term::Nothing }
            }
            Self::Length(operand) => match operand.evaluate(node) {
                Term::Node(found) if found.is_container() => Term::Count(found.children().count()),
                Term::Node(found) => found.as_str().map_or(Term::Nothing, |text| Term::Count(text.chars().count())),
                Term::Nothing | Term::Count(_) => Term::Nothing,
            },
        }
    }
}

impl Term<'_> {
    /// Only numbers and strings are ever less or greater. Anything else is equal or has no order.
    fn compare(self, other: Term) -> Option<Ordering> {
        match (self, other) {
            (Term::Nothing, Term::Nothing) => Some(Ordering::Equal),
            (Term::Node(left), Term::Node(right)) if left.equals(right) => Some(Ordering::Equal),
            (Term::Node(left), Term::Node(right)) => match (left.as_str(), right.as_str()) {
                (Some(left), Some(right)) => Some(left.cmp(&right)),
                _ => left.as_f64()?.partial_cmp(&right.as_f64()?).filter(|order| order.is_ne()),
            },
            _ => self.as_f64()?.partial_cmp(&other.as_f64()?),
        }
    }

    fn as_f64(self) -> Option<f64> {
        match self {
            Term::Nothing => None,
            Term::Node(node) => node.as_f64(),
            Term::Count(count) => Some(count as f64),
        }
    }
}

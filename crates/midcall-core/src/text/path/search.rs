//! Finds the nodes that a query names in a document. It keeps no list of them, and promises no order.
//!
//! In a document made from XML, a list of one looks like a single value. So there a name also applies to each item of
//! a list, and an index, wildcard or filter also applies to a single value. Otherwise a `hide` that works on two
//! bookings would show the one. The same goes for the root of a document made from blocks.

use std::cmp::Ordering;

use super::query::{Comparison, Condition, Operand, Segment, Selector, Slice};
use crate::json::{Kind, Node, Shape};

/// With one slot, `slot.*.id` may mean its own id or the ids of what it holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// Both, so that nothing to be hidden is missed.
    Wide,
    /// Its own if it has one, so that no other id passes for a slot's.
    Narrow,
}

pub fn each<'d>(query: &[Segment], node: Node<'d>, reach: Reach, visit: &mut dyn FnMut(Node<'d>)) {
    let Some((segment, rest)) = query.split_first() else { return visit(node) };
    for selector in &segment.selectors {
        if segment.at_any_depth {
            for container in node.with_descendants().filter(|inner| inner.is_container()) {
                select(selector, container, &mut |found| each(rest, found, reach, visit));
            }
            continue;
        }
        let mut has_matched = false;
        if may_stand_for_list(node) {
            let mut note = |found| {
                has_matched = true;
                visit(found);
            };
            select_one_as_many(selector, node, rest, &mut |found| each(rest, found, reach, &mut note));
        }
        if !has_matched || reach == Reach::Wide {
            select(selector, node, &mut |found| each(rest, found, reach, visit));
        }
    }
}

fn may_stand_for_list(node: Node) -> bool {
    match node.document().shape {
        Shape::Json => false,
        Shape::Xml => true,
        Shape::Blocks => node.positions().start == 0,
    }
}

/// The key that a path's name stands for. XML's names have lost their prefixes.
pub fn key_for<'n>(name: &'n str, node: Node) -> &'n str {
    if node.document().shape == Shape::Xml { name.split_once(':').map_or(name, |(_, local)| local) } else { name }
}

fn select<'d>(selector: &Selector, node: Node<'d>, visit: &mut impl FnMut(Node<'d>)) {
    let length = || node.items().count() as i64;
    match selector {
        Selector::Name(name) => {
            let key = key_for(name, node);
            node.fields().filter(|field| field.is_named(key)).for_each(|field| visit(field.value));
        }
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
fn select_one_as_many<'d>(selector: &Selector, node: Node<'d>, rest: &[Segment], visit: &mut impl FnMut(Node<'d>)) {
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
    each(query, node, Reach::Wide, &mut |_| count += 1);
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
                each(query, node, Reach::Wide, &mut |found| (last, count) = (Term::Node(found), count + 1));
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

//! Makes an expression that was written for a list work on one element, or on none.
//!
//! XML has no lists, only names that occur several times, and neither have an MCP result's blocks. So where an expression
//! uses a value from such an answer as a list, a call is put around it that makes it one. Values from anywhere else keep
//! CEL's own rules, by which that is an error.

use cel::IdedExpr;
use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};

use super::EvaluationError;
use super::compile::{DEEPEST, literal_text, metered_call, wrap};
use super::inputs::Shapes;
use super::meter::{AS_PARENT, ELEMENT_AS_LIST, MAP_AS_LIST, TEXT_AS_LIST, WEIGH};
use crate::json::Shape;

/// The calls that are added here take stack too.
const DEEPEST_REWRITTEN: usize = DEEPEST + 4;

/// Where a value, or each item of a list, comes from.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    /// `results` itself.
    AllResults,
    /// A tool's `{args, body}`.
    Result(Shape),
    /// An answer, or any part of an XML one.
    Answer(Shape),
    Elsewhere,
}

const XML: Origin = Origin::Answer(Shape::Xml);
const BLOCKS: Origin = Origin::Answer(Shape::Blocks);

struct LoopVariable {
    name: String,
    origin: Origin,
    /// Then the loop is not over a map's keys, which have no fields.
    has_fields_read: bool,
}

struct Rewriter<'a> {
    shapes: &'a Shapes<'a>,
    /// Outermost first.
    variables: Vec<LoopVariable>,
}

/// The compiled `tree`, for answers of these shapes.
pub fn taking_one_as_many(tree: &IdedExpr, shapes: &Shapes) -> Result<IdedExpr, EvaluationError> {
    let mut tree = tree.clone();
    Rewriter { shapes, variables: Vec::new() }.visit(&mut tree);
    if depth(&tree) > DEEPEST_REWRITTEN {
        return Err(EvaluationError::Failed("it nests too deep for an answer that is not JSON".into()));
    }
    Ok(tree)
}

fn depth(node: &IdedExpr) -> usize {
    let deepest_part = match &node.expr {
        Expr::Select(select) => Some(depth(&select.operand)),
        Expr::Call(call) => call.target.as_deref().into_iter().chain(&call.args).map(depth).max(),
        Expr::List(list) => list.elements.iter().map(depth).max(),
        Expr::Comprehension(each) => Some(depth(&each.iter_range).max(depth(&each.loop_step))),
        Expr::Map(map) => (map.entries.iter())
            .map(|entry| match &entry.expr {
                EntryExpr::MapEntry(entry) => depth(&entry.key).max(depth(&entry.value)),
                EntryExpr::StructField(field) => depth(&field.value),
            })
            .max(),
        Expr::Ident(_) | Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => None,
    };
    1 + deepest_part.unwrap_or_default()
}

impl Rewriter<'_> {
    fn visit(&mut self, node: &mut IdedExpr) -> Origin {
        match &mut node.expr {
            Expr::Ident(name) => match (self.variable(name).map(|variable| variable.origin), name.as_str()) {
                (Some(origin), _) => origin,
                (None, "results") => Origin::AllResults,
                (None, "body") => Origin::Answer(self.shapes.body),
                (None, _) => Origin::Elsewhere,
            },
            Expr::Select(select) => {
                let holder = self.visit_holder(&mut select.operand);
                if select.test && holder == XML {
                    allow_empty(&mut select.operand, None);
                }
                self.field_of(holder, Some(&select.field))
            }
            Expr::Call(call) => self.visit_call(call),
            Expr::List(list) => self.visit_all(&mut list.elements),
            Expr::Comprehension(each) => {
                let range = self.visit(&mut each.iter_range);
                let origin = if range == BLOCKS { Origin::Elsewhere } else { range };
                self.variables.push(LoopVariable { name: each.iter_var.clone(), origin, has_fields_read: false });
                let gathered = self.visit(&mut each.loop_step);
                let is_over_elements = self.variables.pop().is_some_and(|variable| variable.has_fields_read);
                make_list(&mut each.iter_range, range, if is_over_elements { ELEMENT_AS_LIST } else { TEXT_AS_LIST });
                gathered
            }
            Expr::Map(map) => {
                for entry in &mut map.entries {
                    if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                        self.visit_all([&mut entry.key, &mut entry.value]);
                    }
                }
                Origin::Elsewhere
            }
            Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => Origin::Elsewhere,
        }
    }

    fn visit_call(&mut self, call: &mut CallExpr) -> Origin {
        match (call.func_name.as_str(), call.target.as_deref_mut(), call.args.as_mut_slice()) {
            (operators::INDEX | operators::OPT_INDEX, _, [list, index]) if is_position(index) => {
                self.visit(index);
                let origin = self.visit(list);
                make_list(list, origin, ELEMENT_AS_LIST);
                if origin == BLOCKS { Origin::Elsewhere } else { origin }
            }
            (operator @ (operators::INDEX | operators::OPT_INDEX | operators::OPT_SELECT), _, [holder, key]) => {
                self.visit(key);
                let origin = self.visit_holder(holder);
                if operator != operators::INDEX && origin == XML {
                    allow_empty(holder, None);
                }
                self.field_of(origin, literal_text(key))
            }
            (operators::IN, _, [item, list]) => {
                self.visit(item);
                let origin = self.visit_holder(list);
                make_list(list, origin, TEXT_AS_LIST);
                Origin::Elsewhere
            }
            ("size", Some(counted), []) | ("size", None, [counted]) => {
                // The fields of one block may well be counted, but never those of an element.
                if self.visit(counted) == XML {
                    make_list(counted, XML, MAP_AS_LIST);
                }
                Origin::Elsewhere
            }
            (operators::CONDITIONAL, _, [condition, branches @ ..]) => {
                self.visit(condition);
                self.visit_all(branches)
            }
            (WEIGH | operators::ADD | "dyn" | "or" | "orValue" | "value", target, operands) => {
                self.visit_all(target.into_iter().chain(operands))
            }
            (_, target, operands) => {
                self.visit_all(target.into_iter().chain(operands));
                Origin::Elsewhere
            }
        }
    }

    /// Gives the first origin among them that is known.
    fn visit_all<'n>(&mut self, nodes: impl IntoIterator<Item = &'n mut IdedExpr>) -> Origin {
        let origins: Vec<_> = nodes.into_iter().map(|node| self.visit(node)).collect();
        origins.into_iter().find(|origin| *origin != Origin::Elsewhere).unwrap_or(Origin::Elsewhere)
    }

    /// Visits a value in which a field is sought.
    fn visit_holder(&mut self, holder: &mut IdedExpr) -> Origin {
        if let Expr::Ident(name) = &unweighed(holder).expr
            && let Some(variable) = self.variable(name)
        {
            variable.has_fields_read = true;
        }
        self.visit(holder)
    }

    fn field_of(&self, holder: Origin, name: Option<&str>) -> Origin {
        match (holder, name) {
            (Origin::AllResults, Some(tool)) => Origin::Result(self.shapes.of_tool(tool)),
            (Origin::Result(shape), Some("body")) => Origin::Answer(shape),
            (Origin::Result(_), None) | (XML, _) => holder,
            _ => Origin::Elsewhere,
        }
    }

    fn variable(&mut self, name: &str) -> Option<&mut LoopVariable> {
        self.variables.iter_mut().rfind(|variable| variable.name == name)
    }
}

/// Puts `function` around a value that is used as a list, if its answer could not have shown a list of one.
fn make_list(node: &mut IdedExpr, origin: Origin, function: &str) {
    if origin == XML
        && let Expr::Select(select) = &mut unweighed(node).expr
    {
        allow_empty(&mut select.operand, Some(&select.field));
    }
    if origin == XML || origin == BLOCKS {
        wrap(node, function);
    }
}

/// An element with no children is read as empty text. This lets it be asked for a field, and has it hold none of `child`.
fn allow_empty(parent: &mut IdedExpr, child: Option<&str>) {
    let child = child.map_or(LiteralValue::Null, |name| LiteralValue::String(name.to_owned().into()));
    let operands = [std::mem::take(parent), IdedExpr { id: 0, expr: Expr::Literal(child) }];
    parent.expr = Expr::Call(metered_call(AS_PARENT, operands));
}

/// Whether an index is a number, as in `[0]` and `[size(list) - 1]`, and so is no map's key.
fn is_position(index: &IdedExpr) -> bool {
    match &index.expr {
        Expr::Literal(literal) => matches!(literal, LiteralValue::Int(_)),
        Expr::Call(call) => call.func_name == operators::SUBSTRACT,
        _ => false,
    }
}

/// A value as it was written, without the call that pays for it.
fn unweighed(node: &mut IdedExpr) -> &mut IdedExpr {
    if !matches!(&node.expr, Expr::Call(call) if call.func_name == WEIGH) {
        return node;
    }
    match node {
        IdedExpr { expr: Expr::Call(call), .. } => &mut call.args[0],
        other => other,
    }
}

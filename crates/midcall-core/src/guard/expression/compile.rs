//! Parses CEL, checks every name in it, and adds the calls that count its steps.

use cel::IdedExpr;
use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};
use cel::parser::PrattParser;

use super::meter::{ENVIRONMENT, IN_ZONE, MATCHES, METER, Pattern, WEIGH, WEIGH_SQUARED};
use super::{Expression, Names};
use crate::fault::suggestion;
use crate::json;

const MOST_CHARACTERS: usize = 2000;
/// Counting the calls that are added here. Each level takes some 40 KiB of stack in an unoptimised build.
pub(super) const DEEPEST: usize = 32;
const MOST_PATTERNS: usize = 10;

const TYPES: [&str; 10] = ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"];
/// Functions whose work and result grow no faster than their arguments.
const FUNCTIONS: [&str; 27] = [
    "bool",
    "bytes",
    "contains",
    "double",
    "duration",
    "dyn",
    "endsWith",
    "getDate",
    "getDayOfMonth",
    "getDayOfWeek",
    "getDayOfYear",
    "getFullYear",
    "getHours",
    "getMilliseconds",
    "getMinutes",
    "getMonth",
    "getSeconds",
    "hasValue",
    "int",
    "or",
    "orValue",
    "size",
    "startsWith",
    "string",
    "type",
    "uint",
    "value",
];
/// The string extensions, some of which multiply their arguments' lengths.
const TEXT_FUNCTIONS: [&str; 9] =
    ["charAt", "indexOf", "lastIndexOf", "lowerAscii", "replace", "split", "substring", "trim", "upperAscii"];
/// What is parsed or rewritten into something else, and so is known only for suggestions.
const OTHER_FUNCTIONS: [&str; 8] = ["all", "exists", "exists_one", "filter", "has", "map", "matches", "timestamp"];

/// What is wrong with an expression.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum CompileError {
    #[error("not valid CEL at character {column}: {message}")]
    Syntax { column: isize, message: String },
    #[error(
        "an expression may have {MOST_CHARACTERS} characters and {MOST_PATTERNS} patterns, and nest {DEEPEST} deep"
    )]
    TooLarge,
    #[error("`{name}` is not known here, where an expression sees {known}{suggestion}")]
    UnknownName { name: String, known: String, suggestion: String },
    #[error("there is no function `{name}` that takes these arguments{suggestion}")]
    UnknownFunction { name: String, suggestion: String },
    #[error("`{0}` must be followed by a name that is written out, as in `{0}.name`")]
    Unnamed(String),
    #[error("`matches` takes a valid pattern of modest size, written out in quotes, with no look-around")]
    Pattern,
    #[error("messages cannot be built here; write a map, as in `{{'key': 1}}`")]
    Message,
}

struct Compiler<'a> {
    /// The variables that the expression is given.
    inputs: &'a [&'a str],
    /// Those that the loops around the current node bind.
    bound: Vec<String>,
    names: Names,
    nodes: usize,
    patterns: Vec<Pattern>,
}

/// Whether a node's value is paid for.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    Whole,
    /// Only a field or an item of it is taken, which costs nothing.
    Part,
}

impl Expression {
    /// Compiles `source`, which may read the variables that `inputs` names.
    pub fn compile(source: &str, inputs: &[&str]) -> Result<Self, CompileError> {
        if source.chars().count() > MOST_CHARACTERS {
            return Err(CompileError::TooLarge);
        }
        let parser = PrattParser::new()
            .max_recursion_depth(DEEPEST as u16)
            .enable_optional_syntax(true)
            .enable_ident_escape_syntax(true);
        let mut tree = parser.parse(source).map_err(|errors| {
            let first = errors.errors.first();
            let message = first.map_or("", |error| json::prefix(&error.msg, 200)).to_owned();
            CompileError::Syntax { column: first.map_or(0, |error| error.pos.1), message }
        })?;
        let mut compiler =
            Compiler { inputs, bound: Vec::new(), names: Names::default(), nodes: 0, patterns: Vec::new() };
        compiler.visit(&mut tree, Use::Whole, 0)?;
        let Compiler { names, nodes, patterns, .. } = compiler;
        Ok(Self { names, source: source.into(), tree, nodes: nodes + source.len() / 32, patterns: patterns.into() })
    }
}

impl Compiler<'_> {
    fn visit(&mut self, node: &mut IdedExpr, usage: Use, depth: usize) -> Result<(), CompileError> {
        if depth > DEEPEST {
            return Err(CompileError::TooLarge);
        }
        self.nodes += 1;
        let is_named_input = self.note_named_input(&node.expr);
        let may_be_large = match &mut node.expr {
            _ if is_named_input => true,
            Expr::Literal(_) => false,
            Expr::Ident(name) => self.check_variable(name).map(|()| !is_accumulator(name))?,
            Expr::Select(select) => self.visit(&mut select.operand, Use::Part, depth + 1).map(|()| !select.test)?,
            Expr::Call(call) => self.visit_call(call, depth)?,
            Expr::List(list) => self.visit_all(&mut list.elements, depth).map(|()| false)?,
            Expr::Map(map) => {
                for entry in &mut map.entries {
                    let EntryExpr::MapEntry(entry) = &mut entry.expr else { return Err(CompileError::Message) };
                    self.visit_all([&mut entry.key, &mut entry.value], depth)?;
                }
                false
            }
            Expr::Comprehension(each) => {
                self.visit(&mut each.iter_range, Use::Whole, depth + 1)?;
                self.bound.push(each.iter_var.clone());
                // The loop's other parts are the parser's own, and read only the accumulator.
                self.visit(&mut each.loop_step, Use::Whole, depth + 1)?;
                self.bound.pop();
                false
            }
            Expr::Struct(_) | Expr::Unspecified => return Err(CompileError::Message),
        };
        if may_be_large && usage == Use::Whole {
            wrap(node, WEIGH);
        }
        Ok(())
    }

    fn visit_all<'n>(
        &mut self,
        nodes: impl IntoIterator<Item = &'n mut IdedExpr>,
        depth: usize,
    ) -> Result<(), CompileError> {
        nodes.into_iter().try_for_each(|node| self.visit(node, Use::Whole, depth + 1))
    }

    /// Says whether the result may be larger than what was paid for its arguments, or is copied once more.
    fn visit_call(&mut self, call: &mut CallExpr, depth: usize) -> Result<bool, CompileError> {
        let name = call.func_name.clone();
        let depth = depth + added_levels(&name);
        if let (operators::INDEX | operators::OPT_INDEX, [holder, index]) = (name.as_str(), call.args.as_mut_slice()) {
            // An optional result is a copy.
            let usage = if name == operators::INDEX { Use::Part } else { Use::Whole };
            self.visit(holder, usage, depth + 1)?;
            self.visit(index, Use::Whole, depth + 1)?;
            return Ok(true);
        }
        let extends_accumulator =
            matches!(call.args.first(), Some(IdedExpr { expr: Expr::Ident(first), .. }) if is_accumulator(first));
        self.visit_all(call.target.as_deref_mut().into_iter().chain(&mut call.args), depth)?;
        match name.as_str() {
            operators::ADD => return Ok(!extends_accumulator),
            "matches" => self.compile_pattern(call)?,
            "timestamp" if is_declared(call) => call.args.iter_mut().for_each(|text| wrap(text, IN_ZONE)),
            name if TEXT_FUNCTIONS.contains(&name) && is_declared(call) => {
                let operands = call.target.as_deref_mut().into_iter().chain(&mut call.args);
                operands.for_each(|operand| wrap(operand, WEIGH_SQUARED));
                return Ok(true);
            }
            name if FUNCTIONS.contains(&name) && is_declared(call) => {}
            name if is_operator(name) => {}
            _ => {
                let known = FUNCTIONS.into_iter().chain(TEXT_FUNCTIONS).chain(OTHER_FUNCTIONS);
                let suggestion = suggestion(&name, known.filter(|known| *known != name));
                return Err(CompileError::UnknownFunction { name, suggestion });
            }
        }
        Ok(false)
    }

    /// Turns `text.matches('pattern')` into a call with the pattern's index.
    fn compile_pattern(&mut self, call: &mut CallExpr) -> Result<(), CompileError> {
        if self.patterns.len() == MOST_PATTERNS {
            return Err(CompileError::TooLarge);
        }
        let operands: Vec<_> = call.target.take().map(|text| *text).into_iter().chain(call.args.drain(..)).collect();
        let [text, pattern] = <[_; 2]>::try_from(operands).map_err(|_| CompileError::Pattern)?;
        let index = Expr::Literal(LiteralValue::Int((self.patterns.len() as i64).into()));
        self.patterns.push(literal_text(&pattern).and_then(Pattern::new).ok_or(CompileError::Pattern)?);
        *call = metered_call(MATCHES, [text, IdedExpr { id: pattern.id, expr: index }]);
        Ok(())
    }

    /// Notes the `x` of `args.x`, `vars['x']`, `'x' in results` and the like, and says whether this is one.
    fn note_named_input(&mut self, expr: &Expr) -> bool {
        let (holder, name) = match expr {
            Expr::Select(select) => (&*select.operand, Some(select.field.as_str())),
            Expr::Call(CallExpr { func_name, args, .. }) => match (func_name.as_str(), args.as_slice()) {
                (operators::INDEX | operators::OPT_INDEX | operators::OPT_SELECT, [holder, name])
                | (operators::IN, [name, holder]) => (holder, literal_text(name)),
                _ => return false,
            },
            _ => return false,
        };
        let (Expr::Ident(holder), Some(name)) = (&holder.expr, name) else { return false };
        let names = match holder.as_str() {
            _ if self.bound.contains(holder) || !self.inputs.contains(&holder.as_str()) => return false,
            "args" => &mut self.names.arguments,
            "vars" => &mut self.names.variables,
            "results" => &mut self.names.results,
            _ => return false,
        };
        names.insert(name.to_owned());
        true
    }

    fn check_variable(&self, name: &String) -> Result<(), CompileError> {
        if is_accumulator(name) || self.bound.contains(name) || TYPES.contains(&name.as_str()) {
            return Ok(());
        }
        if !self.inputs.contains(&name.as_str()) {
            let known = self.inputs.iter().map(|input| format!("`{input}`")).collect::<Vec<_>>().join(", ");
            let suggestion = suggestion(name, self.inputs.iter().copied());
            return Err(CompileError::UnknownName { name: name.clone(), known, suggestion });
        }
        // An invocation waits for the tools and variables that it names, so they must be known in advance.
        if name == "vars" || name == "results" { Err(CompileError::Unnamed(name.clone())) } else { Ok(()) }
    }
}

/// How many calls may be put around a call of this function, or around its arguments.
fn added_levels(function: &str) -> usize {
    match function {
        operators::ADD | operators::INDEX | operators::OPT_INDEX | "timestamp" => 1,
        _ if TEXT_FUNCTIONS.contains(&function) => 2,
        _ => 0,
    }
}

fn is_accumulator(name: &str) -> bool {
    name.starts_with('@')
}

/// The parser names operators as no function can be named, such as `_<_` and `@in`.
fn is_operator(name: &str) -> bool {
    !name.trim_start_matches('.').chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Whether the function exists in the form in which it is called: as a method or not, and with that many arguments.
fn is_declared(call: &CallExpr) -> bool {
    let count = call.args.len() + usize::from(call.target.is_some());
    let mut overloads = ENVIRONMENT.function(&call.func_name).into_iter().flat_map(|function| function.overloads());
    overloads.any(|form| form.is_member_function() == call.target.is_some() && form.arg_types().len() == count)
}

pub(super) fn literal_text(node: &IdedExpr) -> Option<&str> {
    match &node.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}

pub(super) fn metered_call(function: &str, operands: impl IntoIterator<Item = IdedExpr>) -> CallExpr {
    let meter = IdedExpr { id: 0, expr: Expr::Ident(METER.into()) };
    CallExpr { func_name: function.into(), target: None, args: operands.into_iter().chain([meter]).collect() }
}

/// Replaces `node` by `function(node)`.
pub(super) fn wrap(node: &mut IdedExpr, function: &str) {
    let inner = std::mem::take(node);
    node.expr = Expr::Call(metered_call(function, [inner]));
}

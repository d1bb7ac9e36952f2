//! The functions that compiling adds to an expression, and the steps that they count.

use std::any::Any;
use std::collections::HashMap;
use std::sync::atomic::{AtomicIsize, Ordering};
use std::sync::{Arc, LazyLock};

use cel::common::functions::Function;
use cel::common::types::{
    self, CelBool, CelBytes, CelInt, CelList, CelMap, CelMapKey, CelNull, CelOptional, CelString, CelTimestamp,
    DYN_TYPE, Kind, Type,
};
use cel::common::value::{CowVal, StaticVal, Val};
use cel::{DeclarationError, Env, ExecutionError};
use regex::{Regex, RegexBuilder};

use super::inputs::{list_of, to_timestamp};
use crate::arguments::pattern;
use crate::time::{self, Locale, WrittenTime};

/// Enough to search a megabyte of answers a few times over.
const MOST_STEPS: isize = 500_000;
const BYTES_PER_STEP: usize = 32;

// No expression can spell these names itself.
/// The variable that holds the [`Meter`]. It is the last argument of each function below.
pub const METER: &str = "@meter";
/// Pays for a value's size.
pub const WEIGH: &str = "@weigh";
/// Pays for the square of a string's length, for functions whose work is the product of two lengths.
pub const WEIGH_SQUARED: &str = "@weigh_squared";
/// Reads a date or a time that has no offset in the call's zone, on its way into `timestamp`.
pub const IN_ZONE: &str = "@in_zone";
/// `matches`, with the index of a pattern that was compiled in advance.
pub const MATCHES: &str = "@matches";
/// Each makes a list of one: of text, of a map, and of either.
pub const TEXT_AS_LIST: &str = "@text_as_list";
pub const MAP_AS_LIST: &str = "@map_as_list";
pub const ELEMENT_AS_LIST: &str = "@element_as_list";
/// Makes a map of an empty XML element. If it is given a child's name, the map has an empty list under that.
pub const AS_PARENT: &str = "@as_parent";

/// Standard CEL, the string extensions, and the functions above.
pub static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| Arc::new(environment().unwrap_or_default()));

/// The steps that are left. One guard's `from` and `rules` share them.
#[derive(Clone, Copy, Debug)]
pub struct StepBudget(isize);

/// A pattern of `matches`.
#[derive(Debug)]
pub struct Pattern {
    regex: Regex,
    cost: pattern::Cost,
}

/// The state of one evaluation.
#[derive(Clone, Debug)]
pub struct Meter(Arc<State>);

#[derive(Debug)]
struct State {
    steps: AtomicIsize,
    locale: Locale,
    patterns: Arc<[Pattern]>,
}

type Evaluated<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

impl Default for StepBudget {
    fn default() -> Self {
        Self(MOST_STEPS)
    }
}

impl StepBudget {
    /// Pays for going through this much text. None once they have run out.
    pub fn spend_on_text(&mut self, bytes: usize) -> Option<()> {
        self.0 = self.0.saturating_sub_unsigned(bytes / BYTES_PER_STEP);
        (self.0 >= 0).then_some(())
    }
}

impl Pattern {
    /// None if it is not valid, or is too large.
    pub fn new(text: &str) -> Option<Self> {
        let translated = jsonschema_regex::to_rust_regex(text).ok()?;
        let regex = RegexBuilder::new(&translated).size_limit(1 << 18).dfa_size_limit(1 << 16).build().ok()?;
        Some(Self { regex, cost: pattern::Cost::of(text).ok()? })
    }

    /// Its share of the tenant's budget.
    pub fn cost(&self) -> usize {
        4096 + 8 * self.cost.compiled_bytes
    }
}

impl Meter {
    /// For one evaluation, with the steps that are left.
    pub fn new(steps: StepBudget, locale: Locale, patterns: Arc<[Pattern]>) -> Self {
        Self(Arc::new(State { steps: AtomicIsize::new(steps.0), locale, patterns }))
    }

    /// Fails once the steps have run out, and from then on.
    pub fn spend(&self, steps: usize) -> Result<(), ExecutionError> {
        let left = self.0.steps.load(Ordering::Relaxed).saturating_sub_unsigned(steps);
        self.0.steps.store(left, Ordering::Relaxed);
        if left < 0 { Err(ExecutionError::Interrupted) } else { Ok(()) }
    }

    /// None once they have run out.
    pub fn steps_left(&self) -> Option<StepBudget> {
        Some(StepBudget(self.0.steps.load(Ordering::Relaxed))).filter(|steps| steps.0 >= 0)
    }
}

impl Val for Meter {
    fn get_type(&self) -> &Type {
        Self::cel_type()
    }

    fn cel_type() -> &'static Type {
        &types::NULL_TYPE
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
        Box::new(self.clone())
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(self)
    }
}

impl StaticVal for Meter {}

fn environment() -> Result<Env, DeclarationError> {
    let mut environment = Env::stdlib();
    environment.add_extension(cel::extensions::strings)?;
    let added: [(&str, usize, Function); 8] = [
        (WEIGH, 2, weigh),
        (WEIGH_SQUARED, 2, weigh_squared),
        (IN_ZONE, 2, in_zone),
        (MATCHES, 3, matches),
        (TEXT_AS_LIST, 2, |arguments| as_list(arguments, &[Kind::String])),
        (MAP_AS_LIST, 2, |arguments| as_list(arguments, &[Kind::Map])),
        (ELEMENT_AS_LIST, 2, |arguments| as_list(arguments, &[Kind::String, Kind::Map])),
        (AS_PARENT, 3, as_parent),
    ];
    for (name, count, function) in added {
        environment.add_overload(name, name, (0..count).map(|_| DYN_TYPE).collect::<Vec<_>>(), function)?;
    }
    Ok(environment)
}

fn meter_of<'a>(arguments: &'a [CowVal]) -> Result<&'a Meter, ExecutionError> {
    arguments.last().and_then(|last| last.downcast_ref::<Meter>()).ok_or(ExecutionError::MissingArgumentOrTarget)
}

fn text_of<'a>(arguments: &'a [CowVal]) -> Option<&'a str> {
    Some(arguments.first()?.downcast_ref::<CelString>()?.inner())
}

fn weigh<'b, 'v>(mut arguments: Vec<CowVal<'b, 'v>>) -> Evaluated<'b, 'v> {
    meter_of(&arguments)?.spend(weight(arguments[0].as_ref()))?;
    Ok(arguments.swap_remove(0))
}

fn weigh_squared<'b, 'v>(mut arguments: Vec<CowVal<'b, 'v>>) -> Evaluated<'b, 'v> {
    let length = text_of(&arguments).map_or(0, str::len);
    meter_of(&arguments)?.spend(length + length.saturating_mul(length) / 256)?;
    Ok(arguments.swap_remove(0))
}

fn in_zone<'b, 'v>(mut arguments: Vec<CowVal<'b, 'v>>) -> Evaluated<'b, 'v> {
    let locale = &meter_of(&arguments)?.0.locale;
    let start_of_day = |text| time::parse_date(text).map(|date| WrittenTime { local: date.into(), offset: None });
    let written = text_of(&arguments).and_then(|text| WrittenTime::parse(text).or_else(|| start_of_day(text)));
    match written.and_then(|time| locale.instant_of(time)).and_then(to_timestamp) {
        Some(instant) => Ok(CowVal::owned::<CelTimestamp>(instant)),
        None => Ok(arguments.swap_remove(0)),
    }
}

fn matches<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Evaluated<'b, 'v> {
    let meter = meter_of(&arguments)?;
    let index = arguments[1].downcast_ref::<CelInt>().and_then(|index| usize::try_from(*index.inner()).ok());
    let (text, pattern) = text_of(&arguments)
        .zip(index.and_then(|index| meter.0.patterns.get(index)))
        .ok_or_else(|| ExecutionError::function_error("matches", "it takes text"))?;
    meter.spend(pattern.cost.steps(text.len()))?;
    Ok(CowVal::owned(CelBool::from(pattern.regex.is_match(text))))
}

fn as_list<'b, 'v>(mut arguments: Vec<CowVal<'b, 'v>>, kinds: &[Kind]) -> Evaluated<'b, 'v> {
    let within_optional = arguments[0].downcast_ref::<CelOptional>().and_then(CelOptional::inner);
    let element = within_optional.unwrap_or(arguments[0].as_ref());
    if !kinds.contains(&element.get_type().kind()) {
        return Ok(arguments.swap_remove(0));
    }
    meter_of(&arguments)?.spend(weight(element))?;
    // `<booking/>` is how many servers say that there is none.
    let list = list_of((!is_empty(element)).then(|| element.clone_as_boxed()).into_iter());
    Ok(if within_optional.is_some() { CowVal::owned(CelOptional::of(list)) } else { CowVal::Owned(list) })
}

fn is_empty(element: &dyn Val) -> bool {
    let text = element.downcast_ref::<CelString>();
    text.is_some_and(|text| text.inner().is_empty()) || element.downcast_ref::<CelNull>().is_some()
}

fn as_parent<'b, 'v>(mut arguments: Vec<CowVal<'b, 'v>>) -> Evaluated<'b, 'v> {
    let parent = arguments[0].as_ref();
    let within_optional = parent.downcast_ref::<CelOptional>().and_then(CelOptional::inner);
    if within_optional.is_some_and(is_empty) {
        return Ok(CowVal::owned(CelOptional::none()));
    }
    if !is_empty(parent) {
        return Ok(arguments.swap_remove(0));
    }
    let none_of = |name: &str| (CelMapKey::from(name.to_owned()), list_of(std::iter::empty()));
    Ok(CowVal::owned(CelMap::from(HashMap::from_iter(text_of(&arguments[1..]).map(none_of)))))
}

/// The steps that it takes to copy or compare a value.
fn weight(value: &dyn Val) -> usize {
    let within = if let Some(text) = value.downcast_ref::<CelString>() {
        text.inner().len() / BYTES_PER_STEP
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        map.iter().map(|(key, field)| weight(key.inner()) + weight(field.as_ref())).sum()
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().map(|item| weight(item.as_ref())).sum()
    } else if let Some(bytes) = value.downcast_ref::<CelBytes>() {
        bytes.inner().len() / BYTES_PER_STEP
    } else if let Some(optional) = value.downcast_ref::<CelOptional>() {
        optional.inner().map_or(0, weight)
    } else {
        0
    };
    1 + within
}

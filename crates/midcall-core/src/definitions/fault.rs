//! What is wrong with a definition, and where.

use std::fmt;

/// Past this many, the rest are not looked into.
const MOST_FAULTS: usize = 200;
/// A step is copied into every place below it.
pub const LONGEST_STEP: usize = 256;

/// The keys and indexes that lead to a value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Place(pub Vec<String>);

impl Place {
    /// One step further in.
    pub fn at(&self, step: impl ToString) -> Self {
        Self(self.0.iter().cloned().chain([crate::json::prefix(&step.to_string(), LONGEST_STEP).into()]).collect())
    }

    /// Each of these steps further in.
    pub fn along(&self, path: &[&str]) -> Self {
        path.iter().fold(self.clone(), |place, step| place.at(step))
    }

    /// `rest`, taken from this place.
    pub fn join(&self, rest: &Self) -> Self {
        Self([self.0.as_slice(), &rest.0].concat())
    }

    /// From a JSON Pointer, below this place.
    pub fn below(&self, pointer: &str) -> Self {
        let steps = pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~"));
        Self(self.0.iter().cloned().chain(steps).collect())
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, step) in self.0.iter().enumerate() {
            match step.parse::<usize>() {
                Ok(index) => write!(f, "[{index}]")?,
                Err(_) if position == 0 => f.write_str(step)?,
                Err(_) => write!(f, ".{step}")?,
            }
        }
        Ok(())
    }
}

/// One thing that is wrong, with its line if it came from a file.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub line: Option<usize>,
    pub place: Place,
    pub message: String,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.place.0.is_empty() {
            write!(f, "{}: ", self.place)?;
        }
        f.write_str(&self.message)
    }
}

/// Every fault found, so that one reading reports them all.
#[derive(Clone, Debug, Default)]
pub struct Faults(pub Vec<Fault>);

impl Faults {
    /// A single fault of the whole document.
    pub fn one(line: Option<usize>, message: impl Into<String>) -> Self {
        Self(vec![Fault { line, place: Place::default(), message: message.into() }])
    }

    /// Notes a fault, if there is room.
    pub fn add(&mut self, place: Place, message: impl Into<String>) {
        let message = match self.room() {
            0 => return,
            1 => format!("{} (no more than {MOST_FAULTS} faults are listed)", message.into()),
            _ => message.into(),
        };
        self.0.push(Fault { line: None, place, message });
    }

    /// Adds those of `more` that there is room for.
    pub fn extend(&mut self, more: Self) {
        more.0.into_iter().for_each(|fault| self.add(fault.place, fault.message));
    }

    /// How many more would be listed.
    pub fn room(&self) -> usize {
        MOST_FAULTS.saturating_sub(self.0.len())
    }

    /// The value, or nothing once its error is noted.
    pub fn note<T>(&mut self, place: Place, result: Result<T, impl ToString>) -> Option<T> {
        result.map_err(|error| self.add(place, error.to_string())).ok()
    }

    /// The value, if there are no faults.
    pub fn or<T>(self, value: T) -> Result<T, Self> {
        if self.0.is_empty() { Ok(value) } else { Err(self) }
    }
}

impl fmt::Display for Faults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = |fault: &Fault| fault.line.map_or_else(|| fault.to_string(), |line| format!("line {line}: {fault}"));
        f.write_str(&self.0.iter().map(line).collect::<Vec<_>>().join("\n"))
    }
}

impl std::error::Error for Faults {}

/// "; did you mean …?" if `name` is a near miss of a known one, and otherwise nothing.
pub fn suggestion<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    near_miss(name, known).map_or_else(String::new, |known| format!("; did you mean `{known}`?"))
}

/// The known name that is a slip or two from `name`, or else the only one whose first words `name` is.
fn near_miss<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let letters = |name: &str| crate::json::prefix(name, 64).replace(['_', '-', ' '], "").to_lowercase();
    let (known, written): (Vec<_>, _) = (known.into_iter().take(2000).collect(), letters(name));
    let most_slips = match written.len() {
        0..3 => 0,
        3..9 => 1,
        _ => 2,
    };
    let nearest = known.iter().map(|known| (strsim::osa_distance(&written, &letters(known)), *known)).min();
    if let Some((_, known)) = nearest.filter(|(slips, _)| *slips <= most_slips) {
        return Some(known);
    }
    let mut longer =
        known.into_iter().filter(|known| known.strip_prefix(name).is_some_and(|rest| rest.starts_with('_')));
    longer.next().filter(|_| longer.next().is_none())
}

//! What one tenant's definitions may make a node compile.
//!
//! A limit on their text is not enough: defaults are copied into every tool, a secret into every use, and a pattern of
//! ten characters can take a megabyte. Costs are estimates of memory in bytes, weighted up where compiling is slow.

const LIMIT: usize = 256 << 20;

/// What a tenant's definitions have used so far.
#[derive(Debug, Default)]
pub struct Budget {
    spent: usize,
}

/// The budget is used up.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("the tenant's definitions are too large once compiled; use fewer or smaller patterns, schemas or defaults")]
pub struct Exhausted;

impl Budget {
    /// What is refused stays spent, so that definitions which fail cannot each take the time of a whole budget.
    pub fn spend(&mut self, cost: usize) -> Result<(), Exhausted> {
        self.spent = self.spent.saturating_add(cost);
        if self.spent <= LIMIT { Ok(()) } else { Err(Exhausted) }
    }

    /// In estimated bytes.
    pub fn spent(&self) -> usize {
        self.spent
    }
}

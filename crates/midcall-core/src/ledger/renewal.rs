//! The variables with which a half-done sequence goes on: what its kept steps found, unless that has been renewed.
//!
//! A newer value is taken only where it is plainly about the same thing. A look-up of another person is not, nor is one
//! that may have found the very booking that the run has made.

use super::steps::steps_of;
use super::{Entry, Ledger, identity};
use crate::call::Found;
use crate::catalog::Catalog;
use crate::outcome::Status;

/// Whether this invocation is of a kind that can renew the variable.
pub fn may_renew(later: &Entry, variable: &str, catalog: &Catalog) -> bool {
    later.is_action() || catalog.secret_variables().contains(variable)
}

/// The newer value of what a step of the half-done `run` found, if there is one.
pub fn newer<'l>(
    ledger: &'l Ledger,
    run: &Entry,
    step: &Entry,
    variable: &str,
    catalog: &Catalog,
) -> Option<&'l Found> {
    // One that still works is kept, since a token may stand for one booking.
    let was_turned_away = steps_of(ledger, run).last().is_some_and(|last| is_turned_away(ledger, last));
    let is_stale_credential = was_turned_away && catalog.secret_variables().contains(variable);
    let may_have_changed_things = |other: &&Entry| {
        let is_another_action = other.is_action() && other.steps.is_empty() && other.name() != step.name();
        other.id() > step.id() && is_another_action && other.status() != Status::Error
    };
    let first_change = ledger.entries().find(may_have_changed_things);
    let since = ledger.entries().rev().take_while(|later| later.id() > step.id());
    since.filter(|later| later.status() == Status::Ok && may_renew(later, variable, catalog)).find_map(|later| {
        let found = later.found.iter().find(|found| found.name == variable && found.value.is_some())?;
        let is_before_any_change = first_change.is_none_or(|change| later.id() < change.id());
        let is_redone = (is_stale_credential || is_before_any_change) && is_done_again(ledger, step, later, catalog);
        is_redone.then_some(found)
    })
}

fn is_turned_away(ledger: &Ledger, step: &Entry) -> bool {
    match steps_of(ledger, step).last() {
        Some(inner) => is_turned_away(ledger, inner),
        None => matches!(step.outcome().http_status, Some(401 | 403)),
    }
}

/// As a sign-in or a hold may be, once it has run out.
fn is_done_again(ledger: &Ledger, step: &Entry, later: &Entry, catalog: &Catalog) -> bool {
    let tool = catalog.tool(step.name()).filter(|_| later.name() == step.name() && later.follows.is_none());
    tool.is_some_and(|tool| !identity::differs(ledger, tool, later, step, catalog))
}

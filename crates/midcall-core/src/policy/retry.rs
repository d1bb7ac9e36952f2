//! Whether a failed attempt is tried again, and whether it leaves an action in doubt.

use std::time::Duration;

use crate::spec::{Effect, Retry};

/// For one invocation, not counting the one that follows a new token.
pub const MAX_ATTEMPTS: u8 = 3;
/// The shortest wait between attempts.
pub const PAUSE: Duration = Duration::from_millis(500);

/// How an attempt failed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FailureKind {
    /// Nothing was sent, and another try would fare no better: a blocked address, a cancel, the deadline.
    Stopped,
    /// Nothing was sent.
    Unreached,
    /// It was sent, and the connection broke.
    Lost,
    /// It was sent, and the deadline came.
    TimedOut,
    Answered {
        status: u16,
        retry_after: Option<Duration>,
    },
    /// The endpoint acted and redirected, and fetching its answer failed.
    AfterRedirect,
    /// Its status was a refusal's, but its body tells of a failure after the work began.
    Partway,
}

/// What follows from a failed attempt.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RetryDecision {
    /// The wait before another attempt, if one is allowed.
    pub retry_in: Option<Duration>,
    pub in_doubt: bool,
    /// `retry: always` would have tried again, and `safe` did not.
    pub held_back: bool,
}

/// A `once` is tried again only if the endpoint cannot have acted and may act now, whatever its `retry` says.
pub fn judge(effect: Effect, retry: Retry, failure: FailureKind) -> RetryDecision {
    use FailureKind::{AfterRedirect, Answered, Lost, Partway, Stopped, TimedOut, Unreached};

    let was_turned_away = matches!(
        failure,
        Unreached | Answered { status: 408 | 425 | 429, .. } | Answered { status: 503, retry_after: Some(_) }
    );
    let may_have_acted = match failure {
        _ if was_turned_away => false,
        Stopped | Unreached => false,
        TimedOut | Lost | AfterRedirect | Partway | Answered { status: 302 | 303, .. } => true,
        Answered { status, .. } => !(300..500).contains(&status),
    };
    let is_repeatable = matches!(effect, Effect::Read | Effect::Idempotent);
    let is_fault_of_server = match failure {
        Answered { status, .. } => !(300..500).contains(&status),
        other => matches!(other, Lost | AfterRedirect | Partway),
    };
    let is_transient = was_turned_away || (is_repeatable && is_fault_of_server);
    let allows = |retry| match retry {
        Retry::Never => false,
        _ if effect == Effect::Once => was_turned_away,
        Retry::Transient => is_transient,
        Retry::Safe => is_transient || matches!(failure, Answered { status: 400..500, .. }),
        Retry::Always => !matches!(failure, Stopped | TimedOut),
    };
    let asked_wait = if let Answered { retry_after, .. } = failure { retry_after } else { None };
    RetryDecision {
        retry_in: allows(retry).then(|| asked_wait.unwrap_or_default().max(PAUSE)),
        in_doubt: may_have_acted && effect.is_action(),
        held_back: retry == Retry::Safe && allows(Retry::Always) && !allows(Retry::Safe),
    }
}

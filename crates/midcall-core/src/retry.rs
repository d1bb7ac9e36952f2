//! Whether a failed attempt is tried again, and whether it leaves an action in doubt.

use std::time::Duration;

use crate::spec::{Effect, Retry};

pub const MAX_ATTEMPTS: u8 = 3;
pub const PAUSE: Duration = Duration::from_millis(500);

/// How an attempt failed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    /// Nothing was sent, and another try would fare no better: a blocked address, a cancel, the deadline.
    Stopped,
    /// Nothing was sent.
    Unreached,
    Lost,
    TimedOut,
    Answered {
        status: u16,
        retry_after: Option<Duration>,
    },
    /// The endpoint acted and redirected, and fetching its answer failed.
    AfterRedirect,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Verdict {
    /// The wait before another attempt, if one is allowed.
    pub retry_in: Option<Duration>,
    pub in_doubt: bool,
    /// `retry: always` would have tried again, and `safe` did not.
    pub held_back: bool,
}

pub fn judge(effect: Effect, retry: Retry, mishap: Mishap) -> Verdict {
    let repeatable = matches!(effect, Effect::Read | Effect::Idempotent);
    let (worth_retrying, may_have_acted) = match mishap {
        Mishap::Stopped => (false, false),
        Mishap::TimedOut => (false, true),
        Mishap::Unreached
        | Mishap::Answered { status: 408 | 425 | 429, .. }
        | Mishap::Answered { status: 503, retry_after: Some(_) } => (true, false),
        Mishap::Answered { status: 302 | 303, .. } => (false, true),
        Mishap::Answered { status: 300..=399, .. } => (false, false),
        Mishap::Answered { status: 400..=499, .. } => (retry == Retry::Safe, false),
        Mishap::Lost | Mishap::AfterRedirect | Mishap::Answered { .. } => (repeatable, true),
    };
    let always_would = !matches!(mishap, Mishap::Stopped | Mishap::TimedOut);
    let again = match retry {
        Retry::Never => false,
        Retry::Always => always_would,
        Retry::Safe | Retry::Transient => worth_retrying,
    };
    let asked = if let Mishap::Answered { retry_after, .. } = mishap { retry_after } else { None };
    Verdict {
        retry_in: again.then(|| asked.unwrap_or_default().max(PAUSE)),
        in_doubt: may_have_acted && effect.is_action(),
        held_back: retry == Retry::Safe && always_would && !again,
    }
}

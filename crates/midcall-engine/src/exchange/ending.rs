//! From the last attempt's reply to what the model and the log are told.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use midcall_core::catalog::Catalog;
use midcall_core::log::HELD_BACK;
use midcall_core::mask::Masker;
use midcall_core::outcome::{Code, Failure, Outcome, Status};
use midcall_core::response::{Ending, ReadingContext, Response};
use midcall_core::time::Locale;
use midcall_core::tool::Tool;
use tokio::time::{Instant, sleep_until};

use super::Exchange;
use super::attempts::AttemptProgress;
use super::reply::EndpointReply;
use crate::oauth::Token;

/// An answer that takes more effort than this many bytes of plain JSON, about a third of a millisecond, is heavy work.
const LIGHT_EFFORT: usize = 256 << 10;
const UNREAD_HINT: &str = "Too many large answers came at once for this one to be read before its deadline. Have the \
    endpoint answer with less, or raise `execution.timeout_ms`.";

impl Exchange<'_> {
    /// An answer that cannot be read by `deadline` is left unread.
    pub(super) async fn ending(&self, reply: EndpointReply, progress: AttemptProgress, deadline: Instant) -> Ending {
        let mut ending = match reply {
            EndpointReply::Answered(response) => self.read(response, &progress, deadline).await,
            EndpointReply::BodyLost(status) => self.action_without_body(status),
            EndpointReply::Unread(status) => self.unread(status),
            EndpointReply::Failed(code) => self.without_values(Outcome::failed(code.into(), progress.in_doubt)),
            EndpointReply::Overdue(_) => self.without_values(Outcome::unknown(Code::Timeout)),
        };
        if !progress.sent {
            ending.found.clear();
        }
        if !self.catalog.settings.log_content() {
            ending.response = None;
        }
        if progress.held_back && ending.outcome.status == Status::Unknown {
            ending.hint = Some(HELD_BACK.to_owned());
        }
        for outcome in std::iter::once(&mut ending.outcome).chain(&mut ending.shown) {
            outcome.attempts = progress.attempts.len() as u8;
        }
        Ending { attempts: progress.attempts, sent: progress.sent, ..ending }
    }

    async fn read(&self, response: Response, progress: &AttemptProgress, deadline: Instant) -> Ending {
        // A record may be known by such a value. Only the log sees a look-up's answer, and masks them as sensitive.
        let secrets_of_call = self.call.secret_masker().filter(|_| self.asked_about.is_none()).cloned();
        let job = ReadingJob {
            catalog: self.catalog.clone(),
            tool: self.tool.clone(),
            asked_about: self.asked_about.cloned(),
            token: progress.token.clone(),
            newer_token: progress.token.as_ref().and_then(|sent| self.token_newer_than(sent)),
            secrets_of_call,
            newer_secrets: self.newer_secrets(),
            sensitive: self.sensitive.cloned(),
            tool_call_id: self.tool.reading.unwrap.map_or_else(String::new, |_| self.wire_id().to_owned()),
            in_doubt: progress.in_doubt,
            locale: self.tool.times.map(|_| Locale::of(&self.call.record)),
            keep_body: self.keep_body,
        };
        if job.effort(&response) <= LIGHT_EFFORT {
            return job.run(&response, None);
        }
        Box::pin(self.read_heavy(job, response, deadline)).await
    }

    /// Another request may have renewed the token while this one was out.
    fn token_newer_than(&self, sent: &Arc<Token>) -> Option<Arc<Token>> {
        let oauth = self.tool.endpoint.as_ref()?.oauth.as_ref()?;
        self.outbound.tokens.latest(oauth).filter(|latest| !Arc::ptr_eq(latest, sent))
    }

    /// Finds the call's secrets, if they have changed while the request was out.
    fn newer_secrets(&self) -> Option<Arc<Masker>> {
        if self.catalog.secret_variables().is_empty() {
            return None;
        }
        let is_as_before = |now: &Arc<Masker>| self.call.secret_masker().is_some_and(|then| Arc::ptr_eq(then, now));
        self.ledger?.secret_masker().filter(|now| !is_as_before(now))
    }

    async fn read_heavy(&self, job: ReadingJob, response: Response, deadline: Instant) -> Ending {
        let bodiless = Response { status: response.status, ..Response::default() };
        let abandoned = Arc::new(AtomicBool::new(false));
        let _abandons = AbandonsOnDrop(abandoned.clone());
        let own_job = job.clone();
        tokio::select! {
            biased;
            ending = self.outbound.heavy.run(move || own_job.run(&response, Some(&abandoned))) => ending,
            () = sleep_until(deadline) => {
                if bodiless.is_success() { self.unread(bodiless.status) } else { job.run(&bodiless, None) }
            }
            () = self.stop.cancelled(), if !self.tool.effect().is_action() => {
                self.without_values(Outcome::error(Code::Cancelled))
            }
        }
    }

    /// The id by which an envelope names this request.
    fn wire_id(&self) -> &str {
        self.tool_call_id.unwrap_or(&self.request.idempotency_key)
    }

    fn unread(&self, status: u16) -> Ending {
        let ending = if self.tool.effect().is_action() {
            self.action_without_body(status)
        } else {
            let message = "The answer was too large to be read just now. Try again shortly, or ask for less.";
            let outcome = Outcome::error(Failure::new(Code::RateLimited, message));
            self.without_values(Outcome { http_status: Some(status), ..outcome })
        };
        Ending { hint: Some(UNREAD_HINT.to_owned()), ..ending }
    }

    /// A 2xx shows that an action was done, unless this tool's failures come with a 2xx too.
    fn action_without_body(&self, status: u16) -> Ending {
        let outcome = if self.tool.reading.judges_by_body() {
            Outcome::unknown(Failure::new(Code::ConnectionLost, "The endpoint's answer could not be read."))
        } else {
            Outcome::accepted()
        };
        self.without_values(Outcome { http_status: Some(status), ..outcome })
    }

    fn without_values(&self, outcome: Outcome) -> Ending {
        Ending { found: self.tool.reading.nothing_found(), ..Ending::unsent(outcome) }
    }
}

/// All that reading an answer needs, in a form that can go to another thread.
#[derive(Clone)]
struct ReadingJob {
    catalog: Arc<Catalog>,
    tool: Arc<Tool>,
    asked_about: Option<Arc<Tool>>,
    token: Option<Arc<Token>>,
    newer_token: Option<Arc<Token>>,
    /// Finds the variables that credentials use.
    secrets_of_call: Option<Arc<Masker>>,
    newer_secrets: Option<Arc<Masker>>,
    sensitive: Option<Arc<Masker>>,
    /// Empty unless the answer has an envelope.
    tool_call_id: String,
    in_doubt: bool,
    /// Only for a tool with `times`.
    locale: Option<Locale>,
    keep_body: bool,
}

impl ReadingJob {
    fn effort(&self, response: &Response) -> usize {
        self.with_context(None, |context| self.tool.reading.effort(response, context))
    }

    fn run(&self, response: &Response, abandoned: Option<&AtomicBool>) -> Ending {
        self.with_context(abandoned, |context| self.tool.reading.read(response, context))
    }

    fn with_context<T>(&self, abandoned: Option<&AtomicBool>, work: impl FnOnce(&ReadingContext) -> T) -> T {
        let nothing = Masker::default();
        let [of_token, of_newer_token] =
            [&self.token, &self.newer_token].map(|token| token.as_ref().map_or(&nothing, |token| &token.masker));
        let of_call = self.secrets_of_call.as_deref().unwrap_or(&nothing);
        let context = ReadingContext {
            secrets: &[self.catalog.masker(), of_token, of_newer_token, of_call],
            newer_secrets: self.newer_secrets.as_deref(),
            secret_variables: Some(self.catalog.secret_variables()),
            secrets_of_whole: &[],
            asked_about: self.asked_about.as_ref().map(|tool| &tool.reading),
            sensitive: self.sensitive.as_deref(),
            tool_call_id: &self.tool_call_id,
            is_action: self.tool.effect().is_action(),
            in_doubt: self.in_doubt,
            locale: self.locale.as_ref(),
            keep_body: self.keep_body,
            abandoned,
        };
        work(&context)
    }
}

/// Tells a job on another thread that nobody waits for it any more.
struct AbandonsOnDrop(Arc<AtomicBool>);

impl Drop for AbandonsOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

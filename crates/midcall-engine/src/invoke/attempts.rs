//! A request's attempts, within one deadline. What may be retried is for `midcall_core::retry` to say.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::header::{AUTHORIZATION, LOCATION, RETRY_AFTER};
use http::{HeaderMap, HeaderName, Method};
use midcall_core::call::CallRecord;
use midcall_core::outcome::Code;
use midcall_core::redirect::{Hop, MAX_HOPS};
use midcall_core::request::{Endpoint, Request};
use midcall_core::response::{Attempt, Response};
use midcall_core::retry::{self, MAX_ATTEMPTS, Mishap};
use midcall_core::signature::{self, Message};
use midcall_core::tool::Tool;
use midcall_egress::{Answer, Client, ConnectError, Destination, Outgoing, SendError, Setup};
use midcall_store::now;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::oauth::{Source, Token};

/// A refusal's body is only an explanation, and is not worth a caller's long wait.
const REFUSAL_BODY: Duration = Duration::from_secs(2);
/// Connections that turn out to be closed cost no attempt and no wait, up to this many in a row.
const STALE_CONNECTIONS: usize = 3;

pub struct Exchange<'a> {
    pub client: &'a Client,
    pub tokens: Option<Source<'a>>,
    pub tool: &'a Tool,
    pub endpoint: &'a Endpoint,
    pub request: &'a Request,
    pub call: &'a CallRecord,
    pub traceparent: Option<&'a str>,
    pub started: Instant,
    pub deadline: Instant,
    pub stop: &'a CancellationToken,
}

#[derive(Default)]
pub struct Progress {
    pub attempts: Vec<Attempt>,
    pub sent: bool,
    pub in_doubt: bool,
    /// Whether it was in doubt before the latest attempt, whose late answer can lift only its own doubt.
    pub doubted_before: bool,
    pub held_back: bool,
    /// The token that was sent, which the endpoint might echo.
    pub token: Option<Arc<Token>>,
}

pub type Sending = BoxFuture<'static, Result<Answer, SendError>>;

pub enum Ending {
    Answered(Response),
    /// A 2xx to an action, whose body was lost.
    Accepted(u16),
    Failed(Code),
    /// An action was sent and the deadline came. Its answer may still.
    Overdue(Sending),
}

impl Ending {
    /// For an answer whose status says enough without its body: a refusal, or any answer to an action.
    pub fn of(status: u16, body: Option<Response>) -> Self {
        match body {
            Some(response) => Self::Answered(response),
            None if (200..300).contains(&status) => Self::Accepted(status),
            None => Self::Answered(Response { status, ..Response::default() }),
        }
    }
}

struct Setback {
    ending: Ending,
    mishap: Mishap,
    cause: Option<String>,
}

fn setback(code: Code, mishap: Mishap, cause: impl ToString) -> Setback {
    Setback { ending: Ending::Failed(code), mishap, cause: Some(cause.to_string()) }
}

#[derive(Default)]
struct Timings {
    setup: Setup,
    wait: Duration,
    body: Duration,
    status: Option<u16>,
}

pub fn micros(span: Duration) -> u32 {
    span.as_micros().try_into().unwrap_or(u32::MAX)
}

pub fn retry_after(answer: &Answer) -> Option<Duration> {
    let asked = answer.header(RETRY_AFTER)?.trim();
    let until = || Some(httpdate::parse_http_date(asked).ok()?.duration_since(SystemTime::now()).unwrap_or_default());
    let is_number = !asked.is_empty() && asked.bytes().all(|byte| byte.is_ascii_digit());
    is_number.then(|| Duration::from_secs(asked.parse().unwrap_or(u32::MAX).into())).or_else(until)
}

impl Exchange<'_> {
    pub async fn run(&self, progress: &mut Progress) -> Ending {
        let (mut allowed, mut renewed) = (usize::from(MAX_ATTEMPTS), false);
        loop {
            let (start, mut timings) = (self.started.elapsed(), Timings::default());
            let mut attempted = self.attempt(progress, &mut timings).await;
            let Timings { setup: Setup { dns, connect, tls, reused }, wait, body, status } = timings;
            let cause = attempted.as_mut().err().and_then(|setback| setback.cause.take());
            let [start, dns, connect, tls, wait, body] = [start, dns, connect, tls, wait, body].map(micros);
            let (http_status, error) = (status, cause);
            progress.attempts.push(Attempt { start, dns, connect, tls, wait, body, reused, http_status, error });
            let Setback { ending, mishap, .. } = match attempted {
                Ok(ending) => return ending,
                Err(setback) => setback,
            };
            if let (Mishap::Answered { status: 401, .. }, Some(tokens), Some(token), false) =
                (mishap, &self.tokens, &progress.token, renewed)
            {
                tokens.refused(token);
                (allowed, renewed) = (allowed + 1, true);
                continue;
            }
            let verdict = retry::judge(self.tool.effect(), self.tool.rules.retry, mishap);
            (progress.doubted_before, progress.in_doubt) = (progress.in_doubt, progress.in_doubt || verdict.in_doubt);
            progress.held_back |= verdict.held_back && progress.attempts.len() < allowed;
            let has_room = |wait: &Duration| {
                progress.attempts.len() < allowed && Instant::now() + *wait < self.deadline && !self.stop.is_cancelled()
            };
            let Some(wait) = verdict.retry_in.filter(has_room) else { return ending };
            if self.stop.run_until_cancelled(sleep(wait)).await.is_none() {
                return Ending::Failed(Code::Cancelled);
            }
        }
    }

    async fn attempt(&self, progress: &mut Progress, timings: &mut Timings) -> Result<Ending, Setback> {
        if let Some(tokens) = &self.tokens {
            let token = self.before_sending(Box::pin(tokens.token())).await?;
            progress.token = Some(token.map_err(|cause| setback(Code::AuthFailed, Mishap::Stopped, cause))?);
        }
        let (origin, method) = (self.endpoint.url.origin.clone(), self.endpoint.method.clone());
        let mut hop = Hop { origin, method, target: self.request.target.clone(), trusted: true, after_acting: false };
        let mut hops_left = MAX_HOPS;
        loop {
            let finished = match self.send(&hop, progress, timings).await {
                Ok(answer) => match self.next_hop(&hop, &answer).filter(|_| hops_left > 0) {
                    Some(next) => {
                        (hop, hops_left) = (next, hops_left - 1);
                        continue;
                    }
                    None => self.read(answer, timings).await,
                },
                Err(setback) => Err(setback),
            };
            return finished
                .map_err(|setback| if hop.after_acting { after_redirect(setback, self.tool) } else { setback });
        }
    }

    fn next_hop(&self, hop: &Hop, answer: &Answer) -> Option<Hop> {
        let location = (300..400).contains(&answer.status).then(|| answer.header(LOCATION))??;
        hop.follow(answer.status, location, self.tool.follows_redirects, self.tool.effect().is_action())
    }

    /// A cancel or the deadline ends a step in which nothing is sent.
    async fn before_sending<T>(&self, step: impl Future<Output = T>) -> Result<T, Setback> {
        let late = || setback(Code::Timeout, Mishap::Stopped, "the deadline came before the request could be sent");
        if Instant::now() >= self.deadline {
            return Err(late());
        }
        let ended =
            self.stop.run_until_cancelled(timeout_at(self.deadline, step)).await.filter(|_| !self.stop.is_cancelled());
        ended.ok_or_else(cancelled)?.ok().filter(|_| Instant::now() < self.deadline).ok_or_else(late)
    }

    /// Once an action is sent, only `until` ends the wait for it. None when that comes.
    async fn after_sending<T>(&self, until: Instant, step: impl Future<Output = T>) -> Result<Option<T>, Setback> {
        let is_read = !self.tool.effect().is_action();
        tokio::select! {
            biased;
            ended = step => Ok(Some(ended)),
            () = async { sleep_until(until).await } => Ok(None),
            () = self.stop.cancelled(), if is_read => Err(cancelled()),
        }
    }

    async fn send(&self, hop: &Hop, progress: &mut Progress, timings: &mut Timings) -> Result<Answer, Setback> {
        let destination =
            Destination { origin: hop.origin.clone(), tls: self.endpoint.tls.clone().filter(|_| hop.trusted) };
        for _ in 0..=STALE_CONNECTIONS {
            let connecting = self.client.connect(&destination, &mut timings.setup);
            // Fetching the answer of an action that has been done is part of running it to its end.
            let connected = if hop.after_acting {
                self.after_sending(self.deadline, connecting).await?.ok_or_else(timed_out)?
            } else {
                self.before_sending(connecting).await?
            };
            let connection = connected.map_err(|error| match error {
                ConnectError::Blocked(_) => setback(Code::BlockedAddress, Mishap::Stopped, error),
                _ => setback(Code::ConnectFailed, Mishap::Unreached, error),
            })?;
            let (mut sending, began): (Sending, _) =
                (Box::pin(connection.send(self.outgoing(hop, progress))), Instant::now());
            let sent_before = std::mem::replace(&mut progress.sent, true);
            let answered = self.after_sending(self.deadline, &mut sending).await;
            timings.wait += began.elapsed();
            match answered? {
                Some(Ok(answer)) => {
                    timings.status = Some(answer.status);
                    return Ok(answer);
                }
                Some(Err(SendError::Unsent)) => progress.sent = sent_before,
                Some(Err(error @ SendError::Malformed)) => {
                    return Err(setback(Code::InvalidArguments, Mishap::Stopped, error));
                }
                Some(Err(error @ SendError::Lost(_))) => {
                    return Err(setback(Code::ConnectionLost, Mishap::Lost, error));
                }
                None if self.tool.effect().is_action() => {
                    return Err(Setback { ending: Ending::Overdue(sending), ..timed_out() });
                }
                None => return Err(timed_out()),
            }
        }
        Err(setback(Code::ConnectFailed, Mishap::Unreached, SendError::Unsent))
    }

    fn outgoing(&self, hop: &Hop, progress: &Progress) -> Outgoing {
        let body = if hop.method == Method::GET { Bytes::new() } else { self.request.body.clone() };
        let mut headers = HeaderMap::new();
        if hop.trusted {
            let message = Message { now: now(), method: hop.method.as_str(), target: &hop.target, body: &body };
            headers = self.endpoint.sign(self.request, self.call, message);
            progress.token.iter().for_each(|token| drop(headers.insert(AUTHORIZATION, token.header.clone())));
            signature::set(
                &mut headers,
                const { HeaderName::from_static("traceparent") },
                self.traceparent.map(Into::into),
            );
        }
        Outgoing { method: hop.method.clone(), target: hop.target.clone(), headers, body }
    }

    async fn read(&self, answer: Answer, timings: &mut Timings) -> Result<Ending, Setback> {
        let (status, began) = (answer.status, Instant::now());
        let refusal =
            (!(200..300).contains(&status)).then(|| Mishap::Answered { status, retry_after: retry_after(&answer) });
        let until = if refusal.is_some() { self.deadline.min(began + REFUSAL_BODY) } else { self.deadline };
        let read = self.after_sending(until, answer.read()).await;
        timings.body += began.elapsed();
        match (read?, refusal) {
            (read, Some(mishap)) => {
                Err(Setback { ending: Ending::of(status, read.and_then(Result::ok)), mishap, cause: None })
            }
            (Some(Ok(response)), None) => Ok(Ending::Answered(response)),
            (_, None) if self.tool.effect().is_action() => Ok(Ending::of(status, None)),
            (Some(Err(error)), None) => Err(setback(Code::ConnectionLost, Mishap::Lost, error)),
            (None, None) => Err(timed_out()),
        }
    }
}

fn cancelled() -> Setback {
    setback(Code::Cancelled, Mishap::Stopped, "cancelled")
}

fn timed_out() -> Setback {
    setback(Code::Timeout, Mishap::TimedOut, "no answer came before the deadline")
}

/// Whatever went wrong in fetching the answer says nothing about the action.
fn after_redirect(setback: Setback, tool: &Tool) -> Setback {
    match setback {
        _ if !tool.effect().is_action() => setback,
        Setback { ending: Ending::Overdue(_), .. } => timed_out(),
        Setback { mishap: Mishap::Stopped | Mishap::TimedOut, .. } => Setback { mishap: Mishap::TimedOut, ..setback },
        _ => Setback { mishap: Mishap::AfterRedirect, ..setback },
    }
}

//! A request's attempts, within one deadline. What may be retried is for `midcall_core::retry` to say.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::header::{AUTHORIZATION, LOCATION, RETRY_AFTER};
use http::{HeaderMap, HeaderName, Method};
use midcall_core::outcome::Code;
use midcall_core::redirect::{Hop, MAX_HOPS};
use midcall_core::request::Endpoint;
use midcall_core::response::{Attempt, Response};
use midcall_core::retry::{self, MAX_ATTEMPTS, Mishap};
use midcall_core::signature::{self, Message};
use midcall_core::tool::Tool;
use midcall_egress::{Answer, ConnectError, Destination, Outgoing, SendError, Setup};
use midcall_store::now;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::{Exchange, LATE_WINDOW};
use crate::oauth::{Source, Token};

/// A refusal's body is only an explanation, and is not worth a caller's long wait.
const REFUSAL_BODY: Duration = Duration::from_secs(2);
/// Connections that turn out to be closed cost no attempt and no wait, up to this many in a row.
const STALE_CONNECTIONS: usize = 3;

pub struct Attempts<'a> {
    exchange: &'a Exchange<'a>,
    endpoint: &'a Endpoint,
    tokens: Option<Source<'a>>,
}

#[derive(Clone, Default)]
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

pub enum Reply {
    Answered(Response),
    /// A 2xx to an action, whose body was lost.
    Accepted(u16),
    Failed(Code),
    /// An action was sent and the deadline came. Its answer may still.
    Overdue(Sending),
}

impl Reply {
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
    reply: Reply,
    mishap: Mishap,
    cause: Option<String>,
}

fn setback(code: Code, mishap: Mishap, cause: impl ToString) -> Setback {
    Setback { reply: Reply::Failed(code), mishap, cause: Some(cause.to_string()) }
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

impl<'a> Attempts<'a> {
    pub fn new(exchange: &'a Exchange<'a>, endpoint: &'a Endpoint) -> Self {
        let Exchange { outbound, client, .. } = exchange;
        let tokens = endpoint.oauth.as_ref().map(|oauth| Source { outbound, client, oauth, tls: &endpoint.tls });
        Self { exchange, endpoint, tokens }
    }

    /// None if no answer came in the late window.
    pub async fn late_reply(&self, sending: Sending, progress: &mut Progress) -> Option<Reply> {
        let Exchange { tool, deadline, .. } = self.exchange;
        let until = *deadline + LATE_WINDOW;
        let answer = timeout_at(until, sending).await.ok()?.ok()?;
        let (status, retry_after) = (answer.status, retry_after(&answer));
        let verdict = retry::judge(tool.effect(), tool.rules.retry, Mishap::Answered { status, retry_after });
        let succeeded = (200..300).contains(&status);
        progress.in_doubt = progress.doubted_before || (!succeeded && verdict.in_doubt);
        if let Some(last) = progress.attempts.last_mut() {
            last.wait = last.wait.saturating_add(micros(deadline.elapsed()));
            last.http_status = Some(status);
            last.error = Some("the answer came after the deadline".into());
        }
        Some(Reply::of(status, timeout_at(until, answer.read()).await.ok().and_then(Result::ok)))
    }

    pub async fn run(&self, progress: &mut Progress) -> Reply {
        let (mut allowed, mut renewed) = (usize::from(MAX_ATTEMPTS), false);
        loop {
            let (start, mut timings) = (self.exchange.started.elapsed(), Timings::default());
            let mut attempted = self.attempt(progress, &mut timings).await;
            let Timings { setup: Setup { dns, connect, tls, reused }, wait, body, status } = timings;
            let cause = attempted.as_mut().err().and_then(|setback| setback.cause.take());
            let [start, dns, connect, tls, wait, body] = [start, dns, connect, tls, wait, body].map(micros);
            let (http_status, error) = (status, cause);
            progress.attempts.push(Attempt { start, dns, connect, tls, wait, body, reused, http_status, error });
            let Setback { reply, mishap, .. } = match attempted {
                Ok(reply) => return reply,
                Err(setback) => setback,
            };
            if let (Mishap::Answered { status: 401, .. }, Some(tokens), Some(token), false) =
                (mishap, &self.tokens, &progress.token, renewed)
            {
                tokens.refused(token);
                (allowed, renewed) = (allowed + 1, true);
                continue;
            }
            let verdict = retry::judge(self.exchange.tool.effect(), self.exchange.tool.rules.retry, mishap);
            (progress.doubted_before, progress.in_doubt) = (progress.in_doubt, progress.in_doubt || verdict.in_doubt);
            progress.held_back |= verdict.held_back && progress.attempts.len() < allowed;
            let has_room = |wait: &Duration| {
                progress.attempts.len() < allowed
                    && Instant::now() + *wait < self.exchange.deadline
                    && !self.exchange.stop.is_cancelled()
            };
            let Some(wait) = verdict.retry_in.filter(has_room) else { return reply };
            if self.exchange.stop.run_until_cancelled(sleep(wait)).await.is_none() {
                return Reply::Failed(Code::Cancelled);
            }
        }
    }

    async fn attempt(&self, progress: &mut Progress, timings: &mut Timings) -> Result<Reply, Setback> {
        if let Some(tokens) = &self.tokens {
            let token = self.before_sending(Box::pin(tokens.token())).await?;
            progress.token = Some(token.map_err(|cause| setback(Code::AuthFailed, Mishap::Stopped, cause))?);
        }
        let (origin, method) = (self.endpoint.url.origin.clone(), self.endpoint.method.clone());
        let mut hop =
            Hop { origin, method, target: self.exchange.request.target.clone(), trusted: true, after_acting: false };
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
            return finished.map_err(|setback| {
                if hop.after_acting { after_redirect(setback, self.exchange.tool) } else { setback }
            });
        }
    }

    fn next_hop(&self, hop: &Hop, answer: &Answer) -> Option<Hop> {
        let location = (300..400).contains(&answer.status).then(|| answer.header(LOCATION))??;
        hop.follow(
            answer.status,
            location,
            self.exchange.tool.follows_redirects,
            self.exchange.tool.effect().is_action(),
        )
    }

    /// A cancel or the deadline ends a step in which nothing is sent.
    async fn before_sending<T>(&self, step: impl Future<Output = T>) -> Result<T, Setback> {
        let late = || setback(Code::Timeout, Mishap::Stopped, "the deadline came before the request could be sent");
        if Instant::now() >= self.exchange.deadline {
            return Err(late());
        }
        let ended = self
            .exchange
            .stop
            .run_until_cancelled(timeout_at(self.exchange.deadline, step))
            .await
            .filter(|_| !self.exchange.stop.is_cancelled());
        ended.ok_or_else(cancelled)?.ok().filter(|_| Instant::now() < self.exchange.deadline).ok_or_else(late)
    }

    /// Once an action is sent, only `until` ends the wait for it. None when that comes.
    async fn after_sending<T>(&self, until: Instant, step: impl Future<Output = T>) -> Result<Option<T>, Setback> {
        let is_read = !self.exchange.tool.effect().is_action();
        tokio::select! {
            biased;
            ended = step => Ok(Some(ended)),
            () = async { sleep_until(until).await } => Ok(None),
            () = self.exchange.stop.cancelled(), if is_read => Err(cancelled()),
        }
    }

    async fn send(&self, hop: &Hop, progress: &mut Progress, timings: &mut Timings) -> Result<Answer, Setback> {
        let destination =
            Destination { origin: hop.origin.clone(), tls: self.endpoint.tls.clone().filter(|_| hop.trusted) };
        for _ in 0..=STALE_CONNECTIONS {
            let connecting = self.exchange.client.connect(&destination, &mut timings.setup);
            // Fetching the answer of an action that has been done is part of running it to its end.
            let connected = if hop.after_acting {
                self.after_sending(self.exchange.deadline, connecting).await?.ok_or_else(timed_out)?
            } else {
                self.before_sending(connecting).await?
            };
            let connection = connected.map_err(|error| match error {
                ConnectError::Blocked(_) => setback(Code::BlockedAddress, Mishap::Stopped, error),
                _ => setback(Code::ConnectFailed, Mishap::Unreached, error),
            })?;
            if !(self.exchange.may_send)() {
                return Err(setback(Code::Interrupted, Mishap::Stopped, "this node has lost its lease"));
            }
            let (mut sending, began): (Sending, _) =
                (Box::pin(connection.send(self.outgoing(hop, progress))), Instant::now());
            let sent_before = std::mem::replace(&mut progress.sent, true);
            let answered = self.after_sending(self.exchange.deadline, &mut sending).await;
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
                None if self.exchange.tool.effect().is_action() => {
                    return Err(Setback { reply: Reply::Overdue(sending), ..timed_out() });
                }
                None => return Err(timed_out()),
            }
        }
        Err(setback(Code::ConnectFailed, Mishap::Unreached, SendError::Unsent))
    }

    fn outgoing(&self, hop: &Hop, progress: &Progress) -> Outgoing {
        let body = if hop.method == Method::GET { Bytes::new() } else { self.exchange.request.body.clone() };
        let mut headers = HeaderMap::new();
        if hop.trusted {
            let message = Message { now: now(), method: hop.method.as_str(), target: &hop.target, body: &body };
            headers = self.endpoint.sign(self.exchange.request, &self.exchange.call.record, message);
            progress.token.iter().for_each(|token| drop(headers.insert(AUTHORIZATION, token.header.clone())));
            signature::set(
                &mut headers,
                const { HeaderName::from_static("traceparent") },
                self.exchange.traceparent.map(Into::into),
            );
        }
        Outgoing { method: hop.method.clone(), target: hop.target.clone(), headers, body }
    }

    async fn read(&self, answer: Answer, timings: &mut Timings) -> Result<Reply, Setback> {
        let (status, began) = (answer.status, Instant::now());
        let refusal =
            (!(200..300).contains(&status)).then(|| Mishap::Answered { status, retry_after: retry_after(&answer) });
        let until =
            if refusal.is_some() { self.exchange.deadline.min(began + REFUSAL_BODY) } else { self.exchange.deadline };
        let read = self.after_sending(until, answer.read()).await;
        timings.body += began.elapsed();
        match (read?, refusal) {
            (read, Some(mishap)) => {
                Err(Setback { reply: Reply::of(status, read.and_then(Result::ok)), mishap, cause: None })
            }
            (Some(Ok(response)), None) => Ok(Reply::Answered(response)),
            (_, None) if self.exchange.tool.effect().is_action() => Ok(Reply::of(status, None)),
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
        Setback { reply: Reply::Overdue(_), .. } => timed_out(),
        Setback { mishap: Mishap::Stopped | Mishap::TimedOut, .. } => Setback { mishap: Mishap::TimedOut, ..setback },
        _ => Setback { mishap: Mishap::AfterRedirect, ..setback },
    }
}

//! A request's attempts, within one deadline. What may be retried is for `midcall_core::retry` to say.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::header::{AUTHORIZATION, LOCATION, RETRY_AFTER};
use http::{HeaderMap, HeaderName, Method};
use midcall_core::outcome::Code;
use midcall_core::profile::mcp;
use midcall_core::redirect::{Hop, MAX_HOPS};
use midcall_core::request::Endpoint;
use midcall_core::response::{Attempt, Response};
use midcall_core::retry::{self, FailureKind, MAX_ATTEMPTS};
use midcall_core::signature::{self, Message};
use midcall_egress::{Answer, BodyBuffer, ConnectError, Connection, Destination, Outgoing, SendError, Setup};
use midcall_store::now;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::breakers::Health;
use super::reply::{AttemptError, EndpointReply, Sending};
use super::{Exchange, LATE_WINDOW};
use crate::mcp::{InSession, McpError, up_to_response};
use crate::oauth::{Token, TokenSource};

/// A refusal's body is only an explanation, and is not worth a caller's long wait.
const REFUSAL_BODY: Duration = Duration::from_secs(2);
/// Connections that turn out to be closed cost no attempt and no wait, up to this many in a row.
const STALE_CONNECTIONS: usize = 3;
/// An origin that has not accepted a connection in this long counts as unreachable when the deadline comes.
const FAIR_TIME_TO_CONNECT: Duration = Duration::from_secs(1);

/// The attempts of one exchange.
pub struct Attempts<'a> {
    exchange: &'a Exchange<'a>,
    endpoint: &'a Endpoint,
    tokens: Option<TokenSource<'a>>,
    /// For a tool of an MCP server. Boxed, since most tools are not.
    session: Option<Box<InSession>>,
    pub progress: AttemptProgress,
    /// Of the attempt that is under way.
    timings: Timings,
}

/// What the attempts so far have come to.
#[derive(Clone, Default)]
pub struct AttemptProgress {
    pub attempts: Vec<Attempt>,
    /// Whether any request left this node.
    pub sent: bool,
    pub in_doubt: bool,
    /// Whether `retry: always` would have made another attempt.
    pub held_back: bool,
    /// The token that was sent, which the endpoint might echo.
    pub token: Option<Arc<Token>>,
    /// What the latest attempt that showed anything showed.
    pub health: Health,
    /// Whether it was in doubt before the latest attempt, whose late answer can lift only its own doubt.
    doubted_before: bool,
    /// Whether the latest request went to another address than the tool's.
    redirected: bool,
}

#[derive(Default)]
struct Timings {
    setup: Setup,
    wait: Duration,
    body: Duration,
    status: Option<u16>,
}

impl<'a> Attempts<'a> {
    pub fn new(exchange: &'a Exchange<'a>, endpoint: &'a Endpoint, progress: AttemptProgress) -> Self {
        let Exchange { outbound, client, .. } = exchange;
        let tokens = endpoint.oauth.as_ref().map(|oauth| TokenSource { outbound, client, oauth, tls: &endpoint.tls });
        Self { exchange, endpoint, tokens, session: None, progress, timings: Timings::default() }
    }

    /// Tries until one attempt succeeds, the rules allow no other, or the deadline has no room for one.
    pub async fn run(&mut self) -> EndpointReply {
        let Exchange { tool, deadline, stop, started, .. } = self.exchange;
        let (mut has_renewed_token, mut has_reopened_session) = (false, false);
        loop {
            let start = started.elapsed();
            let mut attempted = self.attempt().await;
            self.log_attempt(start, attempted.as_mut().err().and_then(|error| error.cause.take()));
            let AttemptError { reply, kind, .. } = match attempted {
                Ok(reply) => return reply,
                Err(error) => error,
            };
            if !has_renewed_token && self.drop_refused_token(kind) {
                has_renewed_token = true;
                continue;
            }
            if self.drop_lost_session(&reply, kind) && !has_reopened_session {
                has_reopened_session = true;
                continue;
            }
            let verdict = retry::judge(tool.effect(), tool.rules.retry, kind);
            let allowed =
                usize::from(MAX_ATTEMPTS) + usize::from(has_renewed_token) + usize::from(has_reopened_session);
            let has_attempts_left = self.progress.attempts.len() < allowed;
            self.progress.doubted_before = self.progress.in_doubt;
            self.progress.in_doubt |= verdict.in_doubt;
            self.progress.held_back |= verdict.held_back && has_attempts_left;
            let may_go_on = has_attempts_left && !stop.is_cancelled();
            let Some(wait) = verdict.retry_in.filter(|wait| may_go_on && Instant::now() + *wait < *deadline) else {
                return reply;
            };
            // Its body would hold room throughout the wait.
            drop(reply);
            if stop.run_until_cancelled(sleep(wait)).await.is_none() {
                return EndpointReply::Failed(Code::Cancelled);
            }
        }
    }

    /// None if no answer came in the late window.
    pub async fn late_reply(&mut self, sending: Sending) -> Option<EndpointReply> {
        let Exchange { tool, deadline, .. } = self.exchange;
        let until = *deadline + LATE_WINDOW;
        let answer = timeout_at(until, sending).await.ok()?.ok()?;
        self.progress.health = health_of(answer.status);
        if let Some(last) = self.progress.attempts.last_mut() {
            last.wait = last.wait.saturating_add(micros(deadline.elapsed()));
            last.http_status = Some(answer.status);
            last.error = Some("the answer came after the deadline".into());
        }
        let (reply, leaves_doubt) = match self.read(answer, until).await {
            Ok(reply) => (reply, false),
            Err(error) => (error.reply, retry::judge(tool.effect(), tool.rules.retry, error.kind).in_doubt),
        };
        self.progress.in_doubt = self.progress.doubted_before || leaves_doubt;
        Some(reply)
    }

    fn is_action(&self) -> bool {
        self.exchange.tool.effect().is_action()
    }

    fn log_attempt(&mut self, start: Duration, error: Option<String>) {
        let Timings { setup, wait, body, status } = std::mem::take(&mut self.timings);
        self.progress.attempts.push(Attempt {
            start: micros(start),
            dns: micros(setup.dns),
            connect: micros(setup.connect),
            tls: micros(setup.tls),
            wait: micros(wait),
            body: micros(body),
            reused: setup.reused,
            http_status: status,
            error,
        });
    }

    /// Whether the failure was a 401 to a token and another can be had, which is worth an attempt of its own.
    fn drop_refused_token(&self, kind: FailureKind) -> bool {
        let (Some(tokens), Some(token)) = (&self.tokens, &self.progress.token) else { return false };
        matches!(kind, FailureKind::Answered { status: 401, .. }) && tokens.refused(token)
    }

    /// Whether the failure was an MCP server's to know the session, which is worth an attempt in a new one.
    fn drop_lost_session(&self, reply: &EndpointReply, kind: FailureKind) -> bool {
        let (Some(session), EndpointReply::Answered(response)) = (&self.session, reply) else { return false };
        matches!(kind, FailureKind::Answered { .. }) && session.was_lost(response)
    }

    /// A handshake runs no tool, so whatever becomes of it, nothing has been sent.
    async fn enter_session(&mut self, endpoint: &Arc<Endpoint>) -> Result<(), AttemptError> {
        let exchange = self.exchange;
        let entering = exchange.outbound.sessions.enter(exchange, endpoint, self.progress.token.as_deref());
        let error = match exchange.before_sending(entering).await? {
            Ok(session) => {
                self.session = Some(Box::new(session));
                return Ok(());
            }
            Err(error) => error,
        };
        let (code, kind, health) = match error {
            McpError::Connect(ConnectError::Blocked(_)) => {
                (Code::BlockedAddress, FailureKind::Stopped, self.progress.health)
            }
            McpError::Connect(_) => (Code::ConnectFailed, FailureKind::Unreached, Health::Unreachable),
            McpError::Refused { status: status @ (401 | 403), .. } => {
                (Code::AuthFailed, FailureKind::Answered { status, retry_after: None }, Health::Alive)
            }
            McpError::Lost { .. } | McpError::Refused { status: 408 | 429 | 500.., .. } => {
                (Code::ConnectFailed, FailureKind::Unreached, Health::Failing)
            }
            _ => (Code::ConnectFailed, FailureKind::Stopped, Health::Alive),
        };
        self.progress.health = health;
        Err(AttemptError::new(code, kind, error))
    }

    /// One request, and the redirects that follow from it.
    async fn attempt(&mut self) -> Result<EndpointReply, AttemptError> {
        if let Some(tokens) = &self.tokens {
            let token = self.exchange.before_sending(Box::pin(tokens.token())).await?;
            let token = token.map_err(|cause| AttemptError::new(Code::AuthFailed, FailureKind::Stopped, cause))?;
            self.progress.token = Some(token);
        }
        if let Some(endpoint) = self.exchange.tool.endpoint.as_ref().filter(|endpoint| mcp::is_used_by(endpoint)) {
            Box::pin(self.enter_session(endpoint)).await?;
        }
        let first = Hop {
            origin: self.endpoint.url.origin.clone(),
            method: self.endpoint.method.clone(),
            target: self.exchange.request.target.clone(),
            trusted: true,
            after_acting: false,
        };
        let (mut redirect, mut hops_left): (Option<Hop>, _) = (None, MAX_HOPS);
        loop {
            let hop = redirect.as_ref().unwrap_or(&first);
            self.progress.redirected = redirect.is_some() && hop.has_left(&first);
            let finished = match self.send(hop).await {
                Ok(answer) => match self.next_hop(hop, &answer).filter(|_| hops_left > 0) {
                    Some(next) => {
                        (redirect, hops_left) = (Some(next), hops_left - 1);
                        continue;
                    }
                    None => self.read(answer, self.exchange.deadline).await,
                },
                Err(error) => Err(error),
            };
            let has_acted = hop.after_acting && self.is_action();
            return finished.map_err(|error| if has_acted { error.after_acting() } else { error });
        }
    }

    fn next_hop(&self, hop: &Hop, answer: &Answer) -> Option<Hop> {
        let location = (300..400).contains(&answer.status).then(|| answer.header(LOCATION))??;
        hop.follow(answer.status, location, self.exchange.tool.redirects, self.exchange.tool.effect())
    }

    async fn connect(&mut self, hop: &Hop) -> Result<Connection, AttemptError> {
        let (exchange, began) = (self.exchange, Instant::now());
        let tls = self.endpoint.tls.clone().filter(|_| hop.trusted);
        let destination = Destination { origin: hop.origin.clone(), tls };
        let connecting = exchange.client.connect(&destination, &mut self.timings.setup);
        // Fetching the answer of an action that has been done is part of running it to its end.
        let waited = if hop.after_acting {
            exchange
                .after_sending(exchange.deadline, connecting)
                .await
                .transpose()
                .unwrap_or(Err(AttemptError::timed_out()))
        } else {
            exchange.before_sending(connecting).await
        };
        let error = match waited {
            Ok(Ok(connection)) => return Ok(connection),
            Ok(Err(error @ ConnectError::Blocked(_))) => {
                return Err(AttemptError::new(Code::BlockedAddress, FailureKind::Stopped, error));
            }
            Ok(Err(error)) => AttemptError::new(Code::ConnectFailed, FailureKind::Unreached, error),
            Err(error) if exchange.stop.is_cancelled() || began.elapsed() < FAIR_TIME_TO_CONNECT => return Err(error),
            Err(timed_out) => timed_out,
        };
        let is_own_origin = hop.origin == self.endpoint.url.origin;
        self.progress.health = if is_own_origin { Health::Unreachable } else { Health::Failing };
        Err(error)
    }

    async fn send(&mut self, hop: &Hop) -> Result<Answer, AttemptError> {
        let exchange = self.exchange;
        for _ in 0..=STALE_CONNECTIONS {
            let mut connection = self.connect(hop).await?;
            if !(exchange.may_send)() {
                return Err(AttemptError::new(Code::Interrupted, FailureKind::Stopped, "this node has lost its lease"));
            }
            if !self.is_action() {
                connection.may_be_interrupted_by(exchange.stop);
            }
            let mut sending: Sending = Box::pin(connection.send(self.outgoing(hop)));
            let (began, sent_before) = (Instant::now(), std::mem::replace(&mut self.progress.sent, true));
            let answered = exchange.after_sending(exchange.deadline, &mut sending).await;
            self.timings.wait += began.elapsed();
            match answered? {
                Some(Ok(answer)) => {
                    self.timings.status = Some(answer.status);
                    self.progress.health = health_of(answer.status);
                    return Ok(answer);
                }
                Some(Err(SendError::Unsent)) => self.progress.sent = sent_before,
                Some(Err(error @ SendError::Malformed)) => {
                    self.progress.sent = sent_before;
                    return Err(AttemptError::new(Code::InvalidArguments, FailureKind::Stopped, error));
                }
                Some(Err(error @ SendError::Lost(_))) => {
                    self.progress.health = Health::Failing;
                    return Err(AttemptError::new(Code::ConnectionLost, FailureKind::Lost, error));
                }
                None => {
                    self.blame_for_timeout();
                    let reply = if self.is_action() {
                        EndpointReply::Overdue(sending)
                    } else {
                        EndpointReply::Failed(Code::Timeout)
                    };
                    return Err(AttemptError { reply, ..AttemptError::timed_out() });
                }
            }
        }
        self.progress.health = Health::Failing;
        Err(AttemptError::new(Code::ConnectFailed, FailureKind::Unreached, SendError::Unsent))
    }

    /// The endpoint is not to blame if most of its time had gone before it was asked.
    fn blame_for_timeout(&mut self) {
        if self.timings.wait + self.timings.body >= self.exchange.tool.timeout / 2 {
            self.progress.health = Health::Failing;
        }
    }

    fn outgoing(&self, hop: &Hop) -> Outgoing {
        let Exchange { request, call, traceparent, tracestate, .. } = self.exchange;
        let request = self.session.as_ref().map_or(*request, |session| &session.request);
        let body = if hop.method == Method::GET { Bytes::new() } else { request.body.clone() };
        let mut headers = HeaderMap::new();
        if hop.trusted {
            let message = Message { now: now(), method: hop.method.as_str(), target: &hop.target, body: &body };
            headers = self.endpoint.sign(request, &call.record, message);
            if let Some(token) = &self.progress.token {
                headers.insert(AUTHORIZATION, token.header.clone());
            }
            signature::set(&mut headers, const { HeaderName::from_static("traceparent") }, traceparent.map(Into::into));
            signature::set(&mut headers, const { HeaderName::from_static("tracestate") }, tracestate.map(Into::into));
        }
        Outgoing { method: hop.method.clone(), target: hop.target.clone(), headers, body }
    }

    async fn read(&mut self, answer: Answer, deadline: Instant) -> Result<EndpointReply, AttemptError> {
        let (status, began) = (answer.status, Instant::now());
        let is_refusal = !(200..300).contains(&status);
        let retry_after = is_refusal.then(|| retry_after(&answer)).flatten();
        let until = if is_refusal { deadline.min(began + REFUSAL_BODY) } else { deadline };
        let answer = if self.session.is_some() { up_to_response(answer) } else { answer };
        let mut buffer = BodyBuffer::new(&self.exchange.outbound.room);
        let read = self.exchange.after_sending(until, answer.read_into(&mut buffer)).await;
        self.timings.body += began.elapsed();
        match read? {
            read if is_refusal => {
                let response = read.and_then(Result::ok).unwrap_or_else(|| Response { status, ..Response::default() });
                let is_doubtful = self.session.is_some() && mcp::Refusal::of(&response) == mcp::Refusal::Doubtful;
                let kind =
                    if is_doubtful { FailureKind::Partway } else { FailureKind::Answered { status, retry_after } };
                Err(AttemptError { reply: EndpointReply::Answered(response), kind, cause: None })
            }
            Some(Ok(response)) => {
                Ok(EndpointReply::Answered(Response { redirected: self.progress.redirected, ..response }))
            }
            None if buffer.has_waited() => Ok(EndpointReply::Unread(status)),
            _ if self.is_action() => Ok(EndpointReply::BodyLost(status)),
            Some(Err(error)) => {
                self.progress.health = Health::Failing;
                Err(AttemptError::new(Code::ConnectionLost, FailureKind::Lost, error))
            }
            None => {
                self.blame_for_timeout();
                Err(AttemptError::timed_out())
            }
        }
    }
}

impl Exchange<'_> {
    /// A cancel or the deadline ends a step in which nothing is sent.
    async fn before_sending<T>(&self, step: impl Future<Output = T>) -> Result<T, AttemptError> {
        if Instant::now() >= self.deadline {
            return Err(AttemptError::too_late_to_send());
        }
        match self.stop.run_until_cancelled(timeout_at(self.deadline, step)).await {
            _ if self.stop.is_cancelled() => Err(AttemptError::cancelled()),
            Some(Ok(done)) if Instant::now() < self.deadline => Ok(done),
            _ => Err(AttemptError::too_late_to_send()),
        }
    }

    /// Once an action is sent, only `until` ends the wait for it. None when that comes.
    async fn after_sending<T>(&self, until: Instant, step: impl Future<Output = T>) -> Result<Option<T>, AttemptError> {
        let is_read = !self.tool.effect().is_action();
        tokio::select! {
            biased;
            ended = step => Ok(Some(ended)),
            // In a block, so that no timer is made for a step that is done at once.
            () = async { sleep_until(until).await } => Ok(None),
            () = self.stop.cancelled(), if is_read => Err(AttemptError::cancelled()),
        }
    }
}

fn health_of(status: u16) -> Health {
    if status >= 500 { Health::Failing } else { Health::Alive }
}

fn micros(span: Duration) -> u32 {
    span.as_micros().try_into().unwrap_or(u32::MAX)
}

/// In seconds, or as a date.
fn retry_after(answer: &Answer) -> Option<Duration> {
    let asked = answer.header(RETRY_AFTER)?.trim();
    if !asked.is_empty() && asked.bytes().all(|byte| byte.is_ascii_digit()) {
        return Some(Duration::from_secs(asked.parse().unwrap_or(u32::MAX).into()));
    }
    Some(httpdate::parse_http_date(asked).ok()?.duration_since(SystemTime::now()).unwrap_or_default())
}

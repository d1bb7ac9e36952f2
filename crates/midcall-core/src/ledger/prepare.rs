//! From accepted arguments to a request, and to what the log may show of both.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::{Ask, Context, Dispatch, Entry, Ledger, SentRequest, admit, confirm, guards};
use crate::call::{CallState, Moment, Vars};
use crate::id::InvocationId;
use crate::log::{Detail, Record};
use crate::outcome::{Code, Failure, Status};
use crate::request::{Input, Request};
use crate::spec::Effect;
use crate::template::Arguments;
use crate::time::Locale;
use crate::tool::Tool;
use crate::{json, path};

/// A request that has passed every rule.
pub struct Prepared {
    pub tool: Arc<Tool>,
    call: Arc<CallState>,
    request: Request,
    shown: Shown,
    keep_body: bool,
    /// Only where `reconcile` will compare them with the business's records.
    sent_arguments: Option<Arguments>,
    /// The action in doubt that it sends again.
    pub resends: Option<InvocationId>,
}

/// What the log may show of a request. The default shows nothing.
#[derive(Default)]
struct Shown {
    arguments: Option<Box<RawValue>>,
    request: Option<String>,
    variables: Vars,
}

/// Why a request is built outside the call's order. It has no entry, sets no variable and counts for no guard.
#[derive(Clone, Copy)]
pub enum Lookup {
    /// To show it to a person, whatever its guard says.
    DryRun,
    /// To have its answer ready. Its guard must allow it.
    Prefetch,
    /// To ask about this action in doubt, with the variables that it was sent with.
    Reconcile(InvocationId),
}

/// The call as this invocation sees it.
pub fn view(ledger: &Ledger, entry: &Entry, ask: &Ask, context: &Context) -> Arc<CallState> {
    let mut call = with_variables_of(ledger, entry);
    if call.needs_protecting(context.catalog) {
        Arc::make_mut(&mut call).protect(context.catalog);
    }
    let uses_clock = |tool: &Tool| super::order::tools_run(tool, context.catalog).any(|tool| tool.uses_clock);
    if ask.tool.as_deref().is_some_and(uses_clock) {
        let idempotency_key = Some(ask.idempotency_key.clone());
        Arc::make_mut(&mut call).moment = Some(Moment { now: context.calendar, idempotency_key });
    }
    call
}

/// The call with the invocation's own variables, and those that its steps have set.
pub fn with_variables_of(ledger: &Ledger, entry: &Entry) -> Arc<CallState> {
    with_variables(with_variables(ledger.call.clone(), &entry.variables), &entry.step_variables)
}

pub fn with_variables(mut call: Arc<CallState>, variables: &Vars) -> Arc<CallState> {
    for (name, value) in variables {
        if call.own_variable(name).unwrap_or_default() != *value {
            Arc::make_mut(&mut call).substitute(name, value.clone());
        }
    }
    call
}

/// The model's arguments and the hidden ones, with times written the endpoint's way.
pub fn outgoing<'a>(tool: &Tool, arguments: &'a Arguments, call: &CallState) -> Result<Cow<'a, Arguments>, Failure> {
    let mut outgoing = Cow::Borrowed(arguments);
    if tool.parameters.has_constants() {
        tool.parameters.complete(outgoing.to_mut(), call)?;
    }
    if tool.times.is_some() {
        tool.for_endpoint(outgoing.to_mut(), &Locale::of(&call.record));
    }
    Ok(outgoing)
}

/// The arguments as the log may show them.
pub fn concealed<'a>(tool: &Tool, arguments: &'a Arguments, call: &CallState) -> Cow<'a, Arguments> {
    if tool.reading.sensitive.is_empty() && tool.secret_arguments.is_empty() && call.masker().is_none() {
        return Cow::Borrowed(arguments);
    }
    let without_secrets = path::conceal(&Value::Object(arguments.clone()), &tool.secret_arguments);
    let mut shown = path::conceal(&without_secrets, &tool.reading.sensitive);
    call.masker().iter().for_each(|masker| masker.value(&mut shown));
    Cow::Owned(if let Value::Object(shown) = shown { shown } else { Arguments::new() })
}

pub fn request(
    tool: &Arc<Tool>,
    arguments: Cow<Arguments>,
    entry: &Entry,
    ask: &Ask,
    mut call: Arc<CallState>,
    context: &Context,
) -> Result<Prepared, Failure> {
    if !tool.reading.sensitive.is_empty() {
        // A hidden argument can be sensitive too, and the endpoint may echo it.
        let values = tool.reading.sensitive_values(&Value::Object((*arguments).clone()));
        if !call.masks_all(&values) {
            Arc::make_mut(&mut call).remember_sensitive(values);
        }
    }
    let endpoint = tool.endpoint.as_ref().ok_or(Code::NoEndpoint)?;
    let input = input(tool, &arguments, entry, &call, &ask.idempotency_key);
    let request = endpoint.build(input)?;
    let mut shown = Shown::default();
    if context.catalog.settings.log_content() {
        let shown_arguments = concealed(tool, &arguments, &call);
        let shown_call = call.concealed();
        let is_plain = matches!((&shown_arguments, &shown_call), (Cow::Borrowed(_), Cow::Borrowed(_)));
        let body = is_plain.then_some(&request.body[..]);
        shown.request = endpoint.show(Input { call: &shown_call, arguments: &shown_arguments, ..input }, body).ok();
        shown.arguments = to_raw_value(&*shown_arguments).ok();
        shown.variables = variables_used(tool, &shown_call, context);
    }
    let is_matched_later = entry.is_action() && (!tool.undos.is_empty() || tool.reconcile.is_some());
    let keep_body = is_matched_later || context.catalog.is_source(&tool.name) || !tool.prefetch.is_empty();
    let sent_arguments = tool.reconcile.is_some().then(|| arguments.into_owned());
    Ok(Prepared { tool: tool.clone(), call, request, shown, keep_body, sent_arguments, resends: None })
}

fn input<'a>(
    tool: &'a Tool,
    arguments: &'a Arguments,
    entry: &'a Entry,
    call: &'a CallState,
    key: &'a str,
) -> Input<'a> {
    let (turn, tool_call_id) = (entry.record.detail.turn, entry.record.tool_call_id.as_deref());
    Input { name: &tool.name, call, arguments, turn, tool_call_id, idempotency_key: key }
}

/// A resend has the first's exact body and key. Its address may hold a secret, and so is kept only for the same origin.
pub fn resend(
    tool: &Arc<Tool>,
    first: &Entry,
    ask: &Ask,
    call: Arc<CallState>,
    context: &Context,
) -> Result<Prepared, Failure> {
    let sent = first.sent.as_ref().ok_or(Code::Interrupted)?;
    let mut call = with_variables(call, &first.variables);
    if let Some(now) = call.moment.as_ref().map(|moment| moment.now) {
        Arc::make_mut(&mut call).moment = Some(Moment { now, idempotency_key: Some(sent.idempotency_key.clone()) });
    }
    let ask = Ask { idempotency_key: sent.idempotency_key.clone(), ..ask.clone() };
    let mut prepared = request(tool, outgoing(tool, &first.arguments, &call)?, first, &ask, call, context)?;
    prepared.request.body = sent.body.clone().into();
    if tool.endpoint.as_ref().is_some_and(|endpoint| endpoint.url.origin.to_string() == sent.origin) {
        prepared.request.target = sent.target.clone();
    }
    prepared.shown.arguments = first.record.detail.arguments.clone();
    prepared.shown.request = first.record.detail.request.clone();
    prepared.resends = Some(first.id());
    Ok(prepared)
}

/// Notes the request on its entry, and hands it over.
pub fn dispatch(ledger: &Ledger, entry: &mut Entry, prepared: Prepared) -> Box<Dispatch> {
    let Prepared { tool, call, request, shown, keep_body, sent_arguments, resends } = prepared;
    entry.sent_arguments = sent_arguments;
    if call.masker().is_some() && shown.arguments.is_some() {
        // Until now only their keys could be shown.
        entry.record.detail.given = to_raw_value(&*concealed(&tool, &entry.arguments, &call)).ok();
    }
    set_shown_arguments(&mut entry.record, shown.arguments);
    entry.record.detail.request = shown.request;
    entry.record.detail.used_vars = shown.variables;
    let may_be_needed = matches!(tool.effect(), Effect::Idempotent | Effect::Write) || tool.reconcile.is_some();
    if let Some(endpoint) = tool.endpoint.as_ref().filter(|_| may_be_needed) {
        entry.sent = Some(SentRequest {
            origin: endpoint.url.origin.to_string(),
            target: request.target.clone(),
            body: json::utf8(&request.body).into_owned(),
            idempotency_key: request.idempotency_key.clone(),
        });
    }
    let is_quiet = !entry.is_action() && !ledger.entries().any(|other| other.is_action() && other.is_running());
    let epoch = is_quiet.then_some(ledger.head.latest_action + ledger.head.finished);
    Box::new(Dispatch { tool, call, request, in_doubt: resends.is_some(), keep_body, epoch, unrecorded: None })
}

/// For an invocation that has no request, or none yet, the log shows the arguments as they were mended.
pub fn show_arguments(ledger: &Ledger, entry: &mut Entry, ask: &Ask, context: &Context) {
    let is_wanted = entry.record.detail.arguments.is_none() && context.catalog.settings.log_content();
    let were_accepted = ask.arguments.is_ok() && entry.record.detail.effect.is_some();
    if let Some(tool) = ask.tool.as_ref().filter(|_| is_wanted && were_accepted) {
        let shown = to_raw_value(&*concealed(tool, &entry.arguments, &ledger.call)).ok();
        entry.record.detail.given.take_if(|_| ledger.call.masker().is_some());
        set_shown_arguments(&mut entry.record, shown);
    }
    if let Some(tool) = ask.tool.as_ref().filter(|_| is_wanted) {
        let call = with_variables(ledger.call.clone(), &entry.variables);
        entry.record.detail.used_vars = variables_used(tool, &call.concealed(), context);
    }
}

/// The variables that the tool names, but for those that the call's record or the clock gives.
fn variables_used(tool: &Tool, shown: &CallState, context: &Context) -> Vars {
    let named = super::order::variables_named(tool, context.catalog);
    let own = named.filter(|name| shown.record.vars.contains_key(*name) || shown.is_secret(name));
    own.filter_map(|name| Some((name.clone(), shown.own_variable(name)?))).collect()
}

/// The arguments as they were given are kept only where they add something.
fn set_shown_arguments(record: &mut Record, shown: Option<Box<RawValue>>) {
    let detail = &mut record.detail;
    detail.given = detail.given.take().or(detail.arguments.take());
    detail.given.take_if(|given| shown.as_ref().is_some_and(|shown| shown.get() == given.get()));
    detail.arguments = shown;
}

impl Ledger {
    /// Builds a request by the same steps as an invocation's, and changes nothing.
    pub fn look_up(&self, ask: &Ask, lookup: Lookup, context: &Context) -> Result<Box<Dispatch>, Failure> {
        let arguments = admit::accept(self, ask, context)?;
        let tool = ask.tool.as_ref().ok_or(Code::UnknownTool)?;
        let (turn, effect) = (self.call.record.turn, Some(tool.effect()));
        let record = Record {
            id: ask.id,
            tool_call_id: None,
            name: ask.name.clone(),
            status: Status::Pending,
            detail: Detail { turn, effect, ..Detail::default() },
        };
        let mut entry = Entry { record, arguments, ..Entry::default() };
        if let Lookup::Reconcile(action) = lookup {
            entry.variables = self.entry(action).map(|action| action.variables.clone()).unwrap_or_default();
            entry.record.detail.parent = Some(action);
        }
        let call = view(self, &entry, ask, context);
        let mut outgoing = outgoing(tool, &entry.arguments, &call)?;
        if matches!(lookup, Lookup::Prefetch) {
            let allowed = guards::check_after(self, &entry, tool, context)
                .and_then(|()| guards::check_at_most(self, tool))
                .and_then(|()| guards::check_values(self, tool, &entry.arguments, &mut outgoing, &call, context))
                .is_ok();
            if !allowed || confirm::check(self, &entry, tool, &call, context).is_err() {
                return Err(Code::NotAllowed.into());
            }
            entry.record.detail.prefetched = true;
        }
        let prepared = request(tool, outgoing, &entry, ask, call, context)?;
        let mut dispatch = dispatch(self, &mut entry, prepared);
        dispatch.keep_body |= matches!(lookup, Lookup::Reconcile(_));
        dispatch.unrecorded = Some(entry.record);
        Ok(dispatch)
    }
}

//! From the last attempt's reply to what the model and the log are told.

use midcall_core::log::HELD_BACK;
use midcall_core::mask::Masker;
use midcall_core::outcome::{Code, Outcome, Status};
use midcall_core::response::{Context, Ending, Response};

use super::Exchange;
use super::attempts::{Progress, Reply};

impl Exchange<'_> {
    pub(super) async fn ending(&self, reply: Reply, progress: Progress) -> Ending {
        let without_body = |outcome| {
            let found = if progress.sent { self.tool.reading.nothing_found() } else { Vec::new() };
            Ending { found, ..Ending::unsent(outcome) }
        };
        let mut ending = match reply {
            Reply::Failed(code) => without_body(Outcome::failed(code.into(), progress.in_doubt)),
            Reply::Overdue(_) => without_body(Outcome::failed(Code::Timeout.into(), true)),
            Reply::Accepted(status) => without_body(Outcome { http_status: Some(status), ..Outcome::accepted() }),
            Reply::Answered(response) => self.read(&response, &progress),
        };
        if progress.held_back && ending.outcome.status == Status::Unknown {
            ending.hint = Some(HELD_BACK.to_owned());
        }
        ending.outcome.attempts = progress.attempts.len() as u8;
        Ending { attempts: progress.attempts, sent: progress.sent, ..ending }
    }

    /// Reads for the model, and again for the log if sensitive values are in play.
    fn read(&self, response: &Response, progress: &Progress) -> Ending {
        let (reading, none) = (&self.tool.reading, Masker::default());
        let secrets = [self.catalog.masker(), progress.token.as_ref().map_or(&none, |token| &token.masker)];
        let tool_call_id = self.tool_call_id.unwrap_or(&self.request.idempotency_key);
        let context = Context { maskers: &secrets, tool_call_id, in_doubt: progress.in_doubt, conceal: false };
        let mut read = reading.read(response, &context);
        let keeps_body = self.keep_body && read.outcome.status == Status::Ok;
        let body = keeps_body.then(|| reading.whole_body(response, &context)).flatten();
        let mut shown = None;
        if self.sensitive.is_some() || !reading.sensitive.is_empty() {
            let answered = Masker::for_sensitive(&read.sensitive);
            let maskers = [secrets[0], secrets[1], self.sensitive.map_or(&none, |masker| masker), &answered];
            let for_log = reading.read(response, &Context { maskers: &maskers, conceal: true, ..context });
            for (found, shown) in read.found.iter_mut().zip(&for_log.found) {
                found.sensitive |= found.value != shown.value;
            }
            (shown, read.shown) = (Some(for_log.outcome), for_log.shown);
        }
        let response = read.shown.filter(|_| self.catalog.settings.log_content());
        Ending { shown, response, found: read.found, body, sensitive: read.sensitive, ..Ending::unsent(read.outcome) }
    }
}

//! Where metrics, logs and traces hook in.

use midcall_core::log::Record;

/// An invocation that has its result. The record is masked as the log is.
pub struct Report<'a> {
    /// Whose call it was in.
    pub tenant_id: &'a str,
    /// The call's id.
    pub call_id: &'a str,
    /// The invocation.
    pub record: &'a Record,
}

/// Its methods run on the invocation's own task, so they must be quick.
pub trait Observer: Send + Sync {
    /// After each invocation that has its result.
    fn observe(&self, report: &Report);

    /// After each attempt at delivering a notice.
    fn observe_notice(&self, _delivered: bool) {}

    /// Begins a span below the runtime's `traceparent`. Without one, that header goes to the endpoint as it came.
    fn trace(&self, _traceparent: Option<&str>, _tracestate: Option<&str>) -> Option<Box<dyn Trace>> {
        None
    }
}

/// One invocation's span.
pub trait Trace: Send + Sync {
    /// The header for the endpoint, which names this span.
    fn traceparent(&self) -> String;
    /// Closes the span.
    fn end(self: Box<Self>, report: &Report);
}

//! Where metrics, logs and traces hook in.

use midcall_core::log::Record;

/// An invocation that has its result. The record is masked as the log is.
pub struct Report<'a> {
    pub tenant_id: &'a str,
    pub call_id: &'a str,
    pub record: &'a Record,
}

/// Its methods run on the invocation's own task, so they must be quick.
pub trait Observer: Send + Sync {
    fn observe(&self, report: &Report);

    /// After each attempt at delivering a notice.
    fn observe_notice(&self, _delivered: bool) {}

    /// Begins a span below the runtime's `traceparent`. Without one, that header goes to the endpoint as it came.
    fn trace(&self, _traceparent: Option<&str>, _tracestate: Option<&str>) -> Option<Box<dyn Trace>> {
        None
    }
}

pub trait Trace: Send + Sync {
    fn traceparent(&self) -> String;
    fn end(self: Box<Self>, report: &Report);
}

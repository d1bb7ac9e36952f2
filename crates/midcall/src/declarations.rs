//! The engine's tools in the terms of `midcall-formats`.

use midcall_core::spec::Effect;
use midcall_engine::ModelTool;
use midcall_formats::{Declaration, PROVIDERS};

/// The values that `format` takes.
pub fn format_names() -> Vec<&'static str> {
    PROVIDERS.iter().map(|provider| provider.name()).collect()
}

/// The tools, ready for a provider to format.
pub fn of(tools: &[ModelTool]) -> Vec<Declaration<'_>> {
    let declarations = tools.iter().map(|tool| Declaration {
        name: &tool.name,
        description: tool.description.clone(),
        parameters: &tool.parameters,
        read_only: tool.effect == Effect::Read,
        idempotent: tool.effect != Effect::Write,
    });
    declarations.collect()
}

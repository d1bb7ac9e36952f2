//! `midcall export`

use std::path::PathBuf;
use std::process::ExitCode;

use clap::builder::PossibleValuesParser;
use midcall_engine::ModelTool;
use serde_json::{Map, Value};

use crate::options::{Fatal, FileDefaults};
use crate::{declarations, terminal};

#[derive(clap::Args)]
pub struct Export {
    file: PathBuf,
    /// The provider. `gemini` also serves Gemini Live
    #[arg(long, default_value = "openai-chat", value_parser = PossibleValuesParser::new(declarations::format_names()))]
    format: String,
    #[command(flatten)]
    defaults: FileDefaults,
}

impl Export {
    pub fn run(self) -> Result<ExitCode, Fatal> {
        let provider = midcall_formats::provider(&self.format).ok_or("there is no such format")?;
        let tools = ModelTool::all_of(&self.defaults.load(&self.file)?, midcall_store::now(), |_| true);
        let tools = Value::Array(provider.tools(&declarations::of(&tools)));
        terminal::json_file(&Map::from_iter([("tools".to_owned(), tools)]))?;
        Ok(ExitCode::SUCCESS)
    }
}

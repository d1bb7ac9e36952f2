//! `midcall init`, `schema` and `completions`

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::CommandFactory;
use midcall_core::document::Syntax;

use crate::options::Fatal;
use crate::terminal::{self, FAINT, paint, safe};

#[derive(clap::Args)]
pub struct Init {
    /// The YAML file to create
    #[arg(default_value = "tools.yaml")]
    file: PathBuf,
}

#[derive(clap::Args)]
pub struct Completions {
    shell: clap_complete::Shell,
}

impl Init {
    pub fn run(self) -> Result<ExitCode, Fatal> {
        let file = safe(self.file.display());
        let secret = format!("trial-{}", midcall_engine::random_uuid().simple());
        if Syntax::of(&self.file) == Syntax::Json {
            return Err("the starter file has comments, so it is YAML: give it a name that ends in .yaml".into());
        }
        let text = include_str!("starter.yaml").replace("GENERATED_SECRET", &secret);
        File::create_new(&self.file)
            .and_then(|mut created| created.write_all(text.as_bytes()))
            .map_err(|error| format!("cannot create {file}: {error}"))?;
        terminal::out(format_args!("Created {file}, with two tools to make your own."));
        for (purpose, command) in [
            ("Check it, now and after each change", format!("check {file} --allow localhost")),
            ("In another terminal, stand in for your server", format!("listen --secret {secret}")),
            ("Use a tool", format!(r#"call {file} search_appointments '{{"date":"2030-01-31"}}' --allow localhost"#)),
            (
                "Serve them, with a console at http://127.0.0.1:7400/console",
                format!("serve --tools {file} --allow localhost"),
            ),
        ] {
            terminal::out(format_args!("\n{}\n  midcall {command}", paint(FAINT, format_args!("{purpose}:"))));
        }
        Ok(ExitCode::SUCCESS)
    }
}

pub fn schema() -> Result<ExitCode, Fatal> {
    terminal::out(serde_json::to_string_pretty(&midcall_core::spec::file_schema())?);
    Ok(ExitCode::SUCCESS)
}

impl Completions {
    pub fn run(self) -> Result<ExitCode, Fatal> {
        // Through a buffer, since the generator panics at a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut crate::Cli::command(), "midcall", &mut script);
        terminal::out(String::from_utf8(script)?);
        Ok(ExitCode::SUCCESS)
    }
}

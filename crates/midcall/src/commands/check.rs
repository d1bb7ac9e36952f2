//! `midcall check`

use std::path::PathBuf;
use std::process::ExitCode;

use midcall_core::address::Policy;

use crate::options::{AllowFlags, Fatal, FileDefaults, FileError};
use crate::terminal::{self, CAUTION, GOOD, paint, safe};

#[derive(clap::Args)]
pub struct Check {
    file: PathBuf,
    #[command(flatten)]
    allow: AllowFlags,
    #[command(flatten)]
    defaults: FileDefaults,
}

impl Check {
    pub fn run(self) -> Result<ExitCode, Fatal> {
        let catalog = match self.defaults.load_checking(&self.file, Some(Policy(self.allow.allow))) {
            Ok(catalog) => catalog,
            Err(faults @ FileError::Faulty(..)) => {
                terminal::error(&faults);
                return Ok(ExitCode::FAILURE);
            }
            Err(unreadable) => return Err(unreadable.into()),
        };
        for tool in catalog.tools() {
            tool.advice.iter().for_each(|advice| {
                terminal::out(format_args!("{}: {}: {advice}", paint(CAUTION, "advice"), tool.name))
            });
        }
        let count = catalog.tools().len();
        terminal::out(format_args!(
            "{}: {} has {count} tool{} and no faults",
            paint(GOOD, "ok"),
            safe(self.file.display()),
            if count == 1 { "" } else { "s" }
        ));
        Ok(ExitCode::SUCCESS)
    }
}

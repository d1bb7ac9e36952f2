//! `midcall check`

use std::path::PathBuf;
use std::process::ExitCode;

use midcall_core::address::Policy;
use midcall_core::advice::{self, Advice};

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
            Err(faults @ FileError::Faulty { .. }) => {
                terminal::error(&faults);
                return Ok(ExitCode::FAILURE);
            }
            Err(unreadable) => return Err(unreadable.into()),
        };
        for Advice { subjects, text } in advice::for_catalog(&catalog) {
            let subjects = if subjects.is_empty() { self.file.display().to_string() } else { subjects.join(", ") };
            terminal::out(format_args!("{}: {}: {}", paint(CAUTION, "advice"), safe(subjects), safe(text)));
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

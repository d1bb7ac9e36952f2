//! Flags that several commands share.

use std::error::Error;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use clap::Args;
use midcall_core::address::{Allow, Policy};
use midcall_core::document::{MAX_FILE_BYTES, ParsedFile, Syntax};
use midcall_core::fault::{Fault, Faults};
use midcall_core::load::{self, Fallbacks};
use midcall_core::spec::Retry;
use midcall_core::template::Environment;
use midcall_engine::{Catalog, EgressOptions, EncryptionKey, Location, NewCall};

/// Anything that ends a command with status 2.
pub type Fatal = Box<dyn Error + Send + Sync>;

/// Why a file that the user named cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("{}: {error}", file.display())]
    Unreadable { file: PathBuf, error: std::io::Error },
    #[error("{}", located_lines(file, faults))]
    Faulty { file: PathBuf, faults: Faults },
}

fn located_lines(file: &Path, faults: &Faults) -> String {
    faults.0.iter().map(|fault| located(file, fault)).collect::<Vec<_>>().join("\n")
}

/// A fault, as `file:line: message`.
pub fn located(file: &Path, fault: &Fault) -> String {
    format!("{}{}: {fault}", file.display(), fault.line.map(|line| format!(":{line}")).unwrap_or_default())
}

/// Reads a JSON or YAML file.
pub fn read_document(file: &Path) -> Result<ParsedFile, FileError> {
    let mut bytes = Vec::new();
    let read = File::open(file).and_then(|opened| opened.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes));
    read.map_err(|error| FileError::Unreadable { file: file.into(), error })?;
    ParsedFile::parse(&bytes, Syntax::of(file)).map_err(|faults| FileError::Faulty { file: file.into(), faults })
}

/// Defaults for a tools file that cannot be edited. `MIDCALL_WEBHOOK_SECRET` is a third.
#[derive(Args, Clone, Default)]
pub struct FileDefaults {
    /// Receives the tools that have no URL, unless the file sets `webhook_url`
    #[arg(long, env = "MIDCALL_WEBHOOK_URL", value_name = "URL", hide_env_values = true)]
    webhook_url: Option<String>,
    /// The retry rule of tools that set none: safe, transient, always or never
    #[arg(long, env = "MIDCALL_RETRY", value_name = "RULE", value_parser = retry)]
    retry: Option<Retry>,
}

fn retry(text: &str) -> Result<Retry, serde_json::Error> {
    serde_json::from_value(text.to_lowercase().into())
}

/// A variable that is set to nothing counts as unset.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// Makes that true of flags' variables too. Compose files and Helm charts often leave one blank.
pub fn ignoring_empty_variables(command: clap::Command) -> clap::Command {
    let is_blank = |name: &str| std::env::var_os(name).is_some() && variable(name).is_none();
    let unhook = |flag: clap::Arg| {
        if flag.get_env().is_some_and(|name| is_blank(&name.to_string_lossy())) { flag.env(None) } else { flag }
    };
    command.mut_args(unhook).mut_subcommands(ignoring_empty_variables)
}

impl FileDefaults {
    /// Reads and compiles a tools file.
    pub fn load(&self, file: &Path) -> Result<Catalog, FileError> {
        self.load_checking(file, None)
    }

    /// With a `policy`, an address that is written out and blocked is a fault too.
    pub fn load_checking(&self, file: &Path, policy: Option<Policy>) -> Result<Catalog, FileError> {
        self.compile(&read_document(file)?, policy).map_err(|faults| FileError::Faulty { file: file.into(), faults })
    }

    /// Compiles a tools file, with `${NAME}` from the process's environment.
    pub fn compile(&self, document: &ParsedFile, policy: Option<Policy>) -> Result<Catalog, Faults> {
        self.compile_in(&|name| std::env::var(name).ok(), document, policy)
    }

    /// The same, with `${NAME}` from `environment`.
    pub fn compile_in(
        &self,
        environment: Environment,
        document: &ParsedFile,
        policy: Option<Policy>,
    ) -> Result<Catalog, Faults> {
        let fallbacks = Fallbacks {
            webhook_url: self.webhook_url.clone(),
            webhook_secret: variable("MIDCALL_WEBHOOK_SECRET"),
            retry: self.retry,
            policy,
        };
        let catalog = load::file(document, environment, &fallbacks)?;
        midcall_engine::check_certificates(&catalog).map(|()| catalog)
    }
}

#[derive(Args, Clone, Default)]
pub struct AllowFlags {
    /// Permit an address that is not public: an address, CIDR range or host name, with an optional :port
    #[arg(long, env = "MIDCALL_ALLOW", value_name = "X", value_delimiter = ',')]
    pub allow: Vec<Allow>,
}

#[derive(Args, Clone, Default)]
pub struct NetworkFlags {
    #[command(flatten)]
    pub allow: AllowFlags,
    /// Send every request through this HTTP proxy, by CONNECT
    #[arg(long, env = "MIDCALL_PROXY", value_name = "URL", hide_env_values = true)]
    proxy: Option<String>,
    /// PEM certificates to trust beside the system's
    #[arg(long, env = "MIDCALL_CA_FILE", value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

impl NetworkFlags {
    /// The flags as options for outbound connections.
    pub fn egress(&self) -> Result<EgressOptions, Fatal> {
        let read = |file: &PathBuf| {
            std::fs::read_to_string(file).map_err(|error| FileError::Unreadable { file: file.clone(), error })
        };
        Ok(EgressOptions {
            allow: self.allow.allow.clone(),
            // Parsed here, since clap would repeat a faulty URL with its password.
            proxy: self.proxy.as_deref().map(str::parse).transpose()?,
            extra_roots: self.ca_file.as_ref().map(read).transpose()?,
            network: None,
        })
    }
}

#[derive(Args, Clone, Default)]
pub struct VarFlags {
    /// A variable of the call. from_number, to_number and call_id set those
    #[arg(long = "var", value_name = "K=V", value_parser = assignment)]
    vars: Vec<(String, String)>,
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("write it as NAME=VALUE")
}

impl VarFlags {
    /// A call with these variables.
    pub fn new_call(&self) -> NewCall {
        let given = |name: &str| self.vars.iter().rfind(|(key, _)| key == name).map(|(_, value)| value.clone());
        let vars = Some(self.vars.iter().map(|(name, value)| (name.clone(), value.as_str().into())).collect());
        NewCall {
            id: given("call_id"),
            from_number: given("from_number"),
            to_number: given("to_number"),
            vars,
            ..NewCall::default()
        }
    }
}

#[derive(Args, Clone)]
pub struct DatabaseFlag {
    /// A SQLite file or a postgres:// URL
    #[arg(
        long,
        env = "MIDCALL_DATABASE",
        value_name = "PATH_OR_URL",
        default_value = "midcall.db",
        hide_env_values = true
    )]
    database: String,
}

impl DatabaseFlag {
    /// Where the store is.
    pub fn location(&self) -> Result<Location, Fatal> {
        Ok(self.database.parse()?)
    }
}

/// The key in this environment variable, if it is set.
pub fn encryption_key(name: &str) -> Result<Option<EncryptionKey>, Fatal> {
    Ok(variable(name).map(|key| key.parse()).transpose().map_err(|error| format!("{name}: {error}"))?)
}

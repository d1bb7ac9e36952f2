//! `midcall test`

mod compare;
mod play;
mod scenario;
mod secrets;
mod stand_in;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use midcall_egress::Egress;
use midcall_engine::{EgressOptions, Options};
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use self::play::Runner;
use self::scenario::Scenario;
use self::secrets::Secrets;
use self::stand_in::AnswerSource;
use crate::options::{Fatal, FileDefaults, FileError, NetworkFlags, read_document};
use crate::terminal::{self, BAD, GOOD, STRONG, paint, safe};

#[derive(clap::Args)]
pub struct Test {
    /// Files that each describe a conversation
    #[arg(required = true, value_name = "SCENARIO")]
    scenarios: Vec<PathBuf>,
    /// Send the requests to the real endpoints, in place of using the canned answers
    #[arg(long)]
    live: bool,
    /// Also write the results to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    #[command(flatten)]
    network: NetworkFlags,
    #[command(flatten)]
    defaults: FileDefaults,
}

impl Test {
    pub async fn run(self) -> Result<ExitCode, Fatal> {
        let mut report = Report::new("midcall");
        for file in &self.scenarios {
            report.add_test_suite(self.run_one(file).await?);
        }
        if let Some(file) = &self.junit {
            std::fs::write(file, report.to_string()?).map_err(|error| format!("{}: {error}", file.display()))?;
        }
        terminal::out(format_args!("\n{} passed, {} failed", report.tests - report.failures, report.failures));
        Ok(if report.failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    async fn run_one(&self, file: &Path) -> Result<TestSuite, Fatal> {
        let document = read_document(file)?;
        let scenario = Scenario::read(&document).map_err(|faults| FileError::Faulty { file: file.into(), faults })?;
        let Scenario { tools, env, now, call, answers, steps } = scenario;

        let tools = file.parent().unwrap_or(file).join(tools);
        let secrets = Secrets::default();
        let from_process = |name: &str| std::env::var(name).ok().inspect(|value| secrets.add_from_environment(value));
        let environment = |name: &str| env.get(name).filter(|_| !self.live).cloned().or_else(|| from_process(name));
        let catalog = self.defaults.compile_in(&environment, &read_document(&tools)?, None);
        let catalog = catalog.map_err(|faults| FileError::Faulty { file: tools, faults })?;
        let (source, egress) = if self.live { self.live()? } else { (AnswerSource::Canned, EgressOptions::default()) };
        let options = Options { tools: catalog, egress, calendar: now, ..Options::default() };
        let mut runner = Runner::start(options, source, secrets, answers, call).await?;

        let name = safe(file.display());
        terminal::out(paint(STRONG, &name));
        let mut suite = TestSuite::new(&name);
        for (index, step) in steps.into_iter().enumerate() {
            let title = safe(format_args!("{}. {}", index + 1, step.about.as_ref().unwrap_or(&step.invoke)));
            let started = Instant::now();
            let faults =
                runner.play(index, step, &document).await.map_err(|error| format!("{name}: {title}: {error}"))?;
            let lines: Vec<_> = faults.0.iter().map(|fault| safe(crate::options::located(file, fault))).collect();
            let mark = if lines.is_empty() { paint(GOOD, "ok  ") } else { paint(BAD, "FAIL") };
            terminal::out(format_args!("  {mark} {title}"));
            for line in &lines {
                terminal::out(format_args!("       {line}"));
            }
            let mut case = TestCase::new(title, junit_status(&lines));
            case.set_classname(&name).set_time(started.elapsed());
            suite.add_test_case(case);
        }
        runner.stop().await?;
        Ok(suite)
    }

    fn live(&self) -> Result<(AnswerSource, EgressOptions), Fatal> {
        let egress = self.network.egress()?;
        if egress.proxy.is_some() {
            return Err("--live cannot use a proxy, because its requests pass through a server on this machine".into());
        }
        Ok((AnswerSource::Live(Egress::new(egress.clone())?.client(Vec::new())), egress))
    }
}

fn junit_status(differences: &[String]) -> TestCaseStatus {
    let Some(first) = differences.first() else { return TestCaseStatus::success() };
    let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
    status.set_message(first).set_description(differences.join("\n"));
    status
}

//! An empty folder to run commands in, for tests of what they print.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

const LONGEST_WAIT: Duration = Duration::from_secs(30);

pub struct Desk(pub tempfile::TempDir);

pub struct Finished {
    pub status: i32,
    pub out: String,
    pub err: String,
}

/// A command that is killed when this is dropped.
pub struct Running {
    child: Child,
    lines: Receiver<String>,
}

impl Desk {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        std::fs::write(self.0.path().join(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    /// With an empty environment.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_midcall"));
        command.args(arguments).current_dir(self.0.path()).env_clear();
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Finished {
        finish(&mut self.command(arguments))
    }

    pub fn start(&self, arguments: &[&str]) -> Running {
        start(&mut self.command(arguments))
    }

    /// `midcall listen` on a free port, and its URL.
    pub fn listen(&self, secret: &str, flags: &[&str]) -> (Running, String) {
        let listener = self.start(&[&["listen", "--listen", "127.0.0.1:0", "--secret", secret], flags].concat());
        let url = listener.last_word_of("listening");
        (listener, url)
    }
}

pub fn finish(command: &mut Command) -> Finished {
    let output = command.output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Finished { status: output.status.code().unwrap(), out, err }
}

pub fn start(command: &mut Command) -> Running {
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let (output, (sender, lines)) = (BufReader::new(child.stdout.take().unwrap()), channel());
    std::thread::spawn(move || output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
    Running { child, lines }
}

impl Running {
    /// What it prints up to the end of the next line that holds `text`.
    pub fn until(&self, text: &str) -> String {
        let mut printed = String::new();
        while !printed.contains(text) {
            printed += &self.lines.recv_timeout(LONGEST_WAIT).unwrap_or_else(|_| panic!("no `{text}` in:\n{printed}"));
            printed.push('\n');
        }
        printed
    }

    pub fn last_word_of(&self, text: &str) -> String {
        self.until(text).split_whitespace().last().unwrap().to_owned()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// One request, as it is written. Gives the status and the body.
pub fn send(url: &str, line: &str, headers: &[String], body: &str) -> (u16, String) {
    let mut socket = TcpStream::connect(url.trim_start_matches("http://")).unwrap();
    let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
    let length = body.len();
    write!(
        socket,
        "{line} HTTP/1.1\r\nHost: x\r\nConnection: close\r\nContent-Length: {length}\r\n{headers}\r\n{body}"
    )
    .unwrap();
    let mut answer = String::new();
    socket.read_to_string(&mut answer).unwrap();
    (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.to_owned())
}

#[track_caller]
pub fn holds(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no `{part}` in:\n{text}");
    }
}

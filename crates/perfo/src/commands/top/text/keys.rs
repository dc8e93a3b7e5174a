//! The single keys of `top --stdio`, and the questions that they ask.

use std::io::{self, Write};
use std::str::FromStr;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use perfo_view::text::printable;

use super::Display;
use crate::commands::top::delay;

const KEYS: &str = "
d  seconds between refreshes     s  annotate a function
e  number of rows                S  stop annotating
E  event to show                 F  least percentage of an annotated line
f  least samples of a row        K  hide or show the kernel
z  start from zero, or fade      U  hide or show user space
q  quit

Press a key: ";

impl Display<'_> {
    /// Reads a key and acts on it. False to quit.
    pub(super) fn obey_key(&mut self) -> Result<bool> {
        let mut key = read_key(b'q')?;
        if !b"deEfFsSKUzqQ".contains(&key) {
            write!(self.out, "{KEYS}")?;
            self.out.flush()?;
            key = read_key(b'q')?;
        }
        let shared = &self.feed.shared;
        match key {
            b'd' => {
                if let Ok(delay) = delay(&self.ask("Seconds between refreshes")?) {
                    shared.pace().delay = delay;
                }
            }
            b'e' => self.style.most_rows = self.ask_number("Number of rows")?.or(self.style.most_rows),
            b'E' => {
                let names = self.section_names.iter().map(printable);
                let names: Vec<_> = names.enumerate().map(|(number, name)| format!("{number} {name}")).collect();
                self.section = self.ask_number(&format!("Event ({})", names.join(", ")))?.unwrap_or(self.section);
            }
            b'f' => {
                self.style.least_samples =
                    self.ask_number("Least samples of a row")?.unwrap_or(self.style.least_samples)
            }
            b'F' => self.least_percent = self.ask_number("Least percentage of a line")?.unwrap_or(self.least_percent),
            b's' => self.annotated = Some((self.ask("Function")?, None)).filter(|(name, _)| !name.is_empty()),
            b'S' => self.annotated = None,
            b'K' => shared.pace().hide_kernel ^= true,
            b'U' => shared.pace().hide_user ^= true,
            b'z' => _ = shared.controls.zero.fetch_not(Relaxed),
            b'q' | b'Q' => return Ok(false),
            _ => {}
        }
        Ok(true)
    }

    fn ask_number<T: FromStr>(&mut self, question: &str) -> Result<Option<T>> {
        Ok(self.ask(question)?.parse().ok())
    }

    fn ask(&mut self, question: &str) -> Result<String> {
        let mut answer = Vec::new();
        writeln!(self.out)?;
        loop {
            write!(self.out, "\r\x1b[K{question}: {}", printable(&answer))?;
            self.out.flush()?;
            match read_key(b'\n')? {
                b'\n' | b'\r' => return Ok(String::from_utf8_lossy(&answer).trim().to_owned()),
                b'\x08' | b'\x7f' => drop(answer.pop()),
                byte => answer.push(byte),
            }
        }
    }
}

/// The next byte that was typed, or `at_end` if the terminal has gone.
fn read_key(at_end: u8) -> io::Result<u8> {
    let mut byte = [at_end];
    rustix::io::retry_on_intr(|| rustix::io::read(io::stdin(), &mut byte))?;
    Ok(byte[0])
}

//! A pseudo-terminal with perfo in it, and the screen that a user would see.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use crate::listings::plain;
use crate::support::{PERFO, Sandbox};

/// The down arrow.
pub const DOWN: &str = "\x1b[B";
/// Only a test that is about to fail waits this long.
const PATIENCE: Duration = Duration::from_secs(90);

/// perfo on a terminal of 80 by 24. It is killed when this is dropped.
pub struct Terminal {
    child: Child,
    keyboard: File,
    device: File,
    emulator: vt100::Parser,
}

impl Terminal {
    /// Runs perfo with the words of `line`, and with these variables set.
    pub fn start(sandbox: &Sandbox, line: &str, variables: &[(&str, &str)]) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let keyboard = File::from(openpt(flags).unwrap());
        unlockpt(&keyboard).unwrap();
        let device = File::from(ioctl_tiocgptpeer(&keyboard, flags).unwrap());
        tcsetwinsize(&keyboard, Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
        let mut command = sandbox.command("setsid");
        command.args(["--ctty", PERFO]).args(line.split(' ')).env("TERM", "xterm").envs(variables.iter().copied());
        let end = || device.try_clone().unwrap();
        let child = command.stdin(end()).stdout(end()).stderr(end()).spawn().unwrap();
        Self {
            child,
            keyboard,
            device,
            emulator: vt100::Parser::new(24.try_into().unwrap(), 80.try_into().unwrap(), 0),
        }
    }

    /// Types `keys`.
    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Changes the size of the terminal.
    pub fn resize(&mut self, columns: u16, rows: u16) -> &mut Self {
        self.emulator.screen_mut().set_size(rows.try_into().unwrap(), columns.try_into().unwrap());
        tcsetwinsize(&self.keyboard, Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
        self
    }

    /// The cells of the screen.
    pub fn screen(&self) -> &vt100::Screen {
        self.emulator.screen()
    }

    /// The lines of the screen, with single spaces.
    pub fn lines(&self) -> Vec<String> {
        self.screen().rows(0, u16::MAX).map(|line| plain(&line)).collect()
    }

    /// Waits until the screen passes `test`.
    #[track_caller]
    pub fn until(&mut self, what: &str, test: impl Fn(&Self) -> bool) -> &mut Self {
        let start = Instant::now();
        while !test(self) {
            let has_ended = self.child.try_wait().unwrap().is_some();
            let is_hopeless = (!self.read() && has_ended) || start.elapsed() > PATIENCE;
            assert!(!is_hopeless, "waited for {what}:\n{}", self.screen().contents());
        }
        self
    }

    /// Waits until a line has `text`.
    #[track_caller]
    pub fn shows(&mut self, text: &str) -> &mut Self {
        self.until(text, |it| it.lines().iter().any(|line| line.contains(text)))
    }

    /// Waits until no line has `text`.
    #[track_caller]
    pub fn hides(&mut self, text: &str) -> &mut Self {
        self.until(&format!("no {text}"), |it| !it.lines().iter().any(|line| line.contains(text)))
    }

    /// Waits until the line at the cursor has `text`.
    #[track_caller]
    pub fn selects(&mut self, text: &str) -> &mut Self {
        let is_selected =
            |it: &Self, row| it.screen().cell(row, 0).is_some_and(|cell| cell.bgcolor() == vt100::Color::Idx(7));
        self.until(&format!("the cursor on {text}"), |it| {
            (0..).zip(it.lines()).any(|(row, line)| is_selected(it, row) && line.contains(text))
        })
    }

    /// Sends perfo a signal.
    pub fn signal(&mut self, signal: Signal) -> &mut Self {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
        self
    }

    /// Waits for perfo to end, and expects that it has left the terminal as it found it.
    #[track_caller]
    pub fn ends(&mut self) -> ExitStatus {
        let start = Instant::now();
        while self.child.try_wait().unwrap().is_none() {
            assert!(start.elapsed() < PATIENCE, "it goes on:\n{}", self.screen().contents());
            self.read();
        }
        while self.read() {}
        let screen = self.screen();
        assert!(!screen.alternate_screen() && !screen.hide_cursor());
        assert_eq!(screen.mouse_protocol_mode(), vt100::MouseProtocolMode::None);
        assert!(tcgetattr(&self.device).unwrap().local_modes.contains(LocalModes::ECHO | LocalModes::ICANON));
        self.child.wait().unwrap()
    }

    /// Takes in what perfo has written. False if nothing came for a moment.
    fn read(&mut self) -> bool {
        let moment = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
        let mut bytes = [0; 1 << 16];
        let is_ready = poll(&mut [PollFd::new(&self.keyboard, PollFlags::IN)], Some(&moment)) == Ok(1);
        let count = if is_ready { self.keyboard.read(&mut bytes).unwrap_or(0) } else { 0 };
        self.emulator.process(&bytes[..count]);
        count > 0
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

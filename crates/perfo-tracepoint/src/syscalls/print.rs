//! Prints the arguments and results of system calls, as `trace` shows them.

use std::io::{self, Write};

use perfo_data::text::Append;

use super::{Kind, Syscall, errno_name, errno_of};
use crate::text::{push_hex, push_quoted};

const AT_FDCWD: i32 = -100;
const F_GETFL: u32 = 3;
const F_SETFL: u32 = 4;

/// What a call was given.
#[derive(Clone, Debug, Default)]
pub struct Arguments {
    /// The six registers.
    pub values: [u64; 6],
    /// The strings that were captured, each with the position of the argument that points to it.
    pub strings: Vec<(usize, Box<[u8]>)>,
}

impl Arguments {
    /// The string that the argument at `position` points to.
    pub fn string(&self, position: usize) -> Option<&[u8]> {
        self.strings.iter().find(|(at, _)| *at == position).map(|(_, text)| &**text)
    }
}

/// What the calling task's numbers stand for.
pub trait Scene {
    /// Appends `<path>` if it is known what `fd` is open on.
    fn push_file(&self, fd: i32, out: &mut Vec<u8>);
    /// Appends ` (name)` if the task `tid` is known.
    fn push_task(&self, tid: i32, out: &mut Vec<u8>);
}

/// How much to spell out.
#[derive(Clone, Copy, Debug)]
pub struct Style {
    /// Puts each parameter's name before its value.
    pub names: bool,
    /// Shows arguments that are zero.
    pub zeros: bool,
    /// Prints `PROT_READ` for `READ`.
    pub prefixes: bool,
}

impl Style {
    /// Starts an item of the list that began at `start`.
    pub fn push_label(self, name: &str, start: usize, out: &mut Vec<u8>) {
        if out.len() > start {
            out.extend_from_slice(b", ");
        }
        if self.names {
            out.extend_from_slice(name.as_bytes());
            out.extend_from_slice(b": ");
        }
    }
}

impl Syscall {
    /// Appends `fd: 3, count: 832`.
    pub fn print_arguments(&self, arguments: &Arguments, style: Style, scene: &impl Scene, out: &mut Vec<u8>) {
        let (start, unused) = (out.len(), self.unused(&arguments.values));
        for (position, (parameter, &value)) in self.parameters.iter().zip(&arguments.values).enumerate() {
            let kind = self.refined(position, &arguments.values).unwrap_or(&parameter.kind);
            let is_wide = matches!(kind, Kind::Long | Kind::Size | Kind::Hex | Kind::Path | Kind::Text);
            let is_zero = if is_wide { value == 0 } else { value as u32 == 0 };
            if unused.contains(&position) || (is_zero && !parameter.shows_zero && !style.zeros) {
                continue;
            }
            style.push_label(parameter.name, start, out);
            match arguments.string(position) {
                Some(text) => push_quoted(out, text),
                None => print_value(kind, value, style, scene, out),
            }
        }
    }

    /// Appends `3`, or `-1 ENOENT (No such file or directory)`.
    pub fn print_result(
        &self,
        arguments: Option<&Arguments>,
        result: i64,
        style: Style,
        scene: &impl Scene,
        out: &mut Vec<u8>,
    ) {
        let Some(errno) = errno_of(result) else {
            let gives_flags = self.name == "fcntl" && arguments.is_some_and(|it| it.values[1] as u32 == F_GETFL);
            return print_value(
                if gives_flags { &self.open_flags } else { &self.result },
                result.cast_unsigned(),
                style,
                scene,
                out,
            );
        };
        // The numbers from 512 on never reach programs, so the C library has no words for them.
        let message = match ::syscalls::Errno::new(errno).description().filter(|_| errno >= 512) {
            Some(message) => message.to_owned(),
            None => io::Error::from_raw_os_error(errno).to_string(),
        };
        let message = message.split(" (os error").next().unwrap_or_default();
        // Writing to a vector cannot fail.
        let _ = write!(out, "-1 {} ({message})", errno_name(errno).unwrap_or("(unknown)"));
    }

    /// The positions of arguments that the kernel ignores, given the others. They hold whatever was in the register.
    fn unused(&self, values: &[u64; 6]) -> &'static [usize] {
        const CREATES: u64 = 0o100 | 0o20000000;
        const ANONYMOUS: u64 = 0x20;
        const MOVES_TO: u64 = 2 | 4;
        match &*self.name {
            "open" if values[1] & CREATES == 0 => &[2],
            "openat" if values[2] & CREATES == 0 => &[3],
            "mmap" if values[3] & ANONYMOUS != 0 => &[4, 5],
            "mremap" if values[3] & MOVES_TO == 0 => &[4],
            // Commands that only ask.
            "fcntl" if matches!(values[1] as u32, 1 | 3 | 9 | 11 | 1025 | 1032 | 1034) => &[2],
            // The attributes that come with a flag of the command.
            "bpf" if values[0] & 0xffff_0000 == 0 => &[3, 4],
            "futex" => match values[1] & 0x7f {
                0 => &[4, 5],
                1 => &[3, 4, 5],
                3 => &[5],
                6 | 13 => &[2, 4, 5],
                7 | 8 => &[2, 3, 4, 5],
                9 => &[4],
                10 => &[3, 4],
                _ => &[],
            },
            _ => &[],
        }
    }

    /// The kind of an argument whose meaning depends on another.
    fn refined(&self, position: usize, values: &[u64; 6]) -> Option<&Kind> {
        match (position, &*self.name) {
            // Only the internet families number their protocols as IP does.
            (2, "socket") if !matches!(values[0] as u32, 2 | 10) => Some(&Kind::Int),
            (2, "fcntl") if values[1] as u32 == F_SETFL => Some(&self.open_flags),
            // The address of a lock or an owner.
            (2, "fcntl") if matches!(values[1] as u32, 5..=7 | 15 | 16 | 36..=38) => Some(&Kind::Hex),
            (1.., "prctl") if values[position] > u64::from(u32::MAX) => Some(&Kind::Hex),
            _ => None,
        }
    }
}

fn print_value(kind: &Kind, value: u64, style: Style, scene: &impl Scene, out: &mut Vec<u8>) {
    let int = value as i32;
    match kind {
        Kind::Int | Kind::NewDescriptor => _ = out.decimal(int),
        Kind::Unsigned => _ = out.decimal(int.cast_unsigned()),
        Kind::Ready if value == 0 => out.extend_from_slice(b"0 (Timeout)"),
        Kind::Long | Kind::Ready => _ = out.decimal(value.cast_signed()),
        Kind::Size => _ = out.decimal(value),
        Kind::Hex | Kind::Path | Kind::Text if value == 0 => out.push(b'0'),
        Kind::Hex | Kind::Path | Kind::Text => push_hex(out, value),
        Kind::Directory if int == AT_FDCWD => out.extend_from_slice(if style.prefixes { b"AT_FDCWD" } else { b"CWD" }),
        Kind::Descriptor | Kind::Directory => {
            out.decimal(int);
            scene.push_file(int, out);
        }
        Kind::Task => {
            out.decimal(int);
            scene.push_task(int, out);
        }
        Kind::Named(set) if set.name == "ioctl" && !set.has(int.cast_unsigned()) => print_ioctl(value as u32, out),
        Kind::Named(set) => set.print(int.cast_unsigned(), style.prefixes, out),
    }
}

/// The parts of a request that has no name: direction, driver, number and size.
fn print_ioctl(request: u32, out: &mut Vec<u8>) {
    let direction = ["NONE", "WRITE", "READ", "READ|WRITE"][(request >> 30) as usize];
    let _ =
        write!(out, "({direction}, {:#x}, {:#x}, {:#x})", request >> 8 & 0xff, request & 0xff, request >> 16 & 0x3fff);
}

#[cfg(test)]
mod tests {
    use super::super::Table;
    use super::*;

    impl Scene for () {
        fn push_file(&self, _: i32, out: &mut Vec<u8>) {
            out.extend(b"<file>");
        }
        fn push_task(&self, _: i32, _: &mut Vec<u8>) {}
    }

    fn line(machine: &str, number: i64, values: [i64; 6], result: i64) -> String {
        let (table, style) = (Table::new(machine), Style { names: true, zeros: false, prefixes: false });
        let call = table.get(number).unwrap();
        let mut out = format!("{}(", call.name).into_bytes();
        let mut list = Vec::new();
        call.print_arguments(
            &Arguments { values: values.map(i64::cast_unsigned), strings: vec![] },
            style,
            &(),
            &mut list,
        );
        out.extend(list.into_iter().chain(*b") = "));
        call.print_result(None, result, style, &(), &mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn numbers_and_flags_follow_the_architecture() {
        let expected = "openat(dfd: CWD, filename: 0x7f0000000010, flags: RDONLY|DIRECTORY) = -1 ENOENT (No such file or directory)";
        assert_eq!(line("x86_64", 257, [0xffff_ff9c, 0x7f00_0000_0010, 0o200000, 77, 1, 2], -2), expected);
        assert_eq!(line("aarch64", 56, [-100, 0x7f00_0000_0010, 0o40000, 77, 1, 2], -2), expected);
        assert_eq!(line("i686", 6, [3, 1, 1, 1, 1, 1], 0), "close(fd: 3<file>) = 0");
    }

    #[test]
    fn fields_flags_and_unnamed_bits_combine() {
        assert_eq!(
            line("x86_64", 41, [2, 0o2000001 | 0x40, 6, 0, 0, 0], 3),
            "socket(family: INET, type: STREAM|CLOEXEC|0x40, protocol: TCP) = 3"
        );
        assert_eq!(
            line("x86_64", 9, [0, 8, 0, 0x22, -1, 0], 4096),
            "mmap(len: 8, prot: NONE, flags: PRIVATE|ANONYMOUS) = 0x1000"
        );
    }

    #[test]
    fn every_kind_in_the_signatures_exists() {
        let sets = super::super::Constants::load("x86_64");
        let lines = include_str!("signatures.txt").lines().filter(|line| !line.starts_with('#'));
        for (_, kind) in lines.flat_map(str::split_whitespace).filter_map(|word| word.split_once([':', '='])) {
            assert!(kind == "x" || !matches!(Kind::parse(kind.trim_end_matches('!'), &sets), Kind::Hex), "{kind}");
        }
    }
}

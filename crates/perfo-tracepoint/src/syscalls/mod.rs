//! System calls: their names on each architecture, their parameters, and how to print their values.

mod constants;
mod print;

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use constants::Constants;
pub use print::{Arguments, Scene, Style};

/// The numbers of an architecture's calls, and their names.
fn numbering(arch: &str) -> Vec<(i32, &'static str)> {
    macro_rules! of {
        ($arch:ident) => {
            ::syscalls::$arch::Sysno::iter().map(|call| (call.id(), call.name().trim_start_matches("r#"))).collect()
        };
    }
    match arch {
        "x86_64" => of!(x86_64),
        "x86" => of!(x86),
        "aarch64" => of!(aarch64),
        "arm" => of!(arm),
        "riscv64" => of!(riscv64),
        "loongarch64" => of!(loongarch64),
        "s390x" => of!(s390x),
        "powerpc64" => of!(powerpc64),
        _ => Vec::new(),
    }
}

/// The symbolic name of an error number, such as `ENOENT`.
pub fn errno_name(errno: i32) -> Option<&'static str> {
    ::syscalls::Errno::new(errno).name()
}

/// The error number that a call's `result` stands for, if it failed.
pub fn errno_of(result: i64) -> Option<i32> {
    (-4095..0).contains(&result).then(|| -result as i32)
}

/// How to print a value.
#[derive(Clone, Debug)]
enum Kind {
    Int,
    Unsigned,
    Long,
    Size,
    Hex,
    /// The address of a file's name.
    Path,
    /// The address of another string.
    Text,
    Descriptor,
    /// A descriptor, or `AT_FDCWD`.
    Directory,
    Task,
    /// As a result: a descriptor that the call made.
    NewDescriptor,
    /// As a result: how many descriptors are ready.
    Ready,
    Named(Arc<Constants>),
}

impl Kind {
    fn parse(word: &str, sets: &HashMap<&str, Arc<Constants>>) -> Self {
        match word {
            "" => Self::Int,
            "u" => Self::Unsigned,
            "l" => Self::Long,
            "z" => Self::Size,
            "x" => Self::Hex,
            "path" => Self::Path,
            "text" => Self::Text,
            "fd" => Self::Descriptor,
            "dir" => Self::Directory,
            "pid" => Self::Task,
            "new" => Self::NewDescriptor,
            "ready" => Self::Ready,
            set => sets.get(set).cloned().map_or(Self::Hex, Self::Named),
        }
    }
}

#[derive(Clone, Debug)]
struct Parameter {
    name: &'static str,
    kind: Kind,
    shows_zero: bool,
}

/// One system call.
#[derive(Clone, Debug)]
pub struct Syscall {
    /// Its number.
    pub number: i64,
    /// Its name, or `syscall_NUMBER` if that is not known.
    pub name: Cow<'static, str>,
    parameters: Vec<Parameter>,
    result: Kind,
    /// The flags of `open`, which some commands of `fcntl` take or give.
    open_flags: Kind,
}

/// What is shown of a call whose parameters are not known.
const UNKNOWN_SIGNATURE: &str = "arg0:x arg1:x arg2:x arg3:x arg4:x arg5:x";

impl Syscall {
    fn new(
        number: i64,
        name: Cow<'static, str>,
        signature: &'static str,
        sets: &HashMap<&str, Arc<Constants>>,
    ) -> Self {
        let (parameters, result) = signature.split_once('=').unwrap_or((signature, "l"));
        let parameters = parameters.split_whitespace().map(|word| {
            let (name, kind) = word.split_once(':').unwrap_or((word, ""));
            Parameter { name, kind: Kind::parse(kind.trim_end_matches('!'), sets), shows_zero: kind.ends_with('!') }
        });
        let (result, open_flags) = (Kind::parse(result, sets), Kind::parse("open", sets));
        Self { number, name, parameters: parameters.collect(), result, open_flags }
    }

    /// A call that is in no table.
    pub fn unknown(number: i64) -> Self {
        Self::new(number, format!("syscall_{number}").into(), UNKNOWN_SIGNATURE, &HashMap::new())
    }

    /// The positions of the parameters that name files.
    pub fn paths(&self) -> impl Iterator<Item = usize> {
        self.parameters.iter().enumerate().filter(|(_, it)| matches!(it.kind, Kind::Path)).map(|(index, _)| index)
    }

    /// The position of the parameter `name`, if it points to a string.
    pub fn string_parameter(&self, name: &str) -> Option<usize> {
        self.parameters.iter().position(|it| it.name == name && matches!(it.kind, Kind::Path | Kind::Text))
    }

    /// Whether a parameter points to a path or another string.
    pub fn takes_string(&self) -> bool {
        self.parameters.iter().any(|parameter| matches!(parameter.kind, Kind::Path | Kind::Text))
    }

    /// Whether a parameter is a file descriptor.
    pub fn takes_descriptor(&self) -> bool {
        self.parameters.iter().any(|parameter| matches!(parameter.kind, Kind::Descriptor | Kind::Directory))
    }

    /// Whether its result is a new file descriptor.
    pub fn makes_descriptor(&self) -> bool {
        matches!(self.result, Kind::NewDescriptor)
    }

    /// The name of its own tracepoint in the group `syscalls`.
    pub fn entry_tracepoint(&self) -> String {
        let name = &*self.name;
        match name {
            "stat" | "lstat" | "fstat" | "uname" => format!("sys_enter_new{name}"),
            "umount2" => "sys_enter_umount".into(),
            "sendfile" => "sys_enter_sendfile64".into(),
            _ => format!("sys_enter_{name}"),
        }
    }
}

/// The system calls of one architecture.
#[derive(Clone, Debug)]
pub struct Table {
    arch: &'static str,
    /// By number.
    calls: Vec<Option<Arc<Syscall>>>,
}

impl Table {
    /// The calls of the machine for which `uname -m` prints `machine`. Empty if its numbers are not known.
    pub fn new(machine: &str) -> Self {
        let arch = match machine {
            "i386" | "i486" | "i586" | "i686" => "x86",
            "arm64" => "aarch64",
            "ppc64" | "ppc64le" => "powerpc64",
            _ if machine.starts_with("arm") => "arm",
            _ => ["x86_64", "x86", "aarch64", "riscv64", "loongarch64", "s390x", "powerpc64"]
                .into_iter()
                .find(|arch| *arch == machine)
                .unwrap_or_default(),
        };
        // PowerPC has its own values for many flags, which are left as numbers.
        let sets = if arch == "powerpc64" { HashMap::new() } else { Constants::load(arch) };
        let signatures: HashMap<_, _> =
            include_str!("signatures.txt").lines().map(|line| line.split_once(' ').unwrap_or((line, ""))).collect();
        let mut calls = Vec::new();
        for (number, name) in numbering(arch) {
            // Newer architectures' tables have the call under an older name.
            let name = if name == "fstatat" { "newfstatat" } else { name };
            let signature = signatures.get(name).unwrap_or(&UNKNOWN_SIGNATURE);
            let index = number.cast_unsigned() as usize;
            calls.resize(calls.len().max(index + 1), None);
            calls[index] = Some(Arc::new(Syscall::new(number.into(), name.into(), signature, &sets)));
        }
        Self { arch, calls }
    }

    /// The calls of the 32-bit programs that this 64-bit architecture also runs.
    pub fn narrow(&self) -> Option<Self> {
        [("x86_64", "x86"), ("aarch64", "arm")].iter().find(|pair| pair.0 == self.arch).map(|pair| Self::new(pair.1))
    }

    /// The call with this number.
    #[inline]
    pub fn get(&self, number: i64) -> Option<&Arc<Syscall>> {
        self.calls.get(usize::try_from(number).ok()?)?.as_ref()
    }

    /// The call whose [`entry_tracepoint`](Syscall::entry_tracepoint) is `name`.
    pub fn with_entry_tracepoint(&self, name: &str) -> Option<&Arc<Syscall>> {
        self.iter().find(|call| call.entry_tracepoint() == name)
    }

    /// Every call, by number.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<Syscall>> + Clone {
        self.calls.iter().flatten()
    }
}

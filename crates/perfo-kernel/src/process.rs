//! Running tasks, as /proc describes them.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Fields of a `stat` file, as proc(5) numbers them.
const STATE: usize = 3;
const START_TIME: usize = 22;
const START_STACK: usize = 28;

/// One thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Task {
    /// Its process.
    pub pid: u32,
    /// The thread itself.
    pub tid: u32,
}

/// What `/proc/TID/stat` says of a thread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    /// Its name, of at most 15 bytes.
    pub name: Vec<u8>,
    /// The parent of its process.
    pub parent: u32,
    /// It has ended, and waits to be reaped.
    pub ended: bool,
}

impl Task {
    /// The thread `tid`, if it exists.
    pub fn of_thread(tid: u32) -> Option<Self> {
        Some(Self { pid: status_field(tid, "Tgid")?.parse().ok()?, tid })
    }

    /// Its name, parent and state; none if it is gone.
    pub fn describe(self) -> Option<Description> {
        parse_stat(&fs::read(self.stat_path()).ok()?)
    }

    pub(crate) fn stat_path(self) -> String {
        format!("/proc/{}/task/{}/stat", self.pid, self.tid)
    }

    /// Whether it still runs.
    pub fn is_alive(self) -> bool {
        self.describe().is_some_and(|task| !task.ended)
    }

    /// The id by which it knows itself, which differs in a container.
    pub fn own_id(self) -> Option<u32> {
        status_field(self.tid, "NSpid")?.split_whitespace().next_back()?.parse().ok()
    }

    /// When it was created, in clock ticks since the machine started.
    pub fn start_ticks(self) -> Option<u64> {
        stat_numbers(&self.stat_path(), START_TIME).map(|[ticks]| ticks)
    }

    /// How long ago it was created.
    pub fn age(self) -> Option<std::time::Duration> {
        let ticks = self.start_ticks()?;
        let born = std::time::Duration::from_millis(ticks.checked_mul(1000)? / rustix::param::clock_ticks_per_second());
        Some(crate::clock::now(libc::CLOCK_BOOTTIME)?.saturating_sub(born))
    }

    /// Where the stack of its process's first thread began, if we may inspect it.
    pub fn first_stack_pointer(self) -> Option<u64> {
        stat_numbers(&self.stat_path(), START_STACK).map(|[address]| address).filter(|&address| address != 0)
    }

    /// The real id of its user.
    pub fn owner(self) -> Option<u32> {
        self.real_id("Uid")
    }

    /// The real id of its group.
    pub fn group(self) -> Option<u32> {
        self.real_id("Gid")
    }

    fn real_id(self, field: &str) -> Option<u32> {
        status_field(self.tid, field)?.split('\t').next()?.parse().ok()
    }

    /// The device and inode of each of its namespaces, in the order of a `NAMESPACES` record. Zeros if unknown.
    pub fn namespaces(self) -> [(u64, u64); 7] {
        ["net", "uts", "ipc", "pid", "user", "mnt", "cgroup"].map(|kind| {
            fs::metadata(format!("/proc/{}/ns/{kind}", self.tid)).map_or((0, 0), |link| (link.dev(), link.ino()))
        })
    }
}

fn parse_stat(text: &[u8]) -> Option<Description> {
    // The name may hold any byte, parentheses too.
    let (open, close) = (text.iter().position(|&byte| byte == b'(')?, text.iter().rposition(|&byte| byte == b')')?);
    let mut fields = str::from_utf8(&text[close + 1..]).ok()?.split_whitespace();
    let (state, parent) = (fields.next()?, fields.next()?.parse().ok()?);
    let name = text.get(open + 1..close)?.iter().copied().take(15).collect();
    Some(Description { name, parent, ended: matches!(state, "Z" | "X") })
}

/// The numbers in a task's `stat` file from the field `first` on.
pub(crate) fn stat_numbers<const N: usize>(path: &str, first: usize) -> Option<[u64; N]> {
    // The name before them, in parentheses, may hold anything.
    numbers(String::from_utf8_lossy(&fs::read(path).ok()?).rsplit_once(')')?.1, first - STATE)
}

/// The numbers in a line after so many words.
pub(crate) fn numbers<const N: usize>(line: &str, skipped: usize) -> Option<[u64; N]> {
    let numbers = line.split_whitespace().skip(skipped).take(N).map(|word| word.parse().ok());
    numbers.collect::<Option<Vec<u64>>>()?.try_into().ok()
}

/// The value of one line of `/proc/TASK/status`.
pub fn status_field(task: impl Display, name: &str) -> Option<String> {
    let text = fs::read(format!("/proc/{task}/status")).ok()?;
    let text = String::from_utf8_lossy(&text);
    text.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim().to_owned()))
}

fn numbered_entries(directory: &str) -> Vec<u32> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// `path` as process `pid` sees it.
pub fn as_seen_by(pid: impl Display, path: &Path) -> PathBuf {
    Path::new(&format!("/proc/{pid}/root")).join(path.strip_prefix("/").unwrap_or(path))
}

/// The id of every process that we can see.
pub fn processes() -> Vec<u32> {
    numbered_entries("/proc")
}

/// The processes that descend from any of `ancestors`, apart from this one and its own.
pub fn descendants(ancestors: &[u32]) -> Vec<u32> {
    let family = |pid| Some((Task { pid, tid: pid }.describe().filter(|it| !it.ended)?.parent, pid));
    let mut others: BTreeSet<_> =
        processes().into_iter().filter(|&pid| pid != std::process::id()).filter_map(family).collect();
    let (mut found, mut parents) = (Vec::new(), ancestors.to_vec());
    while let Some(parent) = parents.pop() {
        let children = others.extract_if((parent, 0)..=(parent, u32::MAX), |_| true).map(|(_, child)| child);
        for child in children.filter(|child| !ancestors.contains(child)) {
            found.push(child);
            parents.push(child);
        }
    }
    found
}

/// The threads of a process, the first one first; none if it is gone.
pub fn threads(pid: u32) -> Vec<Task> {
    numbered_entries(&format!("/proc/{pid}/task")).into_iter().map(|tid| Task { pid, tid }).collect()
}

/// Every thread that we can see.
pub fn all_threads() -> Vec<Task> {
    processes().into_iter().flat_map(threads).collect()
}

/// The id of the user who has this name or number.
#[expect(unsafe_code, reason = "only the C library knows every source of user names")]
pub fn find_user(user: &str) -> Option<u32> {
    let name = CString::new(user).ok()?;
    let (mut strings, mut found) = (vec![0; 16 << 10], std::ptr::null_mut());
    // SAFETY: zeros are a valid `passwd`; every pointer is to live memory of the size given.
    let entry = unsafe {
        let mut entry: libc::passwd = std::mem::zeroed();
        libc::getpwnam_r(name.as_ptr(), &raw mut entry, strings.as_mut_ptr(), strings.len(), &raw mut found);
        entry
    };
    if found.is_null() { user.parse().ok() } else { Some(entry.pw_uid) }
}

/// One line of `/proc/PID/maps`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    /// The first address.
    pub start: u64,
    /// The address after the last.
    pub end: u64,
    /// `PROT_*`.
    pub protection: u32,
    /// `MAP_SHARED` or `MAP_PRIVATE`.
    pub flags: u32,
    /// The file offset of `start`.
    pub offset: u64,
    /// The major and minor numbers of the file's device.
    pub device: (u32, u32),
    /// The file's inode.
    pub inode: u64,
    /// The file, a name such as `[stack]`, or nothing.
    pub path: Vec<u8>,
}

impl Mapping {
    /// Whether it may hold code.
    pub fn is_executable(&self) -> bool {
        self.protection & libc::PROT_EXEC as u32 != 0
    }

    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut next = || str::from_utf8(fields.next()?).ok();
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let (start, end) = next()?.split_once('-')?;
        let (access, offset) = (next()?, hex(next()?)?);
        let (major, minor) = next()?.split_once(':')?;
        let inode = next()?.parse().ok()?;
        let bits = [('r', libc::PROT_READ), ('w', libc::PROT_WRITE), ('x', libc::PROT_EXEC)];
        Some(Self {
            start: hex(start)?,
            end: hex(end)?,
            protection: bits.iter().filter(|(letter, _)| access.contains(*letter)).map(|&(_, bit)| bit as u32).sum(),
            flags: if access.ends_with('s') { libc::MAP_SHARED } else { libc::MAP_PRIVATE } as u32,
            offset,
            device: (hex(major)? as u32, hex(minor)? as u32),
            inode,
            path: fields.next().unwrap_or_default().trim_ascii_start().to_vec(),
        })
    }
}

/// The mappings of a thread's process, read as they are asked for, since there may be very many.
pub fn mappings(task: Task) -> io::Result<impl Iterator<Item = Mapping>> {
    let file = File::open(format!("/proc/{}/task/{}/maps", task.pid, task.tid))?;
    Ok(BufReader::new(file).split(b'\n').map_while(Result::ok).filter_map(|line| Mapping::parse(&line)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_hold_parentheses_and_spaces() {
        let task = parse_stat(b"12 (a) Z (b) S 7 12 0").unwrap();
        assert_eq!(task, Description { name: b"a) Z (b".to_vec(), parent: 7, ended: false });
    }

    #[test]
    fn a_path_may_hold_spaces_or_be_absent() {
        let file = Mapping::parse(b"7f00-8f00 r-xp 00002000 fe:01 42      /my app (deleted)").unwrap();
        assert_eq!((file.protection, file.offset, file.device, file.inode), (5, 0x2000, (0xfe, 1), 42));
        assert_eq!(file.path, b"/my app (deleted)");
        assert_eq!(Mapping::parse(b"1000-2000 rw-s 00000000 00:00 0").unwrap().path, b"");
    }

    #[test]
    fn this_function_lies_in_an_executable_mapping_of_this_process() {
        let address = this_function_lies_in_an_executable_mapping_of_this_process as fn() as usize as u64;
        let mut all = mappings(Task::of_thread(std::process::id()).unwrap()).unwrap();
        assert!(all.find(|map| (map.start..map.end).contains(&address)).unwrap().is_executable());
    }

    #[test]
    fn users_are_found_by_name_and_by_number() {
        assert_eq!((find_user("root"), find_user("4321"), find_user("no such user")), (Some(0), Some(4321), None));
    }
}

//! Names for the kernel and its modules, from kallsyms, vmlinux and `.ko` files.

mod kcore;

use std::path::{Path, PathBuf};

use crate::context::Context;
use crate::debuginfod::Artifact;
use crate::elf::Elf;
use crate::locate::first_of_build;
use crate::symbols::Table;
use crate::{Cached, Kind, Origin, Problem, running};

/// A symbol and its address in the recording.
pub(crate) type Reference<'a> = Option<&'a (String, u64)>;

/// What to add to an address in `table` to get the recording's, since the kernel moves at each boot.
pub(crate) fn displacement(table: &Table, reference: Reference<'_>) -> u64 {
    let shift = |(name, recorded): &(String, u64)| {
        Some(recorded.wrapping_sub(table.entry(table.named(name.as_bytes())?)?.start))
    };
    // A recording made under kptr_restrict has zero for the address.
    reference.filter(|(_, recorded)| *recorded != 0).and_then(shift).unwrap_or(0)
}

/// `snd_hda` for `[snd_hda]` and for `/lib/modules/…/snd-hda.ko.xz`.
fn module_name(path: &Path) -> String {
    let file = path.file_name().unwrap_or_default().to_string_lossy();
    let name = file.trim_matches(['[', ']']);
    name.split_once(".ko").map_or(name, |(stem, _)| stem).replace('-', "_")
}

impl Context {
    /// The kernel's ELF image: the one that was named, or one with the recorded build-id.
    pub(crate) fn find_vmlinux(&self, origin: &Origin) -> Result<Elf, Problem> {
        if let Some(path) = &self.search.vmlinux {
            let path = if path.exists() { path.clone() } else { self.rooted(path) };
            let file = match &origin.build_id {
                Some(build_id) => first_of_build([path.clone()], build_id),
                None => Elf::open(&path),
            };
            return match file {
                Err(Problem::Missing) => Err(Problem::unreadable(&path, "no such file")),
                Ok(file) if !file.has_symbol_table() => Err(Problem::unreadable(&path, "it has no symbol table")),
                file => file,
            };
        }
        let this_kernel = || running::kernel_build_id().filter(|_| self.provenance.is_this_kernel());
        let build_id = origin.build_id.or_else(this_kernel).filter(|_| !self.search.ignore_vmlinux);
        let build_id = build_id.ok_or(Problem::Missing)?;
        let mut paths = self.debug_files_by_id(build_id.as_bytes());
        paths.extend(self.cached(&build_id, Cached::Elf));
        if let Some(release) = &self.provenance.release {
            let usual = [
                format!("/usr/lib/debug/boot/vmlinux-{release}"),
                format!("/usr/lib/debug/boot/vmlinux-{release}.debug"),
                format!("/usr/lib/debug/lib/modules/{release}/vmlinux"),
                format!("/lib/modules/{release}/build/vmlinux"),
                format!("/boot/vmlinux-{release}"),
            ];
            paths.extend(usual.map(|path| self.rooted(path)));
        }
        paths.extend([self.rooted("/boot/vmlinux"), PathBuf::from("vmlinux")]);
        // A vmlinux is hundreds of megabytes: too much to fetch unasked, unless there are no names without it.
        let download = || {
            self.search.debuginfod.as_ref().and_then(|_| self.kernel_from_kallsyms(origin).err())?;
            self.download(build_id.as_bytes(), Artifact::DebugInfo, &origin.path)
        };
        first_of_build(paths, &build_id).or_else(|problem| download().ok_or(problem))
    }

    /// The kernel's symbols from the kallsyms that was named, kept at the time, or belongs to the same running kernel.
    pub(crate) fn kernel_from_kallsyms(&self, origin: &Origin) -> Result<Table, Problem> {
        let demangle = self.search.demangle_kernel;
        if let Some(path) = &self.search.kallsyms {
            let file = self.kallsyms.open(path).map_err(|error| Problem::unreadable(path, error))?;
            let shown = file.shows_addresses().then(|| file.kernel(demangle));
            return shown.ok_or_else(|| Problem::unreadable(path, "it lists no addresses"));
        }
        let running = running::kernel_build_id().filter(|_| self.may_ask_running_kernel());
        let is_running = match (&origin.build_id, &running) {
            (Some(recorded), Some(running)) => recorded == running,
            _ => self.may_ask_running_kernel() && self.provenance.is_this_kernel(),
        };
        // The kernel moves at each boot, and only the recorded address of a symbol tells where it was.
        let is_placed = matches!(origin.kind, Kind::Kernel { reference: Some((_, 1..)) });
        let is_running =
            is_running && (is_placed || self.provenance.recorded_at.is_none_or(|at| at > running::boot_time()));
        // The kernel takes far longer to produce its list than we take to read a copy.
        let build_id = origin.build_id.or(running.filter(|_| is_running)).filter(|_| is_placed);
        let kept = build_id.and_then(|build_id| self.cached(&build_id, Cached::Kallsyms));
        let paths =
            self.recorded_kallsyms().into_iter().chain(kept).chain(is_running.then(|| running::KALLSYMS.into()));
        let file = paths.filter_map(|path| self.kallsyms.open(&path).ok()).find(|file| file.shows_addresses());
        file.map(|file| file.kernel(demangle)).ok_or(if is_running {
            Problem::Restricted
        } else {
            Problem::ForeignKernel
        })
    }

    fn recorded_kallsyms(&self) -> Option<PathBuf> {
        Some(self.search.kcore_dir.as_ref()?.join("kallsyms"))
    }

    /// A module's symbols from kallsyms, and what to add to their addresses to get the recording's.
    pub(crate) fn module_from_kallsyms(&self, origin: &Origin, start: u64) -> Option<(Table, u64)> {
        let name = module_name(&origin.path);
        let read = |path: &Path| self.kallsyms.open(path).ok()?.module(&name, self.search.demangle_kernel);
        let moved = |(table, listed): (Table, u64)| (listed != 0).then(|| (table, start.wrapping_sub(listed)));
        if let Some(path) = &self.search.kallsyms {
            return moved(read(path)?);
        }
        if let Some(recorded) = self.recorded_kallsyms().and_then(|path| read(&path)) {
            return moved(recorded);
        }
        if !self.may_ask_running_kernel() {
            return None;
        }
        let live = Path::new(running::KALLSYMS);
        match &origin.build_id {
            Some(recorded) if running::module_build_id(&name).as_ref() == Some(recorded) => moved(read(live)?),
            // Without a build-id, only a module that is still where it was is taken to be the same.
            None if self.provenance.is_this_kernel() => moved(read(live)?).filter(|&(_, shift)| shift == 0),
            _ => None,
        }
    }
}

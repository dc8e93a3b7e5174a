//! Finds the files of a binary, and makes sure that they are the ones that ran.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use perfo_data::BuildId;
use rustix::ioctl;

use crate::cache::index_path;
use crate::context::Context;
use crate::debuginfod::Artifact;
use crate::elf::Elf;
use crate::files::open_regular;
use crate::{Cached, Origin, Problem, Stamp, running};

const DEBUG_ROOT: &str = "/usr/lib/debug";

impl Context {
    /// The program, library or module that ran, or failing that its debug file.
    pub(crate) fn find_file(&self, origin: &Origin) -> Result<Elf, Problem> {
        let path = self.rooted(without_deleted_mark(&origin.path));
        // Names such as `[heap]` are not files, and a relative path would depend on where we are.
        let path = Some(path).filter(|_| origin.path.is_absolute());
        let Some(build_id) = &origin.build_id else {
            return self.find_unchanged(path, origin).or_else(|problem| self.find_stamped_copy(origin).ok_or(problem));
        };
        let offered = self.offered(build_id).and_then(|contents| Elf::parse(&origin.path, contents).ok());
        if let Some(file) = offered.filter(|file| file.is_build(build_id)) {
            return Ok(file);
        }
        let cached = self.cached(build_id, Cached::Elf);
        let download = |artifact| self.download(build_id.as_bytes(), artifact, &origin.path);
        first_of_build(cached.into_iter().chain(path), build_id)
            .or_else(|problem| download(Artifact::Executable).or_else(|| download(Artifact::DebugInfo)).ok_or(problem))
            .or_else(|problem| first_of_build(self.debug_files_by_id(build_id.as_bytes()), build_id).or(Err(problem)))
    }

    fn find_unchanged(&self, path: Option<PathBuf>, origin: &Origin) -> Result<Elf, Problem> {
        let path = path.ok_or(Problem::Missing)?;
        let file = open_regular(&path).map_err(|error| Problem::from_io(&path, &error))?;
        let replaced = self.search.symfs.is_none() && self.was_replaced(&file, origin);
        match origin.member {
            _ if replaced => Err(Problem::Changed),
            Some(offset) => Elf::open_member(&path, offset),
            None => Elf::open(&path),
        }
    }

    fn find_stamped_copy(&self, origin: &Origin) -> Option<Elf> {
        let key = origin.stamp()?.key()?;
        let offered = self.offered(&key).and_then(|contents| Elf::parse(&origin.path, contents).ok());
        offered.or_else(|| Elf::open(&self.cached(&key, Cached::Elf)?).ok())
    }

    pub(crate) fn find_vdso(&self, origin: &Origin) -> Result<Elf, Problem> {
        // `[vdso32]` and `[vdsox32]` are other images than the one that we have.
        let own = running::vdso().filter(|_| self.may_ask_running_kernel() && origin.path == Path::new("[vdso]"));
        let found = match &origin.build_id {
            Some(build_id) => own.filter(|own| own.is_build(build_id)).or_else(|| {
                let cached = self.cached(build_id, Cached::Vdso).into_iter();
                first_of_build(cached.chain(self.debug_files_by_id(build_id.as_bytes())), build_id).ok()
            }),
            None => own.filter(|_| self.provenance.is_this_kernel()),
        };
        found.ok_or(Problem::ForeignKernel)
    }

    pub(crate) fn download(&self, build_id: &[u8], artifact: Artifact, name: &Path) -> Option<Elf> {
        self.search.debuginfod.as_ref()?.fetch(build_id, artifact, name)
    }

    pub(crate) fn cached(&self, build_id: &BuildId, what: Cached) -> Option<PathBuf> {
        self.cache.as_ref()?.find(build_id, what)
    }

    pub(crate) fn debug_files_by_id(&self, build_id: &[u8]) -> Vec<PathBuf> {
        let installed = self.rooted(format!("{DEBUG_ROOT}/{}.debug", index_path(build_id)));
        BuildId::new(build_id).and_then(|id| self.cached(&id, Cached::Debug)).into_iter().chain([installed]).collect()
    }

    /// A file of the same build as `image` that `is_useful`. `path` is where the image was when it ran.
    pub(crate) fn find_debug_file(&self, image: &Elf, path: &Path, is_useful: fn(&Elf) -> bool) -> Option<Elf> {
        let path = without_deleted_mark(path);
        let in_debug_root = |path: &Path| Path::new(DEBUG_ROOT).join(path.strip_prefix("/").unwrap_or(path));
        let link = image.debug_link();
        let mut by_name = Vec::new();
        if let Some((directory, (name, _))) = path.parent().zip(link) {
            let name = Path::new(OsStr::from_bytes(name));
            by_name.extend(
                [directory.to_owned(), directory.join(".debug"), in_debug_root(directory)].map(|it| it.join(name)),
            );
        }
        // The cached copy may be a stripped twin of the file at the path itself.
        let unpacked = if image.relocatable && path.extension() != Some(OsStr::new("ko")) {
            &path.with_extension("")
        } else {
            path
        };
        by_name.extend([
            in_debug_root(unpacked).with_added_extension("debug"),
            in_debug_root(unpacked),
            path.to_owned(),
        ]);

        let is_same_build = |candidate: &Elf| match (&image.build_id, link) {
            (Some(_), _) => candidate.build_id == image.build_id,
            (None, Some((_, checksum))) => libdeflater::crc32(&candidate.bytes) == checksum,
            (None, None) => false,
        };
        let by_id = image.build_id.iter().flat_map(|build_id| self.debug_files_by_id(build_id));
        let candidates = by_id.chain(by_name.iter().filter(|it| it.is_absolute()).map(|it| self.rooted(it)));
        let mut files = candidates.filter(|it| *it != image.path).filter_map(|it| Elf::open(&it).ok());
        let download = || self.download(image.build_id.as_ref()?, Artifact::DebugInfo, path).filter(is_useful);
        files.find(|file| is_useful(file) && is_same_build(file)).or_else(download)
    }

    /// Devices are not compared: btrfs and overlayfs tell `stat` another one than they tell a recording.
    fn was_replaced(&self, file: &File, origin: &Origin) -> bool {
        let Ok(metadata) = file.metadata() else { return true };
        if let Some(stamp) = origin.stamp() {
            return stamp != Stamp::of(&metadata);
        }
        let modified_since =
            self.provenance.recorded_at.zip(metadata.modified().ok()).is_some_and(|(end, at)| at > end);
        let other_inode = origin.inode.filter(|inode| inode.number != 0).is_some_and(|inode| {
            // overlayfs may number its layers in the upper bits.
            // `perf inject --jit` makes up a generation for its images.
            inode.number as u32 != metadata.ino() as u32
                || (inode.generation != 0
                    && origin.is_laid_out_as_run()
                    && generation(file).is_some_and(|now| now != inode.generation as u32))
        });
        modified_since || other_inode || without_deleted_mark(&origin.path) != origin.path
    }
}

/// The first of `paths` that is this build. The error is the last one that says more than "missing".
pub(crate) fn first_of_build(paths: impl IntoIterator<Item = PathBuf>, build_id: &BuildId) -> Result<Elf, Problem> {
    let mut problem = Problem::Missing;
    for path in paths {
        match Elf::open(&path) {
            Ok(file) if file.is_build(build_id) => return Ok(file),
            Ok(_) => problem = Problem::Mismatch { path },
            Err(Problem::Missing) => {}
            Err(other) => problem = other,
        }
    }
    Err(problem)
}

/// The kernel appends this to the path of a file that was unlinked while mapped.
pub(crate) fn without_deleted_mark(path: &Path) -> &Path {
    let bytes = path.as_os_str().as_bytes();
    Path::new(OsStr::from_bytes(bytes.strip_suffix(b" (deleted)").unwrap_or(bytes)))
}

fn generation(file: &File) -> Option<u32> {
    const FS_IOC_GETVERSION: ioctl::Opcode = ioctl::opcode::read::<std::ffi::c_long>(b'v', 1);
    let mut value = [0u32; 2];
    // SAFETY: the request is declared to write a `long`, for which `value` has room. File systems write an `int`.
    #[expect(unsafe_code)]
    unsafe { ioctl::ioctl(file, ioctl::Updater::<FS_IOC_GETVERSION, _>::new(&mut value)) }.ok()?;
    Some(value[0])
}

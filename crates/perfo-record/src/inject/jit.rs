//! Turns each jitdump into an ELF image that perf reads, and maps its functions where samples need them.

use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use perfo_binary::{BuildIdCache, Cached, JitDump, Kind, Origin, is_jitdump_path};
use perfo_data::write::Encoder;
use perfo_data::{Attr, BuildIdEntry, CpuMode, FileIdentity, Mmap, Record};
use perfo_files::{Access, Destination};
use perfo_timeline::{Frame, Mapping, ModuleId, ModuleKind, RecordView, SampleView, Timeline};

use super::replaced_process;
use crate::Error;
use crate::error::During;

/// Where the images of generated code go.
#[derive(Clone, Debug)]
pub struct JitImages {
    /// An absolute path.
    pub folder: PathBuf,
    /// They are also kept here, by build-id.
    pub cache: Option<BuildIdCache>,
}

pub(super) struct JitInjector<'a> {
    settings: &'a JitImages,
    /// The path of each module's image; none if its dump is gone.
    images: HashMap<ModuleId, Option<Vec<u8>>>,
    /// The start and offset of the functions that each process has been given since its maps last changed.
    written: HashMap<i32, HashSet<(u64, u64)>>,
    /// Why an image could not be written.
    pub(super) failure: Option<Error>,
}

impl<'a> JitInjector<'a> {
    pub(super) fn new(settings: &'a JitImages) -> Self {
        Self { settings, images: HashMap::default(), written: HashMap::default(), failure: None }
    }

    /// Appends the mappings that `sample` needs for the code that it has `touched`.
    pub(super) fn before_sample(&mut self, sample: &SampleView<'_>, touched: &[Frame], out: &mut Vec<u8>) {
        for frame in touched {
            if let ModuleKind::JitDump { pid, .. } = sample.timeline.module(frame.place.module).kind
                && let Some(map) = sample.task.maps.find(frame.address)
                && self.written.entry(sample.sample.id.pid).or_default().insert((map.start, map.offset))
            {
                self.write_mapping(sample, map, pid, out);
            }
        }
    }

    fn write_mapping(&mut self, sample: &SampleView<'_>, map: &Mapping, owner: i32, out: &mut Vec<u8>) {
        if !self.images.contains_key(&map.module) {
            let image = self.write_image(sample.timeline, map.module, owner, out);
            self.images.insert(map.module, image);
        }
        let Some(path) = &self.images[&map.module] else { return };
        let mut encoder = Encoder::new(out, sample.attr);
        // Just before the sample, for readers whose sort is not stable.
        encoder.id = perfo_data::SampleId { time: sample.sample.id.time.saturating_sub(1), ..sample.sample.id };
        let Mapping { start, end, offset, protection, flags, .. } = *map;
        let (pid, tid) = (encoder.id.pid, encoder.id.tid);
        let identity = FileIdentity::Inode { major: 0, minor: 0, inode: 0, generation: 0 };
        let record = Mmap { pid, tid, start, length: end - start, offset, identity, protection, flags, path };
        encoder.mmap(&record, CpuMode::User as u16);
    }

    fn write_image(&mut self, timeline: &Timeline, module: ModuleId, pid: i32, out: &mut Vec<u8>) -> Option<Vec<u8>> {
        let dump = timeline.library().jit_dump(timeline.module(module).binary()?.origin())?;
        let path = self.settings.folder.join(format!("jitted-{pid}-{}.so", self.images.values().flatten().count()));
        match self.save(&dump, &path).during(format_args!("write {}", path.display())) {
            Ok(entry) => Encoder::new(out, &Attr::default()).build_id(&entry),
            Err(error) => self.failure = Some(error),
        }
        Some(path.into_os_string().into_vec())
    }

    fn save(&self, dump: &JitDump, path: &Path) -> io::Result<BuildIdEntry> {
        let (image, build_id) = dump.identified_image();
        // perf may have linked the old file into its cache, so it is not written over.
        Destination::at(path)?.replace(Access::Private, |mut file| file.write_all(&image))??;
        if let Some((cache, build_id)) = self.settings.cache.as_ref().zip(build_id) {
            cache.add_contents(path, &build_id, Cached::Elf, &image[..], false)?;
        }
        Ok(BuildIdEntry { mode: CpuMode::User, machine: -1, build_id, path: path.as_os_str().as_bytes().into() })
    }

    /// Takes note of a record that is not a sample. True if it announces a jitdump that is now injected.
    pub(super) fn takes(&mut self, view: &RecordView<'_>) -> bool {
        let pid = match Record::parse(&view.record) {
            Ok(Record::Mmap(map)) if is_jitdump_path(map.path) => {
                let path = Path::new(std::ffi::OsStr::from_bytes(map.path));
                let first_part = Origin::new(Kind::JitDump { pid: map.pid.cast_unsigned(), part: 0 }, path);
                return view.timeline.library().jit_dump(&first_part).is_some();
            }
            // Either may lay something else over the functions.
            Ok(Record::Mmap(map)) => Some(map.pid),
            record => record.ok().as_ref().and_then(replaced_process),
        };
        if let Some(pid) = pid {
            self.written.remove(&pid);
        }
        false
    }
}

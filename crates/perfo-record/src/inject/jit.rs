//! Turns each jitdump into an ELF image that perf reads, and maps its functions where samples need them.

use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use perfo_binary::{BuildIdCache, Cached, JitDump, Kind, Origin, is_jitdump_path};
use perfo_data::write::Encoder;
use perfo_data::{Attr, BuildIdEntry, CpuMode, FileIdentity, Mmap, Record, SampleType};
use perfo_files::{Access, Destination};
use perfo_timeline::{Frame, Mapping, ModuleId, ModuleKind, RecordView, SampleView};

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
    /// The path of the image of each module, or of the function at an offset of it.
    images: HashMap<(ModuleId, Option<u64>), Vec<u8>>,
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
        let timeline = sample.timeline;
        let Some(dump) =
            timeline.module(map.module).binary().and_then(|binary| timeline.library().jit_dump(binary.origin()))
        else {
            return;
        };
        // perf's unwinder places a file once, so it can use the tables of only one function in each.
        let alone = dump.alone(map.offset).filter(|_| sample.attr.sample_type.contains(SampleType::STACK_USER));
        let key = (map.module, alone.as_ref().map(|(start, ..)| *start));
        if !self.images.contains_key(&key) {
            let path = self.write_image(alone.as_ref().map_or(&dump, |(_, dump, _)| dump), owner, out);
            self.images.insert(key, path);
        }
        let path = &self.images[&key];
        let offset = alone.map_or(map.offset, |(old_start, _, new_start)| map.offset - old_start + new_start);
        let mut encoder = Encoder::new(out, sample.attr);
        // Just before the sample, for readers whose sort is not stable.
        encoder.id = perfo_data::SampleId { time: sample.sample.id.time.saturating_sub(1), ..sample.sample.id };
        let Mapping { start, end, protection, flags, .. } = *map;
        let (pid, tid) = (encoder.id.pid, encoder.id.tid);
        let identity = FileIdentity::Inode { major: 0, minor: 0, inode: 0, generation: 0 };
        let record = Mmap { pid, tid, start, length: end - start, offset, identity, protection, flags, path };
        encoder.mmap(&record, CpuMode::User as u16);
    }

    fn write_image(&mut self, dump: &JitDump, pid: i32, out: &mut Vec<u8>) -> Vec<u8> {
        let path = self.settings.folder.join(format!("jitted-{pid}-{}.so", self.images.len()));
        match self.save(dump, &path).during(format_args!("write {}", path.display())) {
            Ok(entry) => Encoder::new(out, &Attr::default()).build_id(&entry),
            Err(error) => self.failure = Some(error),
        }
        path.into_os_string().into_vec()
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

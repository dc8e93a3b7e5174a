//! Turns jitdumps and catalogs into ELF images that perf reads, and maps their functions where samples need them.

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use perfo_binary::{BuildIdCache, Cached, CatalogImage, Kind, Library, Origin, Symbol, is_jitdump_path};
use perfo_data::write::Encoder;
use perfo_data::{Attr, BuildId, BuildIdEntry, CpuMode, FileIdentity, Mmap, Record, SampleType};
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

/// The path of an image, and an offset in it.
type InImage = (Arc<[u8]>, u64);

pub(super) struct JitInjector<'a> {
    settings: &'a JitImages,
    /// The path of the image of each module, or of the function at an offset of it.
    images: HashMap<(ModuleId, Option<u64>), Arc<[u8]>>,
    /// By catalog and index, the image of each function and its offset there.
    cataloged: HashMap<u64, Vec<InImage>>,
    image_count: usize,
    /// The start and offset of the functions that each process has been given since its maps last changed.
    written: HashMap<i32, HashSet<(u64, u64)>>,
    /// Why an image could not be written.
    pub(super) failure: Option<Error>,
}

impl<'a> JitInjector<'a> {
    pub(super) fn new(settings: &'a JitImages) -> Self {
        let (images, cataloged, written) = Default::default();
        Self { settings, images, cataloged, image_count: 0, written, failure: None }
    }

    /// Appends the mappings that `sample` needs for the code that it has `touched`.
    pub(super) fn before_sample(&mut self, sample: &SampleView<'_>, touched: &[Frame], out: &mut Vec<u8>) {
        for frame in touched {
            let module = sample.timeline.module(frame.place.module);
            let Some(mut map) =
                module.is_described_code().then(|| sample.task.maps.find(frame.address).copied()).flatten()
            else {
                continue;
            };
            // One mapping holds all the interpreted functions of a catalog, and another's may end at a return address.
            let function =
                matches!(module.kind, ModuleKind::Catalog { .. }).then(|| module.symbol(frame.place)).flatten();
            if let Some(Symbol { start: offset, size, .. }) = function {
                let start = frame.address.wrapping_sub(frame.place.offset - offset);
                map = Mapping { start, end: start.saturating_add(size + 1).min(map.end), offset, ..map };
            }
            if !self.written.entry(sample.sample.id.pid).or_default().insert((map.start, map.offset)) {
                continue;
            }
            let place = match (&module.kind, function) {
                (&ModuleKind::JitDump { pid, .. }, _) => self.place_of_dumped(sample, &map, pid, out),
                (&ModuleKind::Catalog { pid, id }, Some(function)) => {
                    self.place_of_cataloged(sample.timeline.library(), id, function.index, pid, out)
                }
                _ => None,
            };
            if let Some((path, offset)) = place {
                write_mapping(sample, Mapping { offset, ..map }, &path, out);
            }
        }
    }

    fn place_of_dumped(
        &mut self,
        sample: &SampleView<'_>,
        map: &Mapping,
        owner: i32,
        out: &mut Vec<u8>,
    ) -> Option<InImage> {
        let timeline = sample.timeline;
        let dump = timeline.library().jit_dump(timeline.module(map.module).binary()?.origin())?;
        // perf's unwinder places a file once, so it can use the tables of only one function in each.
        let alone = dump.alone(map.offset).filter(|_| sample.attr.sample_type.contains(SampleType::STACK_USER));
        let key = (map.module, alone.as_ref().map(|(start, ..)| *start));
        if !self.images.contains_key(&key) {
            let (image, build_id) = alone.as_ref().map_or(&*dump, |(_, dump, _)| dump).identified_image();
            let path = self.write_image(&image, build_id, owner, out);
            self.images.insert(key, path);
        }
        let offset = alone.map_or(map.offset, |(old_start, _, new_start)| map.offset - old_start + new_start);
        Some((self.images[&key].clone(), offset))
    }

    /// An image takes all the functions that have been defined since the one before.
    fn place_of_cataloged(
        &mut self,
        library: &Library,
        id: u64,
        index: u32,
        owner: i32,
        out: &mut Vec<u8>,
    ) -> Option<InImage> {
        let mut places = self.cataloged.remove(&id).unwrap_or_default();
        while places.len() <= index as usize {
            let CatalogImage { bytes, build_id, offsets } =
                library.catalog(id).image(places.len() as u32, library.provenance().architecture());
            let path = self.write_image(&bytes, build_id, owner, out);
            places.extend(offsets.into_iter().map(|offset| (path.clone(), offset)));
        }
        self.cataloged.entry(id).or_insert(places).get(index as usize).cloned()
    }

    fn write_image(&mut self, image: &[u8], build_id: Option<BuildId>, pid: i32, out: &mut Vec<u8>) -> Arc<[u8]> {
        let path = self.settings.folder.join(format!("jitted-{pid}-{}.so", self.image_count));
        self.image_count += 1;
        match self.save(image, build_id, &path).during(format_args!("write {}", path.display())) {
            Ok(entry) => Encoder::new(out, &Attr::default()).build_id(&entry),
            Err(error) => self.failure = Some(error),
        }
        path.as_os_str().as_bytes().into()
    }

    fn save(&self, image: &[u8], build_id: Option<BuildId>, path: &Path) -> io::Result<BuildIdEntry> {
        // perf may have linked the old file into its cache, so it is not written over.
        Destination::at(path)?.replace(Access::Private, |mut file| file.write_all(image))??;
        if let Some((cache, build_id)) = self.settings.cache.as_ref().zip(build_id) {
            cache.add_contents(path, &build_id, Cached::Elf, image, false)?;
        }
        Ok(BuildIdEntry { mode: CpuMode::User, machine: -1, build_id, path: path.as_os_str().as_bytes().into() })
    }

    /// Takes note of a record that is not a sample. True if it announces code that is now injected.
    pub(super) fn takes(&mut self, view: &RecordView<'_>) -> bool {
        let pid = match Record::parse(&view.record) {
            Ok(Record::Mmap(map)) if is_jitdump_path(map.path) => {
                let path = Path::new(std::ffi::OsStr::from_bytes(map.path));
                let first_part = Origin::new(Kind::JitDump { pid: map.pid.cast_unsigned(), part: 0 }, path);
                return view.timeline.library().jit_dump(&first_part).is_some();
            }
            Ok(Record::CatalogMap(it)) => {
                // The code may have lain there before, under another function since.
                self.written.entry(it.map.pid).or_default().remove(&(it.map.start, it.map.offset));
                return true;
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

fn write_mapping(sample: &SampleView<'_>, map: Mapping, path: &[u8], out: &mut Vec<u8>) {
    let mut encoder = Encoder::new(out, sample.attr);
    // Just before the sample, for readers whose sort is not stable.
    encoder.id = perfo_data::SampleId { time: sample.sample.id.time.saturating_sub(1), ..sample.sample.id };
    let Mapping { start, end, offset, protection, flags, .. } = map;
    let (pid, tid) = (encoder.id.pid, encoder.id.tid);
    let identity = FileIdentity::Inode { major: 0, minor: 0, inode: 0, generation: 0 };
    let record = Mmap { pid, tid, start, length: end - start, offset, identity, protection, flags, path };
    encoder.mmap(&record, CpuMode::User as u16);
}

//! The archive itself: a bzip2-compressed tar file, laid out as the build-id cache is.

use std::fs::{File, Metadata};
use std::io::{self, Read, Write};
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context as _, Result, ensure};
use bzip2::Compression;
use bzip2::bufread::BzEncoder;
use bzip2::read::MultiBzDecoder;
use perfo_binary::{BuildIdCache, CacheEntry, Cached, Expanding};
use rayon::prelude::*;

/// Writes an archive.
pub(super) struct Packer<'o>(tar::Builder<ParallelBzip2<&'o mut dyn Write>>);

impl<'o> Packer<'o> {
    pub(super) fn new(out: &'o mut dyn Write) -> Self {
        Self(tar::Builder::new(ParallelBzip2 { out, pending: Vec::new() }))
    }

    /// Adds the files of one build, and the link by which its id finds them.
    pub(super) fn add(&mut self, entry: &CacheEntry, files: &[(Cached, &[u8])]) -> io::Result<()> {
        let header = |kind, size: usize| {
            let mut header = tar::Header::new_gnu();
            header.set_entry_type(kind);
            header.set_size(size as u64);
            header.set_mode(0o700);
            header.set_uid(rustix::process::geteuid().as_raw().into());
            header.set_gid(rustix::process::getegid().as_raw().into());
            header.set_mtime(SystemTime::UNIX_EPOCH.elapsed().map_or(0, |now| now.as_secs()));
            header
        };
        for (what, contents) in files {
            self.0.append_data(
                &mut header(tar::EntryType::Regular, contents.len()),
                entry.directory.join(what.file_name()),
                *contents,
            )?;
        }
        self.0.append_link(&mut header(tar::EntryType::Symlink, 0), &entry.link, entry.link_target())
    }

    pub(super) fn finish(self) -> io::Result<()> {
        self.0.into_inner()?.flush()
    }
}

/// Only files of the cache's own kinds are taken, and the cache places them, so an archive cannot write elsewhere.
pub(super) fn unpack(archive: &Path, cache: &BuildIdCache) -> Result<usize> {
    let (file, mut count) = (File::open(archive)?, 0);
    // How much a pipe will bring is not known.
    let size = Some(file.metadata()?).filter(Metadata::is_file).map_or(u64::MAX, |about| about.len());
    for member in tar::Archive::new(Expanding::new(MultiBzDecoder::new(file), size)).entries()? {
        let member = member.context("not a bzip2-compressed tar file")?;
        let path = member.path()?.into_owned();
        let what = Cached::ALL.into_iter().find(|what| path.ends_with(what.file_name()));
        let place = path.parent().and_then(|it| Some((it.parent()?, it.file_name()?.to_str()?.parse().ok()?)));
        if let (Some(what), Some((name, build_id)), true) = (what, place, member.header().entry_type().is_file()) {
            cache.add_contents(name, &build_id, what, member, false).with_context(|| path.display().to_string())?;
            count += 1;
        }
    }
    ensure!(count > 0, "it holds no binaries");
    Ok(count)
}

/// bzip2 works in blocks anyway, and its readers accept one stream after another.
struct ParallelBzip2<W> {
    out: W,
    pending: Vec<u8>,
}

const BZIP2_BLOCK: usize = 900_000;

impl<W: Write> Write for ParallelBzip2<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.pending.len() >= 8 * BZIP2_BLOCK * rayon::current_num_threads() {
            self.flush()?;
        }
        self.pending.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        let compress = |block| {
            let mut stream = Vec::new();
            BzEncoder::new(block, Compression::best()).read_to_end(&mut stream).map(|_| stream)
        };
        let streams: io::Result<Vec<_>> = self.pending.par_chunks(BZIP2_BLOCK).map(compress).collect();
        self.pending.clear();
        streams?.iter().try_for_each(|stream| self.out.write_all(stream))
    }
}

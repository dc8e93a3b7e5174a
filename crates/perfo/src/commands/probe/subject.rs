//! What is probed, a program, the kernel or a module, and how the kernel spells places in it.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use perfo_binary::{Binary, BuildIdCache, Kind, Library, Origin, Provenance, Search, running};
use perfo_data::text::parse_number;
use perfo_kernel::layout;
use perfo_kernel::probes::Probe;
use perfo_probe::{self as probe, Point, Position, Site, Spec};

/// The kernel's places are given from this symbol, since names need not be unique and addresses change at each boot.
const KERNEL_START: &str = "_text";
/// The kernel's limit, less room for a suffix.
const LONGEST_NAME: usize = 50;

#[derive(Clone)]
pub(crate) struct Subject {
    pub(super) binary: Arc<Binary>,
    kind: SubjectKind,
}

#[derive(Clone)]
enum SubjectKind {
    /// With the path by which the kernel finds it.
    Program(PathBuf),
    Kernel,
    Module(String),
}

impl Subject {
    /// The program or library at `path`, as a process with the root directory `root` sees it.
    pub(crate) fn program(path: &Path, root: Option<&Path>, search: Search) -> Result<Self> {
        let path = if root.is_some() { std::path::absolute(path) } else { path.canonicalize() }
            .with_context(|| path.display().to_string())?;
        let seen_from_here =
            root.map_or_else(|| path.clone(), |root| root.join(path.strip_prefix("/").unwrap_or(&path)));
        let search = Search { symfs: root.map(Path::to_owned).or(search.symfs), ..search };
        let binary = Library::new(search, Provenance::live()).binary(&Origin::new(Kind::File, &path));
        if let Some(problem) = binary.file_problem() {
            bail!("{}: {problem}", path.display());
        }
        Ok(Self { binary, kind: SubjectKind::Program(seen_from_here) })
    }

    /// The running kernel, or the one whose image `search` names.
    pub(crate) fn kernel(search: Search) -> Self {
        let build_id = running::kernel_build_id().filter(|_| search.vmlinux.is_none());
        let library = Library::new(search, Provenance::live());
        let load = |reference| {
            library.binary(&Origin { build_id, ..Origin::new(Kind::Kernel { reference }, "[kernel.kallsyms]") })
        };
        let listed = load(None);
        // The image's addresses are not those of this boot, and only its debug information needs them shifted.
        let start =
            listed.debug_file().and_then(|_| Some((KERNEL_START.to_owned(), listed.symbol_named(KERNEL_START)?.start)));
        Self { binary: load(start), kind: SubjectKind::Kernel }
    }

    /// A module, by its name or its file.
    pub(crate) fn module(name: &str, search: Search) -> Self {
        let own_name = layout::module_name(name);
        let path = if name.contains('/') { Some(name.to_owned()) } else { layout::module_files().remove(&own_name) };
        let path = path.unwrap_or_else(|| format!("[{own_name}]"));
        let binary = Library::new(search, Provenance::live()).binary(&Origin::new(Kind::Module { start: 0 }, path));
        Self { binary, kind: SubjectKind::Module(own_name) }
    }

    /// The programs in the build-id cache that are still in place.
    pub(crate) fn cached_programs(search: &Search) -> Result<Vec<Self>> {
        let entries = search.build_id_dir.as_ref().map(|root| BuildIdCache::new(root).list()).transpose()?;
        let paths: BTreeSet<_> = entries.into_iter().flatten().map(|entry| entry.name).collect();
        Ok(paths.iter().filter_map(|path| Self::program(path, None, search.clone()).ok()).collect())
    }

    /// Its markers, each named as its event would be.
    pub(crate) fn marker_events(&self) -> Vec<String> {
        let event = |marker: probe::Marker| format!("{}:{}", marker_group(&marker.provider), identifier(&marker.name));
        probe::markers(&self.binary).into_iter().map(event).collect()
    }

    /// Those of the [`cached_programs`](Self::cached_programs) that have the marker of `spec`.
    pub(super) fn with_marker(spec: &Spec, search: &Search) -> Result<Vec<Self>> {
        let mut found = Self::cached_programs(search)?;
        found.retain(|program| probe::sites(&program.binary, spec, &Default::default()).is_ok());
        ensure!(!found.is_empty(), "no program in the build-id cache has the marker {}; name one with -x", spec.point);
        Ok(found)
    }

    /// ` in PATH`, unless it is the kernel.
    pub(crate) fn mention(&self) -> String {
        match &self.kind {
            SubjectKind::Program(path) => format!(" in {}", path.display()),
            SubjectKind::Kernel => String::new(),
            SubjectKind::Module(name) => format!(" in {name}"),
        }
    }

    /// The probes that `spec` stands for. Their events may clash with others.
    pub(crate) fn probes(&self, spec: &Spec, options: &probe::Options) -> Result<Vec<Probe>> {
        match (probe::sites(&self.binary, spec, options), &self.kind, &spec.point) {
            // The kernel also knows its modules' functions, and those whose addresses it hides from us.
            (
                Err(missing @ probe::Error::NoFunction(_)),
                SubjectKind::Kernel,
                Point::Code { function: Some(name), file: None, position },
            ) => {
                let offset = match position {
                    _ if !layout::has_symbol(name) => bail!(missing),
                    Position::Entry | Position::Return => 0,
                    Position::Offset(offset) => *offset,
                    _ => bail!("name the module of {name} with -m"),
                };
                let site = Site {
                    name: name.clone(),
                    arguments: probe::raw_arguments(&self.binary, spec)?,
                    ..Site::default()
                };
                Ok(vec![self.probe(spec, site, format!("{name}+{offset}"))])
            }
            (sites, ..) => {
                sites?.into_iter().map(|site| Ok(self.probe(spec, site.clone(), self.place(&site)?))).collect()
            }
        }
    }

    fn place(&self, site: &Site) -> Result<String> {
        let from = |symbol: perfo_binary::Symbol| {
            Some(format!("{}+{}", str::from_utf8(symbol.raw_name()).ok()?, site.offset.checked_sub(symbol.start)?))
        };
        let place = match &self.kind {
            SubjectKind::Program(path) => {
                let path = path.to_str().filter(|path| !path.contains(|c: char| c.is_whitespace() || c == '#'));
                let path =
                    path.context("the kernel takes no blank or # in a probe's path; probe a hard link without one")?;
                let semaphore = site.semaphore.map(|offset| format!("({offset:#x})")).unwrap_or_default();
                Some(format!("{path}:{:#x}{semaphore}", site.offset))
            }
            SubjectKind::Kernel => self.binary.symbol_named(KERNEL_START).and_then(from),
            SubjectKind::Module(name) => {
                self.binary.symbol(site.offset).and_then(from).map(|place| format!("{name}:{place}"))
            }
        };
        place.with_context(|| format!("no symbol holds the place of {}", site.name))
    }

    fn probe(&self, spec: &Spec, site: Site, place: String) -> Probe {
        let marker = site.name.split_once(':').filter(|_| matches!(spec.point, Point::Marker { .. }));
        let group = match (&self.kind, marker) {
            (_, Some((provider, _))) => marker_group(provider),
            (SubjectKind::Program(path), None) => {
                let file = path.file_name().unwrap_or_default().to_string_lossy();
                let stem = file.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next().unwrap_or_default();
                identifier(&format!("probe_{stem}"))
            }
            _ => "probe".to_owned(),
        };
        let suffix = match spec.point.position() {
            Position::Return => "__return".to_owned(),
            Position::Line(line @ 1..) => format!("_L{line}"),
            _ => String::new(),
        };
        Probe {
            is_user: matches!(self.kind, SubjectKind::Program(_)),
            is_return: *spec.point.position() == Position::Return,
            group: spec.group.clone().unwrap_or(group),
            event: spec
                .event
                .clone()
                .unwrap_or_else(|| identifier(marker.map_or(&site.name, |(_, name)| name)) + &suffix),
            place,
            arguments: site.arguments,
        }
    }

    /// Where `probe` is, as it could have been asked for, and then the [`mention`](Self::mention) of its subject.
    pub(super) fn describe(probe: &Probe, kernel: &impl Deref<Target = Self>, search: &Search) -> Option<String> {
        let (file, place) =
            probe.place.rsplit_once(':').map_or((None, &*probe.place), |(file, place)| (Some(file), place));
        let subject = match file {
            Some(path) if probe.is_user => &Self::program(Path::new(path), None, search.clone()).ok()?,
            Some(module) => &Self::module(module, search.clone()),
            None => &**kernel,
        };
        let offset = if probe.is_user {
            parse_number(place.split('(').next()?)?
        } else {
            let (symbol, distance) = place.split_once('+').unwrap_or((place, "0"));
            subject.binary.symbol_named(symbol)?.start.checked_add(parse_number(distance)?)?
        };
        Some(probe::describe(&subject.binary, offset, probe.is_return)? + &subject.mention())
    }
}

fn marker_group(provider: &str) -> String {
    format!("sdt_{}", identifier(provider))
}

/// `name` with only what an event's name may hold. Of a long one the end is kept, where a method's own name is.
fn identifier(name: &str) -> String {
    // A dot begins what the compiler added, such as `.isra.0`.
    let words = name.split('.').next().unwrap_or(name).split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let joined = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
    let tail = joined[joined.len().saturating_sub(LONGEST_NAME)..].trim_start_matches(|c: char| c.is_ascii_digit());
    if tail.is_empty() { "line".to_owned() } else { tail.to_owned() }
}

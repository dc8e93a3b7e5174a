//! The address space of a kernel: its text, its modules and the code it generates.

use std::hash::BuildHasher;

use perfo_data::{FileIdentity, Ksymbol, Mmap};

use super::history::History;
use super::module::Modules;
use super::{Mapping, Maps, ModuleId, ModuleKind, Moment};

const KSYMBOL_UNREGISTER: u16 = 1;
/// A recorder maps the text once. Each further time copies all the other maps.
const MOST_TEXTS: usize = 64;

#[derive(Default)]
pub(super) struct Kernel {
    pub(super) maps: History<Maps>,
    pub(super) text: Option<Mapping>,
    texts: usize,
}

impl Kernel {
    pub(super) fn map(&mut self, moment: Moment, mmap: &Mmap<'_>, modules: &mut Modules, shuffle: &impl BuildHasher) {
        let mut mapping = Mapping::new(mmap, ModuleId::UNKNOWN, mmap.start);
        let old = self.maps.latest().unwrap_or(Maps::EMPTY);
        let new = if let Some((name, symbol)) = split_kernel_name(mmap.path) {
            self.texts += 1;
            if self.texts > MOST_TEXTS {
                return;
            }
            let symbol = String::from_utf8_lossy(symbol).into_owned();
            let reference = (mmap.offset != 0 && !symbol.is_empty()).then_some((symbol, mmap.offset));
            mapping.module = modules.intern(ModuleKind::Kernel { reference }, name, mmap.identity, mmap.length);
            // Under kptr_restrict the recorder saw only zeros.
            if mapping.end == 0 {
                mapping.end = u64::MAX;
            }
            self.text = Some(mapping);
            // Old recorders stretch the text over all of memory, so whatever else is known stays on top.
            let is_text =
                |known: &Mapping| matches!(modules.all()[known.module.0 as usize].kind, ModuleKind::Kernel { .. });
            let others = old.to_vec().into_iter().filter(|known| !is_text(known));
            others.fold(Maps::EMPTY.with(mapping, shuffle), |maps, other| maps.with(self.clipped(other), shuffle))
        } else if let [b'/' | b'[', ..] = mmap.path {
            let kind = ModuleKind::KernelModule { start: mmap.start };
            mapping.module = modules.intern(kind, mmap.path, mmap.identity, mmap.length);
            old.with(self.clipped(mapping), shuffle)
        } else {
            // Entry trampolines: an alias of the text, whose offset is of use only with a vmlinux.
            let Some(text) = self.text else { return };
            old.with(Mapping { module: text.module, ..mapping }, shuffle)
        };
        self.maps.push(moment, new);
    }

    /// Old recorders stretch the last module to the end of memory, even where the text lies above it.
    fn clipped(&self, module: Mapping) -> Mapping {
        let text_above = self.text.map(|text| text.start).filter(|&start| start > module.start);
        Mapping { end: module.end.min(text_above.unwrap_or(u64::MAX)), ..module }
    }

    pub(super) fn generate(
        &mut self,
        moment: Moment,
        code: &Ksymbol<'_>,
        modules: &mut Modules,
        shuffle: &impl BuildHasher,
    ) {
        // Code that is gone is not sampled, and what reuses its address is laid over it.
        if code.flags & KSYMBOL_UNREGISTER != 0 {
            return;
        }
        let (start, size) = (code.start, u64::from(code.length));
        let module = modules.intern(ModuleKind::KernelFunction { start, size }, code.name, FileIdentity::Unknown, size);
        let end = start.saturating_add(size);
        let mapping = Mapping { start, end, offset: start, module, protection: 5, flags: 0, inode: 0 };
        let new = self.maps.latest().unwrap_or(Maps::EMPTY).with(mapping, shuffle);
        self.maps.push(moment, new);
    }
}

/// `[kernel.kallsyms]_text` as the kernel's name and the symbol whose address the record gives.
fn split_kernel_name(path: &[u8]) -> Option<(&[u8], &[u8])> {
    let is_guest = path.starts_with(b"[guest.kernel.kallsyms") && !path.contains(&b'/');
    let is_kernel = path.starts_with(b"[kernel.kallsyms") || is_guest;
    is_kernel.then(|| path.split_at(path.iter().position(|&byte| byte == b']').map_or(path.len(), |end| end + 1)))
}

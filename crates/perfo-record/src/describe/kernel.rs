//! Records for the kernel's code: its text, its modules and what it has generated.

use std::collections::HashMap;

use perfo_binary::running;
use perfo_data::write::Encoder;
use perfo_data::{BuildId, CpuMode, FileIdentity, Ksymbol, Mmap};
use perfo_kernel::layout;

const BPF_CODE: u16 = 1;

/// Describes the kernel, with its BPF programs if `generated`. False if it hides its addresses.
pub(crate) fn kernel(encoder: &mut Encoder<'_>, generated: bool) -> bool {
    let Some((symbol, text)) = layout::text() else { return false };
    let mut map = |start, length, offset, path: &str, build_id: Option<BuildId>| {
        let identity = build_id.map_or(FileIdentity::Unknown, |id| FileIdentity::BuildId(Some(id)));
        let map =
            Mmap { pid: -1, tid: 0, start, length, offset, identity, protection: 5, flags: 0, path: path.as_bytes() };
        encoder.mmap(&map, CpuMode::Kernel as u16);
    };
    map(
        text.start,
        text.end - text.start,
        text.start,
        &format!("[kernel.kallsyms]{symbol}"),
        running::kernel_build_id(),
    );

    let modules = layout::modules();
    let files = if modules.is_empty() { HashMap::new() } else { layout::module_files() };
    for (name, place) in modules {
        let path = files.get(&name).cloned().unwrap_or_else(|| format!("[{name}]"));
        map(place.start, place.end - place.start, 0, &path, running::module_build_id(&name));
    }
    for (name, place) in if generated { layout::bpf_programs() } else { Vec::new() } {
        let length = (place.end - place.start) as u32;
        encoder.ksymbol(&Ksymbol { start: place.start, length, kind: BPF_CODE, flags: 0, name: name.as_bytes() });
    }
    true
}

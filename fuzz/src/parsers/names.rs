//! Lists of symbols, their names, and probes on them.

use perfo_binary::{Binary, Kind, Library, Origin, Provenance, Search, demangle};
use perfo_probe::{Filter, LineRange, Spec, matches};

use super::texts;
use crate::{Target, scratch};

/// `/tmp/perf-PID.map`.
pub const PERF_MAP: Target = Target {
    seeds: || texts(&["1000 20 first\n0x1010 100 Over::lapping (a.js:1)\r\n2000 0 empty\nfffffffffffffff0 f last\n"]),
    words: "1000 1008 ffffffff",
    exercise: |input| {
        let origin = Origin::new(Kind::Jit { pid: 7 }, scratch::write("perf-7.map", input));
        look_around(&Library::new(scratch::search(), Provenance::default()).binary(&origin))
    },
};

/// A copy of `/proc/kallsyms`.
pub const KALLSYMS: Target = Target {
    seeds: || texts(&["0 A zero\n1000 T _text\n1000 t alias\r\n1040 W weak\n2000 D data\n9000 t inside\t[module]\n"]),
    words: "1000 ffffffff _text [module] T",
    exercise: |input| {
        let search = Search { kallsyms: Some(scratch::write("kallsyms", input)), ..scratch::search() };
        let library = Library::new(search, Provenance::default());
        let kernel = Origin::new(Kind::Kernel { reference: Some(("_text".into(), 0x1000)) }, "[kernel.kallsyms]");
        look_around(&library.binary(&Origin::new(Kind::Module { start: 0x9000 }, "[module]")))
            | look_around(&library.binary(&kernel))
    },
};

/// Looks up the edges of each symbol, and says whether there is any. A symbol holds what it names.
pub(super) fn look_around(binary: &Binary) -> bool {
    let edges = binary
        .symbols()
        .take(200)
        .flat_map(|it| [it.start, it.start.wrapping_add(it.size / 2), it.start.wrapping_add(it.size)]);
    let is_named = |&offset: &u64| {
        binary.source_frames(offset);
        let holds = |symbol: &perfo_binary::Symbol<'_>| {
            let is_inside = offset.wrapping_sub(symbol.start) < symbol.size;
            // Segments that overlap give an address two offsets.
            assert!(is_inside || binary.file().is_some(), "{} at {offset:#x}", symbol.name());
        };
        binary.symbol(offset).inspect(holds).map(|symbol| symbol.name()).is_some()
    };
    edges.chain([0, u64::MAX]).filter(is_named).count() > 0
}

/// A name as a compiler gives it to the linker.
pub const DEMANGLER: Target = Target {
    seeds: || {
        texts(&[
            "_ZNSt6vectorISt4pairIiSsESaIS1_EE12emplace_backIJRKiA3_cEEEvDpOT_.isra.0",
            "_ZZN1a1fIiEEDTplfp_Li1EET_ENKUlRS2_iE_clIiEEDaS3_i@plt",
            "_ZThn8_N1bcvPFvM1cKiEILb1EXsr1d1eEEEv",
            "_ZN4core3fmt5write17h0123456789abcdefE",
            "camlStdlib__Fun__$3e$3d_45",
            "Ljava/util/Map;put([[Ljava/lang/String;J)V",
        ])
    },
    words: "_Z N E I J X L S_ S0_ T_ T0_ Dp DT sr sp sZ fl cl cv nw Ul Ut Tn Tp Tt C1 D0 1a F A_ P R O K M Z W Q",
    exercise: |input| demangle(&String::from_utf8_lossy(input)).is_some(),
};

/// The arguments of `perfo probe`: a probe, a range of lines, or a filter.
pub const PROBE_SPEC: Target = Target {
    seeds: || {
        texts(&[
            "g:e=src/a.c:12 n=p->name:string@user $vars",
            "<a::B as Add>::add@b.rs+0x10",
            r"Vec::operator+=\@V%return $retval",
            "main;x=f(*[a-z]?",
            "%provider:marker",
        ])
    },
    words: "operator :: %return sdt_ ; < > + * ? ! & | :2+3",
    exercise: |input| {
        let text = String::from_utf8_lossy(input);
        _ = (LineRange::parse(&text), matches(&text, "main;x=f(y)"));
        _ = Filter::parse(&text).map(|filter| filter.accepts(&["main", "é"]));
        Spec::parse(&text).map(|spec| spec.point.to_string()).is_ok()
    },
};

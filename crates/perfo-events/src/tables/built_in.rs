//! The tables inside the program: vendor events that `tables/update` took from libpfm4, and our own metrics.

macro_rules! events {
    ($($processors:literal => $name:literal,)*) => {
        &[$(($processors, include_bytes!(concat!("../../tables/", $name, ".json.zst")))),*]
    };
}

/// Compressed event tables, each after the processors it is for, written as in a `mapfile.csv`.
pub(super) const EVENTS: &[(&str, &[u8])] = events! {
    "GenuineIntel-6-2A" => "snb",
    "GenuineIntel-6-2D" => "snbep",
    "GenuineIntel-6-3A" => "ivb",
    "GenuineIntel-6-3E" => "ivbep",
    "GenuineIntel-6-(3C|45|46)" => "hsw",
    "GenuineIntel-6-3F" => "hswep",
    "GenuineIntel-6-(3D|47)" => "bdw",
    "GenuineIntel-6-(4F|56)" => "bdx",
    "GenuineIntel-6-(4E|5E|8E|9E|A5|A6)" => "skl",
    "GenuineIntel-6-55" => "skx",
    "GenuineIntel-6-(7D|7E|8C|8D|9D|A7)" => "icl",
    "GenuineIntel-6-(6A|6C)" => "icx",
    "GenuineIntel-6-(8F|CF)" => "spr",
    "GenuineIntel-6-(AD|AE)" => "gnr",
    "GenuineIntel-6-(97|9A|B7|BA|BF)" => "adl",
    "GenuineIntel-6-BE" => "adl_grt",
    "GenuineIntel-6-(37|4C|4D)" => "slm",
    "GenuineIntel-6-(5C|5F)" => "glm",
    "GenuineIntel-6-(86|96)" => "tmt",
    "AuthenticAMD-23-[12]?[0-9A-F]" => "zen1",
    "AuthenticAMD-23-[3-9A-F][0-9A-F]" => "zen2",
    "AuthenticAMD-25-[2-5]?[0-9A-F]" => "zen3",
    "AuthenticAMD-25-[16-9A-F][0-9A-F]" => "zen4",
    "AuthenticAMD-26-[1-467]?[0-9A-F]" => "zen5",
    "0x410fd030" => "ac53",
    "0x410fd050" => "ac55",
    "0x410fd070" => "ac57",
    "0x410fd080" => "ac57",
    "0x410fd0b0" => "ac76",
    "0x410fd0c0" => "n1",
    "0x410fd490" => "n2",
    "0x410fd8e0" => "n3",
    "0x410fd400" => "v1",
    "0x410fd4f0" => "v2",
    "0x410fd840" => "v3",
    "0x460f0010" => "a64fx",
    "0x480fd010" => "kunpeng",
};

/// Events that people often type and libpfm4 calls something else: Intel's fixed counters and AMD's short names.
pub(super) const USUAL_NAMES: &str = include_str!("../../tables/usual-names.json");

/// The metrics that generic events give on any machine.
pub(super) const GENERIC_METRICS: &str = include_str!("../../tables/generic-metrics.json");

/// Top-down, transaction and SMI metrics. Of those that share a name, the first whose events exist applies.
pub(super) const PIPELINE_METRICS: &str = include_str!("../../tables/pipeline-metrics.json");

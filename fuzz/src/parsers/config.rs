//! The configuration file.

use std::path::Path;

use perfo_config::{Change, Config};

use super::texts;
use crate::Target;

/// A configuration file. Changing a setting in it gives that setting, and keeps the others.
pub const CONFIG: Target = Target {
    seeds: || {
        texts(&[
            "[report]\n\tpercent-limit = 0.5 # low\n\tsort_order = \"dso,\\\n sym\"\n[call-graph]\nlimit = 4k\nbare\n",
            "\u{feff}[session \"one\"]\r\nrun = '-e a' ; why\r\nreport.sort-order=0x10",
            "[pager] log = \u{201c}less\u{201d}\n[report]",
        ])
    },
    words: "[report] sort_order report.sort_order \\n \\\" ; k g true ~/ \u{feff} \u{201c} \u{201d}",
    exercise,
};

fn exercise(input: &[u8]) -> bool {
    const KEY: &str = "report.sort_order";
    const VALUE: &str = "a \"b\" #c\\";
    let read = |bytes: &[u8]| {
        let mut config = Config::default();
        config.add(Path::new("file"), bytes);
        config
    };
    let before = read(input);
    for (key, _) in before.settings().iter().take(100) {
        _ = (before.bool(key), before.number::<u32>(key), before.path(key));
    }
    if let (Ok(mut text), false) = (String::from_utf8(input.to_vec()), input.contains(&0)) {
        Change::new(KEY, VALUE).unwrap().apply(&mut text);
        let after = read(text.as_bytes());
        assert_eq!(after.string(KEY), Some(VALUE), "{text:?}");
        let changed = after.setting(KEY).map(|(key, _)| key);
        let others =
            after.settings().into_iter().filter(|(key, _)| Some(*key) != changed && before.string(key).is_none());
        assert_eq!(others.collect::<Vec<_>>(), [], "{text:?}");
        for (key, value) in before.settings().into_iter().take(100) {
            assert!([Some(value), Some(VALUE)].contains(&after.string(key)), "{key} in {text:?}");
        }
    }
    !before.settings().is_empty()
}

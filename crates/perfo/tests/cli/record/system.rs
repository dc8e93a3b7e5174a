use std::fs;

use super::read;
use crate::guest;
use crate::support::Sandbox;

/// The guest's files come through the 9p modules, so reading them runs module code.
#[test]
fn guest_system_wide_recording_names_the_functions_of_modules() {
    if !guest::is_here() {
        return;
    }
    let kallsyms = fs::read_to_string("/proc/kallsyms").unwrap();
    let in_module = |name: &str| kallsyms.contains(&format!(" {name}\t[9p"));
    for kcore in ["", " --kcore"] {
        let sandbox = Sandbox::new();
        sandbox.ok(&format!("record -a -g -F 499 -o a{kcore} find /usr/include/linux -type f -size +99M"));
        let samples = read(&sandbox, "a");
        let mut names = samples.iter().flat_map(|sample| sample.stack.split(';'));
        assert!(names.any(|name| name.starts_with("p9_") && in_module(name)));
        assert!(sandbox.ok("report -i a --stdio -g none -s dso").contains("[9pnet]"));
        assert_eq!(sandbox.path("a/kcore_dir/kcore").exists(), !kcore.is_empty());
    }
}

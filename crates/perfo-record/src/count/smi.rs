//! Counting the cost of system management interrupts.

use std::fs;
use std::path::PathBuf;

use perfo_kernel::sysfs::Sysfs;

use crate::Error;
use crate::error::During;

/// While it lives, core counters stand still in system management mode, which is how its cycles show.
pub struct FreezeOnSmi(PathBuf, Vec<u8>);

impl FreezeOnSmi {
    /// Turns that on.
    pub fn set(sysfs: &Sysfs) -> Result<Self, Error> {
        let path = sysfs.path("bus/event_source/devices/cpu/freeze_on_smi");
        let before = fs::read(&path).and_then(|before| fs::write(&path, "1").map(|()| before));
        let before = before.during(format_args!("set {} for --smi-cost", path.display()))?;
        Ok(Self(path, before))
    }
}

impl Drop for FreezeOnSmi {
    fn drop(&mut self) {
        _ = fs::write(&self.0, &self.1);
    }
}

//! The letters after an event or a group, as in `cycles:upp`.

use perfo_data::{Attr, AttrFlags};

use crate::error::Fault;

const LETTERS: &str = "ukhIGHpPSDWebRX";

/// An event's modifiers, together with those of its group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Modifiers {
    /// `u`: count in user space.
    pub user: bool,
    /// `k`: count in the kernel.
    pub kernel: bool,
    /// `h`: count in the hypervisor.
    pub hypervisor: bool,
    /// `I`: not while idle.
    pub non_idle: bool,
    /// `G`: count in KVM guests.
    pub guest: bool,
    /// `H`: count in the host.
    pub host: bool,
    /// How many `p`s there are.
    pub precise: u8,
    /// `P`: the highest precision that opens. The attribute is left at 0 for whoever opens it.
    pub most_precise: bool,
    /// `S`: samples carry counter values, and only a group's leader samples.
    pub sample_read: bool,
    /// `D`: never multiplexed.
    pub pinned: bool,
    /// `W`: a group that does not fit is opened as single events.
    pub weak: bool,
    /// `e`: alone on the PMU.
    pub exclusive: bool,
    /// `X`: stays in the group it was written in, whatever its PMU.
    pub keep_group: bool,
}

impl Modifiers {
    /// Whether the user chose privilege levels, which no fallback may then change.
    pub fn chooses_privilege(&self) -> bool {
        self.user || self.kernel || self.hypervisor
    }

    pub(crate) fn could_be(text: &str) -> bool {
        text.chars().all(|letter| LETTERS.contains(letter))
    }

    /// Reads `letters`, which start at byte `at` of the list.
    pub(crate) fn parse(letters: &str, at: usize) -> Result<Self, Fault> {
        let mut found = Self::default();
        for (offset, letter) in letters.char_indices() {
            let fault = |message: String| Err(Fault::new(at + offset, message));
            let flag = match letter {
                'u' => &mut found.user,
                'k' => &mut found.kernel,
                'h' => &mut found.hypervisor,
                'I' => &mut found.non_idle,
                'G' => &mut found.guest,
                'H' => &mut found.host,
                'P' => &mut found.most_precise,
                'S' => &mut found.sample_read,
                'D' => &mut found.pinned,
                'W' => &mut found.weak,
                'e' => &mut found.exclusive,
                'X' => &mut found.keep_group,
                'p' if found.precise == 3 => return fault("the highest precision is 'ppp'".into()),
                'p' => {
                    found.precise += 1;
                    continue;
                }
                'b' => return fault("counting through BPF ('b') is not supported".into()),
                'R' => return fault("sampling retirement latency ('R') is not supported".into()),
                _ => return fault(format!("'{letter}' is not a modifier (they are u k h I G H p P S D W e X)")),
            };
            if std::mem::replace(flag, true) {
                return fault(format!("the modifier '{letter}' is given twice"));
            }
        }
        Ok(found)
    }

    /// Adds the modifiers of the group. The kernel takes `pinned` and `exclusive` from a leader only.
    pub(crate) fn within(self, group: Self, is_leader: bool) -> Self {
        Self {
            user: self.user || group.user,
            kernel: self.kernel || group.kernel,
            hypervisor: self.hypervisor || group.hypervisor,
            non_idle: self.non_idle || group.non_idle,
            guest: self.guest || group.guest,
            host: self.host || group.host,
            precise: (self.precise + group.precise).min(3),
            most_precise: self.most_precise || group.most_precise,
            sample_read: self.sample_read || group.sample_read,
            pinned: self.pinned || (group.pinned && is_leader),
            weak: self.weak || group.weak,
            exclusive: self.exclusive || (group.exclusive && is_leader),
            keep_group: self.keep_group || group.keep_group,
        }
    }

    pub(crate) fn apply(&self, attr: &mut Attr) {
        let levels = self.chooses_privilege();
        attr.flags.set(AttrFlags::EXCLUDE_USER, levels && !self.user);
        attr.flags.set(AttrFlags::EXCLUDE_KERNEL, levels && !self.kernel);
        attr.flags.set(AttrFlags::EXCLUDE_HV, levels && !self.hypervisor);
        attr.flags.set(AttrFlags::EXCLUDE_HOST, self.guest && !self.host);
        attr.flags.set(AttrFlags::EXCLUDE_GUEST, self.host && !self.guest);
        attr.flags.set(AttrFlags::EXCLUDE_IDLE, self.non_idle);
        attr.flags.set(AttrFlags::PINNED, self.pinned);
        attr.flags.set(AttrFlags::EXCLUSIVE, self.exclusive);
        attr.precise_ip = self.precise;
    }
}

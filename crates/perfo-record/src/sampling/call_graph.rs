//! The ways to find a sample's callers.

use std::str::FromStr;

use crate::Error;

/// How the user part of a call stack is found. The kernel always walks its own part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallGraph {
    /// The top of the stack is copied and unwound in the recorder, and only the callers are kept.
    Unwind {
        /// The bytes to copy; none for as many as suit the rings.
        bytes: Option<u32>,
    },
    /// The top of the stack is kept, for the reader to unwind.
    Dwarf {
        /// The bytes to copy; none for as many as suit the rings.
        bytes: Option<u32>,
    },
    /// The kernel follows frame pointers.
    FramePointers {
        /// The most frames; 0 for the system's limit.
        depth: u16,
        /// It does so on the way back to user space.
        deferred: bool,
    },
    /// The processor keeps the calls that have not returned.
    Lbr,
}

impl CallGraph {
    /// The most stack that fits in a sample.
    pub const LARGEST_COPY: u32 = 65528;

    /// What `-g` means: the best method that this architecture has.
    pub const DEFAULT: Self = if cfg!(any(target_arch = "x86_64", target_arch = "aarch64")) {
        Self::Unwind { bytes: None }
    } else {
        Self::FramePointers { depth: 0, deferred: false }
    };

    /// The same method, copying `size` bytes if it copies any.
    pub fn with_copy_size(self, size: u32) -> Result<Self, Error> {
        if !(1..=Self::LARGEST_COPY).contains(&size) {
            return Err(Error::Invalid(format!("a stack copy has 1 to {} bytes, not {size}", Self::LARGEST_COPY)));
        }
        let bytes = Some(size.next_multiple_of(8));
        Ok(match self {
            Self::Unwind { .. } => Self::Unwind { bytes },
            Self::Dwarf { .. } => Self::Dwarf { bytes },
            other => other,
        })
    }

    pub(crate) fn copies_stack(self) -> bool {
        matches!(self, Self::Unwind { .. } | Self::Dwarf { .. })
    }
}

impl FromStr for CallGraph {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let invalid = || Error::Invalid("expected unwind[,BYTES], dwarf[,BYTES], fp[,DEPTH][,defer] or lbr".into());
        let mut words = text.split(',').map(str::trim);
        let mut method = match words.next() {
            Some("unwind") => Self::Unwind { bytes: None },
            Some("dwarf") => Self::Dwarf { bytes: None },
            Some("fp") => Self::FramePointers { depth: 0, deferred: false },
            Some("lbr") => Self::Lbr,
            _ => return Err(invalid()),
        };
        for word in words {
            match &mut method {
                Self::FramePointers { deferred, .. } if word == "defer" => *deferred = true,
                Self::FramePointers { depth, .. } => *depth = word.parse().map_err(|_| invalid())?,
                Self::Lbr => return Err(invalid()),
                _ => method = method.with_copy_size(word.parse().map_err(|_| invalid())?)?,
            }
        }
        Ok(method)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_rounded_up_and_bounded() {
        let parse = |text: &str| text.parse::<CallGraph>().ok();
        assert_eq!(parse("dwarf,4090"), Some(CallGraph::Dwarf { bytes: Some(4096) }));
        assert_eq!(parse("fp,32,defer"), Some(CallGraph::FramePointers { depth: 32, deferred: true }));
        assert_eq!([parse("dwarf,65536"), parse("dwarf,0"), parse("lbr,8"), parse("graph")], [None; 4]);
    }
}

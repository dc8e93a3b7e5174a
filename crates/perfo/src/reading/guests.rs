//! The options that say where the names of KVM guests come from.

use std::path::PathBuf;

use anyhow::ensure;
use perfo_binary::{Guests, Machines};

/// Where to find the symbols of guests.
#[derive(Debug, Clone, Default, clap::Args)]
pub(crate) struct GuestArgs {
    /// Take the symbols of guests from this copy of their /proc/kallsyms
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    guestkallsyms: Option<PathBuf>,

    /// Take the modules of guests from this copy of their /proc/modules
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    guestmodules: Option<PathBuf>,

    /// Take the symbols of guests from this image of their kernel
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    guestvmlinux: Option<PathBuf>,

    /// Find the root of each guest below DIR, under the id of the process that runs it
    #[arg(long, value_name = "DIR", hide_short_help = true)]
    guestmount: Option<PathBuf>,

    /// The guests run code of the process that runs them, as KVM's test programs do
    #[arg(long, hide_short_help = true)]
    guest_code: bool,

    /// Whose samples count; `kvm` sets it
    #[arg(skip)]
    pub(crate) machines: Machines,
}

impl GuestArgs {
    fn paths(&self) -> impl Iterator<Item = (&'static str, &PathBuf)> {
        let options = ["--guestkallsyms", "--guestmodules", "--guestvmlinux", "--guestmount"];
        let paths = [&self.guestkallsyms, &self.guestmodules, &self.guestvmlinux, &self.guestmount];
        options.into_iter().zip(paths).filter_map(|(option, path)| Some((option, path.as_ref()?)))
    }

    /// Takes from the options of an outer command what is not given here.
    pub(crate) fn inherit(&mut self, outer: Self) {
        self.guestkallsyms = self.guestkallsyms.take().or(outer.guestkallsyms);
        self.guestmodules = self.guestmodules.take().or(outer.guestmodules);
        self.guestvmlinux = self.guestvmlinux.take().or(outer.guestvmlinux);
        self.guestmount = self.guestmount.take().or(outer.guestmount);
        self.guest_code |= outer.guest_code;
        self.machines = outer.machines;
    }

    /// What they amount to.
    pub(crate) fn guests(&self) -> anyhow::Result<Guests> {
        for (option, path) in self.paths() {
            ensure!(path.exists(), "{option}: {} does not exist", path.display());
        }
        Ok(Guests {
            kallsyms: self.guestkallsyms.clone(),
            modules: self.guestmodules.clone(),
            vmlinux: self.guestvmlinux.clone(),
            mount: self.guestmount.clone(),
            code_in_host: self.guest_code,
            machines: self.machines,
        })
    }
}

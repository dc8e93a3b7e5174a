//! The recordings of `sched stats`, which have no events.

use std::fs::{self, File};

use perfo_data::features::{Domain, Domains};
use perfo_data::schedstat::Reading;
use perfo_data::write::Writer;
use perfo_data::{Features, Records, read_without_events};

use crate::{Target, scratch};

/// A file of readings from `/proc/schedstat`.
pub const SCHEDSTAT: Target = Target {
    seeds: || {
        let (mut features, mut records, path) = (Features::default(), Vec::new(), scratch::path("seed.data"));
        let domain = Domain { number: 0, name: Some("MC".into()), mask: "3".into(), list: "0-1".into() };
        Domains { version: Domains::NAMED_FROM, cpus: vec![(0, vec![domain])] }.store(&mut features);
        for domain in [None, Some(0)] {
            Reading { domain, counters: vec![1, 2, 3], ..Reading::default() }.write(&mut records);
        }
        let mut writer = Writer::file(File::create(&path).unwrap(), &[], &features).unwrap();
        writer.write(&records).and_then(|()| writer.finish(&features)).unwrap();
        vec![fs::read(path).unwrap()]
    },
    words: "",
    exercise: |input| {
        let file = File::open(scratch::write("perf.data", input)).unwrap();
        let Ok(Some((header, records))) = read_without_events(file) else { return false };
        for reading in Records::new(&records, header.endian).filter_map(|record| Reading::parse(&record).ok()?) {
            assert!(reading.since(&reading).iter().all(|&change| change == 0));
        }
        matches!(Domains::of(&header.features, header.endian), Ok(Some(_)))
    },
};

//! Run ids, which sort in the order of making.
//!
//! An id is a time and a random part. Its time is the clock's, unless the store has a run of that
//! time or later: then it is one millisecond past that run's. So no clock can reorder a store.

use chrono::{NaiveDateTime, SubsecRound, TimeDelta};

use crate::random_hex;

const TIME: &str = "%Y%m%dT%H%M%S%3fZ";

/// The time in a run's id; `None` for any other name.
pub(super) fn time_of(id: &str) -> Option<NaiveDateTime> {
    let (time, random) = id.split_once('-')?;
    let is_random = random.len() == 6 && random.bytes().all(|byte| byte.is_ascii_hexdigit());
    NaiveDateTime::parse_from_str(time, TIME).ok().filter(|_| is_random)
}

/// An id that sorts after that of the store's newest run.
pub(super) fn next(now: NaiveDateTime, newest: Option<NaiveDateTime>) -> String {
    let time = match newest {
        Some(newest) if newest >= now.trunc_subsecs(3) => newest + TimeDelta::milliseconds(1),
        _ => now,
    };
    format!("{}-{}", time.format(TIME), random_hex::<3>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_has_the_clocks_time_unless_that_would_not_be_the_newest() {
        let newest = time_of("20261231T235959999Z-ffffff").unwrap();
        for (clock, expected) in [
            (TimeDelta::hours(-1), "20270101T000000000Z-"),
            (TimeDelta::microseconds(400), "20270101T000000000Z-"),
            (TimeDelta::seconds(2), "20270101T000001999Z-"),
        ] {
            let id = next(newest + clock, Some(newest));
            assert!(id.starts_with(expected), "{id}");
        }
        assert_eq!(time_of("20261231T235959999Z-ffffff.copy"), None);
    }
}

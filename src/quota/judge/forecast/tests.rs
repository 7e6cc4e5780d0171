use super::*;

const LIMIT: f64 = 1500.0;
const MIDNIGHT: i64 = 20_000 * DAY;

/// So many jobs, spread evenly from the first number of seconds ago to the second.
type Jobs = (i64, i64, i64);

fn buckets(jobs: &[Jobs], now: i64) -> Vec<Bucket> {
    let mut amounts = std::collections::BTreeMap::new();
    for &(count, first, last) in jobs {
        for at in (0..count).map(|index| now - first + (first - last) * index / (count - 1).max(1)) {
            let width = if at >= (now - HOUR) / SLOT * SLOT { MINUTE } else { SLOT };
            *amounts.entry(at / width * width).or_insert(0.0) += 1.0;
        }
    }
    let buckets = amounts.into_iter().map(|(start, amount)| Bucket { start, amount });
    buckets.filter(|bucket| bucket.start >= now - 49 * HOUR).collect()
}

/// The forecasts at times all through a slot.
fn rolling(span: i64, writers: &[&[Jobs]]) -> Vec<Forecast> {
    let forecast_at = |now| {
        let writers: Vec<_> = writers.iter().map(|jobs| buckets(jobs, now)).collect();
        let usage = writers.iter().map(|buckets| sum(buckets, (now - span) / SLOT * SLOT, now + 1)).sum();
        forecast(&writers, now, Window::Rolling(span), usage, LIMIT)
    };
    (MIDNIGHT..MIDNIGHT + SLOT).step_by(13).map(forecast_at).collect()
}

#[track_caller]
fn check(jobs: &[Jobs], pages: bool, seconds: Option<(f64, f64)>) {
    for found in rolling(DAY, &[jobs]) {
        let is_within = |time| seconds.is_some_and(|(low, high)| (low..=high).contains(&time));
        assert!(found.time_to_limit.map_or(seconds.is_none(), is_within), "{found:?}");
        assert_eq!(found.is_running_out, pages, "{found:?}");
    }
}

#[test]
fn a_ramp_has_a_time_to_limit_and_pages_when_it_is_near() {
    check(&[(900, 3 * HOUR, 5)], false, Some((7000.0, 7400.0)));
    check(&[(1300, 3 * HOUR, 5)], true, Some((1500.0, 1800.0)));
    check(&[(840, 3 * DAY, MINUTE), (1000, 2 * HOUR, 5)], true, Some((1400.0, 1800.0)));
}

#[test]
fn a_steady_load_has_no_time_to_limit() {
    for jobs in [(600, 3 * DAY, MINUTE), (4320, 3 * DAY, MINUTE), (1250, 25 * HOUR, 5), (1500, 25 * HOUR, 5)]
    {
        check(&[jobs], false, None);
    }
}

#[test]
fn a_burst_that_has_ended_has_no_time_to_limit() {
    check(&[(1305, 100 * MINUTE, 35 * MINUTE)], false, None);
    check(&[(1400, 50 * MINUTE, 20 * MINUTE)], false, None);
}

#[test]
fn an_hourly_job_pages_between_its_runs() {
    let mut jobs = [215, 155, 95, 35].map(|ago| (160, ago * MINUTE, (ago - 4) * MINUTE)).to_vec();
    jobs.push((800, 15 * HOUR, 4 * HOUR));
    check(&jobs, true, Some((1200.0, 2100.0)));
}

#[test]
fn a_late_nightly_run_is_expected_to_stop_where_it_did_yesterday() {
    check(&[(1400, 28 * HOUR, 26 * HOUR), (1283, 110 * MINUTE, 5)], false, None);
}

#[test]
fn a_run_that_makes_up_for_an_outage_does_not_page() {
    check(&[(2800, 54 * HOUR, 6 * HOUR), (320, 30 * MINUTE, 5)], false, None);
}

#[test]
fn a_page_holds_over_the_pause_after_a_run_that_almost_fills_the_quota() {
    let mut jobs = [370, 190, 10].map(|ago| (165, ago * MINUTE, (ago - 3) * MINUTE)).to_vec();
    jobs.push((3000, 3 * DAY, MINUTE));
    check(&jobs, true, Some((9600.0, 10_800.0)));
}

#[test]
fn usage_above_the_limit_pages_only_while_it_grows() {
    check(&[(4800, 3 * DAY, MINUTE)], false, Some((0.0, 0.0)));
    check(&[(1650, 25 * HOUR, 5)], false, Some((0.0, 0.0)));
    let hourly: Vec<_> = (0..49).map(|ago| (66, ago * HOUR + 240 + ago % 5 * 30, ago * HOUR + 5)).collect();
    assert!(rolling(DAY, &[&hourly]).iter().all(|found| !found.is_running_out));
    check(&[(4800, 3 * DAY, MINUTE), (600, 2 * HOUR, 5)], true, Some((0.0, 0.0)));
}

#[test]
fn a_window_of_two_days_keeps_yesterday() {
    assert!(
        rolling(2 * DAY, &[&[(2100, 3 * DAY, MINUTE)]]).iter().all(|found| found.time_to_limit.is_none())
    );
    let runaway = rolling(2 * DAY, &[&[(700, 40 * HOUR, 30 * HOUR), (700, 2 * HOUR, 5)]]);
    assert!(runaway.iter().all(|found| found.is_running_out));
}

#[test]
fn the_reset_starts_the_count_again() {
    let window = Window::Resetting { since: MIDNIGHT - DAY, resets_at: MIDNIGHT };
    let before = |left| {
        let now = MIDNIGHT - left;
        forecast(&[buckets(&[(120, 2 * HOUR, MINUTE)], now)], now, window, 120.0, 200.0)
    };
    for left in (30 * MINUTE..35 * MINUTE).step_by(13) {
        let ratio = before(left).time_to_limit.unwrap() / (left + 200 * MINUTE) as f64;
        assert!((0.975..1.025).contains(&ratio), "{ratio}");
    }
    assert!((4600.0..5000.0).contains(&before(5 * HOUR).time_to_limit.unwrap()));
}

#[test]
fn the_cause_is_who_changed_or_else_the_heaviest() {
    let (sync, small): (&[Jobs], &[Jobs]) = (&[(2160, 3 * DAY, MINUTE)], &[(300, 3 * DAY, MINUTE)]);
    let names = |writers: &[&[Jobs]], cause| rolling(DAY, writers).iter().all(|found| found.cause == cause);
    assert!(names(&[sync, &[(550, 55 * MINUTE, 5)]], Some(1)));
    assert!(names(&[small, sync], Some(1)));
    assert!(names(&[&[]], None));
}

#[test]
fn many_small_writers_add_up() {
    let writers = vec![&[(13, 3 * HOUR, 5)][..]; 100];
    assert!(rolling(DAY, &writers).iter().all(|found| found.is_running_out));
}

#[test]
fn any_series_gives_a_time_within_a_day() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let now = MIDNIGHT + rng.i64(0..DAY);
        let mut burst = |_| {
            let (last, took) = (rng.i64(0..2 * DAY) >> rng.u8(0..8), rng.i64(0..DAY) >> rng.u8(0..12));
            (rng.i64(1..100), last + took, last)
        };
        let writers = [buckets(&(0..20).map(&mut burst).collect::<Vec<_>>(), now)];
        let usage = sum(&writers[0], (now - DAY) / SLOT * SLOT, now + 1);
        let limit = (usage * rng.f64() * 3.0).round();
        let time = forecast(&writers, now, Window::Rolling(DAY), usage, limit).time_to_limit;
        assert_eq!(time == Some(0.0), usage >= limit);
        assert!(time.is_none_or(|time| (0.0..=DAY as f64).contains(&time)));
    }
}

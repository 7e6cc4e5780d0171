//! Usage over time against its limit, as inline SVG or as lines for a terminal.

use askama::Template;

use crate::quota::catalogue::entry::Unit;
use crate::time::{self, DAY, HOUR, MINUTE};

/// The width of the SVG's own grid, which is stretched to fit the page.
const SVG_COLUMNS: usize = 600;
const TEXT_COLUMNS: usize = 60;
const TEXT_ROWS: usize = 6;
const EIGHTHS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// No more labels than this fit along a phone's screen.
const MAX_TICKS: i64 = 5;
const TICK_STEPS: [i64; 12] = [
    5 * MINUTE,
    15 * MINUTE,
    HOUR,
    3 * HOUR,
    6 * HOUR,
    12 * HOUR,
    DAY,
    2 * DAY,
    7 * DAY,
    14 * DAY,
    28 * DAY,
    56 * DAY,
];

#[derive(Clone, Copy)]
pub struct Chart<'a> {
    /// Pairs of time and value, oldest first. A value that is NaN is unknown, and leaves a gap.
    pub points: &'a [(i64, f64)],
    pub limit: Option<f64>,
    pub unit: Unit,
    /// Moments to point out, each with a few words that say what happened.
    pub marks: &'a [(i64, &'a str)],
}

/// Positions are percentages, so that the picture stretches while its text keeps its size.
#[derive(Template)]
#[template(path = "chart.svg", escape = "html", config = "src/expose/askama.toml")]
struct Svg<'a> {
    description: String,
    line: String,
    area: String,
    limit: Option<(f64, String)>,
    levels: Vec<(f64, String)>,
    ticks: Vec<(f64, String)>,
    marks: Vec<(f64, String, &'a str)>,
}

impl Chart<'_> {
    /// It is styled by `style.css`, and is empty if there is nothing to draw.
    pub fn svg(&self) -> String {
        let Some((start, end)) = self.span() else { return String::new() };
        let top = self.top() * 1.12;
        let x = |time: i64| (1000.0 * self.position(time)).round() / 10.0;
        let y = |value: f64| (1000.0 * (1.0 - value / top)).round() / 10.0;
        let (mut line, mut area) = (String::new(), String::new());
        for run in self.peaks(SVG_COLUMNS).split(|(_, value)| value.is_nan()) {
            if let (Some((first, _)), Some((last, _))) = (run.first(), run.last()) {
                let path: String =
                    run.iter().map(|(column, value)| format!("{column} {} ", y(*value))).collect();
                // The final step of no length draws a lone point as a dot.
                line += &format!("M{path}h0");
                area += &format!("M{first} 100 {path}{last} 100Z");
            }
        }
        // A level whose label would run into that of the limit is left out.
        let is_clear = |value: &f64| self.limit.is_none_or(|limit| (y(limit) - y(*value)).abs() > 12.0);
        let middle = match self.unit {
            Unit::Count(_) => (self.top() / 2.0).floor(),
            _ => self.top() / 2.0,
        };
        let levels = [middle, self.top()].into_iter().filter(|value| *value > 0.0).filter(is_clear);
        let marks = self.marks.iter().filter(|(time, _)| (start..=end).contains(time));
        let svg = Svg {
            description: self.description(),
            line,
            area,
            limit: self.limit.map(|limit| (y(limit), self.unit.show_named(limit))),
            levels: levels.map(|value| (y(value), self.unit.show(value))).collect(),
            ticks: self.ticks().into_iter().map(|(time, label)| (x(time), label)).collect(),
            marks: marks.map(|(time, words)| (x(*time), time::in_utc(*time), *words)).collect(),
        };
        svg.to_string()
    }

    /// Lines of at most 76 columns, or none if there is nothing to draw. A mark is a `^` on the axis.
    pub fn text(&self) -> Vec<String> {
        let Some((start, end)) = self.span() else { return Vec::new() };
        let mut heights = [f64::NAN; TEXT_COLUMNS];
        // A value holds until the next point, so that sparse points leave no holes.
        for (column, value) in self.peaks(TEXT_COLUMNS) {
            heights[column..].fill((value / self.top() * (8 * TEXT_ROWS) as f64).ceil());
        }
        let row_of = |value: f64| ((value / self.top() * TEXT_ROWS as f64).ceil() as usize).max(1) - 1;
        let mut lines = Vec::new();
        for row in (0..TEXT_ROWS).rev() {
            let limit = self.limit.filter(|limit| row_of(*limit) == row);
            let cell = |height: &f64| match ((height - (8 * row) as f64) as usize).min(8) {
                0 if limit.is_some() => '╌',
                eighths => EIGHTHS[eighths],
            };
            let label = limit.or((row + 1 == TEXT_ROWS).then(|| self.top()));
            let label = label.map(|value| self.unit.show(value)).unwrap_or_default();
            let cells: String = heights.iter().map(cell).collect();
            let note = if limit.is_some() { " limit" } else { "" };
            lines.push(format!("{label:>9}│{cells}{note}").trim_end().to_owned());
        }
        let mut axis = heights.map(|height| if height.is_nan() { '?' } else { '─' });
        let mut labels = String::new();
        for (time, label) in self.ticks() {
            let column = self.column(time, TEXT_COLUMNS);
            axis[column] = '┬';
            labels = format!("{labels:0$}{label}", 8 + column);
        }
        for (time, _) in self.marks.iter().filter(|(time, _)| (start..=end).contains(time)) {
            axis[self.column(*time, TEXT_COLUMNS)] = '^';
        }
        lines.push(format!("{:>9}└{}", 0, String::from_iter(axis)));
        lines.push(format!("{labels:0$} UTC", 10 + TEXT_COLUMNS));
        lines
    }

    fn description(&self) -> String {
        let (start, end) = self.span().unwrap_or_default();
        let [start, end] = [start, end].map(time::in_utc);
        format!("Usage from {start} to {end}. The peak is {}.", self.unit.show_named(self.peak()))
    }

    fn span(&self) -> Option<(i64, i64)> {
        Some((self.points.first()?.0, self.points.last()?.0)).filter(|(start, end)| start < end)
    }

    fn peak(&self) -> f64 {
        self.points.iter().map(|(_, value)| *value).fold(0.0, f64::max)
    }

    fn top(&self) -> f64 {
        Some(self.peak().max(self.limit.unwrap_or_default())).filter(|top| *top > 0.0).unwrap_or(1.0)
    }

    fn position(&self, time: i64) -> f64 {
        self.span().map_or(0.0, |(start, end)| ((time - start) as f64 / (end - start) as f64).clamp(0.0, 1.0))
    }

    fn column(&self, time: i64, columns: usize) -> usize {
        (self.position(time) * (columns - 1) as f64).round() as usize
    }

    /// The highest value in each column that has a point, so that no spike is lost.
    fn peaks(&self, columns: usize) -> Vec<(usize, f64)> {
        let mut peaks: Vec<(usize, f64)> = Vec::new();
        for (time, value) in self.points {
            let column = self.column(*time, columns);
            match peaks.last_mut() {
                Some((last, peak)) if *last == column => *peak = peak.max(*value),
                _ => peaks.push((column, *value)),
            }
        }
        peaks
    }

    /// Round times, away from the edges where a label would be cut. Midnight is labelled with its date.
    fn ticks(&self) -> Vec<(i64, String)> {
        let (start, end) = self.span().unwrap_or_default();
        let step = TICK_STEPS.into_iter().find(|step| end - start <= step * MAX_TICKS);
        let step = step.unwrap_or(time::ceil((end - start) / MAX_TICKS, DAY));
        let times = (time::ceil(start, step)..=end).step_by(step as usize);
        let label = |at: i64| time::timestamp(at).strftime(if at % DAY == 0 { "%b %-d" } else { "%H:%M" });
        let inside = times.filter(|at| (0.06..0.86).contains(&self.position(*at)));
        inside.map(|at| (at, label(at).to_string())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chart(points: &[(i64, f64)]) -> Chart<'_> {
        Chart { points, limit: Some(1500.0), unit: Unit::Count("jobs"), marks: &[(HOUR, "<refused>")] }
    }

    #[test]
    fn one_spike_in_months_of_points_is_kept_and_the_picture_stays_small() {
        let points: Vec<_> = (0..50_000).map(|i| (i * 300, if i == 31_337 { 1500.0 } else { 0.0 })).collect();
        let (svg, text) = (chart(&points).svg(), chart(&points).text());
        assert!(svg.len() < 16_000 && svg.contains(" 10.7 "), "{svg}");
        assert_eq!(text[0].matches('█').count(), 1);
        assert!(text.iter().all(|line| line.chars().count() <= 76));
    }

    #[test]
    fn an_unknown_value_is_a_gap_and_not_a_zero() {
        let points = [(0, 5.0), (HOUR, 5.0), (2 * HOUR, f64::NAN), (4 * HOUR, 5.0)];
        let svg = chart(&points).svg();
        assert_eq!(svg.matches("h0").count(), 2);
        assert!(!svg.contains("NaN") && !svg.contains("<refused>"));
        assert!(chart(&points).text()[TEXT_ROWS].contains("????"));
    }

    #[test]
    fn fewer_than_two_points_draw_nothing() {
        assert_eq!((chart(&[]).svg(), chart(&[(0, 1.0)]).text()), (String::new(), Vec::new()));
    }
}

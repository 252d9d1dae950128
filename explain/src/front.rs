//! The trade-off between cycles and DSPs for one function: the designs that no other beats in both.

use std::collections::BTreeSet;

use minijinja::context;
use nestfuse_hls_flow::report::{Figures, Kernel};
use serde::Serialize;
use tabled::{
    Table,
    settings::{Alignment, Padding, Style, object::Columns},
};

const VERSION: u64 = 1;
/// Of the plot's area, in pixels.
const SIZE: [f64; 2] = [640.0, 360.0];
/// The share of each axis that is left clear at both ends.
const MARGIN: f64 = 0.05;

#[derive(Debug, Serialize)]
pub struct Front {
    version: u64,
    /// The settings, with the input's figures as `before`.
    pub kernel: Kernel,
    /// The fewest DSPs first. They are numbered from 1.
    pub points: Vec<Point>,
}

#[derive(Debug, Serialize)]
pub struct Point {
    pub figures: Figures,
    /// As a schedule file holds it.
    pub schedule: serde_json::Value,
}

impl Point {
    fn cost(&self) -> (Option<u64>, Option<u64>, Option<u64>) {
        (self.figures.dsp, self.figures.cycles, self.figures.lut.or(self.figures.area))
    }
}

/// A scale by the logarithm of one more than a figure, so that it has a place for 0.
struct Axis {
    ends: [f64; 2],
    pixels: f64,
}

impl Axis {
    fn over(figures: impl Iterator<Item = u64> + Clone, pixels: f64) -> Self {
        let ends =
            [figures.clone().min(), figures.max()].map(|end| (end.unwrap_or(0) as f64).ln_1p());
        let slack = (MARGIN * (ends[1] - ends[0])).max(0.2);
        Self { ends: [ends[0] - slack, ends[1] + slack], pixels }
    }

    fn place(&self, figure: u64) -> f64 {
        let [low, high] = self.ends;
        (self.pixels * ((figure as f64).ln_1p() - low) / (high - low)).round()
    }

    /// Round figures with their places: the powers of ten, and more if the axis is short.
    fn ticks(&self) -> Vec<(u64, f64)> {
        let is_short = self.ends[1] - self.ends[0] < 1000f64.ln();
        let leads: &[u64] = if is_short { &[1, 2, 5] } else { &[1] };
        let round = (0..18).flat_map(|power| leads.iter().map(move |lead| lead * 10u64.pow(power)));
        let placed = [0].into_iter().chain(round).map(|figure| (figure, self.place(figure)));
        placed.filter(|(_, place)| (0.0..=self.pixels).contains(place)).collect()
    }
}

impl Front {
    /// Of `designs` whose cycles are known. Those over a limit count only if all are.
    pub fn of(kernel: Kernel, mut designs: Vec<Point>) -> Self {
        if designs.iter().any(|design| design.figures.excesses.is_empty()) {
            designs.retain(|design| design.figures.excesses.is_empty());
        }
        designs.sort_by_key(Point::cost);
        let mut points: Vec<Point> = Vec::new();
        for design in designs {
            if points.last().is_none_or(|last| design.figures.cycles < last.figures.cycles) {
                points.push(design);
            }
        }
        Self { version: VERSION, kernel, points }
    }

    /// The heading, the input, and each point.
    fn rows(&self) -> Vec<Vec<String>> {
        let input = self.kernel.before.as_ref();
        let logic = if input.is_some_and(|own| own.area.is_some()) { "area" } else { "LUT" };
        let heading = ["point", "DSP", "cycles", "speed-up", logic, "BRAM", "URAM", "fits"];
        let row = |(name, figures): (String, &Figures)| {
            let shown =
                |count: Option<u64>| count.map_or("-".to_owned(), |count| count.to_string());
            let cycles = input.and_then(|own| own.cycles).zip(figures.cycles);
            let speedup = cycles.map(|(before, after)| before as f64 / after.max(1) as f64);
            vec![
                name,
                shown(figures.dsp),
                shown(figures.cycles),
                speedup.map_or("-".to_owned(), |ratio| format!("{ratio:.2}x")),
                shown(figures.lut.or(figures.area)),
                shown(figures.bram),
                shown(figures.uram),
                if figures.excesses.is_empty() { "yes" } else { "no" }.to_owned(),
            ]
        };
        let points =
            (1..).zip(&self.points).map(|(number, own)| (format!("{number}"), &own.figures));
        let all = input.map(|figures| ("input".to_owned(), figures)).into_iter().chain(points);
        [heading.map(str::to_owned).to_vec()].into_iter().chain(all.map(row)).collect()
    }

    fn notes(&self) -> Vec<String> {
        let Kernel { target, part, clock, .. } = &self.kernel;
        let clock = clock.map(|clock| format!(" at {clock} ns")).unwrap_or_default();
        let name = self.kernel.name();
        let mut notes =
            vec![format!("{name}, by nestfuse's estimate for {target}. Part {part}{clock}.")];
        let trusts = || self.points.iter().filter_map(|point| point.figures.trust.as_ref());
        notes.extend(trusts().map(|trust| trust.errors_note()).collect::<BTreeSet<_>>());
        notes.extend((1..).zip(trusts()).filter(|(_, trust)| !trust.outside.is_empty()).last().map(
            |(number, trust): (usize, _)| {
                let outside = trust.outside.join(", ");
                format!("Outside what was measured, so the error may be larger: {outside}, as in point {number}.")
            },
        ));
        notes.push(
            "`--point N --save-schedule FILE` saves a point, and `--schedule FILE` replays it."
                .to_owned(),
        );
        notes
    }

    pub fn text(&self) -> String {
        let mut table = Table::from_iter(self.rows());
        table.with(Style::empty()).with(Padding::zero());
        table.modify(Columns::new(1..), (Alignment::right(), Padding::new(2, 0, 0, 0)));
        format!("{table}\n\n{}\n", self.notes().join("\n"))
    }

    /// One file that loads nothing, with the plot and the table.
    pub fn page(&self) -> Result<String, minijinja::Error> {
        let pair = |figures: &Figures| [figures.dsp, figures.cycles].map(|own| own.unwrap_or(0));
        let input = self.kernel.before.as_ref().map(pair);
        let points: Vec<[u64; 2]> = self.points.iter().map(|point| pair(&point.figures)).collect();
        let all = points.iter().chain(&input);
        let [across, up] =
            [0, 1].map(|at| Axis::over(all.clone().map(move |own| own[at]), SIZE[at]));
        let mark = |&[dsp, cycles]: &[u64; 2]| {
            context! { dsp, cycles, x => across.place(dsp), y => SIZE[1] - up.place(cycles) }
        };
        let values = context! {
            size => SIZE,
            across => across.ticks(),
            up => up.ticks(),
            input => input.as_ref().map(mark),
            marks => points.iter().map(mark).collect::<Vec<_>>(),
            rows => self.rows(),
            notes => self.notes(),
        };
        let title = format!("Cycles against DSPs: {}", self.kernel.name());
        crate::html::render(&title, include_str!("front.html"), values)
    }
}

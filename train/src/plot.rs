//! Curves as SVG.

use std::path::Path;

use anyhow::Result;
use plotters::{
    coord::ranged1d::{AsRangedCoord, ValueFormatter},
    prelude::*,
};

use crate::run;

pub const COLOURS: [RGBColor; 5] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(128, 128, 128),
];

pub struct Plot<'text> {
    pub title: &'text str,
    pub across: &'text str,
    pub up: &'text str,
}

impl Plot<'_> {
    pub fn write(&self, path: &Path, curves: &[(&str, &[(f64, f64)])]) -> Result<()> {
        let right =
            curves.iter().flat_map(|(_, points)| *points).map(|point| point.0).fold(1.0, f64::max);
        self.draw(path, 0.0..right, 0, curves)
    }

    pub fn write_logarithmic(&self, path: &Path, curves: &[(&str, &[(f64, f64)])]) -> Result<()> {
        let across = || curves.iter().flat_map(|(_, points)| *points).map(|point| point.0);
        let range = across().fold(f64::MAX, f64::min) / 1.2..across().fold(0.0, f64::max) * 1.2;
        self.draw(path, range.log_scale(), 2, curves)
    }

    fn draw<Across: AsRangedCoord<Value = f64, CoordDescType: ValueFormatter<f64>>>(
        &self,
        path: &Path,
        across: Across,
        decimals: usize,
        curves: &[(&str, &[(f64, f64)])],
    ) -> Result<()> {
        let mut svg = String::new();
        let points = || curves.iter().flat_map(|(_, points)| points.iter());
        let low = points().map(|point| point.1).fold(f64::INFINITY, f64::min);
        let high = points().map(|point| point.1).fold(low, f64::max);
        let margin = 0.05 * (high - low) + 1e-3;
        let area = SVGBackend::with_string(&mut svg, (720, 400)).into_drawing_area();
        area.fill(&WHITE)?;
        let mut chart = ChartBuilder::on(&area)
            .caption(self.title, ("sans-serif", 20))
            .margin(20)
            .x_label_area_size(45)
            .y_label_area_size(65)
            .build_cartesian_2d(across, low - margin..high + margin)?;
        (chart.configure_mesh().max_light_lines(0).label_style(("sans-serif", 15)))
            .x_label_formatter(&|step| format!("{step:.decimals$}"))
            .x_desc(self.across)
            .y_desc(self.up)
            .draw()?;
        for ((name, points), colour) in curves.iter().zip(COLOURS) {
            let style = colour.stroke_width(2);
            (chart.draw_series(LineSeries::new(points.iter().copied(), style))?.label(*name))
                .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
        }
        (chart.configure_series_labels().label_font(("sans-serif", 15)))
            .position(SeriesLabelPosition::UpperRight)
            .background_style(WHITE)
            .draw()?;
        area.present()?;
        drop(chart);
        drop(area);
        run::write(path, svg.as_bytes())
    }
}

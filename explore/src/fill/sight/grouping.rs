//! The question of how many pieces a band joins.

use std::sync::Arc;

use super::{
    Head, Question,
    demand::{Pair, marginal, pair},
    flag, ratio, size,
};
use crate::fill::{Space, State, rated::Rated};

pub const CONTEXT: usize = 6;
pub const ROW: usize = 21;

impl Space {
    /// Between `options`, which start with one piece. `former` is the state that was opened.
    pub(in crate::fill) fn grouping(
        &self,
        options: &[Arc<Rated>],
        former: Option<&State>,
    ) -> Question {
        let all: f64 = self.runs.iter().map(|runs| self.work(&runs[0])).sum();
        let context: [f32; CONTEXT] = [
            size(self.scale.dsp),
            ratio(self.scale.logic, 250.0 * self.scale.dsp),
            ratio(self.scale.bram, self.scale.dsp),
            flag(self.has_tasks()),
            size(all) / 4.0,
            flag(former.is_some()),
        ];
        let rows = options.iter().flat_map(|rated| self.grouping_row(rated, all, former)).collect();
        Question { head: Head::Grouping, context: context.into(), rows }
    }

    /// The iterations of all its runs.
    pub(in crate::fill) fn work(&self, rated: &Rated) -> f64 {
        let points: f64 = rated.band.axes.iter().map(|axis| axis.trips as f64).product();
        points * rated.band.runs * self.tasks[rated.task].times
    }

    /// `all` is the work of all pieces.
    fn grouping_row(&self, rated: &Arc<Rated>, all: f64, former: Option<&State>) -> [f32; ROW] {
        let (band, [first, last]) = (&rated.band, rated.span);
        let work = self.work(rated);
        let cycles = |rated: &Arc<Rated>| self.plain_quote(rated).map_or(0.0, |quote| quote.cycles);
        let apart: f64 = self.runs[first..=last].iter().map(|runs| cycles(&runs[0])).sum();
        let ends = rated.rates.parts.iter().filter(|part| !part.is_stepped);
        let ends: Pair = pair(ends.map(|part| part.own + self.tariff.of_units(&part.units)).sum());
        let [own, shared] = marginal(self, rated);
        let summed = band.axes.iter().filter(|axis| axis.is_summed);
        let next = self.runs.get(last + 1).map_or(&[][..], |runs| &runs[..]);
        let spared = rated.band.private.len() as f32;
        let fixed = rated.arrays.iter().filter(|&&array| !self.arrays[array].is_free).count();
        [
            size((last - first + 1) as f64),
            flag(self.runs[first].last().is_some_and(|longest| longest.span == rated.span)),
            flag(
                former.is_some_and(|own| own.quotes.iter().any(|quote| quote.rated.id == rated.id)),
            ),
            flag(rated.is_doubtful()),
            flag(band.stepping > 1),
            flag(!band.code[0].is_empty()),
            flag(!band.code[2].is_empty()),
            ratio(cycles(rated), apart),
            ratio(work, all),
            ratio(ends[0] + 0.1, own[0] + shared[0] + 0.1),
            ratio(ends[1] + 1.0, own[1] + shared[1]),
            size(self.scale.dsp / (own[0] + shared[0]).max(1.0)),
            size(summed.map(|axis| axis.trips as f64).product()),
            size(self.gauge(rated).most as f64),
            ratio(self.gauge(rated).fixed_points, 1.0),
            spared / (spared + 1.0),
            size(fixed as f64 + 1.0),
            flag(rated.has_units()),
            next.first().map_or(0.0, |next| ratio(self.work(next), work)),
            flag(next.len() > 1),
            flag(next.first().is_some_and(|next| next.has_units())),
        ]
    }
}

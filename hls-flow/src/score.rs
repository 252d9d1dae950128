//! Scores the estimate against measured designs, each under a fit that has not seen its kernel.

use std::collections::{BTreeMap, BTreeSet};

use nestfuse_target::{Accuracy, Calibration, Figure, Spread};

use crate::{FitError, Sample, fit};

/// An estimate of cycles is close if it is off by no more than this.
const CLOSE: f64 = 0.15;
/// It is too hopeful under this share of the real cycles.
const HOPEFUL: f64 = 0.8;
/// Two designs really differ if one takes this multiple of the other's cycles.
const DIFFERENT: f64 = 1.1;

struct Outcome<'a> {
    sample: &'a Sample,
    estimates: BTreeMap<Figure, f64>,
}

pub struct Score<'a>(Vec<Outcome<'a>>);

impl Outcome<'_> {
    /// The estimate and the real figure.
    fn pair(&self, figure: Figure) -> Option<(f64, f64)> {
        Some((*self.estimates.get(&figure)?, *self.sample.measured.get(&figure)?))
    }

    /// Relative, and negative if the estimate is low. A resource that is rightly taken to be unused has
    /// none, since it would flatter the rest.
    fn error(&self, figure: Figure) -> Option<f64> {
        match self.pair(figure)? {
            (0.0, 0.0) => None,
            (_, 0.0) => Some(1.0),
            (estimate, real) => Some(estimate / real - 1.0),
        }
    }

    fn errors(&self) -> BTreeMap<Figure, f64> {
        Figure::ALL.iter().filter_map(|&figure| Some((figure, self.error(figure)?))).collect()
    }
}

fn percentage(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// Such as `3 of 4 (75.0%)`.
fn tally(answers: impl Iterator<Item = bool>) -> String {
    let (yes, all) = answers.fold((0, 0), |(yes, all), is_so| (yes + u32::from(is_so), all + 1u32));
    format!("{yes} of {all} ({})", percentage(f64::from(yes) / f64::from(all.max(1))))
}

impl<'a> Score<'a> {
    pub fn held_out(start: &Calibration, samples: &'a [Sample]) -> Result<Self, FitError> {
        let kernels: BTreeSet<&str> = samples.iter().map(|sample| sample.kernel.as_str()).collect();
        let without = |kernel: &'a str| {
            let others: Vec<&Sample> = samples.iter().filter(|own| own.kernel != kernel).collect();
            Ok((kernel, fit(start, &others)?))
        };
        let fits =
            kernels.into_iter().map(without).collect::<Result<BTreeMap<_, _>, FitError>>()?;
        let outcome = |sample: &'a Sample| {
            let weighed = fits[sample.kernel.as_str()].coefficients.iter();
            let weighed = weighed.map(|(&figure, own)| (figure, sample.terms.weighed(own).round()));
            Outcome { sample, estimates: weighed.chain(sample.counted.clone()).collect() }
        };
        Ok(Self(samples.iter().map(outcome).collect()))
    }

    /// Keeps only the designs that `is_wanted` takes. The others have served the fits.
    pub fn retain(&mut self, is_wanted: impl Fn(&Sample) -> bool) {
        self.0.retain(|outcome| is_wanted(outcome.sample));
    }

    pub fn accuracy(&self) -> Vec<Accuracy> {
        Accuracy::of_groups(self.0.iter().map(|own| (&own.sample.character, own.errors())))
    }

    /// A line on the errors in each figure.
    pub fn figure_lines(&self) -> Vec<String> {
        let line = |&figure: &Figure| {
            let errors =
                self.0.iter().filter_map(|own| Some((own.error(figure)?.abs(), own.sample)));
            let Spread { designs, median, ninetieth } =
                Spread::of(errors.clone().map(|(error, _)| error))?;
            let (worst, sample) = errors.max_by(|one, other| one.0.total_cmp(&other.0))?;
            let [median, ninetieth, worst] = [median, ninetieth, worst].map(percentage);
            Some(format!(
                "{figure}: {designs} designs, each kernel held out in turn: median error {median}, \
                 9 in 10 within {ninetieth}, worst {worst} ({})",
                sample.name
            ))
        };
        Figure::ALL.iter().filter_map(line).collect()
    }

    /// Lines on the cycles: how many are close, too hopeful and rightly ranked, and each framework's error.
    pub fn cycle_lines(&self) -> Vec<String> {
        let errors =
            || self.0.iter().filter_map(|own| Some((own.error(Figure::Cycles)?, own.sample)));
        let close = tally(errors().map(|(error, _)| error.abs() <= CLOSE));
        let hopeful = tally(errors().map(|(error, _)| 1.0 + error < HOPEFUL));
        let mut lines = vec![
            format!("cycles within {:.0}%: {close}", 100.0 * CLOSE),
            format!("cycles under {HOPEFUL} of the real: {hopeful}"),
            format!(
                "pairs of one kernel that differ by {:.0}%, ranked rightly: {}",
                100.0 * (DIFFERENT - 1.0),
                tally(self.rankings())
            ),
        ];
        let mut frameworks: BTreeMap<&str, Vec<f64>> = BTreeMap::new();
        for (error, sample) in errors() {
            if let Some(framework) = &sample.framework {
                frameworks.entry(framework).or_default().push(error);
            }
        }
        lines.extend(frameworks.into_iter().filter_map(|(framework, errors)| {
            let Spread { designs, median, .. } = Spread::of(errors)?;
            Some(format!(
                "cycles of {framework}: {designs} designs, median error {}",
                percentage(median)
            ))
        }));
        lines
    }

    /// For each two designs of one kernel that really differ, whether the estimate prefers the faster.
    fn rankings(&self) -> impl Iterator<Item = bool> {
        let timed =
            || self.0.iter().filter_map(|own| Some((own.sample, own.pair(Figure::Cycles)?)));
        timed().flat_map(move |(faster, (hope, cycles))| {
            let slower = timed().filter(move |(slower, (_, real))| {
                slower.kernel == faster.kernel && *real >= DIFFERENT * cycles
            });
            slower.map(move |(_, (estimate, _))| estimate > hope)
        })
    }

    /// For each design: its name, and each figure's estimate, real value and error.
    pub fn design_lines(&self) -> Vec<String> {
        let line = |outcome: &Outcome| {
            let compared = |&figure: &Figure| {
                let ((estimate, real), error) = outcome.pair(figure).zip(outcome.error(figure))?;
                Some(format!("{figure} {estimate}/{real} {:+.1}%", 100.0 * error))
            };
            let figures: Vec<String> = Figure::ALL.iter().filter_map(compared).collect();
            format!("{}: {}", outcome.sample.name, figures.join(", "))
        };
        self.0.iter().map(line).collect()
    }
}

#[cfg(test)]
mod tests {
    use nestfuse_target::Term;

    use super::*;
    use crate::fit::tests::{sample, weighing};

    #[test]
    fn no_design_of_a_kernel_helps_to_estimate_another() {
        let run = |(kernel, states, cycles)| sample(kernel, &[(Term::States, states)], cycles);
        let samples =
            [(0, 10.0, 10.0), (1, 50.0, 100.0), (1, 40.0, 120.0), (1, 90.0, 180.0)].map(run);
        let mut score = Score::held_out(&weighing(&[Term::States]), &samples).unwrap();
        score.retain(|sample| sample.kernel == "1");
        assert_eq!(score.design_lines()[0], "1 in 100: cycles 50/100 -50.0%");
        let lines = score.cycle_lines();
        let tallies = ["0 of 3 (0.0%)", "3 of 3 (100.0%)", "2 of 3 (66.7%)"];
        assert!(lines.iter().zip(tallies).all(|(line, tally)| line.ends_with(tally)), "{lines:?}");
    }
}

//! Fits a calibration's coefficients to measured designs.
//!
//! It is least squares on relative errors, with each coefficient drawn weakly towards where it starts,
//! so that a few runs adjust a calibration and do not wreck it. A design that the model describes far
//! worse than most counts for less, so that it does not bend the rest. A coefficient that comes out
//! negative is set to zero, and the others are fitted again.

use std::collections::BTreeMap;

use linfa::{Dataset, traits::Fit};
use linfa_linear::{LinearError, LinearRegression};
use linfa_ndarray::{Array1, Array2};
use nestfuse_target::{Calibration, Character, Figure, Model, Term, Terms};
use serde::{Deserialize, Serialize};
use thiserror::Error;

use crate::{HlsDesign, report::Figures};

/// Doubling a coefficient is penalised like this relative error on one design.
const STIFFNESS: f64 = 0.25;
/// The same for a term that is priced by reports. Designs of other kinds rest on it, so a fit must not use it as slack.
const PRICED_STIFFNESS: f64 = 4.0;
/// A design counts for half once its error is this many times the median, and at least [`SMALL_ERROR`].
const OUTLYING: f64 = 4.0;
const SMALL_ERROR: f64 = 0.02;
/// How often the designs are weighed anew.
const ROUNDS: usize = 4;

/// A design as a model counts it, and as a tool measured it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sample {
    pub name: String,
    /// Samples of one kernel are held out together.
    pub kernel: String,
    /// What wrote the design.
    pub framework: Option<String>,
    /// Of the model that counted it.
    pub revision: u32,
    pub character: Character,
    pub terms: Terms,
    /// The figures that the model gives outright, with no coefficient.
    pub counted: BTreeMap<Figure, f64>,
    pub measured: BTreeMap<Figure, f64>,
}

#[derive(Debug, Error)]
#[error("cannot fit the coefficients: {0}")]
pub struct FitError(#[from] LinearError<f64>);

impl Sample {
    /// `None` for a design whose cycles depend on its data. It is its own kernel.
    pub fn of(name: &str, design: &HlsDesign, model: &Model, real: &Figures) -> Option<Self> {
        let analysis = design.analyse(model);
        let estimate = Figures::of_analysis(design, model, &analysis);
        let is_weighed = |figure: &Figure| model.calibration.coefficients.contains_key(figure);
        let listed = |figures: &Figures, wanted: &dyn Fn(Figure, u64) -> bool| {
            let given =
                Figure::ALL.iter().filter_map(|&figure| Some((figure, figures.get(figure)?)));
            let given = given.filter(|&(figure, value)| wanted(figure, value));
            given.map(|(figure, value)| (figure, value as f64)).collect::<BTreeMap<_, _>>()
        };
        let counted = listed(&estimate, &|figure, _| !figure.is_weighed());
        // The fit is of relative errors, and only of the figures that the target's tool gives.
        let measured = listed(real, &|figure, value| {
            counted.contains_key(&figure) || is_weighed(&figure) && value > 0
        });
        (!analysis.assumed).then(|| Self {
            name: name.to_owned(),
            kernel: name.to_owned(),
            framework: None,
            revision: Model::REVISION,
            character: design.character(model, &analysis),
            terms: analysis.terms,
            counted,
            measured,
        })
    }

    pub fn has_figure_to_fit(&self) -> bool {
        self.measured.keys().any(|figure| figure.is_weighed())
    }
}

/// The counts of a design, and its measured figure.
type Run<'a> = (&'a Terms, f64);

pub fn fit(start: &Calibration, samples: &[&Sample]) -> Result<Calibration, FitError> {
    let mut fitted = start.clone();
    for (figure, coefficients) in &mut fitted.coefficients {
        let runs = samples.iter().filter_map(|sample| {
            Some((&sample.terms, *sample.measured.get(figure).filter(|&&value| value > 0.0)?))
        });
        let runs: Vec<Run> = runs.collect();
        let start = coefficients.clone();
        let mut weights = vec![1.0; runs.len()];
        for _ in 0..ROUNDS {
            *coefficients = fit_figure(start.clone(), &runs, &weights)?;
            weights = weigh(coefficients, &runs);
        }
    }
    Ok(fitted)
}

/// How much each run should count, by how well `coefficients` describe it.
fn weigh(coefficients: &BTreeMap<Term, f64>, runs: &[Run]) -> Vec<f64> {
    let error = |&(terms, value): &Run| (terms.weighed(coefficients) / value - 1.0).abs();
    let mut errors: Vec<f64> = runs.iter().map(error).collect();
    errors.sort_by(f64::total_cmp);
    let scale =
        errors.get(errors.len() / 2).map_or(0.0, |median| OUTLYING * median).max(SMALL_ERROR);
    runs.iter().map(|run| (1.0 + (error(run) / scale).powi(2)).recip()).collect()
}

fn fit_figure(
    mut coefficients: BTreeMap<Term, f64>,
    runs: &[Run],
    weights: &[f64],
) -> Result<BTreeMap<Term, f64>, FitError> {
    loop {
        let all = coefficients.iter().map(|(&term, &start)| (term, start));
        let free: Vec<(Term, f64)> = all.filter(|&(_, start)| start > 0.0).collect();
        let scaled = free.iter().copied().zip(scales(&free, runs, weights)?);
        let negative = scaled.clone().filter(|(_, scale)| *scale < 0.0);
        if let Some(((term, _), _)) = negative.min_by(|one, other| one.1.total_cmp(&other.1)) {
            coefficients.insert(term, 0.0);
        } else {
            coefficients
                .extend(scaled.map(|((term, start), scale)| (term, rounded(start * scale))));
            // No pipeline beats its own interval, however well that would fit.
            coefficients.entry(Term::Initiations).and_modify(|weight| *weight = weight.max(1.0));
            return Ok(coefficients);
        }
    }
}

/// The factor by which each coefficient should change.
fn scales(free: &[(Term, f64)], runs: &[Run], weights: &[f64]) -> Result<Vec<f64>, FitError> {
    if runs.is_empty() || free.is_empty() {
        return Ok(vec![1.0; free.len()]);
    }
    let rows = runs.len() + free.len();
    let stiffness =
        |column: usize| if free[column].0.is_priced() { PRICED_STIFFNESS } else { STIFFNESS };
    let records = Array2::from_shape_fn((rows, free.len()), |(row, column)| match runs.get(row) {
        Some((terms, value)) => {
            weights[row].sqrt() * terms[free[column].0] * free[column].1 / value
        }
        None => stiffness(column) * f64::from(row - runs.len() == column),
    });
    let targets = Array1::from_shape_fn(rows, |row| {
        weights.get(row).map_or_else(|| stiffness(row - runs.len()), |own| own.sqrt())
    });
    Ok(LinearRegression::new()
        .with_intercept(false)
        .fit(&Dataset::new(records, targets))?
        .params()
        .to_vec())
}

/// Four decimals keep the file readable, and the same on any machine.
fn rounded(coefficient: f64) -> f64 {
    (coefficient * 1e4).round() / 1e4
}

#[cfg(test)]
pub(crate) mod tests {
    use nestfuse_target::{DesignKind, Family, TargetName};

    use super::*;

    /// A Bambu calibration in which each of these terms is worth a cycle.
    pub(crate) fn weighing(terms: &[Term]) -> Calibration {
        let cycles = terms.iter().map(|&term| (term, 1.0)).collect();
        let coefficients = [(Figure::Cycles, cycles)].into();
        Calibration { coefficients, ..Calibration::shipped(TargetName::Bambu) }
    }

    pub(crate) fn sample(kernel: u32, counts: &[(Term, f64)], cycles: f64) -> Sample {
        let character = Character {
            kind: DesignKind::Loops,
            family: Family::Series7,
            clock: 10.0,
            numbers: [].into(),
            body: 1,
            protocols: [].into(),
        };
        Sample {
            name: format!("{kernel} in {cycles}"),
            kernel: kernel.to_string(),
            framework: None,
            revision: Model::REVISION,
            character,
            terms: BTreeMap::from_iter(counts.iter().copied()).into(),
            counted: [].into(),
            measured: [(Figure::Cycles, cycles)].into(),
        }
    }

    fn fitted(terms: &[Term], samples: &[Sample]) -> BTreeMap<Term, f64> {
        let samples: Vec<&Sample> = samples.iter().collect();
        fit(&weighing(terms), &samples).unwrap().coefficients[&Figure::Cycles].clone()
    }

    #[test]
    fn known_coefficients_are_recovered_and_none_goes_negative() {
        let terms = [Term::States, Term::Entries, Term::Jumps];
        let run = |at: u32| {
            let counts @ [states, entries, jumps] = [at % 7 + 3, at % 5, at % 3].map(f64::from);
            let counts: Vec<_> = terms.into_iter().zip(counts).collect();
            sample(at, &counts, 2.0 * states + 3.0 * entries - 0.3 * jumps)
        };
        let fitted = fitted(&terms, &(0..2100).map(run).collect::<Vec<_>>());
        assert!(
            (fitted[&Term::States] - 2.0).abs() < 0.1 && (fitted[&Term::Entries] - 3.0).abs() < 0.1,
            "{fitted:?}"
        );
        assert_eq!(fitted[&Term::Jumps], 0.0);
    }

    #[test]
    fn an_initiation_is_never_less_than_a_cycle() {
        let run = |at: u32| sample(at, &[(Term::Initiations, 100.0)], 99.0);
        let fitted = fitted(&[Term::Initiations], &(0..10).map(run).collect::<Vec<_>>());
        assert_eq!(fitted[&Term::Initiations], 1.0);
    }

    #[test]
    fn a_design_that_is_far_off_does_not_bend_the_rest() {
        let run =
            |at: u32| sample(at, &[(Term::States, 100.0)], if at == 0 { 25.0 } else { 100.0 });
        let fitted = fitted(&[Term::States], &(0..50).map(run).collect::<Vec<_>>());
        assert!((fitted[&Term::States] - 1.0).abs() < 0.02, "{fitted:?}");
    }
}

//! The estimate for one HLS target: the cost of `objective=latency`, and the figures of a report.

use std::borrow::Cow;

use nestfuse_program::{
    Indices, Node, Opcode, Profile, Sizes, Values, is_relay, walk, without_unread,
};
use nestfuse_schedule::model::Statement;

use crate::{
    Analysis, Anticipation, Code, Estimate, Figure, FloatUnit, FloatUnits, Model, Objective,
    Pricing, Resources, Setting, Target, TargetName, Term, bambu, flow::Piece, model::Reader,
    unit::Unit, vitis,
};

impl Model {
    /// Counts the terms of `nodes`, walking about `effort` iterations of each nest.
    pub fn analyse(
        &self,
        nodes: &[Node],
        values: &Values,
        indices: &Indices,
        sizes: &Sizes,
        effort: u32,
    ) -> Analysis {
        let is_vitis = self.calibration.target != TargetName::Bambu;
        let mut nodes = Cow::Borrowed(nodes);
        if is_vitis && self.as_written {
            vitis::unroll_loops(nodes.to_mut(), indices);
        }
        let banked = (is_vitis && self.infers_banks)
            .then(|| vitis::with_inferred_banks(&nodes, values, indices, self));
        let values = banked.as_ref().unwrap_or(values);
        let nodes = &*without_unread(&nodes, values);
        let merged = (self.calibration.target == TargetName::Bambu).then(|| bambu::merged(nodes));
        let nodes = merged.as_deref().unwrap_or(nodes);
        let profile = if is_vitis {
            Profile::of_remaining_loops(nodes, values, indices, sizes, effort)
        } else {
            Profile::of(nodes, indices, sizes, effort)
        };
        let reader = Reader { model: self, values, indices };
        let is_relay = !is_vitis && is_relay(nodes, values);
        let mut analysis = match self.calibration.target {
            _ if is_relay => bambu::analyse_relay(reader, nodes, &profile.runs),
            TargetName::Bambu => bambu::analyse(reader, nodes, &profile.runs),
            _ if crate::dataflow::has_tasks(nodes, values) => {
                crate::dataflow::analyse(reader, nodes, sizes, effort)
            }
            TargetName::Vitis | TargetName::Cpu => vitis::analyse(reader, nodes, &profile.runs),
        };
        analysis.assumed |= profile.assumed;
        analysis.terms[Term::Design] = 1.0;
        // An array that is returned is a port.
        let exit = nodes.last().filter(|last| last.opcode() == Some(&Opcode::Return));
        let returned = exit.map(Node::operands).unwrap_or_default();
        let built = (is_vitis && !values.cursors.is_empty())
            .then(|| crate::dataflow::without_counts(nodes, values));
        walk(built.as_deref().unwrap_or(nodes), &mut |node| {
            if node.is_loop() && (!is_vitis || node.stays_a_loop()) {
                analysis.terms[Term::Loops] += 1.0;
                analysis.terms[Term::Registers] +=
                    node.as_loop().map_or(0, |affine| affine.carried.len()) as f64;
            }
            if let Some(array) = node.allocation().filter(|array| !returned.contains(&array))
                && !(is_relay && values.is_fifo(array))
            {
                self.hold(&mut analysis, array, values);
            }
        });
        analysis.count_adapters();
        self.count_units(&mut analysis);
        analysis
    }

    fn count_units(&self, analysis: &mut Analysis) {
        let is_bambu = self.calibration.target == TargetName::Bambu;
        for (kind @ FloatUnit { unit, double, .. }, count) in analysis.units.0.clone() {
            let term = match unit {
                Unit::FloatAdd | Unit::FloatSubtract => Term::FloatAdders,
                Unit::FloatMultiply => Term::FloatMultipliers,
                Unit::FloatDivide | Unit::SquareRoot => Term::FloatDividers,
                Unit::FloatCompare | Unit::Convert => Term::FloatComparators,
                _ => Term::LibraryUnits,
            };
            analysis.terms[term] += f64::from(count << u32::from(double));
            if is_bambu {
                analysis.dsp += count * bambu::dsp(unit, double);
            } else {
                analysis.add_units(self.unit_cost(kind) * count.into());
                analysis.terms[Term::SharedUnits] -= f64::from(count);
            }
        }
        analysis.dsp += match is_bambu {
            true => analysis.terms[Term::Multipliers] as u32 * bambu::dsp(Unit::Multiply, false),
            false => analysis.terms[Term::UnitDsps] as u32,
        };
    }

    /// What each count of `term` takes.
    pub fn cost_of(&self, term: Term) -> Resources {
        let mut analysis = Analysis::default();
        analysis.terms[term] = 1.0;
        self.resources(&analysis)
    }

    pub(crate) fn resources(&self, analysis: &Analysis) -> Resources {
        let figure = |figure: Figure| self.calibration.figure(figure, &analysis.terms);
        let logic = figure(Figure::Area).or(figure(Figure::Lut)).unwrap_or(0.0);
        Resources {
            logic,
            ff: figure(Figure::Ff).unwrap_or(0.0),
            dsp: analysis.dsp.into(),
            bram: analysis.bram.into(),
            uram: analysis.uram.into(),
        }
    }
}

impl Target for Model {
    fn setting(&self) -> Setting {
        Setting { objective: Objective::Latency, target: self.calibration.target }
    }

    fn estimate(&self, code: Code) -> Estimate {
        let Code { nodes, arrays, values, indices, sizes, effort } = code;
        let mut analysis = self.analyse(nodes, values, indices, sizes, effort);
        arrays.iter().for_each(|&array| self.hold(&mut analysis, array, values));
        // The design starts once, however many nests it has.
        analysis.terms[Term::Design] = 0.0;
        Estimate {
            cycles: self.calibration.cycles(&analysis.terms),
            own: self.resources(&analysis) - self.resources_of_units(&analysis.units),
            analysis,
        }
    }

    fn anticipating(&self, anticipation: Anticipation) -> Box<dyn Target> {
        Box::new(Self { anticipation, ..self.clone() })
    }

    fn model(&self) -> Option<&Model> {
        Some(self)
    }

    fn resources_of_units(&self, units: &FloatUnits) -> Resources {
        let mut analysis = Analysis { units: units.clone(), ..Analysis::default() };
        self.count_units(&mut analysis);
        self.resources(&analysis)
    }

    /// Bambu's area, or the largest share of any resource of the part.
    fn area(&self, resources: Resources) -> f64 {
        if self.calibration.target == TargetName::Bambu {
            resources.logic
        } else {
            resources.share_of(self.capacity)
        }
    }

    fn part(&self) -> Resources {
        self.capacity
    }

    /// Bambu's area is not a count of LUTs, so only its DSPs and block RAMs can be held to the part.
    fn capacity(&self) -> Resources {
        let Resources { dsp, bram, .. } = self.capacity;
        match self.calibration.target {
            TargetName::Bambu => Resources { dsp, bram, ..Resources::UNLIMITED },
            TargetName::Vitis | TargetName::Cpu => self.capacity,
        }
    }

    fn pricing(
        &self,
        statements: &[&Statement],
        values: &Values,
        indices: &Indices,
    ) -> Box<dyn Pricing> {
        let model = self.clone();
        match self.calibration.target {
            TargetName::Bambu => {
                Box::new(bambu::Forecast::new(model, Piece::all(statements, values, indices)))
            }
            TargetName::Vitis | TargetName::Cpu => {
                Box::new(vitis::Forecast::new(model, statements, values, indices))
            }
        }
    }
}
